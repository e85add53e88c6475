import assert from "node:assert/strict";
import { test } from "node:test";
import { wrapFetch } from "retrywise";
import { clientOf, PAGE, serve } from "./support.mjs";

const product = { "@type": "Product", name: "Hat", offers: { price: "19.90" } };
const body = `<script type="application/ld+json">${JSON.stringify(product)}</script>
  ${"<p>filler</p>".repeat(100_000)}<h1>Café</h1><li>S<li>M`;
const fields = { title: "h1", sizes: "all:li", colour: ".colour" };
const values = { title: "Café", sizes: ["S", "M"], colour: null };

test("a good page has its host's fields, in order", async (t) => {
  const policy = { fields, hosts: { "shop.test": { schema: "product" } } };
  const client = clientOf(await serve(t, { body }, 404), { policy });
  const ofSchema = { sku: null, name: "Hat", price: "19.9", currency: null, availability: null };
  const { report } = await client.fetch(PAGE);
  assert.deepEqual(Object.entries(report.fields), Object.entries({ ...ofSchema, ...values }));
  assert.equal((await client.fetch(PAGE)).report.fields, null);
});

test("a wrapped fetch reads fields, and leaves the body to its caller", async (t) => {
  const response = await wrapFetch(fetch, { policy: { fields } })((await serve(t, { body })).url);
  assert.deepEqual([response.report.fields, await response.text()], [values, body]);
});

test("a bad source is refused by name", () => {
  const policy = { fields: { title: "//h1" } };
  assert.throws(() => wrapFetch(fetch, { policy }), /"title".*XPath/);
});
