import assert from "node:assert/strict";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";
import { pathToFileURL } from "node:url";
import { wrapFetch, ZenRows } from "retrywise";
import { clientOf, KEY, PAGE, serve, story } from "./support.mjs";

function fileOf(t, content) {
  const folder = mkdtempSync(join(tmpdir(), "retrywise-"));
  t.after(() => rmSync(folder, { recursive: true }));
  const path = join(folder, "policy.toml");
  writeFileSync(path, content);
  return path;
}

async function triesUnder(t, options, url = PAGE) {
  const api = await serve(t, 503);
  await new ZenRows(KEY, { baseURL: api.url, retryMaxWait: "1ms", ...options }).fetch(url);
  return api.seen.length;
}

test("a policy is a preset, settings or a file, and the named options win", async (t) => {
  const file = fileOf(t, "retries = 4");
  assert.equal(await triesUnder(t, { policy: "standard" }), 4);
  assert.equal(await triesUnder(t, { policy: { final_statuses: [502, 503] } }), 1);
  assert.equal(await triesUnder(t, { policy: pathToFileURL(file) }), 5);
  assert.equal(await triesUnder(t, { policy: file, retries: 0 }), 1);
});

test("a host's settings hold for it alone", async (t) => {
  const policy = { hosts: { "shop.test": { retries: 0 } } };
  assert.equal(await triesUnder(t, { policy }), 1);
  assert.equal(await triesUnder(t, { policy }, "https://other.test/"), 3);
});

test("the sample file loads", async (t) => {
  const policy = new URL("../../../crates/retrywise/examples/policy.toml", import.meta.url);
  assert.equal(await triesUnder(t, { policy }), 5);
  assert.equal(await triesUnder(t, { policy }, "https://fragile.example/"), 1);
});

test("a file may be UTF-8 or UTF-16 with a byte order mark", async (t) => {
  const text = "retries = 1\r\n";
  const wide = () => Buffer.from(`\ufeff${text}`, "utf16le");
  for (const content of [text, `\ufeff${text}`, wide(), wide().swap16()]) {
    assert.equal(await triesUnder(t, { policy: fileOf(t, content) }), 2);
  }
});

test("retryBudget is the time limit, in seconds", async (t) => {
  const api = await serve(t, { status: 429, headers: { "retry-after": "20" } });
  const response = await clientOf(api, { retryBudget: 19.5 }).fetch(PAGE);
  assert.deepEqual([story(response), response.report.retry_after], [["time_limit", 429], 20]);
});

test("a bad option is a TypeError that names it", (t) => {
  const mistakes = [
    [{ retries: -1 }, /option retries: .*whole number/],
    [{ concurrency: 0 }, /at least 1/],
    [{ retryMaxWait: Number.NaN }, /option retryMaxWait/],
    [{ retrys: 1 }, /no option "retrys"/],
    [{ policy: "standrad" }, /one of pay-per-success, standard, /],
    [{ policy: { maxCredits: 1 } }, /the nearest is "max_credits"/],
    [{ policy: fileOf(t, Buffer.alloc(17 << 20, " ")) }, /is over 16 ?MiB/],
    [{ policy: "retries = 1\nretrys = 1" }, /policy: line 2/],
    [{ policy: { routes: [] } }, /go in a policy file/],
    [{ policy: { expect_selector: ["a >"] } }, /not a CSS selector/],
    [{ rejectIf: () => true }, /functions by name/],
    [{ policy: 3 }, /policy is not an object/],
    [{ policy: "missing.toml" }, /policy file missing.toml: .*os error 2/],
    [{ policy: fileOf(t, "\nretrys = 1") }, /policy.toml: line 2/],
  ];
  for (const [options, message] of mistakes) {
    assert.throws(() => wrapFetch(fetch, options), { name: "TypeError", message });
  }
});
