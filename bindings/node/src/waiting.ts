/** Timers and abort listeners, each of which returns the function that removes it. */

type Remove = () => void;

/** `setTimeout` takes anything longer for 1 ms. */
const LONGEST_TIMEOUT = 2 ** 31 - 1;

/** `setTimeout` for any length of time. */
export function after(ms: number, action: () => void): Remove & { unref(): void } {
  let timer: NodeJS.Timeout;
  const arm = (left: number): void => {
    timer =
      left > LONGEST_TIMEOUT
        ? setTimeout(arm, LONGEST_TIMEOUT, left - LONGEST_TIMEOUT)
        : setTimeout(action, Math.ceil(left));
  };
  arm(ms);
  return Object.assign(() => clearTimeout(timer), { unref: () => void timer.unref() });
}

const actionsOf = new WeakMap<AbortSignal, Set<() => void>>();

/** The calls that share a signal share one listener, since Node warns of a leak past ten. */
export function onAbort(signal: AbortSignal | undefined, action: () => void): Remove {
  if (!signal) return () => {};
  const actions = actionsOf.get(signal) ?? new Set();
  actionsOf.set(signal, actions.add(action));
  signal.addEventListener("abort", runActions);
  return () => {
    actions.delete(action);
    if (actions.size === 0) signal.removeEventListener("abort", runActions);
  };
}

function runActions(this: AbortSignal): void {
  for (const action of actionsOf.get(this) ?? []) action();
}

/** A sleep that can be ended early. A wake-up that comes before the sleep is kept for it. */
export class Waker {
  #woken = false;
  #resolve: (() => void) | undefined;

  wake(): void {
    this.#woken = true;
    this.#resolve?.();
  }

  async sleep(ms: number): Promise<void> {
    if (!this.#woken) {
      const cancel = after(ms, () => this.wake());
      await new Promise<void>((resolve) => {
        this.#resolve = resolve;
      });
      cancel();
    }
    this.#woken = false;
  }
}
