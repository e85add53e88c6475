// `Job`, on real sockets and in real processes. Its rules are tested in Rust.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { test } from "node:test";
import { fileURLToPath } from "node:url";
import { Job, JobError, JobStopped } from "retrywise";
import { KEY, serve } from "./support.mjs";

const URLS = Array.from({ length: 30 }, (_, n) => `https://shop.test/${n}`);
const root = fileURLToPath(new URL("..", import.meta.url));

const echo = (ms) => (response, request) => {
  const url = new URL(request.url, "http://127.0.0.1").searchParams.get("url");
  setTimeout(() => response.end(`<h1>${url}</h1>`), ms);
};

function folderFor(t) {
  const folder = mkdtempSync(join(tmpdir(), "retrywise-"));
  t.after(() => rmSync(folder, { recursive: true }));
  return folder;
}

const jobAt = (folder, api, policy) => new Job(folder, { apiKey: KEY, baseURL: api.url, policy });

test("rows come as they end, and what is added meanwhile need not be awaited", async (t) => {
  const api = await serve(t, echo(0));
  const job = jobAt(folderFor(t), api, { fields: { title: "h1" } });
  assert.equal(await job.add([{ url: URLS[0], id: 7n }, new URL(URLS[0]), "ftp://a.test/"]), 1);
  const rows = [];
  for await (const row of job.run()) job.add(URLS.slice(0, rows.push(row)));
  const [invalid, first] = rows;
  assert.deepEqual([first.ids, first.fields], [["7"], { title: URLS[0] }]);
  assert.equal(await first.text(), `<h1>${URLS[0]}</h1>`);
  await assert.rejects(invalid.read(), JobError);
  assert.deepEqual([rows.length, (await job.rows()).length, api.seen.length], [31, 31, 30]);
});

test("a cap counts all runs, and ends the loop with an error", async (t) => {
  const [api, folder, given] = [await serve(t, echo(0)), folderFor(t), []];
  writeFileSync(join(folder, "urls.csv"), `link\n${URLS.join("\n")}`);
  for (const _ of [1, 2]) {
    const job = jobAt(folder, api, { max_credits: 20 });
    await job.addFile(join(folder, "urls.csv"));
    await assert.rejects(async () => {
      for await (const row of job.run()) given.push(row.url);
    }, JobStopped);
  }
  assert.deepEqual([given.length, api.seen.length], [20, 20]);
  assert.equal((await new Job(folder).status()).pending, 10);
});

test("a break or an abort keeps the pages in flight, and the row in hand comes again", async (t) => {
  const api = await serve(t, echo(50));
  const [job, stop, given] = [
    jobAt(folderFor(t), api, { concurrency: 2 }),
    new AbortController(),
    [],
  ];
  await job.add(URLS);
  for await (const _ of job.run()) break;
  assert.equal((await job.status()).done, api.seen.length);
  api.nextRequest().then(() => stop.abort());
  const collect = async (options) => {
    for await (const row of job.run(options)) given.push(row.url);
  };
  await assert.rejects(collect({ signal: stop.signal }), { name: "AbortError" });
  await collect();
  assert.deepEqual([new Set(given).size, api.seen.length], [30, 30]);
});

const CRAWLER = `
  import { Job } from "retrywise";
  const [folder, baseURL, ending] = process.argv.slice(1);
  const job = new Job(folder, { apiKey: "test", baseURL });
  await job.add(Array.from({ length: 200 }, (_, n) => "https://shop.test/" + n));
  for await (const row of job.run()) {
    console.log(row.url, row.state);
    if (ending === "throw") throw new Error("a bug");
  }
  console.log("the end");`;

for (const ending of ["SIGINT", "SIGTERM", "SIGKILL", "throw"]) {
  test(`a program that ends early by ${ending} buys no page twice`, async (t) => {
    const [api, folder, lines] = [await serve(t, echo(150)), folderFor(t), []];
    for (const tries of [20, 60, 100, 0]) {
      const words = ["--input-type=module", "-e", CRAWLER, folder, api.url, tries && ending];
      const stdio = ["ignore", "pipe", "ignore"];
      const program = spawn(process.execPath, words, { cwd: root, stdio });
      const [output, exit] = [text(program.stdout), once(program, "exit")];
      if (tries && ending !== "throw") {
        while (api.seen.length < tries) await api.nextRequest();
        program.kill(ending);
        // As `timeout` does.
        if (ending === "SIGTERM") setTimeout(() => program.kill(ending), 30);
      }
      const [code, signal] = await exit;
      assert.equal(signal ?? code, tries && (ending === "throw" ? 1 : ending));
      lines.push(...(await output).split("\n").filter(Boolean));
    }
    const { done, uncertain } = await new Job(folder).status();
    assert.equal(new Set(api.seen.map((seen) => seen.params.url)).size, api.seen.length);
    assert.deepEqual([new Set(lines).size, lines.indexOf("the end")], [201, lines.length - 1]);
    assert.deepEqual([done + uncertain, ending === "SIGKILL" || uncertain === 0], [200, true]);
  });
}

test("the command keeps its page in flight at Ctrl-C, and a program takes up its folder", async (t) => {
  const [api, folder] = [await serve(t, echo(200)), folderFor(t)];
  const words = [join(root, "dist/cli.js"), "run", "-", "--out", folder, "--base-url", api.url];
  const command = spawn(process.execPath, words, { env: { ZENROWS_API_KEY: KEY } });
  command.stdin.end(URLS.join("\n"));
  await api.nextRequest();
  command.kill("SIGINT");
  assert.deepEqual(await once(command, "exit"), [130, null]);
  const states = [];
  for await (const row of jobAt(folder, api).run()) states.push(row.state);
  assert.deepEqual([states, api.seen.length], [URLS.map(() => "done"), 30]);
});

test("mistakes are named, and touch nothing", async (t) => {
  const folder = join(folderFor(t), "job");
  assert.throws(() => new Job(folder, { rejectIf: {} }), /cannot call rejectIf/);
  assert.throws(() => new Job(folder, { maxCredits: 5 }), /no option "maxCredits"/);
  assert.throws(() => new Job(folder, { passes: 0 }), /passes/);
  await assert.rejects(new Job(folder, { apiKey: "" }).add(URLS), TypeError);
  await assert.rejects(new Job(folder).rows(), JobError);
  assert.ok(!existsSync(folder));
});
