/** Keeps the jobs' pages in flight when their process is told to end. */

import type { NativeJob } from "./native.js";

const SIGNALS = ["SIGINT", "SIGTERM"] as const;

/** The job of each loop that is running, or whose tries are still in flight. */
const running: NativeJob[] = [];

/** Set once a signal has come. It never resolves, so that no loop ends as if it were done. */
export let ending: Promise<never> | undefined;

/** Has the job closed before the process ends, until the function that it returns is called. */
export function closeAtTheEnd(job: NativeJob): () => void {
  if (running.push(job) === 1) listen("on");
  return () => {
    running.splice(running.indexOf(job), 1);
    if (running.length === 0) listen("off");
  };
}

function listen(how: "on" | "off"): void {
  process[how]("exit", closeNow);
  for (const signal of SIGNALS) process[how](signal, closeAndEnd);
}

function closeNow(): void {
  listen("off");
  for (const job of running) job.closeNow();
}

/** A further Ctrl-C finds no listener, and ends the process at once. */
async function closeAndEnd(signal: NodeJS.Signals): Promise<void> {
  // A program with a listener of its own decides what the signal means.
  if (process.listenerCount(signal) > 1) return;
  // `timeout` sends SIGTERM twice, and means it once.
  const ignore = () => {};
  if (signal === "SIGTERM") process.on(signal, ignore);
  listen("off");
  ending = new Promise(() => {});
  await Promise.allSettled(running.map((job) => job.close()));
  process.off(signal, ignore);
  process.kill(process.pid, signal);
}
