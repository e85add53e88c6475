/** Sends one try through a `fetch`, and reads its answer whole. */

import { beforeHead, inBody, scrubbed, timedOut } from "./diagnose.js";
import type { FailureName } from "./native.js";
import { type Head, Trace } from "./trace.js";
import { after, onAbort } from "./waiting.js";

export interface Answer extends Head {
  body: Uint8Array;
  url: string;
}

interface Broken {
  failure: FailureName;
  head?: Head;
  cause?: Error;
}

export type Exchange = (Answer | Broken) & { redirected: boolean; bytes: number };

export interface Limits {
  timeoutMs: number;
  maxAnswerBytes: number;
  signal: AbortSignal | undefined;
}

/** `fetch` turns a 407 into an error, and after a 421 sends the request again by itself. */
const SWALLOWED_STATUSES = [407, 421];

/** Never rejects, and ends on time even if `send` ignores its signal. */
export async function exchange(
  send: (signal: AbortSignal) => Promise<Response>,
  { timeoutMs, maxAnswerBytes, signal }: Limits,
): Promise<Exchange> {
  const controller = new AbortController();
  let head: Head | undefined;
  let redirected = false;
  let received = 0;

  let interrupt: (ending: Answer | Broken) => void;
  const interrupted = new Promise<Answer | Broken>((resolve) => {
    interrupt = (ending) => {
      resolve(ending);
      // Undici must not be aborted from within one of its own callbacks.
      queueMicrotask(() => controller.abort());
    };
  });
  const trace = new Trace((seen) => {
    if (SWALLOWED_STATUSES.includes(seen.status)) {
      interrupt({ ...seen, body: new Uint8Array(), url: "" });
    }
  });
  const lastHop = () => trace.hops.at(-1);

  async function complete(): Promise<Answer | Broken> {
    try {
      const response = await trace.follow(() => send(controller.signal));
      const { status, statusText, url } = response;
      head = { status, statusText, headers: [...response.headers] };
      redirected = response.redirected;
      const chunks: Uint8Array[] = [];
      for await (const chunk of response.body ?? []) {
        received += chunk.length;
        if (received > maxAnswerBytes) return { failure: "too-large", head };
        chunks.push(chunk);
      }
      if (lastHop()?.cut) return { failure: "cut-body", head };
      return { ...head, body: Buffer.concat(chunks), url };
    } catch (error) {
      const failure = head ? inBody(error) : beforeHead(error, lastHop());
      return { failure, head, cause: scrubbed(error) };
    }
  }

  const cancelTimer = after(timeoutMs, () => interrupt({ failure: timedOut(lastHop()), head }));
  const stopListening = onAbort(signal, () => interrupt({ failure: "cancelled" }));
  const ending = await Promise.race([interrupted, complete()]);
  cancelTimer();
  stopListening();
  const onTheWire = trace.hops.reduce((sum, hop) => sum + hop.bytes, 0);
  redirected ||= trace.hops.length > 1;
  return { ...ending, redirected, bytes: onTheWire || received };
}
