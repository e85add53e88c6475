/** A stand-in for the official `zenrows` client. */

import { Account } from "./account.js";
import { BaseClient, type CallOptions, type ClientConfig } from "./client.js";
import { askOfPreparation, type PreparedDomainStatus } from "./preparation.js";
import type { ReportedResponse } from "./report.js";

/** The official client's own example sends these two without `js_render`, so they go unchecked. */
const UNCHECKED = ["wait", "wait_for"];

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

export type ExtractMode = "auto" | "native" | "standard";

export interface ExtractConfig extends ZenRowsConfig {
  /** The default is `auto`. */
  extract?: ExtractMode;
  /** Whether Autoparse stands in where Extract does not serve the page. On by default. */
  fallbackToAutoparse?: boolean;
  /** Whether to send `mode=auto` when no tier is chosen. On by default. */
  adaptiveStealth?: boolean;
}

/** Calls that go through one client share its slots, budget, breakers and spend cap. */
export class ZenRows extends BaseClient<ZenRowsConfig> {
  readonly #account: Account;
  readonly #config: ClientConfig;

  /** The key's default is `ZENROWS_API_KEY`, and the policy's is `sdk`. */
  constructor(apiKey?: string, clientConfig: ClientConfig = {}) {
    const defaults = { preset: "sdk", concurrency: 5 };
    const send = (url: string, init: RequestInit) => this.fetchWithRetry(url, init);
    const account = new Account("zenrows", apiKey, clientConfig, defaults, send, UNCHECKED);
    super(account);
    this.#account = account;
    this.#config = clientConfig;
  }

  /** A getter, so that printing the client does not show it. */
  get apiKey(): string {
    return this.#account.key;
  }

  get clientConfig(): ClientConfig {
    return this.#config;
  }

  /** Sends one try. It has the official client's name because tests spy on it, or replace it. */
  fetchWithRetry(input: string | URL | Request, init?: RequestInit): Promise<Response> {
    return fetch(input, init);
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
      ? this.#account.call("GET", url, params, options, { extract, fallback })
      : this.#account.call("GET", url, { ...params, extract }, options, { fallback });
  }

  /** Asks for a domain to be made ready for Extract. It is free, and is sent once. */
  async prepareDomain(domain: string, exampleUrls: string[]): Promise<PreparedDomainStatus> {
    const body = JSON.stringify({ domain: named(domain), example_urls: exampleUrls });
    return askOfPreparation(this.#account, "", body);
  }

  async preparedDomainStatus(domain: string): Promise<PreparedDomainStatus> {
    return askOfPreparation(this.#account, `/${encodeURIComponent(named(domain))}`);
  }
}

/** Whether Extract knew the kind of page and found nothing on it. The body is left unread. */
export async function isNoDataExtracted(response: Response): Promise<boolean> {
  if (response.status !== 422 || response.bodyUsed) return false;
  const problem = await response
    .clone()
    .json()
    .catch(() => null);
  return String((problem as { code?: unknown } | null)?.code).toLowerCase() === "no_data_extracted";
}

/** Dots alone would be a path of their own. */
function named(domain: string): string {
  if (typeof domain === "string" && /[^.\s]/.test(domain)) return domain;
  throw new TypeError("the domain is empty; write it like www.example.com");
}
