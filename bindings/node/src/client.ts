/** A client for any scraping API. */

import { Account, encode } from "./account.js";
import { fetchMany } from "./many.js";
import type { PolicyOptions } from "./policy.js";
import type { ReportedResponse, Results, Usage } from "./report.js";

/** A built-in provider's name, or the path of a provider file. */
export type Provider =
  | "zenrows"
  | "scraperapi"
  | "scrapingbee"
  | "scrapedo"
  | "zyte"
  | "scrapfly"
  | "firecrawl"
  | "brightdata"
  | (string & {});

export interface ClientConfig extends PolicyOptions {
  /** The API's address, in place of its own. */
  baseURL?: string | URL;
}

/** The API's parameters. A list of plain values is joined by commas, and any other object is JSON. */
export type Params = Record<string, unknown>;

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

export type Urls = Iterable<string | URL> | AsyncIterable<string | URL>;

export interface ManyOptions extends CallOptions {
  /** How many calls a URL gets, each with the policy's retries: 6, or 1 if retries are off. */
  passes?: number;
  /** How long a parked or paused host is waited for: seconds, or text. The default is `"5m"`. */
  patience?: number | string;
}

/** The calls that every client has. `P` is the type of its parameters. */
export abstract class BaseClient<P extends Params> {
  readonly #account: Account;

  /** @internal */
  constructor(account: Account) {
    this.#account = account;
  }

  /** Fetches a page. Every status resolves; only a call with no answer rejects. */
  fetch(url: string | URL, params?: P, options?: CallOptions): Promise<ReportedResponse> {
    return this.#account.call("GET", url, params, options);
  }

  /** Fetches each URL once, and yields each result as it ends. An array or set is read ahead. */
  fetchMany(urls: Urls, params?: P, options?: ManyOptions): Results {
    const fixed = { ...params };
    const callOf = (url: string) => this.#account.prepare("GET", url, fixed, options);
    return fetchMany(this.#account.executor, urls, callOf, options);
  }

  async post(url: string | URL, params?: P, options?: BodyOptions): Promise<ReportedResponse> {
    return this.#account.call("POST", url, params, options, { body: encode(options?.data) });
  }

  async put(url: string | URL, params?: P, options?: BodyOptions): Promise<ReportedResponse> {
    return this.#account.call("PUT", url, params, options, { body: encode(options?.data) });
  }

  usage(): Usage {
    return this.#account.executor.usage();
  }
}

/** Its calls share their slots, budget, breakers and spend cap. */
export class Client extends BaseClient<Params> {
  /** The key's default is the provider's variable, and the policy's is `pay-per-success`. */
  constructor(provider: Provider, apiKey?: string, config: ClientConfig = {}) {
    super(new Account(provider, apiKey, config));
  }
}
