import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";
import { gzipSync } from "node:zlib";
import { wrapFetch } from "retrywise";
import { clientOf, failureOf, PAGE, serve } from "./support.mjs";

function folder(t) {
  const made = mkdtempSync(join(tmpdir(), "retrywise-"));
  t.after(() => rmSync(made, { recursive: true }));
  return made;
}

test("clients that share a ledger keep one cap", async (t) => {
  const api = await serve(t, { body: "page" });
  const policy = { max_credits: 7, spend: { period: "month" }, ledger: join(folder(t), "ledger") };
  const clients = [clientOf(api, { policy }), clientOf(api, { policy })];
  const calls = Array.from({ length: 20 }, (_, nth) => clients[nth % 2].fetch(`${PAGE}${nth}`));
  const pages = (await Promise.allSettled(calls)).filter((call) => call.status === "fulfilled");
  assert.deepEqual([pages.length, api.seen.length], [7, 7]);

  const error = await failureOf(clientOf(api, { policy }).fetch(PAGE));
  assert.equal(error.report.reason, "spend_cap");
  assert.match(error.message, /7 of max_credits = 7 is spent/);
});

test("a damaged ledger is refused", async (t) => {
  const [api, ledger] = [await serve(t, { body: "page" }), join(folder(t), "ledger")];
  writeFileSync(ledger, "torn".repeat(500));
  assert.throws(() => clientOf(api, { policy: { ledger } }), /is damaged/);
});

test("a paid 404 comes from the cache", async (t) => {
  const api = await serve(t, { status: 404, body: '{"code":"RESP002"}' });
  const client = clientOf(api, { policy: { preset: "pay-per-success", cache: folder(t) } });
  await client.fetch(PAGE);
  const { status, report } = await client.fetch(PAGE);
  assert.deepEqual([status, report.missing, report.cached, api.seen.length], [404, true, true, 1]);
});

test("a cap in bytes holds though the pages grow", async (t) => {
  const body = randomBytes(3_000_000);
  const coded = { headers: { "content-encoding": "gzip" }, body: gzipSync(body) };
  const site = await serve(t, { body: "small" }, { body }, coded, { body });
  const capped = wrapFetch(fetch, { policy: { max_bytes: "1MB" } });
  await capped(site.url);
  const errors = await Promise.all([1, 2, 3].map((nth) => failureOf(capped(`${site.url}?${nth}`))));
  assert.deepEqual(new Set(errors.map((error) => error.report.reason)), new Set(["spend_cap"]));
  assert.ok(capped.usage().bytes < 1_200_000);
});
