/** The one loop over the core's `Fetch`: send, wait or stop. It holds no rule of its own. */

import { retire } from "./connections.js";
import { scrubbed } from "./diagnose.js";
import { type Hooks, hooksOf, type WaitCause } from "./hooks.js";
import type { Outcome, Step, Wake, Wire } from "./native.js";
import { checked, type Engine, type Fetch, type RequestParts } from "./native.js";
import {
  type Report,
  type ReportedResponse,
  RetrywiseError,
  type Try,
  type Usage,
} from "./report.js";
import { respond } from "./response.js";
import { type Answer, type Exchange, exchange } from "./transport.js";
import { onAbort, Waker } from "./waiting.js";

export interface Call {
  request: RequestParts;
  /** Sends one try. `wire` gives what an API's profile makes of the request. */
  send(signal: AbortSignal, wire: () => Wire): Promise<Response>;
  signal?: AbortSignal;
  /** It goes through an API, whose URL holds the key and whose every request may be charged. */
  viaApi?: boolean;
}

export class Executor {
  readonly #engine: Engine;
  readonly #hooks: Hooks;
  readonly #wakers = new Map<number, Waker>();
  #lastId = 0;

  constructor(engine: Engine, hooks: Hooks) {
    this.#engine = engine;
    this.#hooks = hooksOf(hooks);
  }

  usage(): Usage {
    return this.#engine.usage();
  }

  /** An error that is safe to show. */
  scrubbed(error: unknown, fetch?: Fetch): Error {
    return scrubbed(error, (message) => this.#engine.blank(fetch?.blank(message) ?? message));
  }

  /** An API may repeat the key in an error's body, or in a redirect's `Location`. */
  withoutKey(text: string): string {
    const redacted = this.#engine.redact(Buffer.from(text));
    return redacted ? Buffer.from(redacted).toString() : text;
  }

  async run(call: Call): Promise<ReportedResponse> {
    const { request, signal } = call;
    this.#lastId = (this.#lastId + 1) >>> 0;
    const id = this.#lastId;
    const fetch = checked(() => this.#engine.fetch(id, request));
    const waker = new Waker();
    const stopListening = onAbort(signal, () => waker.wake());
    this.#wakers.set(id, waker);

    const next = () => (signal?.aborted ? undefined : fetch.step());
    let step: Step | undefined;
    let last: Exchange | undefined;
    let answer: (Exchange & Answer) | undefined;
    let waitsFor: WaitCause | undefined;
    try {
      for (step = next(); step; ) {
        this.#wake(step.wake);
        if (step.action === "stop") break;
        if (step.action === "wait") {
          const { cause, ms } = step;
          const seconds = Number.isFinite(ms) ? ms / 1000 : null;
          if (cause !== waitsFor) this.#hooks.onWait?.({ cause, seconds }, request.url);
          waitsFor = cause;
          await waker.sleep(ms);
          step = next();
        } else {
          waitsFor = undefined;
          last = await this.#send(fetch, call, step.ms);
          if ("body" in last) answer = last;
          // A cancelled try is not settled but left, so that it counts against no one.
          step = last.failure === "cancelled" ? undefined : this.#settle(fetch, call, last);
        }
      }
    } finally {
      stopListening();
      this.#wakers.delete(id);
      this.#wake(fetch.leave());
    }

    const { json, message } = fetch.summary();
    const report: Report = JSON.parse(json);
    const response = answer && respond(this.#shown(answer, call), report);
    if (!step) throw aborted(signal?.reason, report, response);
    if (response && !last?.failure) return response;
    const cause = last?.error === undefined ? undefined : this.scrubbed(last.error, fetch);
    throw new RetrywiseError(message, { report, response, cause });
  }

  #send(fetch: Fetch, { send, signal, viaApi }: Call, timeoutMs: number): Promise<Exchange> {
    const { maxAnswerBytes } = this.#engine;
    const limits = { timeoutMs, maxAnswerBytes, signal, mayResend: !viaApi };
    return exchange((stop) => send(stop, () => fetch.wire()), limits);
  }

  #settle(fetch: Fetch, { request }: Call, result: Exchange): Step {
    const step = fetch.settle(outcomeOf(result));
    if (step.retiresConnection) retire(result.socket);
    const { onTry, onRetry } = this.#hooks;
    if (onTry || onRetry) {
      const ended: Try = JSON.parse(fetch.lastTry());
      onTry?.(ended, request.url);
      if (ended.wait !== null) onRetry?.(ended, request.url);
    }
    return step;
  }

  #wake(id: Wake): void {
    if (typeof id === "number") this.#wakers.get(id)?.wake();
  }

  #shown<T extends Answer>(answer: T, { request, viaApi }: Call): T {
    if (!viaApi) return { ...answer, url: answer.url || request.url };
    const isPage = answer.status >= 200 && answer.status < 300;
    return {
      ...answer,
      url: request.url,
      statusText: this.withoutKey(answer.statusText),
      headers: answer.headers.map(([name, value]) => [name, this.withoutKey(value)]),
      body: isPage ? answer.body : (this.#engine.redact(answer.body) ?? answer.body),
    };
  }
}

function outcomeOf(result: Exchange): Outcome {
  const { failure, status, headers = [], redirected, bytes } = result;
  const body = "body" in result ? result.body : undefined;
  return { failure, status, headers, body, redirected, bytes };
}

/** Many calls may share a signal's reason, so it cannot carry the report of one. */
function aborted(cause: unknown, report: Report, response?: ReportedResponse): RetrywiseError {
  const error = new RetrywiseError("the call was aborted", { report, response, cause });
  error.name = (cause as Error | null)?.name === "TimeoutError" ? "TimeoutError" : "AbortError";
  return error;
}
