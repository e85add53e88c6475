/** Turns the arguments of an API client into calls. */

import { type Body, contentOf, headersOf, isStream } from "./body.js";
import type { CallOptions, ClientConfig, Params, Provider } from "./client.js";
import { Executor } from "./executor.js";
import { addon, checked, type Pairs, type RequestParts } from "./native.js";
import { layersOf, type Settings } from "./policy.js";
import type { ReportedResponse } from "./report.js";

export type Extras = Pick<RequestParts, "extract" | "fallback" | "uncheckedParams"> & {
  body?: Body;
};

/** One key at one API. */
export class Account {
  readonly executor: Executor;
  readonly baseURL: string;
  readonly key: string;
  readonly #fetch: (url: string, init: RequestInit) => Promise<Response>;

  constructor(
    provider: Provider,
    apiKey: string | undefined,
    { baseURL, ...options }: ClientConfig,
    defaults: Settings = {},
    send: (url: string, init: RequestInit) => Promise<Response> = (url, init) => fetch(url, init),
  ) {
    const api = checked(() => addon.api(provider));
    const key = apiKey ?? process.env[api.keyVariable];
    if (key !== undefined && typeof key !== "string") {
      throw new TypeError("the API key is not a string; give it before the options");
    }
    this.baseURL = baseURL?.toString() ?? api.baseUrl;
    const layers = layersOf(defaults, options);
    const engine = checked(() => new addon.Engine(provider, layers, key, this.baseURL));
    const { username, password } = new URL(this.baseURL);
    if (username || password) {
      throw new TypeError("fetch refuses a baseURL with a user name or password; leave them out");
    }
    this.executor = new Executor(engine, options);
    this.key = key ?? "";
    this.#fetch = send;
  }

  async call(
    method: string,
    target: string | URL,
    params: Params | undefined,
    options: CallOptions | undefined,
    { body, ...extras }: Extras = {},
  ): Promise<ReportedResponse> {
    const given = options?.headers ?? {};
    const pairs = Symbol.iterator in given ? [...(given as Headers)] : pairsOf(given);
    const headers = headersOf(pairs);
    // The default of ZenRows' own client, whatever the data.
    if (typeof body === "string" && !headers.has("content-type")) {
      headers.set("content-type", "application/x-www-form-urlencoded");
    }
    const content = await contentOf(headers, body);
    const init: RequestInit = {
      method,
      body: typeof body === "string" ? body : (content.body ?? body),
      duplex: "half",
      // Following one would hand the key to whoever it names.
      redirect: "manual",
    };
    const names = ["Content-Type", ...pairs.map(([name]) => name)];
    return this.executor.run({
      request: {
        ...content,
        ...extras,
        method,
        url: String(target),
        params: pairsOf(params ?? {}),
      },
      send: (signal, wire) => {
        const { url, headers } = wire();
        return this.#fetch(url, { ...init, headers: spelledAs(names, headers), signal });
      },
      signal: options?.signal ?? undefined,
      viaApi: true,
    });
  }
}

/** The headers under the names as the user wrote them, which is what a test's spy expects. */
function spelledAs(names: string[], headers: Pairs): Record<string, string> {
  const spellings = new Map(names.map((name) => [name.toLowerCase(), name]));
  return Object.fromEntries(headers.map(([name, value]) => [spellings.get(name) ?? name, value]));
}

export function pairsOf(record: object): Pairs {
  const given = Object.entries(record).filter(([, value]) => value !== undefined && value !== null);
  return given.map(([name, value]) => [name, isPlainList(value) ? value.join() : textOf(value)]);
}

function isPlainList(value: unknown): value is unknown[] {
  return Array.isArray(value) && value.every((item) => typeof item !== "object");
}

function textOf(value: unknown): string {
  return typeof value === "object" ? JSON.stringify(value) : String(value);
}

export function encode(data: unknown): Body {
  const kinds = [ArrayBuffer, Blob, FormData, URLSearchParams];
  const isBody =
    ArrayBuffer.isView(data) || isStream(data) || kinds.some((kind) => data instanceof kind);
  return isBody ? (data as Body) : textOf(data ?? "");
}
