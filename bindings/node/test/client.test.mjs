import assert from "node:assert/strict";
import { once } from "node:events";
import { test } from "node:test";
import { inspect } from "node:util";
import { Client, wrapFetch } from "retrywise";
import { clientOf, hang, KEY, PAGE, QUICK, serve, story } from "./support.mjs";

test("each provider gets its key, and the target's headers, in its own way", async (t) => {
  const ways = {
    scraperapi: ({ params, headers }) => [params.api_key, headers.a, params.keep_headers],
    scrapedo: ({ params, headers }) => [params.token, headers.a, params.customHeaders],
    scrapingbee: ({ params, headers }) => {
      return [headers.authorization.slice(7), headers["spb-a"], params.forward_headers];
    },
  };
  for (const [provider, read] of Object.entries(ways)) {
    const api = await serve(t, 200);
    const client = new Client(provider, KEY, { baseURL: api.url });
    const response = await client.post(PAGE, {}, { headers: { a: "é" }, data: "x=1" });
    assert.deepEqual([story(response), response.url], [["success", 200], PAGE]);
    assert.deepEqual([read(api.seen[0]), `${api.seen[0].body}`], [[KEY, "é", "true"], "x=1"]);
    assert.ok(!inspect(client, { depth: null, showHidden: true }).includes(KEY));
  }
});

test("a provider must be a scraping API with a key", () => {
  const options = { baseURL: "http://127.0.0.1/" };
  assert.throws(() => new Client("scrapy", KEY, options), /scraperapi/);
  assert.throws(() => new Client("direct", KEY, options), /use wrapFetch/);
  assert.throws(() => new Client("scrapedo", "", options), /SCRAPEDO_API_KEY/);
});

test("usage has the spend, the slots and the queue", async (t) => {
  const api = await serve(t, { headers: { "x-request-credits": "5" } }, hang);
  const client = clientOf(api, { concurrency: 1 });
  const { report } = await client.fetch(PAGE);
  const controller = new AbortController();
  const calls = [1, 2, 3].map(() => client.fetch(PAGE, {}, { signal: controller.signal }));
  await api.nextRequest();
  const spent = { credits: 5, credits_uncertain: 0, bytes: report.bytes, cost: null };
  assert.deepEqual(client.usage(), { ...spent, in_flight: 1, slots: 1, waiting: 2 });
  controller.abort();
  await Promise.allSettled(calls);
  assert.deepEqual([client.usage().in_flight, client.usage().waiting], [1, 0]);
  assert.equal(wrapFetch(fetch, { concurrency: 7 }).usage().slots, 7);
});

test("hooks hear of each try, retry and wait, in order", async (t) => {
  const site = await serve(t, 503, 200);
  const heard = [];
  await wrapFetch(fetch, {
    policy: QUICK,
    onTry: ({ status }, url) => heard.push(["try", status, url]),
    onRetry: ({ status, wait }) => heard.push(["retry", status, wait > 0]),
    onWait: ({ cause, seconds }) => heard.push(["wait", cause, seconds > 0]),
  })(site.url);
  assert.deepEqual(heard, [
    ["try", 503, site.url],
    ["retry", 503, true],
    ["wait", "backoff", true],
    ["try", 200, site.url],
  ]);
});

test("a hook that throws costs no page", async (t) => {
  const warned = once(process, "warning");
  const client = clientOf(await serve(t, 200), { onTry: () => assert.fail("oops") });
  assert.equal(await (await client.fetch(PAGE)).text(), "page");
  assert.equal((await warned)[0].message, "onTry threw: oops");
  assert.throws(() => wrapFetch(fetch, { onRetry: 1 }), /onRetry is not a function/);
});
