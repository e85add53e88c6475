import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { KEY, PAGE, serve } from "./support.mjs";

const root = fileURLToPath(new URL("..", import.meta.url));

test("the tarball works elsewhere, typed, by import and by require", async (t) => {
  const cwd = mkdtempSync(join(tmpdir(), "retrywise-"));
  t.after(() => rmSync(cwd, { recursive: true }));
  const run = async (program, ...args) =>
    (await promisify(execFile)(program, args, { cwd })).stdout;
  writeFileSync(join(cwd, "package.json"), "{}");
  const tarball = (await run("npm", "pack", "--silent", root)).trim();
  await run("npm", "install", "--offline", "--no-audit", `./${tarball}`);

  const api = await serve(t, 200);
  const program = `
    import { type Reason, ZenRows } from "retrywise";
    const show = (reason: Reason) => console.log(reason);
    new ZenRows("${KEY}", { baseURL: "${api.url}" }).get("${PAGE}").then((it) => show(it.report.reason));`;
  writeFileSync(join(cwd, "imports.mts"), program);
  writeFileSync(join(cwd, "requires.cts"), program);
  const flags = ["--strict", "--module", "node16", "imports.mts", "requires.cts"];
  await run(join(root, "node_modules/.bin/tsc"), ...flags);
  assert.equal(await run(process.execPath, "imports.mjs"), "success\n");
  assert.equal(await run(process.execPath, "requires.cjs"), "success\n");

  const crawler = `
    import { Job, type Row } from "retrywise";
    const job = new Job("job", { apiKey: "${KEY}", baseURL: "${api.url}" });
    const show = async (row: Row) => console.log(await row.text());
    await job.add("${PAGE}");
    for await (const row of job.run()) await show(row);`;
  writeFileSync(join(cwd, "crawls.mts"), crawler);
  await run(join(root, "node_modules/.bin/tsc"), "--strict", "--module", "node16", "crawls.mts");
  assert.equal(await run(process.execPath, "crawls.mjs"), "page\n");
  const status = await run("node_modules/.bin/retrywise", "status", "job", "--json");
  assert.equal(JSON.parse(status).done, 1);
});
