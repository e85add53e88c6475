import assert from "node:assert/strict";
import { test } from "node:test";
import { wrapFetch } from "retrywise";
import { clientOf, failureOf, PAGE, serve, story } from "./support.mjs";

const codes = ({ report }) => report.tries.map((each) => each.code);

test("a block page comes back as the answer, with its report", async (t) => {
  const body = "<script>window._cf_chl_opt = {}</script>";
  const response = await wrapFetch(fetch)((await serve(t, { body })).url);
  assert.deepEqual([story(response), codes(response)], [["bad_page", 200], ["cloudflare"]]);
  assert.equal(await response.text(), body);
});

test("a list's items may hold commas, and are sought in the whole page", async (t) => {
  const padding = "<p>filler</p>".repeat(200_000);
  const api = await serve(t, { body: `${padding}<h1>1,299</h1>` }, { body: "<h1>299 1</h1>" });
  const policy = { expect_text: ["1,299", "h1"], expect_selector: ["h1, h2"] };
  const client = clientOf(api, { policy });
  assert.deepEqual(story(await client.fetch(PAGE)), ["success", 200]);
  assert.deepEqual(codes(await client.fetch(PAGE)), ["expect_text"]);
});

test("a callback sees only pages, and one that it rejects is a bad page", async (t) => {
  const api = await serve(t, 503, { body: "[]" }, { body: "[1]" });
  const urls = [];
  const rejectIf = {
    never: (page) => urls.push(page.url) < 0,
    empty: async (page) => (await page.json()).length === 0,
  };
  const client = clientOf(api, { rejectIf });
  const bad = await client.fetch(PAGE);
  assert.deepEqual([story(bad), codes(bad)[1]], [["bad_page", 503, 200], "empty"]);
  assert.deepEqual([bad.report.credits, await bad.text()], [1, "[]"]);
  assert.deepEqual(await (await client.fetch(PAGE)).json(), [1]);
  assert.deepEqual(urls, [PAGE, PAGE]);
});

test("a callback that throws buys nothing more, and loses no page", async (t) => {
  const api = await serve(t, 200);
  const client = clientOf(api, { policy: { escalate: true }, rejectIf: { a: (it) => it.json() } });
  const { cause, response } = await failureOf(client.fetch(PAGE));
  assert.deepEqual([cause.name, await response.text()], ["SyntaxError", "page"]);
  assert.deepEqual([api.seen.length, client.usage().in_flight], [1, 0]);
});

test("a redirect to the home page is missing, and one to the login page is a wall", async (t) => {
  for (const [location, reason, code] of [
    ["/", "permanent", "redirected_home"],
    ["/login", "bad_page", "login_wall"],
  ]) {
    const site = await serve(t, { status: 302, headers: { location } }, { body: "<h1>Hello</h1>" });
    const response = await wrapFetch(fetch)(new URL("/p/1", site.url));
    assert.deepEqual([story(response), codes(response)], [[reason, 200], [code]]);
    assert.equal(response.report.missing, location === "/");
  }
});
