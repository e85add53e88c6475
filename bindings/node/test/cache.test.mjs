import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { createServer } from "node:http";
import { connect } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { wrapFetch, ZenRows } from "retrywise";
import { ProxyAgent, fetch as undiciFetch } from "undici";
import { clientOf, failureOf, KEY, PAGE, serve } from "./support.mjs";

const BINARY = fileURLToPath(new URL("../../../target/debug/retrywise", import.meta.url));

function folder(t) {
  const cache = mkdtempSync(join(tmpdir(), "retrywise-"));
  t.after(() => rmSync(cache, { recursive: true }));
  return cache;
}

test("a page bought here is a hit for the command, and the other way round", async (t) => {
  const [api, cache] = [await serve(t, { body: "ours" }, { body: "theirs" }), folder(t)];
  const command = async (url) => {
    const flags = ["--js-render", "--base-url", api.url, "--cache", cache];
    const env = { ZENROWS_API_KEY: KEY };
    return (await promisify(execFile)(BINARY, ["fetch", url, ...flags], { env })).stdout;
  };
  await clientOf(api, { policy: { cache } }).fetch(PAGE, { js_render: true });
  assert.deepEqual([await command(PAGE), await command(`${PAGE}2`)], ["ours", "theirs"]);

  const offline = new ZenRows("", { baseURL: api.url, policy: { cache, offline: true } });
  const hit = await offline.fetch(`${PAGE}2`, { js_render: true });
  assert.deepEqual([await hit.text(), hit.report.cached, api.seen.length], ["theirs", true, 2]);
  await assert.rejects(offline.preparedDomainStatus("shop.test"), /offline/);
});

test("callers who ask at once buy the page once", async (t) => {
  const [api, cache] = [await serve(t, 200), folder(t)];
  const clients = [0, 1].map(() => clientOf(api, { policy: { cache } }));
  const pages = await Promise.all([0, 1, 0, 1].map((at) => clients[at].fetch(PAGE)));
  assert.deepEqual([pages.filter((it) => it.report.cached).length, api.seen.length], [3, 1]);
});

test("an abort ends a wait for another caller, and frees those who wait for it", async (t) => {
  const late = (response) => setTimeout(() => response.socket.resetAndDestroy(), 500);
  const [api, cache] = [await serve(t, late, 200), folder(t)];
  const client = clientOf(api, { policy: { cache } });
  const aborts = [new AbortController(), new AbortController()];
  const [first, second] = aborts.map(({ signal }) => failureOf(client.fetch(PAGE, {}, { signal })));
  const third = client.fetch(PAGE);
  await api.nextRequest();
  aborts[1].abort();
  assert.equal((await second).report.tries.length, 0);
  aborts[0].abort();
  assert.deepEqual([(await first).name, (await third).status], ["AbortError", 200]);
});

test("fetchMany buys only what the cache lacks", async (t) => {
  const [api, cache] = [await serve(t, 503, 200), folder(t)];
  const hitsOf = async (urls) => {
    let hits = 0;
    for await (const it of clientOf(api, { policy: { cache } }).fetchMany(urls)) {
      hits += it.report.cached;
    }
    return hits;
  };
  const urls = [1, 2, 3].map((number) => PAGE + number);
  assert.deepEqual([await hitsOf(urls.slice(1)), await hitsOf(urls), api.seen.length], [0, 2, 4]);
});

test("a hit must pass the user's checks", async (t) => {
  const [api, cache] = [await serve(t, { body: "sold out" }, { body: "12" }), folder(t)];
  await clientOf(api, { policy: { cache } }).fetch(PAGE);
  const rejectIf = { soldOut: async (page) => (await page.text()) === "sold out" };
  const client = clientOf(api, { policy: { cache }, rejectIf });
  for (const cached of [false, true]) {
    const page = await client.fetch(PAGE);
    assert.deepEqual([await page.text(), page.report.cached], ["12", cached]);
  }
});

test("a hit keeps the URL that its redirects led to", async (t) => {
  const site = await serve(t, { status: 302, headers: { location: "/moved" } }, 200);
  const retrying = wrapFetch(fetch, { policy: { cache: folder(t) } });
  const [bought, hit] = [await retrying(site.url), await retrying(site.url)];
  assert.deepEqual([hit.url, hit.redirected, hit.report.cached], [bought.url, true, true]);
});

test("a cache that cannot be written draws a warning, and costs no page", async (t) => {
  const [api, warned] = [await serve(t, 200), once(process, "warning")];
  const page = await clientOf(api, { policy: { cache: BINARY } }).fetch(PAGE);
  assert.equal(await page.text(), "page");
  assert.match((await warned)[0].message, /cannot be made/);
});

test("a client that adds cookies gives no user another's page", async (t) => {
  for (const headers of [{ "cache-control": "private" }, { vary: "Cookie" }, {}]) {
    const site = await serve(t, (response, request) => {
      response.writeHead(200, headers).end(request.headers.cookie);
    });
    const policy = { cache: folder(t) };
    for (const cookie of ["user=ann", "user=bob"]) {
      const own = (url, init) => fetch(url, { ...init, headers: { cookie } });
      assert.equal(await (await wrapFetch(own, { policy })(site.url)).text(), cookie);
    }
  }
});

test("a page that sets a cookie, or whose redirect does, sets it on every run", async (t) => {
  const cookie = { "set-cookie": "currency=EUR" };
  const moved = { status: 302, headers: { ...cookie, location: "/moved" } };
  for (const site of [await serve(t, { headers: cookie }), await serve(t, moved, 200)]) {
    const retrying = wrapFetch(fetch, { policy: { cache: folder(t) } });
    await retrying(site.url);
    assert.equal((await retrying(site.url)).report.cached, false);
  }
});

/** A dispatcher whose every tunnel leads to a site that answers with this text. */
async function proxyTo(t, body) {
  const { port } = new URL((await serve(t, { body })).url);
  const proxy = createServer().on("connect", (_request, socket) => {
    socket.write("HTTP/1.1 200 OK\r\n\r\n");
    socket.pipe(connect(port, "127.0.0.1").on("error", () => socket.destroy())).pipe(socket);
  });
  await once(proxy.listen(0, "127.0.0.1"), "listening");
  const dispatcher = new ProxyAgent(`http://127.0.0.1:${proxy.address().port}`);
  t.after(() => dispatcher.destroy().then(() => proxy.close()));
  return dispatcher;
}

test("one proxy's page does not answer for another", async (t) => {
  const proxies = { us: await proxyTo(t, "us"), de: await proxyTo(t, "de") };
  const [{ url }, policy] = [await serve(t, 500), { cache: folder(t) }];
  const given = (dispatcher) => wrapFetch(undiciFetch, { policy })(url, { dispatcher });
  const hidden = (dispatcher) =>
    wrapFetch((input, init) => undiciFetch(input, { ...init, dispatcher }), { policy })(url);
  for (const get of [given, hidden]) {
    for (const [nth, country] of ["us", "de", "us"].entries()) {
      const page = await get(proxies[country]);
      const isHit = nth === 2 && get === given;
      assert.deepEqual([await page.text(), page.report.cached], [country, isHit]);
    }
  }
});
