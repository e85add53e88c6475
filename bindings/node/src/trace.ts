/**
 * Follows a try through undici, the client under Node's `fetch`, whose errors do not say whether
 * the request left. It listens on undici's diagnostics channels, since passing a dispatcher of our
 * own could take the place of the user's proxy.
 */

import { AsyncLocalStorage } from "node:async_hooks";
import { subscribe } from "node:diagnostics_channel";
import type { Socket } from "node:net";
import type { Pairs } from "./native.js";

export interface Head {
  status: number;
  statusText: string;
  headers: Pairs;
}

/** One request on the wire. A try has one for each redirect that it follows, and one more. */
export interface Hop {
  sent: boolean;
  /** It had to ask a proxy for a tunnel. */
  tunnelled?: boolean;
  head?: Head;
  /** The connection ended inside the body, whatever undici made of that. */
  cut?: boolean;
  bytes: number;
}

interface UndiciRequest {
  method: string;
  headersTimeout?: number | null;
  bodyTimeout?: number | null;
}

interface Message {
  request: UndiciRequest;
  socket: Socket;
  response: { statusCode: number; statusText?: string; headers: unknown };
}

interface Followed {
  trace: Trace;
  hop: Hop;
  wire?: { socket: Socket; bytesBefore: number };
}

const current = new AsyncLocalStorage<Trace>();
const followed = new WeakMap<UndiciRequest, Followed>();

export class Trace {
  /** Empty if the `fetch` is not built on undici. */
  readonly hops: Hop[] = [];

  constructor(readonly onHead: (head: Head) => void) {}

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
  if (last && !isRedirect(last.head)) return;
  const hop = { sent: false, bytes: 0 };
  trace.hops.push(hop);
  followed.set(request, { trace, hop });
  // The policy's timeout is the only one: undici's 300 s would cut a longer try short.
  request.headersTimeout = 0;
  request.bodyTimeout = 0;
});

on("undici:client:sendHeaders", (it, { socket }) => {
  it.hop.sent = true;
  it.wire = { socket, bytesBefore: bytesOf(socket) };
});

// Over HTTP/2, undici 6 announces only this.
on("undici:request:bodySent", ({ hop }) => {
  hop.sent = true;
});

on("undici:request:headers", ({ trace, hop }, { response }) => {
  const { statusCode: status, statusText = "", headers } = response;
  hop.sent = true;
  hop.head = { status, statusText, headers: pairsOf(headers) };
  trace.onHead(hop.head);
});

on("undici:request:trailers", (it) => {
  count(it);
  // After "Connection: close", undici takes any end of the connection for the end of the body.
  const chunked = it.hop.head?.headers.some(([name]) => name === "transfer-encoding");
  it.hop.cut = Boolean(it.wire?.socket.errored || (chunked && it.wire?.socket.readableEnded));
});

on("undici:request:error", count);

function on(channel: string, listener: (it: Followed, message: Message) => void): void {
  subscribe(channel, (message) => {
    const it = followed.get((message as Message).request);
    if (it) listener(it, message as Message);
  });
}

function count({ hop, wire }: Followed): void {
  if (wire) hop.bytes = Math.max(0, bytesOf(wire.socket) - wire.bytesBefore);
}

function bytesOf(socket: Socket): number {
  return (socket.bytesRead ?? 0) + (socket.bytesWritten ?? 0);
}

/** Undici lists names and values in turn. */
function pairsOf(raw: unknown): Pairs {
  const texts = Array.isArray(raw) ? raw.map((part) => part.toString("latin1")) : [];
  return texts.flatMap((name, at): Pairs => (at % 2 ? [] : [[name.toLowerCase(), texts[at + 1]]]));
}
