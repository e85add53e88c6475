/** The policy for any `fetch`. */

import { bodyOf, contentOf, headersOf, isStream } from "./body.js";
import { Executor } from "./executor.js";
import { addon, checked } from "./native.js";
import { layersOf, type PolicyOptions } from "./policy.js";
import { proxyOf } from "./proxy.js";
import type { Report, ReportedResponse, Usage } from "./report.js";
import { extend } from "./response.js";

type Input = string | URL | Request;

export type RetryingFetch = (input: Input, init?: RequestInit) => Promise<ReportedResponse>;

const NOTHING_SENT: Report = Object.freeze({
  reason: "success",
  missing: false,
  credits: 0,
  credits_uncertain: 0,
  bytes: 0,
  cost: null,
  route: null,
  retry_after: null,
  fell_back: false,
  cached: false,
  cached_at: null,
  fields: null,
  tries: Object.freeze([]),
});

/**
 * Gives a `fetch` the policy, by default `standard`. The calls of the function that it returns
 * share their slots, budget, breakers and spend cap.
 */
export function wrapFetch(
  // Each library has its own types for the same arguments.
  fetch: (input: never, init: never) => Promise<unknown>,
  options: PolicyOptions = {},
): RetryingFetch & { usage(): Usage } {
  if (typeof fetch !== "function") {
    throw new TypeError("the first argument is not a function; write wrapFetch(fetch, options)");
  }
  const send = fetch as typeof globalThis.fetch;
  const layers = layersOf({}, options);
  const engine = checked(() => new addon.Engine("direct", layers));
  const executor = new Executor(engine, options);

  const retrying: RetryingFetch = async (input, given) => {
    const init = given ?? {};
    const request = typeof input === "object" && "url" in input ? input : undefined;
    const url = request?.url ?? String(input);
    if (/^(data|blob|file):/i.test(url)) {
      return extend(await send(input, given), { report: NOTHING_SENT });
    }
    const method = init.method ?? request?.method ?? "GET";
    const signal = (init.signal === undefined ? request?.signal : init.signal) ?? undefined;
    const source = init.body ?? (request && (await bodyOf(request)));
    try {
      refuseAsFetchWould(url, method, source);
    } catch (error) {
      throw new TypeError(executor.scrubbed(error).message);
    }
    const content = await contentOf(headersOf(init.headers ?? request?.headers), source);
    const fixed: RequestInit = {
      ...init,
      headers: content.headers,
      body: content.body ?? init.body,
    };
    if (isStream(init.body)) fixed.duplex = "half";
    const proxy = proxyOf(init);
    // A stored page may have come by a redirect, which this caller wants to see.
    const follows = (init.redirect ?? request?.redirect ?? "follow") === "follow";
    return executor.run({
      request: { ...content, method, url: new URL(url).href, params: [] },
      send: (stop) => send(input, { ...fixed, signal: stop }),
      signal,
      proxy: proxy ?? undefined,
      bypassesCache: proxy === undefined || !follows,
    });
  };
  return Object.assign(retrying, { usage: () => executor.usage() });
}

/** Later on, such a refusal would look like a try that failed. */
function refuseAsFetchWould(url: string, method: string, body: unknown): void {
  if (!URL.canParse(url)) {
    throw new TypeError("the URL is not usable; write it in full, from its scheme on");
  }
  new Request(url, { method, body: body === undefined || body === null ? null : "" });
}
