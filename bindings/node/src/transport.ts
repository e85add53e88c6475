/** Sends one try through a `fetch`, and reads its answer whole. */

import type { Socket } from "node:net";
import { beforeHead, inBody, timedOut } from "./diagnose.js";
import type { FailureName } from "./native.js";
import { type Head, type Hop, isRedirect, Trace } from "./trace.js";
import { after, onAbort } from "./waiting.js";

export interface Answer extends Head {
  body: Uint8Array;
  url: string;
  type: Response["type"];
  /** With this, the body is still encoded. */
  failure?: "undecodable";
}

interface Broken extends Partial<Head> {
  failure: FailureName;
}

type Ending = (Answer | Broken) & { error?: unknown };

export type Exchange = Ending & {
  redirected: boolean;
  /** Cookies or a login had a part in it that neither its request nor its answer need show. */
  isPersonal: boolean;
  isProxied: boolean;
  bytes: number;
  socket?: Socket;
};

export interface Limits {
  timeoutMs: number;
  maxAnswerBytes: number;
  /** The same before it is decoded, which a spend cap may lower. */
  maxWireBytes: number;
  signal: AbortSignal | undefined;
  /** Whether `fetch` may send the request again by itself, as it does after a 421. */
  mayResend: boolean;
  /** An abort does not end it, but only lets the process exit without it. */
  outlivesItsCaller: boolean;
}

/** Never rejects, and ends on time even if `send` ignores its signal. */
export async function exchange(
  send: (signal: AbortSignal) => Promise<Response>,
  { timeoutMs, maxAnswerBytes, maxWireBytes, signal, mayResend, outlivesItsCaller }: Limits,
): Promise<Exchange> {
  const controller = new AbortController();
  let head: Head | undefined;
  let redirected = false;
  let received = 0;

  let interrupt: (ending: Ending) => void;
  const interrupted = new Promise<Ending>((resolve) => {
    interrupt = (ending) => {
      resolve(ending);
      // Undici must not be aborted from within one of its own callbacks.
      queueMicrotask(() => controller.abort());
    };
  });
  const trace = new Trace(
    (seen) => {
      // `fetch` would turn a 407 into an error.
      if (seen.status === 407 || (seen.status === 421 && !mayResend)) {
        interrupt({ ...seen, body: new Uint8Array(), url: "", type: "basic" });
      }
    },
    maxAnswerBytes,
    maxWireBytes,
    () => interrupt({ ...lastHop()?.head, failure: "too-large" }),
  );
  const lastHop = () => trace.hops.at(-1);

  async function complete(): Promise<Ending> {
    try {
      const response = await trace.follow(() => send(controller.signal));
      const { status, statusText, url, type } = response;
      head = { status, statusText, headers: [...response.headers, ...(lastHop()?.hidden ?? [])] };
      redirected = response.redirected;
      const chunks: Uint8Array[] = [];
      for await (const chunk of response.body ?? []) {
        received += chunk.length;
        const limit = lastHop()?.hidden?.length ? maxAnswerBytes : maxWireBytes;
        if (received > limit) return { ...head, failure: "too-large" };
        chunks.push(chunk);
      }
      const loss = lastHop()?.loss;
      if (loss && loss !== "undecodable") return { ...head, failure: loss };
      // An error's status says all that the policy needs.
      const failure = response.ok ? loss : undefined;
      return { ...head, body: Buffer.concat(chunks), url, type, failure };
    } catch (error) {
      return { ...head, failure: head ? inBody(error) : beforeHead(error, lastHop()), error };
    }
  }

  const cancelTimer = after(timeoutMs, () => interrupt({ ...head, failure: timedOut(lastHop()) }));
  const stopListening = onAbort(signal, () => {
    if (!outlivesItsCaller) return interrupt({ failure: "cancelled" });
    cancelTimer.unref();
    lastHop()?.socket?.unref();
  });
  const ending = await Promise.race([interrupted, complete()]);
  cancelTimer();
  stopListening();
  const onTheWire = trace.hops.reduce((sum, hop) => sum + hop.bytes, 0);
  redirected ||= trace.hops.slice(0, -1).some((hop) => isRedirect(hop.head));
  const [bytes, isPersonal] = [onTheWire || received, hadCookies(trace.hops, redirected)];
  const isProxied = trace.hops.some((hop) => hop.isProxied);
  return { ...ending, redirected, isPersonal, isProxied, bytes, socket: lastHop()?.socket };
}

/** Whether a hop sent a cookie or a login, or a redirect set a cookie or, untraced, may have. */
function hadCookies(hops: Hop[], redirected: boolean): boolean {
  const setsOne = (hop: Hop) => hop.head?.headers.some(([name]) => name === "set-cookie");
  if (hops.length === 0) return redirected;
  return hops.some((hop) => hop.hasLogin) || hops.slice(0, -1).some(setsOne);
}
