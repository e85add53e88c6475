/** Turns the arguments of an API client into calls. */

import { type Body, contentOf, headersOf, isStream } from "./body.js";
import type { CallOptions, ClientConfig, Params, Provider } from "./client.js";
import { type Call, Executor } from "./executor.js";
import { type Address, addon, checked, type Pairs, type RequestParts } from "./native.js";
import { pairsOf, textOf } from "./params.js";
import { layersOf, type Settings } from "./policy.js";
import type { ReportedResponse } from "./report.js";

type Extras = Pick<RequestParts, "extract" | "fallback"> & { body?: Body };
type Send = (url: string, init: RequestInit) => Promise<Response>;

/** One key at one API, or the policy's accounts. */
export class Account {
  readonly executor: Executor;
  /** The first account at the client's own provider. */
  readonly address: Address | undefined;
  readonly key: string;
  readonly #fetch: Send;
  readonly #unchecked: string[];

  /** The parameters named in `unchecked` go even where the provider's profile would refuse them. */
  constructor(
    provider: Provider,
    apiKey: string | undefined,
    { baseURL, ...options }: ClientConfig,
    defaults: Settings = {},
    send: Send = (url, init) => fetch(url, init),
    unchecked: string[] = [],
  ) {
    const keyVariable = checked(() => addon.keyVariable(provider));
    const key = apiKey ?? process.env[keyVariable];
    if (key !== undefined && typeof key !== "string") {
      throw new TypeError("the API key is not a string; give it before the options");
    }
    const layers = layersOf(defaults, options);
    const [baseUrl, environment] = [baseURL?.toString(), pairsOf(process.env)];
    const engine = checked(() => new addon.Engine(provider, layers, key, baseUrl, environment));
    const addresses = engine.addresses();
    if (addresses.map((it) => new URL(it.baseUrl)).some((url) => url.username || url.password)) {
      throw new TypeError("fetch refuses a baseURL with a user name or password; leave them out");
    }
    for (const line of engine.announcements(apiKey !== undefined)) {
      process.emitWarning(line, "RetrywiseWarning");
    }
    this.address = addresses.find((it) => it.provider === provider);
    this.executor = new Executor(engine, options);
    this.key = key ?? "";
    this.#fetch = send;
    this.#unchecked = unchecked;
  }

  async call(...args: Parameters<Account["prepare"]>): Promise<ReportedResponse> {
    return this.executor.run(await this.prepare(...args));
  }

  async prepare(
    method: string,
    target: string | URL,
    params: Params | undefined,
    options: CallOptions | undefined,
    { body, ...extras }: Extras = {},
  ): Promise<Call> {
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
    };
    const names = ["Content-Type", ...pairs.map(([name]) => name)];
    const all = pairsOf(params ?? {});
    return {
      request: {
        ...content,
        ...extras,
        method,
        url: String(target),
        params: all.filter(([name]) => !this.#unchecked.includes(name)),
        uncheckedParams: all.filter(([name]) => this.#unchecked.includes(name)),
      },
      send: (signal, wire, viaApi) => {
        const { url, headers, json, isDownload } = wire();
        // Following an API's would hand the key to whoever it names.
        const redirect = viaApi ? "manual" : "follow";
        const own = isDownload ? { method: "GET" } : init;
        const sent = json ? { method: "POST", body: json as Uint8Array<ArrayBuffer> } : own;
        return this.#fetch(url, { ...sent, redirect, headers: spelledAs(names, headers), signal });
      },
      signal: options?.signal ?? undefined,
    };
  }
}

/** The headers under the names as the user wrote them, which is what a test's spy expects. */
function spelledAs(names: string[], headers: Pairs): Record<string, string> {
  const spellings = new Map(names.map((name) => [name.toLowerCase(), name]));
  return Object.fromEntries(headers.map(([name, value]) => [spellings.get(name) ?? name, value]));
}

export function encode(data: unknown): Body {
  const kinds = [ArrayBuffer, Blob, FormData, URLSearchParams];
  const isBody =
    ArrayBuffer.isView(data) || isStream(data) || kinds.some((kind) => data instanceof kind);
  return isBody ? (data as Body) : textOf(data ?? "");
}
