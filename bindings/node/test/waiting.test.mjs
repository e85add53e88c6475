import assert from "node:assert/strict";
import { getEventListeners } from "node:events";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { clientOf, failureOf, PAGE, serve, story } from "./support.mjs";

const comeBackIn = (seconds) => ({ status: 503, headers: { "retry-after": `${seconds}` } });

test("no more tries are in flight than the concurrency allows", async (t) => {
  let [now, most] = [0, 0];
  const api = await serve(t, async (response) => {
    most = Math.max(most, ++now);
    await sleep(10);
    now--;
    response.end();
  });
  const client = clientOf(api, { concurrency: 2 });
  await Promise.all(Array.from({ length: 30 }, (_, n) => client.fetch(`https://h${n % 3}.test/`)));
  assert.ok(most <= 2, `${most} at once`);
  assert.equal(api.seen.length, 30);
});

test("a wait holds no slot, may pass 2^31 ms, and ends on an abort", async (t) => {
  const api = await serve(t, comeBackIn(3_000_000), 200);
  const client = clientOf(api, { concurrency: 1, retryMaxWait: 4e6, retryBudget: Infinity });
  const warned = t.mock.method(process, "emitWarning");
  const controller = new AbortController();
  const waiting = failureOf(client.fetch(PAGE, {}, { signal: controller.signal }));
  await api.nextRequest();
  assert.deepEqual(story(await client.fetch(PAGE)), ["success", 200]);
  controller.abort("enough");
  const { name, cause, report, response } = await waiting;
  assert.deepEqual([name, cause, response.status], ["AbortError", "enough", 503]);
  assert.deepEqual([report.tries[0].wait, api.seen.length], [3_000_000, 2]);
  assert.equal(warned.mock.callCount(), 0);
});

test("an abort frees a place in line, and leaves its page to the next caller", async (t) => {
  let answer;
  const api = await serve(t, (response) => (answer = () => response.end("first")), 200);
  const client = clientOf(api, { concurrency: 1 });
  const controller = new AbortController();
  const { signal } = controller;
  const aborted = Array.from({ length: 20 }, () => failureOf(client.fetch(PAGE, {}, { signal })));
  await api.nextRequest();
  assert.equal(getEventListeners(signal, "abort").length, 1);
  controller.abort();
  const [inFlight, ...inLine] = await Promise.all(aborted);
  assert.deepEqual(story(inFlight), ["maybe_charged", "cancelled"]);
  assert.ok(inLine.every(({ report }) => report.tries.length === 0));
  const again = client.fetch(PAGE);
  answer();
  assert.deepEqual([await (await again).text(), api.seen.length], ["first", 1]);
  assert.deepEqual([story(await client.fetch(PAGE)), api.seen.length], [["success", 200], 2]);
  assert.equal(getEventListeners(signal, "abort").length, 0);
});

test("a signal that has already fired sends nothing", async (t) => {
  const api = await serve(t, 200);
  const signal = AbortSignal.abort(new DOMException("late", "TimeoutError"));
  const error = await failureOf(clientOf(api).fetch(PAGE, {}, { signal }));
  assert.deepEqual([error.name, error.report.tries, api.seen], ["TimeoutError", [], []]);
});

test("no timer outlives the calls", async (t) => {
  const timers = () => process.getActiveResourcesInfo().filter((kind) => kind === "Timeout").length;
  const before = timers();
  const client = clientOf(await serve(t, 503, 200), { concurrency: 1 });
  await Promise.all([client.fetch(PAGE), client.fetch(PAGE), client.fetch(PAGE)]);
  assert.equal(timers(), before);
});
