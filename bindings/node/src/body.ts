/** A request's headers and body, fixed once so that every try sends the same bytes. */

import type { Pairs } from "./native.js";

export type Body = NonNullable<RequestInit["body"]>;

export interface Content {
  headers: Pairs;
  /** Absent if there is no body, or if it is a stream. */
  body?: Uint8Array;
  streamed: boolean;
}

export function isStream(body: unknown): boolean {
  return typeof body === "object" && body !== null && Symbol.asyncIterator in body;
}

export function headersOf(init: RequestInit["headers"]): Headers {
  try {
    return new Headers(init);
  } catch {
    // The original error quotes the value, which may be a cookie.
    throw new TypeError("a header has a character that HTTP does not allow, such as a line break");
  }
}

/** Encodes a body as `fetch` would, with the content type that it implies. */
export async function contentOf(headers: Headers, body?: Body | null): Promise<Content> {
  if (body === undefined || body === null || isStream(body)) {
    return { headers: [...headers], streamed: isStream(body) };
  }
  const encoded = new Response(body);
  const type = encoded.headers.get("content-type");
  if (type && !headers.has("content-type")) headers.set("content-type", type);
  const bytes = new Uint8Array(await encoded.arrayBuffer());
  return { headers: [...headers], body: bytes, streamed: false };
}

/** A `Request`'s body: its bytes, or its stream if that is what it was made from. */
export async function bodyOf(request: Request): Promise<Body | null> {
  if (request.bodyUsed) throw new TypeError("the request's body has been read; make a new Request");
  if (!request.body || !(request instanceof Request)) return request.body;
  let copy: Request;
  try {
    // The standard's only way to tell the two apart: it refuses this mode for a stream.
    copy = new Request(request, { method: "POST", mode: "no-cors" });
  } catch {
    return request.body;
  }
  return copy.arrayBuffer();
}
