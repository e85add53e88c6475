/** A stand-in for the official `zenrows` client. */

import { type Body, contentOf, headersOf, isStream } from "./body.js";
import { Driver } from "./driver.js";
import { addon, checked, type Pairs } from "./native.js";
import { layersOf, type PolicyOptions } from "./policy.js";
import type { ReportedResponse } from "./report.js";

export interface ClientConfig extends PolicyOptions {
  /** The API's address, in place of ZenRows' own. */
  baseURL?: string | URL;
}

/** The API's parameters. A list of plain values is joined by commas, and any other object is JSON. */
export interface ZenRowsConfig {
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

export interface ExtractConfig extends ZenRowsConfig {
  /** The default is `auto`. */
  extract?: "auto" | "native" | "standard";
  /** Whether Autoparse stands in where Extract does not serve the page. On by default. */
  fallbackToAutoparse?: boolean;
  /** Whether to send `mode=auto` when no tier is chosen. On by default. */
  adaptiveStealth?: boolean;
}

export interface CallOptions {
  /** Headers for the target. */
  headers?: Record<string, string | undefined> | Headers;
  /** Ends the call, whether it is waiting or in flight. */
  signal?: AbortSignal;
}

export interface BodyOptions extends CallOptions {
  /** Whatever `fetch` takes as a body. Any other object is sent as JSON. */
  data?: unknown;
}

interface Extras {
  body?: Body;
  extract?: string;
  fallback?: boolean;
}

/** Calls that go through one client share its slots, budget, breakers and spend cap. */
export class ZenRows {
  readonly #driver: Driver;

  /** The key's default is `ZENROWS_API_KEY`, and the policy's is `sdk`. */
  constructor(apiKey?: string, { baseURL, ...options }: ClientConfig = {}) {
    const key = apiKey ?? process.env.ZENROWS_API_KEY;
    if (key !== undefined && typeof key !== "string") {
      throw new TypeError("the API key is not a string; write new ZenRows(apiKey, options)");
    }
    const base = baseURL?.toString();
    const layers = layersOf({ preset: "sdk", concurrency: 5 }, options);
    this.#driver = new Driver(checked(() => new addon.Gate("zenrows", layers, key, base)));
    if (base && hasCredentials(new URL(base))) {
      throw new TypeError("fetch refuses a baseURL with a user name or password; leave them out");
    }
  }

  /** Fetches a page. Every status resolves; only a call with no answer rejects. */
  fetch(
    url: string | URL,
    config?: ZenRowsConfig,
    options?: CallOptions,
  ): Promise<ReportedResponse> {
    return this.#call("GET", url, config, options);
  }

  /** The older name of {@link fetch}. */
  get(url: string | URL, config?: ZenRowsConfig, options?: CallOptions): Promise<ReportedResponse> {
    return this.fetch(url, config, options);
  }

  /** The page's data as JSON. `report.fell_back` says whether it came from Autoparse. */
  extract(
    url: string | URL,
    config?: ExtractConfig,
    options?: CallOptions,
  ): Promise<ReportedResponse> {
    const {
      extract = "auto",
      fallbackToAutoparse: fallback = true,
      adaptiveStealth = true,
      ...params
    } = config ?? {};
    return adaptiveStealth
      ? this.#call("GET", url, params, options, { extract, fallback })
      : this.#call("GET", url, { ...params, extract }, options, { fallback });
  }

  async post(
    url: string | URL,
    config?: ZenRowsConfig,
    options?: BodyOptions,
  ): Promise<ReportedResponse> {
    return this.#call("POST", url, config, options, { body: encode(options?.data) });
  }

  async put(
    url: string | URL,
    config?: ZenRowsConfig,
    options?: BodyOptions,
  ): Promise<ReportedResponse> {
    return this.#call("PUT", url, config, options, { body: encode(options?.data) });
  }

  async #call(
    method: string,
    target: string | URL,
    config: ZenRowsConfig | undefined,
    options: CallOptions | undefined,
    { body, extract, fallback }: Extras = {},
  ): Promise<ReportedResponse> {
    const url = String(target);
    const given = options?.headers ?? {};
    const headers = headersOf(Symbol.iterator in given ? (given as Headers) : pairsOf(given));
    // The official client's default, whatever the data.
    if (typeof body === "string" && !headers.has("content-type")) {
      headers.set("content-type", "application/x-www-form-urlencoded");
    }
    const content = await contentOf(headers, body);
    const init: RequestInit = {
      method,
      headers: content.headers,
      body: content.body ?? body,
      duplex: "half",
      // Following one would hand the key to whoever it names.
      redirect: "manual",
    };
    return this.#driver.run({
      order: { ...content, method, url, params: pairsOf(config ?? {}), extract },
      send: (wireUrl, signal) => fetch(wireUrl, { ...init, signal }),
      signal: options?.signal ?? undefined,
      fallback,
      shownUrl: url,
    });
  }
}

function hasCredentials({ username, password }: URL): boolean {
  return username !== "" || password !== "";
}

function pairsOf(record: object): Pairs {
  const given = Object.entries(record).filter(([, value]) => value !== undefined && value !== null);
  return given.map(([name, value]) => [name, isPlainList(value) ? value.join() : textOf(value)]);
}

function isPlainList(value: unknown): value is unknown[] {
  return Array.isArray(value) && value.every((item) => typeof item !== "object");
}

function textOf(value: unknown): string {
  return typeof value === "object" ? JSON.stringify(value) : String(value);
}

function encode(data: unknown): Body {
  const kinds = [ArrayBuffer, Blob, FormData, URLSearchParams];
  const isBody =
    ArrayBuffer.isView(data) || isStream(data) || kinds.some((kind) => data instanceof kind);
  return isBody ? (data as Body) : textOf(data ?? "");
}
