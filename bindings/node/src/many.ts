/** Drives the core's `Batch`, which says what goes next and when it is all over. */

import { setImmediate } from "node:timers/promises";
import type { ManyOptions, Urls } from "./client.js";
import type { Call, Executor, Run } from "./executor.js";
import { addon, checked } from "./native.js";
import { type Result, type Results, RetrywiseError } from "./report.js";
import { onAbort, Waker } from "./waiting.js";

const LONGEST_TURN_MS = 10;

/** `callOf` makes a URL's call. */
export async function* fetchMany(
  executor: Executor,
  urls: Urls,
  callOf: (url: string) => Promise<Call>,
  { passes, patience, signal }: ManyOptions = {},
): Results {
  if (typeof urls === "string") {
    throw new TypeError("fetchMany takes an iterable of URLs; for one URL, use fetch");
  }
  if (passes !== undefined && !(passes >>> 0 === passes && passes > 0)) {
    throw new TypeError(`option passes: ${passes} is not a whole number from 1`);
  }
  const schedule = checked(() => new addon.Schedule(executor.engine, passes, patience?.toString()));
  const source = inTurn(urls);
  const isListed = Array.isArray(urls) || urls instanceof Set;
  const waker = new Waker();
  const runs = new Map<number, Run>();
  const refused: Result[] = [];
  const input: { state: "open" | "reading" | "ended"; failure?: { error: unknown } } = {
    state: "open",
  };

  // The input may be slow, or be waiting for a result itself, so nothing waits for this.
  const read = async (): Promise<void> => {
    const next = await source.next().catch((error: unknown) => {
      input.failure = { error };
    });
    if (next && !next.done) {
      const url = String(next.value);
      try {
        const run = executor.open(await callOf(url));
        runs.set(schedule.add(run.fetch), run);
      } catch (error) {
        refused.push({ url, ok: false, error });
      }
    }
    input.state = next && !next.done ? "open" : "ended";
    waker.wake();
  };

  const takeATurn = async (id: number, run: Run): Promise<void> => {
    await executor.drive(run).catch((error: unknown) => {
      run.thrown = { error };
    });
    schedule.takeBack(id);
    waker.wake();
  };

  const stopListening = onAbort(signal, () => waker.wake());
  try {
    for (let turnAt = performance.now(); ; ) {
      // Results that need no try, as past a cap, would never let the event loop turn.
      if (performance.now() > turnAt + LONGEST_TURN_MS) {
        await setImmediate();
        turnAt = performance.now();
      }
      yield* refused.splice(0);
      signal?.throwIfAborted();
      const mayRead = input.state === "open" && refused.length === 0;
      const [action, id, ms] = schedule.next(mayRead, isListed);
      const run = runs.get(id);
      if (run && action === "run") {
        void takeATurn(id, run);
      } else if (run) {
        runs.delete(id);
        yield resultOf(executor, run);
      } else if (action === "read") {
        input.state = "reading";
        void read();
      } else if (runs.size + refused.length > 0 || input.state !== "ended") {
        await waker.sleep(ms);
      } else {
        break;
      }
    }
  } finally {
    stopListening();
    for (const run of runs.values()) executor.leave(run);
    source.return().catch(() => {});
  }
  // Only now, so that it costs no page that was paid for.
  if (input.failure) throw input.failure.error;
}

async function* inTurn(urls: Urls): AsyncGenerator<string | URL, void> {
  yield* urls;
}

function resultOf(executor: Executor, run: Run): Result {
  const { url } = run.call.request;
  if (run.thrown) return { url, ok: false, error: run.thrown.error };
  try {
    const response = executor.outcome(run);
    return { url, ok: response.report.reason === "success", report: response.report, response };
  } catch (error) {
    const { report, response } = error instanceof RetrywiseError ? error : ({} as Result);
    return { url, ok: false, report, response, error };
  }
}
