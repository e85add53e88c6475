import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:net";
import { test } from "node:test";
import { gzipSync } from "node:zlib";
import { wrapFetch } from "retrywise";
import { Agent, fetch as undiciFetch } from "undici";
import { clientOf, failureOf, hang, PAGE, raw, serve, story } from "./support.mjs";

test("a timeout while connecting is unsent, so it is retried and free", async (t) => {
  const sockets = [];
  const mute = createServer((socket) => sockets.push(socket));
  await once(mute.listen(0, "127.0.0.1"), "listening");
  t.after(() => {
    mute.close();
    for (const socket of sockets) socket.destroy();
  });
  const url = `https://127.0.0.1:${mute.address().port}/`;
  const client = clientOf({ url }, { retries: 1, policy: { timeout: "100ms" } });
  const error = await failureOf(client.fetch(PAGE));
  assert.deepEqual(story(error), ["retries", "connect-timeout", "connect-timeout"]);
  assert.equal(error.report.credits_uncertain, 0);
});

test("a timeout after sending is maybe charged, in the head or in the body", async (t) => {
  const stall = (response) => response.write("pa");
  const calls = [hang, stall].map(async (reply) => {
    const api = await serve(t, reply);
    const error = await failureOf(clientOf(api, { policy: { timeout: "2s" } }).fetch(PAGE));
    assert.deepEqual([story(error), api.seen.length], [["maybe_charged", "read-timeout"], 1]);
  });
  await Promise.all(calls);
});

test("a cut body is no success, however it is framed", async (t) => {
  for (const connection of ["keep-alive", "close"]) {
    for (const rest of [
      "content-length: 9\r\n\r\npa",
      "transfer-encoding: chunked\r\n\r\n2\r\npa\r\n",
    ]) {
      const api = await serve(t, raw(`HTTP/1.1 200 OK\r\nconnection: ${connection}\r\n${rest}`));
      const error = await failureOf(clientOf(api).fetch(PAGE));
      assert.deepEqual(story(error), ["maybe_charged", "cut-body"]);
    }
  }
});

test("a whole body on a connection that closes is a success", async (t) => {
  const body = "x".repeat(3 << 20);
  const chunked = { headers: { connection: "close", "transfer-encoding": "chunked" }, body };
  for (const reply of [chunked, raw(`HTTP/1.1 200 OK\r\nconnection: close\r\n\r\n${body}`)]) {
    const response = await clientOf(await serve(t, reply)).fetch(PAGE);
    assert.equal((await response.text()).length, body.length);
  }
});

test("the size limit counts decoded bytes, and the report those on the wire", async (t) => {
  const headers = { "content-encoding": "gzip" };
  const api = await serve(t, { headers, body: gzipSync(Buffer.alloc(1 << 20)) });
  const { report } = await clientOf(api).fetch(PAGE);
  assert.ok(report.bytes > 1000 && report.bytes < 3000, `${report.bytes} bytes`);
  const strict = clientOf(api, { policy: { limits: { answer: "100KB" } } });
  assert.deepEqual(story(await failureOf(strict.fetch(PAGE))), ["permanent", "too-large"]);
});

test("fetch neither resends to an API after a 421 nor hides a 407", async (t) => {
  for (const status of [421, 407]) {
    const api = await serve(t, status, 200);
    const client = clientOf(api);
    assert.equal((await client.fetch(PAGE)).status, status);
    assert.deepEqual([(await client.fetch(PAGE)).status, api.seen.length], [200, 2]);
  }
});

test("undici's own timeouts do not cut a try short", async (t) => {
  const site = await serve(t, (response) => setTimeout(() => response.end("page"), 2500));
  const dispatcher = new Agent({ headersTimeout: 1 });
  const stock = assert.rejects(undiciFetch(site.url, { dispatcher }));
  assert.deepEqual(story(await wrapFetch(undiciFetch)(site.url, { dispatcher })), ["success", 200]);
  await stock;
});

test("a header that undici refuses is unsent and free", async (t) => {
  const api = await serve(t, 200);
  const error = await failureOf(clientOf(api).fetch(PAGE, {}, { headers: { upgrade: "h2c" } }));
  assert.deepEqual([story(error), error.report.credits_uncertain], [["permanent", "malformed"], 0]);
});
