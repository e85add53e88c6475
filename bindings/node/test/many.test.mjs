import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { Client } from "retrywise";
import { clientOf, hang, KEY, PAGE, QUICK, reset, serve, story } from "./support.mjs";

const page = (name) => `https://shop.test/${name}`;
const targetOf = (request) => new URL(request.url, "http://127.0.0.1").searchParams.get("url");

async function all(results) {
  const got = [];
  for await (const result of results) got.push(result);
  return got;
}

test("each URL gets one result and is bought once", async (t) => {
  const api = await serve(t, (response, request) => {
    const target = targetOf(request);
    if (target === page("cut")) reset(response);
    else response.writeHead(target === PAGE ? 200 : 404).end("page");
  });
  const urls = [PAGE, page("gone"), page("cut"), new URL(PAGE), "no url"];
  const results = await all(clientOf(api).fetchMany(urls, { js_render: true }));
  const by = Object.fromEntries(results.map((it) => [it.report?.reason ?? "invalid", it]));
  assert.deepEqual(results.map((it) => it.url).sort(), urls.map(String).sort());
  assert.deepEqual([by.success.ok, await by.success.response.text()], [true, "page"]);
  assert.deepEqual([by.permanent.ok, by.permanent.response.status], [false, 404]);
  assert.equal(by.maybe_charged.error.name, "RetrywiseError");
  assert.deepEqual(story(by.duplicate), ["duplicate"]);
  assert.ok(by.invalid.error instanceof TypeError);
  assert.equal(api.seen.map((it) => it.params.js_render).join(), "true,true,true");
});

test("a later pass gets the page", async (t) => {
  const storyWith = async (passes) => {
    const client = clientOf(await serve(t, 503, 503, 200), { retries: 1 });
    return (await all(client.fetchMany([PAGE], {}, { passes }))).map(story);
  };
  assert.deepEqual(await storyWith(undefined), [["success", 503, 503, 200]]);
  assert.deepEqual(await storyWith(1), [["retries", 503, 503]]);
});

test("a dead host is given up on while the other goes on", async (t) => {
  const api = await serve(t, (response, request) =>
    response.writeHead(targetOf(request).includes("dead") ? 504 : 200).end("page"),
  );
  const of = (host) => Array.from({ length: 100 }, (_, n) => `https://${host}.test/${n}`);
  const client = new Client("zenrows", KEY, { baseURL: api.url, policy: QUICK });
  const options = { patience: 1, passes: 2 };
  const results = await all(client.fetchMany([...of("dead"), ...of("live")], {}, options));
  const pages = results.filter((it) => it.ok).map((it) => it.url);
  assert.deepEqual([results.length, new Set(pages)], [200, new Set(of("live"))]);
  assert.equal(results.at(-1).report.reason, "parked");
  assert.ok(api.seen.length < 200);
});

test("a paced host listed last is started first, unless the input is lazy", async (t) => {
  const of = (host, length) => Array.from({ length }, (_, n) => `https://${host}.test/${n}`);
  const others = Array.from({ length: 39 }, (_, host) => of(`h${host}`, 3));
  const urls = [...others.flat(), ...of("paced", 30)];
  const firstTurn = async (input) => {
    const api = await serve(t, (response) => setTimeout(() => response.end("page"), 50));
    const policy = { concurrency: 4, hosts: { "paced.test": { rate: "10/s" } } };
    const client = new Client("zenrows", KEY, { baseURL: api.url, policy });
    const results = await all(client.fetchMany(input));
    assert.equal(results.filter(({ ok }) => ok).length, urls.length);
    return api.seen.findIndex(({ params }) => params.url.includes("paced"));
  };
  const [array, set, lazy] = await Promise.all([urls, new Set(urls), urls.values()].map(firstTurn));
  assert.ok(array < 20 && set < 20 && lazy > 110, `${[array, set, lazy]}`);
});

test("an endless input is read lazily, and closed when the loop is left", async (t) => {
  const api = await serve(t, (response) => setTimeout(() => response.end("page"), 20));
  const client = clientOf(api, { concurrency: 2 });
  let [read, taken, isClosed] = [0, 0, false];
  function* urls() {
    try {
      for (;;) yield page(read++);
    } finally {
      isClosed = true;
    }
  }
  for await (const _ of client.fetchMany(urls())) if (++taken === 10) break;
  do await sleep(5);
  while (client.usage().in_flight > 0);
  const { credits, credits_uncertain, waiting } = client.usage();
  assert.ok(isClosed && read <= 16);
  assert.deepEqual([credits, credits_uncertain, waiting], [api.seen.length, 0, 0]);
});

test("an async input may wait for a result, and one that throws loses no page", async (t) => {
  let hasEnded;
  const ended = new Promise((resolve) => {
    hasEnded = resolve;
  });
  async function* urls() {
    yield page(1);
    await ended;
    yield page(2);
    throw new Error("the list is unreadable");
  }
  const got = [];
  await assert.rejects(async () => {
    for await (const { ok } of clientOf(await serve(t, 200)).fetchMany(urls())) {
      hasEnded(got.push(ok));
    }
  }, /unreadable/);
  assert.deepEqual(got, [true, true]);
});

test("an abort ends it at once, and bad arguments are refused", async (t) => {
  const api = await serve(t, hang);
  const [client, stop] = [clientOf(api), new AbortController()];
  api.nextRequest().then(() => stop.abort());
  const aborted = client.fetchMany([PAGE], {}, { signal: stop.signal });
  await assert.rejects(all(aborted), { name: "AbortError" });
  await assert.rejects(all(client.fetchMany(PAGE)), /for one URL, use fetch/);
  await assert.rejects(all(client.fetchMany([PAGE], {}, { passes: 0 })), /option passes/);
  await assert.rejects(all(client.fetchMany([PAGE], {}, { patience: "soon" })), /option patience/);
  assert.equal(api.seen.length, 1);
});

test("the pages of a loop that was left go to the next requests", async (t) => {
  const api = await serve(t, (response) => setTimeout(() => response.end("page"), 50));
  const client = clientOf(api, { concurrency: 10 });
  const left = new Set(Array.from({ length: 60 }, (_, n) => `${PAGE}${n}`));
  for await (const { url } of client.fetchMany([...left])) {
    if (left.delete(url) && left.size === 45) break;
  }
  const [first, ...rest] = left;
  assert.equal(await (await client.fetch(first)).text(), "page");
  const pages = (await all(client.fetchMany(rest))).map(({ response }) => response.text());
  assert.deepEqual([await Promise.all(pages), api.seen.length], [rest.map(() => "page"), 60]);
});

test("past a cap the event loop still turns", async (t) => {
  const client = clientOf(await serve(t, 200), { policy: { max_credits: 0 } });
  let hasTurned = false;
  function* untilItTurns() {
    for (let n = 0; !hasTurned && n < 1e6; n += 1) {
      if (n === 100) setImmediate(() => (hasTurned = true));
      yield `${PAGE}${n}`;
    }
  }
  assert.ok((await all(client.fetchMany(untilItTurns()))).length < 1e6);
});
