/** The policy for any `fetch`. */

import { bodyOf, contentOf, headersOf, isStream } from "./body.js";
import { scrubbed } from "./diagnose.js";
import { Driver } from "./driver.js";
import { addon, checked } from "./native.js";
import { layersOf, type PolicyOptions } from "./policy.js";
import type { ReportedResponse } from "./report.js";

type Input = string | URL | Request;

export type RetryingFetch = (input: Input, init?: RequestInit) => Promise<ReportedResponse>;

/**
 * Gives a `fetch` the policy, by default `standard`. The calls of the function that it returns
 * share their slots, budget, breakers and spend cap.
 */
export function wrapFetch(
  // Each library has its own types for the same arguments.
  fetch: (input: never, init: never) => Promise<unknown>,
  options: PolicyOptions = {},
): RetryingFetch {
  if (typeof fetch !== "function") {
    throw new TypeError("the first argument is not a function; write wrapFetch(fetch, options)");
  }
  const send = fetch as typeof globalThis.fetch;
  const layers = layersOf({}, options);
  const driver = new Driver(checked(() => new addon.Gate("direct", layers)));

  return async (input, given) => {
    const init = given ?? {};
    const request = typeof input === "object" && "url" in input ? input : undefined;
    const url = request?.url ?? String(input);
    const method = init.method ?? request?.method ?? "GET";
    const signal = (init.signal === undefined ? request?.signal : init.signal) ?? undefined;
    const source = init.body ?? (request && (await bodyOf(request)));
    refuseAsFetchWould(url, method, source);
    const content = await contentOf(headersOf(init.headers ?? request?.headers), source);
    const fixed: RequestInit = {
      ...init,
      headers: content.headers,
      body: content.body ?? init.body,
    };
    if (isStream(init.body)) fixed.duplex = "half";
    return driver.run({
      order: { ...content, method, url: new URL(url).href, params: [] },
      send: (_url, stop) => send(input, { ...fixed, signal: stop }),
      signal,
    });
  };
}

/** Later on, such a refusal would look like a try that failed. */
function refuseAsFetchWould(url: string, method: string, body: unknown): void {
  if (!URL.canParse(url)) {
    throw new TypeError("the URL is not usable; write it like https://example.com/page");
  }
  try {
    new Request(url, { method, body: body === undefined || body === null ? null : "" });
  } catch (error) {
    throw new TypeError(scrubbed(error).message);
  }
}
