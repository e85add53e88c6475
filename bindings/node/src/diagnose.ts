/** Names what went wrong in a try. What is not known to be unsent may have been sent. */

import type { FailureName } from "./native.js";
import type { Failure } from "./report.js";
import { type Hop, isRedirect } from "./trace.js";

type Coded = Error & { code?: unknown; syscall?: unknown };

/** Codes that arise only before a request is written. */
const UNSENT: [RegExp, Failure][] = [
  [/^(ENOTFOUND|EAI_\w+)$/, "dns"],
  [/^ECONNREFUSED$/, "refused"],
  [/^UND_ERR_CONNECT_TIMEOUT$/, "connect-timeout"],
  [/^(?!ERR_SSL_).*CERT|^UNABLE_TO_|^INVALID_(CA|PURPOSE)$/, "certificate"],
  [/^ERR_SSL_WRONG_VERSION_NUMBER$/, "tls"],
  [/^UND_ERR_(INVALID_ARG|NOT_SUPPORTED|REQ_CONTENT_LENGTH_MISMATCH)$/, "malformed"],
];

/** An API's URL holds the target's, escaped, where its secrets would not be recognised. */
const URLS = /[a-z][\w+.-]*:\/\/\S+/gi;

const UNACCEPTABLE_TLS = /^ERR_(SSL|TLS)_(?!.*(INTERNAL_ERROR|BAD_RECORD_MAC|EOF))/;

/** The failure that `fetch` rejected with. With no hop, only the error can tell. */
export function beforeHead(error: unknown, hop: Hop | undefined): FailureName {
  const root = rootOf(error);
  const code = String(root.code);
  if (isRedirect(hop?.head)) return "redirects";
  const unsent = hop?.sent ? undefined : provenUnsent(root);
  if (hop?.tunnelled && (unsent === "dns" || unsent === "refused")) return "proxy-unreachable";
  if (unsent) return unsent;
  if (hop && !hop.sent) return UNACCEPTABLE_TLS.test(code) ? "tls" : "handshake";
  const lengthsDisagree = code === "UND_ERR_RES_CONTENT_LENGTH_MISMATCH";
  if (lengthsDisagree || isMalformed(root)) return "malformed-answer";
  return /^(ETIMEDOUT|UND_ERR_HEADERS_TIMEOUT)$/.test(code) ? "read-timeout" : "reset";
}

function provenUnsent({ code, syscall, message }: Coded): FailureName | undefined {
  const known = UNSENT.find(([codes]) => codes.test(String(code)));
  if (known) return known[1];
  if (syscall === "connect") return code === "ETIMEDOUT" ? "connect-timeout" : "refused";
  // Undici tells of these two in words alone.
  const [, status] = /^Proxy response \((\d{3})\)/.exec(message) ?? [];
  if (status) return `proxy-refused-${Number(status)}`;
  return message === "bad port" ? "malformed" : undefined;
}

/** Undici's parser fails an assertion of its own on some status lines. */
function isMalformed({ name, code, message }: Coded): boolean {
  const codes = /^(HPE_|UND_ERR_HEADERS_OVERFLOW$|ERR_ASSERTION$)/;
  if (code === "HPE_INVALID_EOF_STATE") return false;
  return (
    name === "HTTPParserError" ||
    codes.test(String(code)) ||
    /^bad (response|upgrade)$/.test(message)
  );
}

/** The failure that reading the body rejected with. */
export function inBody(error: unknown): Failure {
  const root = rootOf(error);
  const code = String(root.code);
  if (code === "UND_ERR_BODY_TIMEOUT") return "read-timeout";
  if (isMalformed(root)) return "malformed-answer";
  return /^(Z_|ZSTD_|ERR__ERROR_)/.test(code) ? "undecodable" : "cut-body";
}

/** The failure of a try whose time ran out. */
export function timedOut(hop: Hop | undefined): Failure {
  return hop && !hop.sent ? "connect-timeout" : "read-timeout";
}

/** An error's message, through `blank`, and its code. Its other fields may hold secrets. */
export function scrubbed(error: unknown, blank: (message: string) => string): Error {
  const { message, code } = rootOf(error);
  const bare = new Error(blank(String(message).replace(URLS, "<url>")));
  return typeof code === "string" ? Object.assign(bare, { code }) : bare;
}

/** The innermost cause. Of the errors for a host's several addresses, that is the first. */
function rootOf(error: unknown, depth = 0): Coded {
  if (typeof error !== "object" || error === null) return new Error(String(error));
  const { cause, errors } = error as Partial<AggregateError>;
  const inner = errors?.[0] ?? cause;
  return inner && depth < 8 ? rootOf(inner, depth + 1) : (error as Coded);
}
