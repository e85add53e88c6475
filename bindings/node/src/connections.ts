/** What undici has no option for, on a connection that belongs to the user's dispatcher. */

import type { Socket } from "node:net";
import type { TLSSocket } from "node:tls";

/** The other front ends' limit. Node's is 16 KiB, which an API passes when it relays a site's. */
const LARGEST_HEAD = 384 * 1024;

const socketOf = new WeakMap<object, Socket>();
const requestsOn = new WeakMap<Socket, number>();
const retired = new WeakSet<Socket>();

/** Notes that a request, ours or not, is using a connection. */
export function take(socket: Socket, request: object): void {
  socketOf.set(request, socket);
  requestsOn.set(socket, (requestsOn.get(socket) ?? 0) + 1);
}

/** Notes that a request has its whole answer. After any other end, its connection is gone. */
export function release(request: object): void {
  const socket = socketOf.get(request);
  if (!socket) return;
  requestsOn.set(socket, (requestsOn.get(socket) ?? 1) - 1);
  // Undici's parser is still running.
  if (retired.has(socket)) queueMicrotask(() => retire(socket));
}

/** Closes a connection as soon as no request is using it. HTTP/2's streams cannot be counted. */
export function retire(socket: Socket | undefined): void {
  if (!socket || (socket as TLSSocket).alpnProtocol === "h2") return;
  retired.add(socket);
  if (requestsOn.get(socket) === 0) socket.destroy();
}

/** Does what `maxHeaderSize` does for a dispatcher, for one connection. */
export function acceptLargeHeads(socket: Socket): void {
  const key = Object.getOwnPropertySymbols(socket).find((it) => it.description === "parser");
  const parser = key && Reflect.get(socket, key);
  if (parser?.headersMaxSize < LARGEST_HEAD) parser.headersMaxSize = LARGEST_HEAD;
}
