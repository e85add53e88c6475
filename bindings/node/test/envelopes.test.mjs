import assert from "node:assert/strict";
import { once } from "node:events";
import { copyFileSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";
import { fileURLToPath } from "node:url";
import { Client } from "retrywise";
import { failureOf, KEY, PAGE, serve, story } from "./support.mjs";

const OXYLABS = fileURLToPath(new URL("../../../examples/oxylabs.toml", import.meta.url));
const json = (document) => ({ body: JSON.stringify(document) });

test("the target's status, headers and bytes come out of an envelope", async (t) => {
  const httpResponseHeaders = [{ name: "X-Site", value: "1" }];
  const url = "https://shop.test/moved";
  const envelope = { url, statusCode: 404, httpResponseBody: "AP8=", httpResponseHeaders };
  const api = await serve(t, json(envelope));
  const page = await new Client("zyte", KEY, { baseURL: api.url }).put(PAGE, {}, { data: "a=1" });
  assert.deepEqual([page.status, page.headers.get("x-site"), page.url], [404, "1", url]);
  assert.deepEqual([...new Uint8Array(await page.arrayBuffer())], [0, 255]);
  const [{ method, headers, body }] = api.seen;
  const { httpRequestMethod, httpRequestBody } = JSON.parse(body);
  assert.deepEqual(
    [method, headers["content-type"], httpRequestMethod, httpRequestBody],
    ["POST", "application/json", "PUT", "YT0x"],
  );
});

test("an envelope that cannot be read is an error that holds it", async (t) => {
  const api = await serve(t, { body: `torn ${KEY}` });
  const error = await failureOf(new Client("zyte", KEY, { baseURL: api.url }).fetch(PAGE));
  assert.deepEqual(story(error), ["permanent", "unreadable-envelope"]);
  assert.equal(error.report.credits_uncertain, 1);
  assert.equal(await error.response.text(), `torn ${"*".repeat(KEY.length)}`);
});

test("a large page is downloaded, and paid for once", async (t) => {
  const linkTo = (content) => ({
    ...json({ result: { status_code: 200, format: "clob", content } }),
    headers: { "X-Scrapfly-Api-Cost": "31" },
  });
  const api = await serve(t, linkTo("/1"), 503, { body: "large" }, linkTo("/2"), 404);
  const client = new Client("scrapfly", KEY, { baseURL: api.url });
  const page = await client.post(PAGE, {}, { data: "a=1" });
  assert.deepEqual([await page.text(), page.report.credits], ["large", 31]);
  assert.deepEqual(story(page), ["success", 200]);
  assert.deepEqual([api.seen[2].method, api.seen[2].params], ["GET", { key: KEY }]);

  const error = await failureOf(client.fetch(PAGE));
  assert.deepEqual([(await error.response.json()).result.content, api.seen.length], ["/2", 5]);
});

test("a provider may be a file, which says where its key goes", async (t) => {
  const api = await serve(t, json({ results: [{ status_code: 200, content: "aGF0cw==" }] }));
  const warned = once(process, "warning");
  const client = new Client(OXYLABS, `me:${KEY}`, { baseURL: api.url });
  assert.match((await warned)[0].message, /oxylabs sends the key that it is given to http:/);
  assert.equal(await (await client.fetch(PAGE)).text(), "hats");

  const folder = mkdtempSync(join(tmpdir(), "retrywise-"));
  t.after(() => rmSync(folder, { recursive: true }));
  const policy = join(folder, "policy.toml");
  writeFileSync(policy, `[accounts.a]\nprovider = "mine.toml"\nbase_url = "${api.url}"\n`);
  assert.throws(() => new Client(OXYLABS, KEY, { policy }), /line 2: provider file .*mine\.toml/);
  copyFileSync(OXYLABS, join(folder, "mine.toml"));
  assert.equal(await (await new Client(OXYLABS, KEY, { policy }).fetch(PAGE)).text(), "hats");
});
