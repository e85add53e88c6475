/** The one loop over the core's `Fetch`: send, wait or stop. It holds no rule of its own. */

import { pageOf, recalled } from "./cache.js";
import { checksOf, examine, type Finding, type PageCheck } from "./checks.js";
import { retire } from "./connections.js";
import { scrubbed } from "./diagnose.js";
import { type Hooks, hooksOf, type WaitCause } from "./hooks.js";
import type { Judged, Outcome, Page, Step, Wake, Wire } from "./native.js";
import { addon, checked, type Engine, type Fetch, type RequestParts } from "./native.js";
import type { PolicyOptions } from "./policy.js";
import {
  type Report,
  type ReportedResponse,
  RetrywiseError,
  type Try,
  type Usage,
} from "./report.js";
import { type Received, respond } from "./response.js";
import { type Exchange, exchange } from "./transport.js";
import { onAbort, Waker } from "./waiting.js";

export interface Call {
  request: RequestParts;
  /**
   * Sends one try. `wire` gives what its account's profile makes of the request. Through an API,
   * the URL holds the key and every request may be charged.
   */
  send(signal: AbortSignal, wire: () => Wire, viaApi: boolean): Promise<Response>;
  signal?: AbortSignal;
  /** The URL and login of the proxy that `send` goes through. */
  proxy?: string;
  bypassesCache?: boolean;
}

/** A call's fetch, and what its tries have brought. */
export interface Run {
  readonly id: number;
  readonly call: Call;
  readonly fetch: Fetch;
  last?: Exchange;
  answer?: Received;
  finding: Finding;
  waitsFor?: WaitCause;
  isCancelled?: boolean;
  /** While it is being driven. */
  driving?: Promise<void>;
  /** By a hook, in `fetchMany`. */
  thrown?: { error: unknown };
}

export class Executor {
  readonly engine: Engine;
  readonly #hasCache: boolean;
  readonly #hooks: Hooks;
  readonly #checks: [string, PageCheck][];
  readonly #wakers = new Map<number, Waker>();
  readonly #orphans = new addon.Orphans();
  #hasHadOrphans = false;
  #lastId = 0;

  constructor(engine: Engine, options: PolicyOptions) {
    this.engine = engine;
    this.#hasCache = engine.hasCache;
    this.#hooks = hooksOf(options);
    this.#checks = checksOf(options.rejectIf);
  }

  usage(): Usage {
    return JSON.parse(this.engine.usage());
  }

  /** An error that is safe to show. */
  scrubbed(error: unknown, fetch?: Fetch): Error {
    return scrubbed(error, (message) => this.engine.blank(fetch?.blank(message) ?? message));
  }

  /** An API may repeat the key in an error's body, or in a redirect's `Location`. */
  withoutKey(text: string): string {
    const redacted = this.engine.redact(Buffer.from(text));
    return redacted ? Buffer.from(redacted).toString() : text;
  }

  async run(call: Call): Promise<ReportedResponse> {
    const run = this.open(call);
    await new Promise<void>((resolve, reject) => {
      const stopListening = onAbort(call.signal, () => {
        if (!run.fetch.isBeingBilled()) return;
        this.leave(run);
        resolve();
      });
      this.drive(run).finally(stopListening).then(resolve, reject);
    });
    return this.outcome(run);
  }

  /** Checks a call, and starts its fetch. */
  open(call: Call): Run {
    this.#lastId = (this.#lastId + 1) >>> 0;
    const id = this.#lastId;
    return { id, call, fetch: checked(() => this.engine.fetch(id, call.request)), finding: {} };
  }

  /** Has a fetch start no further try, and keeps any paid page for the next identical request. */
  leave(run: Run): void {
    const { call, fetch, driving } = run;
    run.isCancelled = true;
    this.#wake(run.id);
    if (call.request.streamed || !(driving || run.answer)) return;
    const orphan = this.#orphans.adopt(fetch);
    this.#hasHadOrphans = true;
    const finish = () => {
      const isWhole = run.answer && !(run.last?.failure || run.finding.thrown);
      this.#orphans.finish(orphan, fetch, run.answer && isWhole ? pageOf(run.answer) : undefined);
    };
    if (driving) driving.then(finish, finish);
    else finish();
  }

  /** Does as the core says, until the fetch is over, is left or goes back to its schedule. */
  drive(run: Run): Promise<void> {
    run.driving = this.#drive(run).finally(() => {
      run.driving = undefined;
    });
    return run.driving;
  }

  async #drive(run: Run): Promise<void> {
    const { id, call, fetch } = run;
    const { request, signal } = call;
    const waker = new Waker();
    const stopListening = onAbort(signal, () => waker.wake());
    this.#wakers.set(id, waker);

    const next = () => (signal?.aborted || run.isCancelled ? undefined : fetch.step());
    let step: Step | undefined;
    try {
      if (this.#hasHadOrphans && !request.streamed && (await this.#claim(run, waker))) return;
      if (this.#hasCache && !call.bypassesCache) await this.#look(run, waker);
      for (step = next(); step; ) {
        this.#wake(step.wake);
        if (step.action === "stop") break;
        if (step.action === "wait") {
          const { cause, ms } = step;
          const seconds = Number.isFinite(ms) ? ms / 1000 : null;
          if (cause !== run.waitsFor) this.#hooks.onWait?.({ cause, seconds }, request.url);
          run.waitsFor = cause;
          if (step.leaves) break;
          await waker.sleep(ms);
          step = next();
        } else {
          run.waitsFor = undefined;
          const last = await this.#send(fetch, call, step.ms);
          run.last = last;
          // A cancelled try is not settled but left, so that it counts against no one.
          if (last.failure === "cancelled") {
            step = undefined;
            break;
          }
          const { isPage, unwrapped, isUnreadable } = await this.#judge(run, last, waker);
          if (isUnreadable) run.last = { ...last, failure: "unreadable-envelope" };
          const whole = unwrapped
            ? recalled(unwrapped, request.url, false)
            : "body" in last && this.#shown(fetch, call, last);
          run.finding = isPage && whole ? await examine(this.#checks, () => respond(whole)) : {};
          step = this.#settle(fetch, call, last, run.finding.rejectedBy);
          if (whole && step.replacesAnswer) run.answer = whole;
        }
      }
      run.isCancelled ||= !step;
      if (this.#hasCache) fetch.finish(toStore(run));
    } finally {
      stopListening();
      this.#wakers.delete(id);
      this.#wake(fetch.leave());
      const problem = this.#hasCache && this.engine.cacheProblem();
      if (problem) process.emitWarning(problem, "RetrywiseWarning");
    }
  }

  /** The answer of a fetch that is over; or it throws why there is none. */
  outcome({ call, fetch, last, answer, finding, isCancelled }: Run): ReportedResponse {
    const [json, message] = fetch.summary();
    const report: Report = JSON.parse(json);
    const response = answer && respond(answer, report);
    if (isCancelled) throw aborted(call.signal?.reason, report, response);
    if (finding.thrown) {
      const { by, cause } = finding.thrown;
      throw new RetrywiseError(`the page check ${by} threw`, { report, response, cause });
    }
    if (response && !last?.failure) return response;
    const cause = last?.error === undefined ? undefined : this.scrubbed(last.error, fetch);
    throw new RetrywiseError(message, { report, response, cause });
  }

  /** Whether an earlier caller has left its page, which may still be on its way. */
  async #claim(run: Run, waker: Waker): Promise<boolean> {
    const { call, fetch } = run;
    while (!(call.signal?.aborted || run.isCancelled)) {
      const [page, ms] = this.#orphans.claim(fetch);
      if (page) run.answer = recalled(page, call.request.url, fetch.viaApi());
      if (ms === null) return page !== null;
      await waker.sleep(ms);
    }
    return false;
  }

  /** Does as the cache says. With a page that passes the user's checks, the fetch is over. */
  async #look(run: Run, waker: Waker): Promise<void> {
    const { call, fetch } = run;
    while (!(call.signal?.aborted || run.isCancelled)) {
      const [page, ms] = fetch.look(call.proxy);
      if (page) {
        const answer = recalled(page, call.request.url, fetch.viaApi());
        const finding = await examine(this.#checks, () => respond(answer));
        if (finding.rejectedBy !== undefined) continue;
        Object.assign(run, { answer, finding, last: undefined });
        return fetch.serve();
      }
      if (ms === null) return;
      await waker.sleep(ms);
    }
  }

  #send(fetch: Fetch, { send, signal }: Call, timeoutMs: number): Promise<Exchange> {
    const viaApi = fetch.viaApi();
    const { maxAnswerBytes } = this.engine;
    const outlivesItsCaller = fetch.isBeingBilled();
    const limits = {
      timeoutMs,
      maxAnswerBytes,
      maxWireBytes: fetch.maxWireBytes(),
      signal,
      mayResend: !viaApi,
      outlivesItsCaller,
    };
    return exchange((stop) => send(stop, () => fetch.wire(), viaApi), limits);
  }

  /** Has a try judged, with the page that its envelope links to, if it does. */
  async #judge({ fetch, call }: Run, result: Exchange, waker: Waker): Promise<Judged> {
    let judged = await fetch.judge(outcomeOf(result));
    while (judged.isLinked) {
      const { action, ms } = fetch.step();
      if (action === "wait") await waker.sleep(ms);
      else judged = await fetch.judge(outcomeOf(await this.#send(fetch, call, ms)));
    }
    return judged;
  }

  #settle(fetch: Fetch, { request }: Call, result: Exchange, rejectedBy?: string): Step {
    const step = fetch.settle(rejectedBy);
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

  #shown(fetch: Fetch, { request }: Call, answer: Received): Received {
    if (!fetch.viaApi()) return { ...answer, url: answer.url || request.url };
    const isPage = answer.status >= 200 && answer.status < 300;
    return {
      ...answer,
      url: request.url,
      statusText: this.withoutKey(answer.statusText),
      headers: answer.headers.map(([name, value]) => [name, this.withoutKey(value)]),
      body: isPage ? answer.body : (this.engine.redact(answer.body) ?? answer.body),
    };
  }
}

/** The answer as a page for the cache, unless cookies or a proxy that its key lacks had a say. */
function toStore({ call, fetch, last, answer }: Run): Page | undefined {
  if (!last || !answer) return undefined;
  const isMiskeyed = last.isPersonal || (last.isProxied && call.proxy === undefined);
  return isMiskeyed && !fetch.viaApi() ? undefined : pageOf(answer);
}

function outcomeOf(result: Exchange): Outcome {
  const { failure, status, headers = [], redirected, bytes } = result;
  const body = "body" in result ? result.body : undefined;
  const finalUrl = redirected && "url" in result && result.url ? result.url : undefined;
  return { failure, status, headers, body, redirected, finalUrl, bytes };
}

/** Many calls may share a signal's reason, so it cannot carry the report of one. */
function aborted(cause: unknown, report: Report, response?: ReportedResponse): RetrywiseError {
  const error = new RetrywiseError("the call was aborted", { report, response, cause });
  error.name = (cause as Error | null)?.name === "TimeoutError" ? "TimeoutError" : "AbortError";
  return error;
}
