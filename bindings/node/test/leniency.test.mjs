// Answers that are not as HTTP says, through both front ends and two builds of undici.
import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { test } from "node:test";
import { brotliCompressSync, constants, deflateRawSync, deflateSync, gzipSync } from "node:zlib";
import { wrapFetch } from "retrywise";
import { fetch as undiciFetch } from "undici";
import { clientOf, failureOf, PAGE, QUICK, raw, serve, story } from "./support.mjs";

const HTML = `<!doctype html><p>${"page ".repeat(40)}</p>`;
const latin1 = (text) => Buffer.from(text, "latin1");
const closed = (head, body) => raw(Buffer.concat([latin1(`${head}\r\n\r\n`), Buffer.from(body)]));
const framed = (head, body = HTML) => closed(`${head}\r\ncontent-length: ${body.length}`, body);
const withHeader = (line, body) => framed(`HTTP/1.1 200 OK\r\nconnection: close\r\n${line}`, body);
const coded = (coding, body) => withHeader(`content-encoding: ${coding}`, body);
const UNFRAMED_GZIP = "HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-encoding: gzip";

/** A zstd frame of one block that is stored as it is. */
function zstd(text) {
  const block = (text.length << 3) | 1;
  const head = [0x28, 0xb5, 0x2f, 0xfd, 0x20, text.length, block & 0xff, block >> 8, 0];
  return Buffer.concat([Buffer.from(head), Buffer.from(text)]);
}

async function callsTo(t, reply, policy = {}) {
  const server = await serve(t, reply);
  const options = { retries: 0, policy };
  return [
    () => clientOf(server, options).fetch(PAGE),
    () => wrapFetch(fetch, options)(server.url),
    () => wrapFetch(undiciFetch, options)(server.url),
  ];
}

const READABLE = {
  "a folded value": withHeader("a: b\r\n c"),
  "a head of 300 KiB": withHeader(`a: ${"x".repeat(300 << 10)}`),
  "3,000 headers": withHeader(Array.from({ length: 3000 }, (_, n) => `h${n}: v`).join("\r\n")),
  "Latin-1 in the head": framed("HTTP/1.1 200 Très\r\nconnection: close\r\na: é"),
  "early hints": framed("HTTP/1.1 103 Early\r\n\r\nHTTP/1.1 200 OK\r\nconnection: close"),
  "text labelled gzip": coded("gzip"),
  "text labelled deflate": coded("deflate"),
  "text labelled br": coded("br"),
  "text labelled zstd": coded("zstd"),
  "text labelled utf-8": coded("utf-8"),
  gzip: coded("gzip", gzipSync(HTML)),
  deflate: coded("deflate", deflateSync(HTML)),
  "bare deflate": coded("deflate", deflateRawSync(HTML)),
  br: coded("br", brotliCompressSync(HTML)),
  zstd: coded("zstd", zstd(HTML)),
  "zstd in two frames": coded("zstd", Buffer.concat([zstd(HTML.slice(0, 9)), zstd(HTML.slice(9))])),
  "br in gzip": coded("br, gzip", gzipSync(brotliCompressSync(HTML))),
  "gzip and trailing bytes": coded("gzip", Buffer.concat([gzipSync(HTML), Buffer.from("\n")])),
  "gzip that is only flushed": coded(
    "gzip",
    gzipSync(HTML, { finishFlush: constants.Z_SYNC_FLUSH }),
  ),
  "gzip labelled br": coded("br", gzipSync(HTML)),
  "gzip with no trailer": closed(UNFRAMED_GZIP, gzipSync(HTML).subarray(0, -8)),
  "deflate with no checksum": coded("deflate", deflateSync(HTML).subarray(0, -4)),
  "deflate with no checksum or length": closed(
    UNFRAMED_GZIP.replace("gzip", "deflate"),
    deflateSync(HTML).subarray(0, -4),
  ),
};

for (const [name, reply] of Object.entries(READABLE)) {
  test(`the page comes with ${name}`, async (t) => {
    for (const call of await callsTo(t, reply)) assert.equal(await (await call()).text(), HTML);
  });
}

test("wrapFetch gets what its fetch gets, and names what that refuses", async (t) => {
  const lines = ["a b: c", "a : c", ": c", "é: c", "a: b\x01c", "abc", "content-length: 1"];
  const replies = [
    ...lines.map((line) => withHeader(line)),
    framed("HTTP/1.1  200 OK"),
    framed("HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 200 OK\r\nconnection: close"),
    raw("SSH-2.0\r\n"),
    closed("HTTP/1.1 200 OK\r\ntransfer-encoding: chunked", "zz\r\n"),
  ];
  for (const reply of replies) {
    const { url } = await serve(t, reply);
    const bare = await fetch(url)
      .then((it) => it.text())
      .catch(() => "malformed-answer");
    const wrapped = await wrapFetch(fetch, { retries: 0 })(url).then(
      (it) => it.text(),
      (error) => story(error)[1],
    );
    assert.equal(wrapped, bare, `reply ${replies.indexOf(reply)}`);
  }
});

test("a page that cannot be decoded comes with the error, whole and as it came", async (t) => {
  const damaged = gzipSync(randomBytes(3 << 20)).fill(0xff, 10, 20);
  for (const [coding, body] of [
    ["gzip", damaged],
    ["zstd", zstd(HTML).subarray(0, 30)],
  ]) {
    for (const call of await callsTo(t, coded(coding, body))) {
      const error = await failureOf(call());
      assert.deepEqual(story(error), ["permanent", "undecodable"]);
      assert.equal(error.response.headers.get("content-encoding"), coding);
      assert.ok(body.equals(Buffer.from(await error.response.arrayBuffer())));
    }
  }
});

test("a file that is itself compressed, or empty, stays as it is", async (t) => {
  const archive = gzipSync(HTML);
  const nothing = Buffer.alloc(0);
  for (const [reply, body] of [
    [coded("identity", archive), archive],
    [coded("gzip", gzipSync(archive)), archive],
    [coded("gzip", gzipSync("")), nothing],
    [coded("br", brotliCompressSync("")), nothing],
  ]) {
    for (const call of await callsTo(t, reply)) {
      assert.deepEqual(Buffer.from(await (await call()).arrayBuffer()), body);
    }
  }
});

test("gzip that a close cuts short is no page", async (t) => {
  const half = gzipSync(randomBytes(9000).toString("hex")).subarray(0, 5000);
  for (const call of await callsTo(t, closed(UNFRAMED_GZIP, half))) {
    assert.equal(story(await failureOf(call()))[1], "cut-body");
  }
});

test("the size limit holds before decoding, and for zstd", async (t) => {
  for (const reply of [
    coded("gzip", randomBytes(9000)),
    coded("zstd", Buffer.from("28b52ffd005803001061", "hex")),
  ]) {
    for (const call of await callsTo(t, reply, { limits: { answer: "1KB" } })) {
      assert.equal(story(await failureOf(call()))[1], "too-large");
    }
  }
});

test("an error whose body cannot be decoded is judged by its status", async (t) => {
  const broken = { status: 503, headers: { "content-encoding": "gzip" }, body: Buffer.alloc(99) };
  const response = await clientOf(await serve(t, broken, 200)).fetch(PAGE);
  assert.deepEqual(story(response), ["success", 503, 200]);
});

test("a wrapped fetch that reads the body itself gets it decoded", async (t) => {
  const { url } = await serve(t, coded("gzip", gzipSync(HTML)));
  const shouting = async (...given) =>
    new Response((await (await fetch(...given)).text()).toUpperCase());
  assert.equal(await (await wrapFetch(shouting)(url)).text(), HTML.toUpperCase());
  assert.equal((await wrapFetch(fetch)(url)).headers.get("content-encoding"), "gzip");
});

test("wrapFetch leaves fetch its 421 and its data: URLs", async (t) => {
  const retrying = wrapFetch(fetch, { policy: QUICK });
  const response = await retrying((await serve(t, 421, 200)).url);
  assert.deepEqual([story(response), response.redirected], [["success", 200], false]);
  assert.equal(response.type, "basic");
  const inline = await retrying("data:,page");
  assert.deepEqual([story(inline), await inline.text()], [["success"], "page"]);
});
