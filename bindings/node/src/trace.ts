/**
 * Follows a try through undici, the client under Node's `fetch`, whose errors do not say whether
 * the request left. It listens on undici's diagnostics channels, since passing a dispatcher of our
 * own could take the place of the user's proxy.
 */

import { AsyncLocalStorage } from "node:async_hooks";
import { subscribe } from "node:diagnostics_channel";
import type { Socket } from "node:net";
import { acceptLargeHeads, release, take } from "./connections.js";
import { decode, type Loss } from "./decode.js";
import type { Pairs } from "./native.js";

export interface Head {
  status: number;
  statusText: string;
  headers: Pairs;
}

/** One request on the wire. A try has one more for each redirect or 421 that it follows. */
export interface Hop {
  sent: boolean;
  /** It had to ask a proxy for a tunnel. */
  tunnelled?: boolean;
  /** It had a cookie or a login, whoever added that. */
  hasLogin?: boolean;
  /** It went through a proxy, by a new tunnel or not. */
  isProxied?: boolean;
  head?: Head;
  /** Why the body is no page, whatever undici made of it. */
  loss?: Loss;
  /** The headers that `fetch` was not shown. */
  hidden?: Pairs;
  socket?: Socket;
  bytes: number;
}

interface UndiciRequest {
  method: string;
  origin?: string | URL;
  path?: string;
  headersTimeout?: number | null;
  bodyTimeout?: number | null;
  onData?(chunk: Uint8Array): unknown;
  onComplete?(trailers: unknown): void;
}

interface Message {
  request: UndiciRequest;
  /** The request's head, as it is written. */
  headers?: string;
  socket: Socket;
  response: { statusCode: number; statusText?: string; headers: unknown };
}

interface Followed {
  trace: Trace;
  hop: Hop;
  bytesBefore: number;
}

const LOGIN = /^(cookie|authorization):/im;

const current = new AsyncLocalStorage<Trace>();
const followed = new WeakMap<UndiciRequest, Followed>();

export class Trace {
  /** Empty if the `fetch` is not built on undici. */
  readonly hops: Hop[] = [];

  constructor(
    readonly onHead: (head: Head) => void,
    readonly maxBytes: number,
    readonly maxWireBytes: number,
    readonly onTooLarge: () => void,
  ) {}

  follow<T>(send: () => T): T {
    return current.run(this, send);
  }
}

export function isRedirect(head: Head | undefined): boolean {
  return head !== undefined && [301, 302, 303, 307, 308].includes(head.status);
}

subscribe("undici:request:create", (message) => {
  const { request } = message as Message;
  const trace = current.getStore();
  if (!trace) return;
  const last = trace.hops.at(-1);
  if (request.method === "CONNECT") {
    if (last) last.tunnelled = true;
    return;
  }
  // A full pool starts a queued request from within another's context.
  if (last && !isRedirect(last.head) && last.head?.status !== 421) return;
  const hop = { sent: false, bytes: 0 };
  trace.hops.push(hop);
  followed.set(request, { trace, hop, bytesBefore: 0 });
  // The policy's timeout is the only one: undici's 300 s would cut a longer try short.
  request.headersTimeout = 0;
  request.bodyTimeout = 0;
});

subscribe("undici:client:sendHeaders", (message) => {
  const { request, socket, headers = "" } = message as Message;
  take(socket, request);
  const it = followed.get(request);
  if (!it) return;
  Object.assign(it.hop, { sent: true, socket, hasLogin: LOGIN.test(headers) });
  it.hop.isProxied = it.hop.tunnelled || !goesToItsOrigin(request, socket);
  it.bytesBefore = bytesOf(socket);
  acceptLargeHeads(socket);
});

subscribe("undici:request:trailers", (message) => release((message as Message).request));

// Over HTTP/2, undici 6 announces only this.
on("undici:request:bodySent", ({ hop }) => {
  hop.sent = true;
});

on("undici:request:headers", (it, { request, response }) => {
  const { trace, hop } = it;
  const { statusCode: status, statusText = "", headers } = response;
  hop.sent = true;
  hop.head = { status, statusText, headers: pairsOf(headers) };
  if (status >= 200) decodeFor(request, headers, it);
  trace.onHead(hop.head);
});

on("undici:request:trailers", (it) => {
  count(it);
  // After "Connection: close", undici takes any end of the connection for the end of the body.
  const { head, socket } = it.hop;
  const chunked = head?.headers.some(([name]) => name === "transfer-encoding");
  if (socket?.errored || (chunked && socket?.readableEnded)) it.hop.loss = "cut-body";
});

on("undici:request:error", count);

function on(channel: string, listener: (it: Followed, message: Message) => void): void {
  subscribe(channel, (message) => {
    const it = followed.get((message as Message).request);
    if (it) listener(it, message as Message);
  });
}

/** Hides the body's coding from `fetch`, and gives it the body once that is whole and decoded. */
function decodeFor(request: UndiciRequest, raw: unknown, { trace, hop }: Followed): void {
  const { onData, onComplete } = request;
  const headers = hop.head?.headers ?? [];
  const codings = headers.filter(isCoding).map(([, value]) => value);
  if (codings.length === 0 || !onData || !onComplete || !Array.isArray(raw)) return;
  raw.splice(0, raw.length, ...raw.filter((_, at) => !isCoding(headers[at >> 1])));
  const chunks: Uint8Array[] = [];
  let bytes = 0;
  hop.hidden = headers.filter(isCoding);
  request.onData = (chunk) => {
    bytes += chunk.length;
    hop.bytes = Math.max(hop.bytes, bytes);
    if (bytes > trace.maxWireBytes) trace.onTooLarge();
    else chunks.push(chunk);
    return true;
  };
  request.onComplete = (trailers) => {
    const body = Buffer.concat(chunks.splice(0));
    const isFramed = headers.some(([name]) => /^(content-length|transfer-encoding)$/.test(name));
    const page = decode({ codings: codings.join(), body, isFramed }, trace.maxBytes);
    if (typeof page === "string") hop.loss = page;
    onData.call(request, typeof page === "string" ? body : page);
    onComplete.call(request, trailers);
  };
}

/** A tunnel's socket has the proxy's port, and a request that a proxy reads names its whole URL. */
function goesToItsOrigin({ origin = "", path }: UndiciRequest, { remotePort }: Socket): boolean {
  if (!URL.canParse(String(origin)) || !path?.startsWith("/")) return false;
  const { port, protocol } = new URL(origin);
  return remotePort === Number(port || (protocol === "https:" ? 443 : 80));
}

function isCoding(header: [string, string] | undefined): boolean {
  return header?.[0] === "content-encoding";
}

function count({ hop, bytesBefore }: Followed): void {
  if (hop.socket) hop.bytes = Math.max(0, bytesOf(hop.socket) - bytesBefore);
}

function bytesOf(socket: Socket): number {
  return (socket.bytesRead ?? 0) + (socket.bytesWritten ?? 0);
}

/** Undici lists names and values in turn. */
function pairsOf(raw: unknown): Pairs {
  const texts = Array.isArray(raw) ? raw.map((part) => part.toString("latin1")) : [];
  return texts.flatMap((name, at): Pairs => (at % 2 ? [] : [[name.toLowerCase(), texts[at + 1]]]));
}
