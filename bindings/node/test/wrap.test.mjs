import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import { Readable } from "node:stream";
import { test } from "node:test";
import { inspect } from "node:util";
import { wrapFetch } from "retrywise";
import { ProxyAgent, fetch as undiciFetch } from "undici";
import { failureOf, forgetAllNames, QUICK, reset, serve, story } from "./support.mjs";

const quick = (inner = fetch, policy = {}) => wrapFetch(inner, { policy: { ...QUICK, ...policy } });
const bodies = (site) => site.seen.map(({ body }) => body.toString());

test("the default is three retries, with any fetch", async (t) => {
  for (const inner of [fetch, undiciFetch]) {
    const site = await serve(t, reset, 503);
    assert.deepEqual(story(await quick(inner)(site.url)), ["retries", "reset", 503, 503, 503]);
  }
});

test("a POST is sent again only with an Idempotency-Key", async (t) => {
  const post = async (headers) =>
    quick()((await serve(t, 503, 200)).url, { method: "POST", headers });
  assert.deepEqual(story(await post({})), ["permanent", 503]);
  assert.deepEqual(story(await post({ "Idempotency-Key": "a" })), ["success", 503, 200]);
});

test("a stream is sent once, and whole", async (t) => {
  const web = () => ({ method: "PUT", body: new Blob(["data"]).stream(), duplex: "half" });
  const ways = [
    (url) => [url, web()],
    (url) => [new Request(url, web())],
    (url) => [url, { method: "PUT", body: Readable.from([Buffer.from("data")]) }],
  ];
  for (const way of ways) {
    const site = await serve(t, 503, 200);
    assert.deepEqual(story(await quick()(...way(site.url))), ["retries", 503]);
    assert.deepEqual(bodies(site), ["data"]);
  }
});

test("a Request is sent again with its headers and body", async (t) => {
  const site = await serve(t, 503, 200);
  await quick()(new Request(site.url, { method: "PUT", headers: { a: "b" }, body: "data" }));
  assert.deepEqual(bodies(site), ["data", "data"]);
  assert.deepEqual([site.seen[1].method, site.seen[1].headers.a], ["PUT", "b"]);
});

test("a form keeps its boundary from try to try", async (t) => {
  const site = await serve(t, 503, 200);
  const body = new FormData();
  body.set("name", "value");
  await quick()(site.url, { method: "PUT", body });
  const [first, second] = site.seen;
  assert.deepEqual(second, first);
  assert.equal((await new Response(second.body, second).formData()).get("name"), "value");
});

test("a site's redirects are followed, but not for ever", async (t) => {
  const to = (location) => ({ status: 302, headers: { location } });
  const site = await serve(t, to("/moved"), 200, to("/again"));
  const { url, redirected } = await quick()(site.url);
  assert.deepEqual([url, redirected], [new URL("/moved", site.url).href, true]);
  assert.deepEqual(story(await failureOf(quick()(site.url))), ["permanent", "redirects"]);
});

test("a POST that was acted on is not sent again when its redirect fails", async (t) => {
  const site = await serve(t, { status: 303, headers: { location: "http://nameless.invalid/" } });
  forgetAllNames(t);
  const error = await failureOf(quick()(site.url, { method: "POST" }));
  assert.deepEqual([story(error), site.seen.length], [["permanent", "dns"], 1]);
});

test("a fetch that cannot be followed, and ignores its signal, times out as maybe sent", async () => {
  const silent = quick(() => new Promise(() => {}), { timeout: "10ms" });
  const error = await failureOf(silent("http://127.0.0.1/", { method: "POST" }));
  assert.deepEqual(story(error), ["maybe_charged", "read-timeout"]);
});

test("a failing host is parked, and then costs nothing", async (t) => {
  const site = await serve(t, 503);
  const retrying = quick(fetch, { retries: 0, breaker: { window: 3 } });
  for (let call = 0; call < 3; call++) await retrying(site.url);
  assert.deepEqual([story(await failureOf(retrying(site.url))), site.seen.length], [["parked"], 3]);
});

test("what fetch would refuse is refused at once, with no password shown", async (t) => {
  const site = await serve(t, 200);
  await assert.rejects(quick()(site.url, { body: "data" }), /cannot have body/);
  await assert.rejects(quick()(site.url.replace("//", "//me:canary@")), (error) => {
    return /credentials/.test(error.message) && !inspect(error).includes("canary");
  });
  assert.equal(site.seen.length, 0);
});

test("a proxy's failures are its own, and it is never bypassed", async (t) => {
  const site = await serve(t, 200);
  const proxy = createServer().on("connect", (_request, socket) => {
    socket.end("HTTP/1.1 407 Proxy Authentication Required\r\n\r\n");
  });
  await once(proxy.listen(0, "127.0.0.1"), "listening");
  const dispatcher = new ProxyAgent(`http://127.0.0.1:${proxy.address().port}`);
  const proxied = quick((url, init) => undiciFetch(url, { dispatcher, ...init }), { retries: 0 });
  const refusal = await failureOf(proxied(site.url)).finally(() => proxy.close());
  assert.deepEqual(story(refusal), ["account", "proxy-refused"]);
  assert.deepEqual(story(await failureOf(proxied(site.url))), ["retries", "proxy-unreachable"]);
  assert.equal(site.seen.length, 0);
});
