/** Does as the core says: send, wait or stop. It holds no rule of its own. */

import { type Call, checked, type Gate, type Order, type Seen, type Wake } from "./native.js";
import { type Report, type ReportedResponse, RetrywiseError } from "./report.js";
import { respond } from "./response.js";
import { type Answer, type Exchange, exchange } from "./transport.js";
import { Bell, onAbort } from "./waiting.js";

export interface Plan {
  order: Order;
  /** Sends one try. `url` may hold the key. */
  send(url: string, signal: AbortSignal): Promise<Response>;
  signal?: AbortSignal;
  fallback?: boolean;
  /** The response's `url`, in place of the one that answered. */
  shownUrl?: string;
}

export class Driver {
  readonly #gate: Gate;
  readonly #bells = new Map<number, Bell>();
  #lastId = 0;

  constructor(gate: Gate) {
    this.#gate = gate;
  }

  async run(plan: Plan): Promise<ReportedResponse> {
    const { signal } = plan;
    this.#lastId = (this.#lastId + 1) >>> 0;
    const id = this.#lastId;
    const call = checked(() => this.#gate.call(id, plan.order, plan.fallback ?? false));
    const bell = new Bell();
    const stopListening = onAbort(signal, () => bell.ring());
    this.#bells.set(id, bell);

    let last: Exchange | undefined;
    let answer: (Exchange & Answer) | undefined;
    let ended = false;
    try {
      while (!ended && !signal?.aborted) {
        const { action, ms, wake } = call.step();
        this.#wake(wake);
        if (action === "wait") {
          await bell.sleep(ms);
        } else if (action === "send") {
          last = await this.#sendTry(call, plan, ms);
          if ("body" in last) answer = last;
        } else {
          ended = true;
        }
      }
    } finally {
      stopListening();
      this.#bells.delete(id);
      this.#wake(call.leave());
    }

    const { json, message } = call.summary();
    const report: Report = JSON.parse(json);
    const url = plan.shownUrl ?? (answer?.url || plan.order.url);
    const response = answer && respond({ ...this.#withoutKey(answer), url }, report);
    // A page that has arrived is paid for, so the caller gets it even after an abort.
    if (!ended && report.reason !== "success") throw aborted(signal?.reason, report, response);
    if (response && last === answer) return response;
    const cause = last && "failure" in last ? last.cause : undefined;
    throw new RetrywiseError(message, { report, response, cause });
  }

  async #sendTry(call: Call, { send, signal }: Plan, timeoutMs: number): Promise<Exchange> {
    const limits = { timeoutMs, maxAnswerBytes: this.#gate.maxAnswerBytes, signal };
    const result = await exchange((stop) => send(call.wireUrl(), stop), limits);
    // A cancelled try is not settled but left, so that it counts against no one.
    const cancelled = "failure" in result && result.failure === "cancelled";
    if (!cancelled) this.#wake(call.settle(seenOf(result)));
    return result;
  }

  #wake(id: Wake): void {
    if (typeof id === "number") this.#bells.get(id)?.ring();
  }

  /** An API may repeat the key in an error's body, or in a redirect's `Location`. */
  #withoutKey<T extends Answer>(answer: T): T {
    const blank = (text: string) => {
      const blanked = this.#gate.redact(Buffer.from(text));
      return blanked ? Buffer.from(blanked).toString() : text;
    };
    const isPage = answer.status >= 200 && answer.status < 300;
    return {
      ...answer,
      statusText: blank(answer.statusText),
      headers: answer.headers.map(([name, value]) => [name, blank(value)]),
      body: isPage ? answer.body : (this.#gate.redact(answer.body) ?? answer.body),
    };
  }
}

function seenOf(result: Exchange): Seen {
  if ("body" in result) return result;
  const { failure, head, redirected, bytes } = result;
  return { failure, status: head?.status, headers: head?.headers ?? [], redirected, bytes };
}

/** Many calls may share a signal's reason, so it cannot carry the report of one. */
function aborted(cause: unknown, report: Report, response?: ReportedResponse): RetrywiseError {
  const error = new RetrywiseError("the call was aborted", { report, response, cause });
  error.name = (cause as Error | null)?.name === "TimeoutError" ? "TimeoutError" : "AbortError";
  return error;
}
