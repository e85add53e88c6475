/**
 * Undoes a `Content-Encoding`, in `fetch`'s place. That loses a body which it cannot decode, may
 * hang on one, makes an empty page of some mislabelled ones, and in Node 20 has no zstd.
 */

import { isUtf8 } from "node:buffer";
import zlib from "node:zlib";
import { addon } from "./native.js";

export type Loss = "undecodable" | "cut-body" | "too-large";

export interface Encoded {
  codings: string;
  body: Buffer;
  /** A length or a last chunk has shown it to be whole. Otherwise only its stream's end can. */
  isFramed: boolean;
}

const KNOWN = ["gzip", "x-gzip", "deflate", "br", "zstd"];
const MOST_CODINGS = 5;
/** With no optional field, as servers write it. */
const PLAIN_GZIP_HEAD = { start: "1f8b0800", length: 10 };
const ZLIB_HEAD_LENGTH = 2;
/** Neither deflate nor brotli needs more bytes to say nothing. */
const LONGEST_EMPTY_STREAM = 8;

export function decode({ codings, body, isFramed }: Encoded, maxBytes: number): Uint8Array | Loss {
  const names = codings.toLowerCase().split(",");
  const known = names.map((name) => name.trim()).filter((name) => KNOWN.includes(name));
  if (known.length > MOST_CODINGS) return "undecodable";
  try {
    return known.reduceRight((bytes, name) => undo(name, bytes, isFramed, maxBytes), body);
  } catch (error) {
    if (error instanceof RangeError) return "too-large";
    return (error as NodeJS.ErrnoException).code === "Z_BUF_ERROR" ? "cut-body" : "undecodable";
  }
}

function undo(coding: string, bytes: Buffer, isFramed: boolean, maxBytes: number): Buffer {
  if (bytes.length === 0 || isText(bytes)) return bytes;
  const startsWith = (hex: string) => bytes.toString("hex", 0, hex.length / 2) === hex;
  const limit = { maxOutputLength: Math.min(maxBytes, 2 ** 31) };
  // Some servers flush a stream and never finish it, which browsers allow.
  const ending = (flush: number) => ({ ...limit, ...(isFramed && { finishFlush: flush }) });
  const options = ending(zlib.constants.Z_SYNC_FLUSH);

  if (!isFramed && startsWith(PLAIN_GZIP_HEAD.start)) {
    // This throws if the data is cut. A missing trailer loses nothing.
    zlib.inflateRawSync(bytes.subarray(PLAIN_GZIP_HEAD.length), limit);
    return undo(coding, bytes, true, maxBytes);
  }
  // Gzip and zstd are known by their first bytes, whatever the label says.
  if (startsWith("1f8b")) return zlib.gunzipSync(bytes, options);
  if (startsWith("28b52ffd")) {
    const page = addon.unzstd(bytes, maxBytes);
    if (page.length > maxBytes) throw new RangeError("the page is over the size limit");
    return Buffer.from(page);
  }

  let page: Buffer | undefined;
  if (coding === "br") {
    page = zlib.brotliDecompressSync(bytes, ending(zlib.constants.BROTLI_OPERATION_FLUSH));
  } else if (coding === "deflate") {
    const hasZlibHead = (bytes.readUint8() & 0x0f) === 8;
    // This throws if the data is cut. A missing checksum loses nothing.
    if (hasZlibHead && !isFramed) zlib.inflateRawSync(bytes.subarray(ZLIB_HEAD_LENGTH), limit);
    const asWhole = { ...limit, finishFlush: zlib.constants.Z_SYNC_FLUSH };
    page = hasZlibHead ? zlib.inflateSync(bytes, asWhole) : zlib.inflateRawSync(bytes, options);
  }
  if (page && (page.length > 0 || bytes.length <= LONGEST_EMPTY_STREAM)) return page;
  throw new Error(`the body is not ${coding}`);
}

/** Compressed data has a control byte within its first few dozen. */
function isText(bytes: Uint8Array): boolean {
  const isControl = (byte: number) => byte < 0x20 && ![0x09, 0x0a, 0x0c, 0x0d, 0x1b].includes(byte);
  const start = bytes.subarray(0, 512);
  return !start.some(isControl) && (start.length === 512 || (start.length > 3 && isUtf8(start)));
}
