// A program that uses all that the package exported. It is type-checked, and never run.

import type * as retrywise from "retrywise";
import { RetrywiseError, wrapFetch, ZenRows } from "retrywise";

/** What a program gives must still be accepted, and under the same names. */
type Takes<Today, Released extends Today> = [Lost<Today, Released>] extends [never] ? true : false;
type Lost<Today, Released> = Exclude<Names<Released>, Names<Today>>;
type Names<Of> = keyof { [Name in keyof Of as string extends Name ? never : Name]: true };
type All<Checks extends true[]> = Checks;
/** What it gets must still have every field. */
type Gives<Today extends Released, Released> = Today;
/** A union may gain members. */
type Has<Today, _Released extends Today> = Today;

interface PolicyOptions {
  retries?: number;
  concurrency?: number;
  retryMaxWait?: number | string;
  retryBudget?: number | string;
  policy?: Settings | URL | string;
}

interface Settings {
  readonly [name: string]:
    | string
    | number
    | boolean
    | null
    | undefined
    | readonly (string | number)[]
    | Settings;
}

interface ClientConfig extends PolicyOptions {
  baseURL?: string | URL;
}

interface ZenRowsConfig {
  mode?: "auto";
  autoparse?: boolean;
  css_extractor?: string | Record<string, string>;
  js_render?: boolean;
  premium_proxy?: boolean;
  proxy_country?: string;
  wait_for?: string;
  wait?: number;
  block_resources?: string;
  window_width?: number;
  window_height?: number;
  device?: string;
  original_status?: boolean;
  custom_headers?: boolean;
  [name: string]: unknown;
}

interface ExtractConfig extends ZenRowsConfig {
  extract?: "auto" | "native" | "standard";
  fallbackToAutoparse?: boolean;
  adaptiveStealth?: boolean;
}

interface CallOptions {
  headers?: Record<string, string | undefined> | Headers;
  signal?: AbortSignal;
}

interface BodyOptions extends CallOptions {
  data?: unknown;
}

interface Cost {
  credits: number;
  credits_uncertain: number;
  bytes: number;
}

interface Try extends Cost {
  status: number | null;
  code: string | null;
  failure: retrywise.Failure | null;
  verdict: "success" | "transient" | "permanent";
  charged: "no" | "maybe" | "yes";
  fault: "nobody" | "request" | "host" | "account" | "provider";
  seconds: number;
  wait: number | null;
}

interface Report extends Cost {
  reason: retrywise.Reason;
  tries: readonly Try[];
  retry_after: number | null;
  fell_back: boolean;
}

interface ReportedResponse extends Response {
  report: Report;
  clone(): ReportedResponse;
}

type Call<Config, Options> = (
  url: string | URL,
  config?: Config,
  options?: Options,
) => Promise<ReportedResponse>;

type RetryingFetch = (
  input: string | URL | Request,
  init?: RequestInit,
) => Promise<ReportedResponse>;

export type Inputs = All<
  [
    Takes<retrywise.PolicyOptions, PolicyOptions>,
    Takes<retrywise.ClientConfig, ClientConfig>,
    Takes<retrywise.ZenRowsConfig, ZenRowsConfig>,
    Takes<retrywise.ExtractConfig, ExtractConfig>,
    Takes<retrywise.CallOptions, CallOptions>,
    Takes<retrywise.BodyOptions, BodyOptions>,
    Takes<retrywise.Settings, Settings>,
  ]
>;

export type Outputs = [
  Gives<retrywise.Cost, Cost>,
  Gives<retrywise.Try, Try>,
  Gives<retrywise.Report, Report>,
  Gives<retrywise.ReportedResponse, ReportedResponse>,
  Gives<retrywise.RetryingFetch, RetryingFetch>,
  Gives<RetrywiseError, TypeError & { report: Report; response: ReportedResponse | undefined }>,
  Gives<ZenRows["fetch" | "get"], Call<ZenRowsConfig, CallOptions>>,
  Gives<ZenRows["post" | "put"], Call<ZenRowsConfig, BodyOptions>>,
  Gives<ZenRows["extract"], Call<ExtractConfig, CallOptions>>,
];

export type Unions = [
  Has<retrywise.Policy, Settings | URL | string>,
  Has<retrywise.Preset, "sdk" | "pay-per-success" | "standard">,
  Has<retrywise.Reason, "success" | "permanent" | "maybe_charged" | "account" | "retries">,
  Has<retrywise.Reason, "time_limit" | "budget" | "parked" | "spend_cap" | "queue_timeout">,
  Has<retrywise.Failure, "malformed" | "no-socket" | "dns" | "refused" | "connect-timeout">,
  Has<retrywise.Failure, "handshake" | "certificate" | "proxy-unreachable" | "proxy-refused">,
  Has<retrywise.Failure, "read-timeout" | "reset" | "cut-body" | "too-large" | "undecodable">,
  Has<retrywise.Failure, "redirects" | "cancelled">,
];

declare const config: ClientConfig;
declare const options: PolicyOptions;
declare const response: retrywise.ReportedResponse;
declare const anyFetch: (input: never, init: never) => Promise<unknown>;

export const clients = [new ZenRows(), new ZenRows("key"), new ZenRows(undefined, config)];
export const fetches: RetryingFetch[] = [wrapFetch(fetch), wrapFetch(anyFetch, options)];
export const errors = [
  new RetrywiseError("", { report: response.report }),
  new RetrywiseError("", { report: response.report, response, cause: null }),
];
