/** Functions that hear of a call as it goes. */

import type { Try } from "./report.js";

export type WaitCause =
  | "backoff"
  | "slot"
  | "plan_full"
  | "share"
  | "spend"
  | "host_paused"
  | "account_paused"
  | "host_parked"
  | "provider_parked"
  | "host_paced"
  | "account_paced"
  | "host_tested";

export interface Wait {
  readonly cause: WaitCause;
  /** How long before the policy is asked again. `null` if only another try's end can help. */
  readonly seconds: number | null;
}

/** `url` is the call's own. No hook is waited for, and one that throws only causes a warning. */
export interface Hooks {
  /** A try has ended. */
  onTry?: (ended: Try, url: string) => unknown;
  /** A try has failed, and the policy means to make another after its `wait`. */
  onRetry?: (failed: Try, url: string) => unknown;
  /** A call begins to wait, or to wait for something else. */
  onWait?: (wait: Wait, url: string) => unknown;
}

/** The hooks among the options, made so that none can fail a call and lose its page. */
export function hooksOf({ onTry, onRetry, onWait }: Hooks): Hooks {
  return {
    onTry: guarded("onTry", onTry),
    onRetry: guarded("onRetry", onRetry),
    onWait: guarded("onWait", onWait),
  };
}

type Hook<Event> = ((event: Event, url: string) => unknown) | undefined;

function guarded<Event>(name: string, hook: Hook<Event>): Hook<Event> {
  if (hook === undefined || hook === null) return undefined;
  if (typeof hook !== "function") throw new TypeError(`option ${name} is not a function`);
  return async (event, url) => {
    try {
      await hook(event, url);
    } catch (error) {
      process.emitWarning(`${name} threw: ${(error as Error | null)?.message}`, "RetrywiseWarning");
    }
  };
}
