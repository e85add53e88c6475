import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { wrapFetch } from "retrywise";
import { Agent, fetch as undiciFetch } from "undici";
import { failureOf, QUICK, serve, story } from "./support.mjs";

const OUTAGE_MS = Number(process.env.OUTAGE_MS ?? 4000);

/** The pages that so many workers get, of 600, from a site that goes down after 200. */
async function crawl(t, workers) {
  let [served, downUntil] = [0, undefined];
  const site = await serve(t, (response) => {
    if (served === 200) downUntil ??= performance.now() + OUTAGE_MS;
    if (performance.now() < downUntil) response.writeHead(503).end();
    else response.end(`page ${served++}`);
  });
  const retrying = wrapFetch(fetch);
  const numbers = Array(600).keys();
  let pages = 0;
  const work = async () => {
    for (const number of numbers) {
      const response = await retrying(`${site.url}${number}`).catch(() => undefined);
      if (response?.ok) pages++;
    }
  };
  await Promise.all(Array.from({ length: workers }, work));
  t.diagnostic(`${workers} at once: ${pages} pages in ${site.seen.length} requests`);
  return pages;
}

test("with its defaults, wrapFetch loses no page to an outage", async (t) => {
  const pages = await Promise.all([4, 8, 20].map((workers) => crawl(t, workers)));
  assert.deepEqual(pages, [600, 600, 600]);
});

test("a wait for a park holds no slot, and ends on an abort", async (t) => {
  const site = await serve(t, 200, 503);
  const controller = new AbortController();
  let inFlight;
  const retrying = wrapFetch(fetch, {
    retries: 0,
    policy: { breaker: { window: 3 } },
    onWait: async ({ cause }) => {
      if (cause !== "host_parked") return;
      await sleep(20);
      inFlight = retrying.usage().in_flight;
      controller.abort();
    },
  });
  for (let call = 0; call < 4; call++) await retrying(site.url);
  const error = await failureOf(retrying(site.url, { signal: controller.signal }));
  assert.deepEqual([error.name, error.report.tries, inFlight], ["AbortError", [], 0]);
  assert.equal(site.seen.length, 4);
});

test("a connection that brought a 429 or a 503 carries no further try", async (t) => {
  for (const status of [429, 503]) {
    const sockets = [];
    const site = await serve(t, (response, { socket }) => {
      sockets.push(socket);
      response.writeHead(socket === sockets[0] ? status : 200).end("page");
    });
    const retrying = wrapFetch(fetch, { policy: { base: "40ms", floor: "30ms" } });
    assert.deepEqual(story(await retrying(site.url)), ["success", status, 200]);
    await sleep(20);
    await retrying(site.url);
    assert.equal(sockets[2], sockets[1], "a good connection is kept");
  }
});

test("closing a connection cuts off no other request on it", async (t) => {
  let count = 0;
  const site = await serve(t, (response) => response.writeHead(count++ % 2 ? 200 : 503).end("x"));

  const dispatcher = new Agent({ connections: 1 });
  const retrying = wrapFetch(undiciFetch, { retries: 0, policy: { ...QUICK, preset: "sdk" } });
  const calls = Array.from({ length: 30 }, (_, n) =>
    (n % 3 ? retrying : undiciFetch)(site.url, { dispatcher }).then((it) => it.text()),
  );
  assert.deepEqual([await Promise.all(calls), site.seen.length], [Array(30).fill("x"), 30]);
});
