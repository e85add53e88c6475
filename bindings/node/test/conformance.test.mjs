// Runs the cases that every client shares; see conformance/README.md.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { createInterface } from "node:readline";
import { test } from "node:test";
import { fileURLToPath } from "node:url";
import { Client, RetrywiseError, wrapFetch, ZenRows } from "retrywise";
import { forgetAllNames } from "./support.mjs";

async function startCases(t) {
  const program = fileURLToPath(new URL("../../../target/debug/conformance", import.meta.url));
  const server = spawn(program, { stdio: ["pipe", "pipe", "inherit"] });
  t.after(() => server.stdin.end());
  for await (const line of createInterface(server.stdout)) return JSON.parse(line);
  assert.fail("the conformance server printed no cases");
}

function callerOf({ provider, api_key, base_url, policy, request }) {
  const { method, url, params, headers, body, extract } = request;
  if (provider === "direct") {
    const retrying = wrapFetch(fetch, { policy });
    return () => retrying(url, { method, headers, body });
  }
  if (provider !== "zenrows") {
    const client = new Client(provider, api_key, { baseURL: base_url, policy });
    return () => client.fetch(url, params, { headers });
  }
  const client = new ZenRows(api_key, { baseURL: base_url, policy });
  if (extract) return () => client.extract(url, { ...params, extract }, { headers });
  return () => client[method.toLowerCase()](url, params, { headers, data: body });
}

async function check(example) {
  const call = callerOf(example);
  let ending;
  let started;
  for (let made = 0; made < example.calls; made++) {
    started = performance.now();
    ending = await call().catch((error) => {
      if (error instanceof RetrywiseError) return error;
      throw error;
    });
  }
  const seconds = (performance.now() - started) / 1000;
  const { reason, credits, credits_uncertain, cost, fell_back, cached, tries } = ending.report;
  const { least_seconds, ...expected } = example.expect;
  const actual = {
    reason,
    credits,
    credits_uncertain,
    cost,
    missing: ending.report.missing,
    fell_back,
    cached,
    routes: expected.routes && tries.map((each) => each.route),
    tries: tries.map((each) => each.failure ?? each.status),
    body: reason === "success" ? await ending.text() : null,
    seen: await (await fetch(example.seen_url)).json(),
  };
  assert.deepEqual(actual, expected);
  assert.ok(seconds >= least_seconds, `took only ${seconds} s`);
}

test("conformance", async (t) => {
  const lookup = forgetAllNames(t);
  for (const example of await startCases(t)) {
    await t.test(example.name, () => check(example));
  }
  assert.ok(lookup.mock.callCount() > 0, "the dns cases did not use this resolver");
});
