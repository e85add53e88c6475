/** What a call did. The names are those of the command line's `--json`. */

export type Reason =
  | "success"
  | "permanent"
  | "maybe_charged"
  | "account"
  | "retries"
  | "time_limit"
  | "budget"
  | "parked"
  | "spend_cap"
  | "queue_timeout"
  | "bad_page"
  | "offline"
  | "skipped"
  | "duplicate";

export type Failure =
  | "malformed"
  | "no-socket"
  | "dns"
  | "refused"
  | "connect-timeout"
  | "handshake"
  | "certificate"
  | "tls"
  | "proxy-unreachable"
  | "proxy-refused"
  | "read-timeout"
  | "reset"
  | "cut-body"
  | "too-large"
  | "undecodable"
  | "unreadable-envelope"
  | "redirects"
  | "cancelled"
  | "malformed-answer";

export interface Cost {
  readonly credits: number;
  /** Credits that may have been charged, on top of `credits`. */
  readonly credits_uncertain: number;
  readonly bytes: number;
  /** All that in money, as an exact decimal. `null` without a price. */
  readonly cost: string | null;
}

export interface Try extends Cost {
  readonly status: number | null;
  /** The provider's error code, such as `RESP001`, or why the page is bad or missing. */
  readonly code: string | null;
  readonly failure: Failure | null;
  readonly verdict: "success" | "transient" | "permanent";
  readonly charged: "no" | "maybe" | "yes";
  readonly fault: "nobody" | "request" | "host" | "account" | "provider";
  /** The name of the route that it took, such as `basic`. */
  readonly route: string;
  readonly seconds: number;
  /** The seconds that the policy chose to wait after it. */
  readonly wait: number | null;
}

/** A page's values by name, in the policy's order. */
export type Fields = Readonly<Record<string, string | readonly string[] | null>>;

export interface Report extends Cost {
  readonly reason: Reason;
  /** Whether the site has no such page: a 404 or 410, a `missing` rule, or a redirect home. */
  readonly missing: boolean;
  readonly tries: readonly Try[];
  /** The last try's route. */
  readonly route: string | null;
  /** The seconds to stay away, where that is known. */
  readonly retry_after: number | null;
  /** Whether Autoparse stood in for Extract. */
  readonly fell_back: boolean;
  /** Whether the page came from the cache. */
  readonly cached: boolean;
  /** When such a page was first fetched, in RFC 3339. */
  readonly cached_at: string | null;
  /** The policy's fields, read from the page. `null` if it has none, or no good page came. */
  readonly fields: Fields | null;
}

/** What a client has spent, and what it is doing now. */
export interface Usage extends Cost {
  /** Slots held. */
  readonly in_flight: number;
  /** Slots that may be held now. */
  readonly slots: number;
  /** Calls that wait for a slot. */
  readonly waiting: number;
}

/** A standard `Response` whose body has arrived whole, with the report of its call. */
export interface ReportedResponse extends Response {
  readonly report: Report;
  clone(): ReportedResponse;
}

/** What became of one URL. `ok` says that `response` is the page, and no error or bad page. */
export type Result = { url: string } & (
  | { ok: true; report: Report; response: ReportedResponse; error?: undefined }
  | {
      ok: false;
      /** Absent if the request was invalid. */
      report?: Report;
      response?: ReportedResponse;
      /** What `fetch` would have rejected with. */
      error?: unknown;
    }
);

export type Results = AsyncGenerator<Result, void>;

/**
 * A call that ended without an answer. It is a `TypeError`, as a failure of `fetch` is.
 * After an abort its `name` is `AbortError` or `TimeoutError`, and its `cause` the signal's reason.
 */
export class RetrywiseError extends TypeError {
  override name = "RetrywiseError";
  readonly report: Report;
  /** The last whole answer: an earlier try's, or one that could not be decoded or checked. */
  readonly response: ReportedResponse | undefined;

  constructor(
    message: string,
    details: { report: Report; response?: ReportedResponse; cause?: unknown },
  ) {
    super(message, details.cause === undefined ? undefined : { cause: details.cause });
    this.report = details.report;
    this.response = details.response;
  }
}
