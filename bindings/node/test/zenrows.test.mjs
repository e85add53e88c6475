import assert from "node:assert/strict";
import { test } from "node:test";
import { inspect } from "node:util";
import { isNoDataExtracted, ZenRows, ZenRowsPreparedDomainError } from "retrywise";
import { clientOf, failureOf, KEY, PAGE, problem, raw, reset, serve, story } from "./support.mjs";

test("a page is a standard Response, and its clone has the report too", async (t) => {
  const api = await serve(t, 503, { headers: { "x-request-credits": "5" } });
  const response = await clientOf(api).get(PAGE, { js_render: true, wait: undefined });
  assert.ok(response instanceof Response);
  assert.deepEqual(story(response.clone()), ["success", 503, 200]);
  assert.deepEqual([response.ok, response.url, response.report.credits], [true, PAGE, 5]);
  assert.equal(await response.text(), "page");
  assert.deepEqual(api.seen[1].params, { apikey: KEY, url: PAGE, js_render: "true" });
});

test("a list of plain values is joined by commas, and a list of objects is JSON", async (t) => {
  const api = await serve(t, 200);
  const config = { allowed_status_codes: [404, 500], js_instructions: [{ wait: 1 }] };
  await clientOf(api).get(PAGE, { js_render: true, ...config });
  const { allowed_status_codes: statuses, js_instructions: steps } = api.seen[0].params;
  assert.deepEqual([statuses, steps], ["404,500", '[{"wait":1}]']);
});

test("every status resolves", async (t) => {
  for (const status of [204, 304, 401, 404, 422, 500, 999]) {
    const response = await clientOf(await serve(t, status)).fetch(PAGE);
    assert.deepEqual([response.status, response.ok], [status, status === 204]);
  }
});

test("by default every call gets two retries, however many have failed", async (t) => {
  const client = clientOf(await serve(t, 503));
  for (let call = 0; call < 25; call++) {
    assert.deepEqual(story(await client.fetch(PAGE)), ["retries", 503, 503, 503]);
  }
});

test("a redirect from the API is not followed", async (t) => {
  const elsewhere = await serve(t, 200);
  const api = await serve(t, { status: 302, headers: { location: elsewhere.url } });
  assert.deepEqual(story(await clientOf(api).fetch(PAGE)), ["permanent", 302]);
  assert.equal(elsewhere.seen.length, 0);
});

test("data is encoded once, and every try sends the same", async (t) => {
  const bodies = [
    [{ a: 1 }, '{"a":1}'],
    ["a=é", "a=é"],
    [new URLSearchParams({ a: "b c" }), "a=b+c"],
    [Buffer.from([0, 255]), [0, 255]],
    [undefined, ""],
  ];
  for (const [data, sent] of bodies) {
    const api = await serve(t, 503, 200);
    await clientOf(api).put(PAGE, {}, { data });
    assert.deepEqual(
      api.seen.map((each) => each.body),
      [Buffer.from(sent), Buffer.from(sent)],
    );
  }
});

test("headers are for the target, and objects among the parameters go as JSON", async (t) => {
  const api = await serve(t, 200);
  const headers = { Referer: "https://shop.test/", Cookie: undefined };
  await clientOf(api).post(PAGE, { css_extractor: { title: "h1" } }, { headers, data: "a=1" });
  const [{ method, params, headers: sent }] = api.seen;
  assert.deepEqual([method, params.custom_headers], ["POST", "true"]);
  assert.equal(params.css_extractor, '{"title":"h1"}');
  assert.deepEqual([sent.referer, sent.cookie], [headers.Referer, undefined]);
  assert.equal(sent["content-type"], "application/x-www-form-urlencoded");
});

test("extract falls back to Autoparse once", async (t) => {
  const api = await serve(t, problem(402, "AUTH010"), 200);
  const response = await clientOf(api).extract(PAGE);
  assert.deepEqual([story(response), response.report.fell_back], [["success", 402, 200], true]);
  assert.deepEqual(api.seen[1].params, { apikey: KEY, url: PAGE, mode: "auto", autoparse: "true" });
});

test("the fallback and adaptive stealth can be turned off", async (t) => {
  const api = await serve(t, problem(403, "REQS007"));
  const config = { fallbackToAutoparse: false, adaptiveStealth: false };
  assert.deepEqual(story(await clientOf(api).extract(PAGE, config)), ["permanent", 403]);
  assert.deepEqual(api.seen[0].params, { apikey: KEY, url: PAGE, extract: "auto" });
});

test("an error keeps the last answer and the cost", async (t) => {
  const error = await failureOf(clientOf(await serve(t, 503, reset)).fetch(PAGE));
  assert.deepEqual(story(error), ["maybe_charged", 503, "reset"]);
  assert.deepEqual([error.response.status, error.report.credits_uncertain], [503, 1]);
});

test("a spend cap holds across calls made at once", async (t) => {
  const api = await serve(t, 200);
  const client = clientOf(api, { policy: { max_credits: 3 } });
  const calls = Array.from({ length: 10 }, () => client.fetch(PAGE).catch((error) => error));
  const capped = (await Promise.all(calls)).filter(({ report }) => report.reason === "spend_cap");
  assert.deepEqual([api.seen.length, capped.length], [3, 7]);
});

test("a request that the API would refuse is not sent", async (t) => {
  const api = await serve(t, 200);
  const client = clientOf(api);
  await assert.rejects(client.fetch("shop.test"), { name: "TypeError", message: /no scheme/ });
  await assert.rejects(client.fetch(PAGE, { screenshot: true }), /screenshot needs js_render/);
  await assert.rejects(client.fetch(PAGE, {}, { headers: { a: "b\nc" } }), /line break/);
  assert.throws(() => new ZenRows(" ", { baseURL: api.url }), /there is no API key/);
  assert.throws(() => clientOf(api, { baseURL: "http://me:pw@127.0.0.1/" }), /leave them out/);
  assert.equal(api.seen.length, 0);
});

test("the key is in nothing that can be printed", async (t) => {
  const echo = (response, { url }) => response.writeHead(301, url, { location: url }).end(url);
  const garble = (response, request) => raw(`not HTTP ${request.url}`)(response);
  const client = clientOf(await serve(t, echo, garble, reset));
  const response = await client.fetch(PAGE);
  const errors = [await failureOf(client.fetch(PAGE)), await failureOf(client.fetch(PAGE))];
  const all = [
    client,
    response,
    response.url,
    [...response.headers],
    await response.text(),
    errors,
  ];
  const printed = inspect(all, { depth: null, showHidden: true });
  assert.match(printed, /apikey=\*+&/);
  assert.ok(!printed.includes(KEY));
});

test("the official client's properties are there, and its spies see each try", async (t) => {
  const api = await serve(t, 200);
  const config = { baseURL: api.url };
  const client = new ZenRows(KEY, config);
  assert.deepEqual([client.apiKey, client.clientConfig], [KEY, config]);
  const spy = t.mock.method(client, "fetchWithRetry", async () => new Response("mocked"));
  const response = await client.post(PAGE, {}, { headers: { "X-Mine": "1" }, data: "a=1" });
  const { method, headers, body } = spy.mock.calls[0].arguments[1];
  assert.deepEqual([await response.text(), api.seen, method, body], ["mocked", [], "POST", "a=1"]);
  assert.deepEqual(headers, { "Content-Type": "application/x-www-form-urlencoded", "X-Mine": "1" });
});

test("a wait is sent without js_render, as the official client sends it", async (t) => {
  const api = await serve(t, 200);
  await clientOf(api).get(PAGE, { js_render: false, proxy_country: "", wait: 5, wait_for: "h1" });
  const { js_render, wait, wait_for } = api.seen[0].params;
  assert.deepEqual([js_render, wait, wait_for], ["false", "5", "h1"]);
});

test("isNoDataExtracted takes any response, and leaves its body", async (t) => {
  const ours = await clientOf(await serve(t, problem(422, "no_data_extracted"))).extract(PAGE);
  const of = (status, body) => new Response(body, { status });
  const others = [of(422, '{"code":"RESP001"}'), of(422, "null"), of(422, "<"), of(200, "{}")];
  const all = [ours, of(422, '{"code":"NO_DATA_EXTRACTED"}'), ...others];
  const answers = await Promise.all(all.map(isNoDataExtracted));
  assert.deepEqual(answers, [true, true, false, false, false, false]);
  assert.equal((await ours.json()).code, "no_data_extracted");
});

test("a domain's preparation is asked for once, with the key in a header", async (t) => {
  const paths = [];
  const ready = (response, { url }) => paths.push(url) && response.end('{"status":"ready"}');
  const body = JSON.stringify({ code: "overloaded", detail: `for ${KEY}` });
  const api = await serve(t, ready, ready, { status: 503, headers: { "retry-after": "7" }, body });
  const client = clientOf(api);
  assert.equal((await client.prepareDomain("shop.test", [PAGE])).status, "ready");
  assert.equal((await client.preparedDomainStatus("a/b?c")).status, "ready");
  const error = await client.prepareDomain("shop.test", [PAGE]).catch((thrown) => thrown);
  await assert.rejects(client.preparedDomainStatus(".."), TypeError);

  const route = "/v1/extract/prepared-domains";
  assert.deepEqual([paths, api.seen.length], [[route, `${route}/a%2Fb%3Fc`], 3]);
  assert.deepEqual(JSON.parse(api.seen[0].body), { domain: "shop.test", example_urls: [PAGE] });
  assert.equal(api.seen[1].headers["x-api-key"], KEY);
  assert.ok(error instanceof ZenRowsPreparedDomainError && !inspect(error).includes(KEY));
  assert.deepEqual([error.status, error.code, error.retryAfter], [503, "overloaded", 7]);
});

test("a secret that comes back as a code, or in an error, is blanked", async (t) => {
  const client = clientOf(await serve(t, problem(401, KEY)));
  assert.ok(!inspect((await client.fetch(PAGE)).report, { depth: null }).includes(KEY));
  client.fetchWithRetry = async (_url, { headers }) => {
    throw new Error(`refused ${headers.Cookie} for ${KEY}`);
  };
  const headers = { Cookie: "id=canary-cookie" };
  const { cause } = await failureOf(client.fetch(PAGE, {}, { headers }));
  assert.match(cause.message, /^refused (id=)?\*+ for \*+$/);
});
