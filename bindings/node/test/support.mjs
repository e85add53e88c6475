import assert from "node:assert/strict";
import dns from "node:dns";
import { once } from "node:events";
import { createServer } from "node:http";
import { buffer } from "node:stream/consumers";
import { RetrywiseError, ZenRows } from "retrywise";

export const KEY = "canary0123456789";
export const PAGE = "https://shop.test/page?q=a%20b&n=1";
export const QUICK = { base: "2ms", floor: "1ms" };

/**
 * A loopback server that plays its replies in turn, and repeats the last. A reply is a status,
 * `{ status, headers, body }`, or a function of the response and the request.
 */
export async function serve(t, ...replies) {
  const seen = [];
  const server = createServer(async (request, response) => {
    const { method, url, headers } = request;
    const params = Object.fromEntries(new URL(url, "http://127.0.0.1").searchParams);
    seen.push({ method, params, headers, body: await buffer(request) });
    const reply = replies[Math.min(seen.length, replies.length) - 1];
    if (typeof reply === "function") reply(response, request);
    else play(response, typeof reply === "number" ? { status: reply } : reply);
    server.emit("seen");
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => server.close().closeAllConnections());
  const url = `http://127.0.0.1:${server.address().port}/v1/`;
  return { url, seen, nextRequest: () => once(server, "seen") };
}

function play(response, { status = 200, headers = {}, body = "page" }) {
  response.writeHead(status, headers).end(body);
}

export const hang = () => {};
export const reset = (response) => response.socket.resetAndDestroy();
export const raw = (text) => (response) => response.socket.end(text);
export const problem = (status, code) => ({ status, body: JSON.stringify({ code }) });

export function clientOf(server, { policy, ...options } = {}) {
  return new ZenRows(KEY, { baseURL: server.url, policy: { ...QUICK, ...policy }, ...options });
}

/** Stands in for the system's resolver until the test ends. */
export function forgetAllNames(t) {
  const missing = Object.assign(new Error("no such name"), { code: "ENOTFOUND" });
  return t.mock.method(dns, "lookup", (_name, _options, done) => process.nextTick(done, missing));
}

/** The reason, then each try's failure or status. */
export function story({ report }) {
  return [report.reason, ...report.tries.map((each) => each.failure ?? each.status)];
}

export async function failureOf(call) {
  const error = await call.then(
    (response) => assert.fail(`answered ${response.status}`),
    (thrown) => thrown,
  );
  assert.ok(error instanceof RetrywiseError, error);
  return error;
}
