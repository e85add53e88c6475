import assert from "node:assert/strict";
import { Readable } from "node:stream";
import { test } from "node:test";
import { Client, wrapFetch, ZenRows } from "retrywise";
import { clientOf, KEY, PAGE, problem, serve, story } from "./support.mjs";

const SPARE_KEY = "spare9876543210";
Object.assign(process.env, { SPARE_KEY, SOME_PROXY: "http://127.0.0.1:1" });

const BLOCKED = problem(422, "RESP001");
const routes = ({ report }) => report.tries.map((each) => each.route);

const accounts = (main, spare) => `
  [accounts.main]
  provider = "zenrows"
  base_url = "${main.url}"
  price_per_1000 = 0.28

  [accounts.spare]
  provider = "scraperapi"
  base_url = "${spare.url}"
  key_variable = "SPARE_KEY"
  price_per_1000 = 0.49
`;

test("a call fails over, with each key and option for its own account", async (t) => {
  const main = await serve(t, problem(402, "AUTH004"));
  const spare = await serve(t, { headers: { "sa-credit-cost": "10" } });
  const client = new ZenRows(KEY, { policy: accounts(main, spare) });
  const response = await client.fetch(PAGE, { js_render: true });
  assert.deepEqual([routes(response), response.report.route], [["main", "spare"], "spare"]);
  assert.deepEqual([response.report.cost, client.usage().cost], ["0.0049", "0.0049"]);
  assert.deepEqual(main.seen[0].params, { apikey: KEY, url: PAGE, js_render: "true" });
  assert.deepEqual(spare.seen[0].params, { api_key: SPARE_KEY, url: PAGE, render: "true" });
});

test("every account's key is blanked", async (t) => {
  const echo = `${KEY} ${SPARE_KEY}`;
  const refusing = await serve(t, { status: 401, headers: { echo }, body: echo });
  const client = new Client("zenrows", KEY, { policy: accounts(refusing, refusing) });
  const response = await client.fetch(PAGE);
  const stars = echo.replace(/\S/g, "*");
  assert.deepEqual([response.headers.get("echo"), await response.text()], [stars, stars]);
});

test("a later route's free refusal does not push out a page that was paid for", async (t) => {
  const api = await serve(t, { body: "shell" }, BLOCKED);
  const policy = { escalate: true, expect_text: "price" };
  const response = await clientOf(api, { policy }).fetch(PAGE);
  assert.deepEqual(routes(response), ["basic", "js", "premium", "premium-js"]);
  assert.deepEqual([response.report.credits, await response.text()], [1, "shell"]);
});

test("a page that a callback rejects is sought on the next route", async (t) => {
  const api = await serve(t, { body: "shell" }, 200);
  const rejectIf = { shell: async (page) => (await page.text()) === "shell" };
  const response = await clientOf(api, { policy: { escalate: true }, rejectIf }).fetch(PAGE);
  assert.deepEqual([routes(response), await response.text()], [["basic", "js"], "page"]);
});

test("a wait skips the routes that have no browser", async (t) => {
  const client = clientOf(await serve(t, 200), { policy: { escalate: true } });
  assert.deepEqual(routes(await client.fetch(PAGE, { wait: 5 })), ["js"]);
});

test("a host's options and parameters are added", async (t) => {
  const api = await serve(t, 200);
  const hosts = { "shop.test": { premium_proxy: true, params: { device: "mobile" } } };
  await clientOf(api, { policy: { hosts } }).fetch(PAGE, { wait: 5 });
  const { premium_proxy, device, wait } = api.seen[0].params;
  assert.deepEqual([premium_proxy, device, wait], ["true", "mobile", "5"]);
});

test("a direct account gets no key, and follows redirects", async (t) => {
  const site = await serve(t, { status: 302, headers: { location: "/moved" } }, 403);
  const api = await serve(t, 200);
  const policy = `[accounts.own]\nprovider = "direct"\n${accounts(api, api)}`;
  const response = await new ZenRows(KEY, { policy }).fetch(site.url);
  assert.deepEqual(
    [story(response), routes(response)],
    [
      ["success", 403, 200],
      ["own", "main"],
    ],
  );
  assert.ok(!JSON.stringify(site.seen).includes(KEY));
});

test("a domain is prepared at the address of the ZenRows account", async (t) => {
  const main = await serve(t, { body: "{}" });
  await new ZenRows(KEY, { policy: accounts(main, main) }).preparedDomainStatus("shop.test");
  assert.equal(main.seen[0].headers["x-api-key"], KEY);
});

test("what cannot be honoured is refused, unsent", async (t) => {
  const api = await serve(t, 200);
  const policy = accounts(api, api);
  const proxied = '[accounts.own]\nprovider = "direct"\nproxy_variable = "SOME_PROXY"';
  const mistakes = [
    [{ policy, baseURL: api.url }, /leave out the base URL/],
    [{ policy: policy.replace("SPARE_KEY", "UNSET_KEY") }, /line 7: .* needs UNSET_KEY/],
    [{ policy: proxied }, /"own" has a proxy/],
    [{ policy: { max_cost: 1 }, baseURL: api.url }, /max_cost needs a price/],
  ];
  for (const [options, message] of mistakes) {
    assert.throws(() => new ZenRows(KEY, options), { name: "TypeError", message });
  }
  assert.throws(() => wrapFetch(fetch, { policy }), /can take no routes/);
  const streamed = new ZenRows(KEY, { policy }).put(PAGE, {}, { data: Readable.from(["a"]) });
  await assert.rejects(streamed, /sent only once/);
  assert.equal(api.seen.length, 0);
});
