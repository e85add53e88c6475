/** The addon, as `native/` defines it. */

import { existsSync } from "node:fs";
import { join } from "node:path";
import type { WaitCause } from "./hooks.js";
import type { Failure, Usage } from "./report.js";

/** A failure as the core reads it: a proxy's refusal carries its status. */
export type FailureName = Failure | `proxy-refused-${number}`;

export type Pairs = [string, string][];

export interface Setting {
  host?: string;
  key: string;
  value: string;
}

export interface Layer {
  source: string;
  toml?: Uint8Array;
  folder?: string;
  settings: Setting[];
}

export interface RequestParts {
  method: string;
  url: string;
  params: Pairs;
  uncheckedParams?: Pairs;
  headers: Pairs;
  body?: Uint8Array;
  streamed: boolean;
  extract?: string;
  fallback?: boolean;
}

export interface Outcome {
  failure?: FailureName;
  status?: number;
  headers: Pairs;
  body?: Uint8Array;
  redirected: boolean;
  finalUrl?: string;
  bytes: number;
  /** The page that the answer, an envelope, links to. */
  download?: Uint8Array;
}

/** The id of a fetch to wake. */
export type Wake = number | null | undefined;

export type Step = {
  ms: number;
  leaves: boolean;
  retiresConnection: boolean;
  replacesAnswer: boolean;
  wake: Wake;
} & ({ action: "send" | "stop" } | { action: "wait"; cause: WaitCause });

export interface Wire {
  url: string;
  headers: Pairs;
  json?: Uint8Array;
  isDownload: boolean;
}

export interface Page {
  status: number;
  headers: Pairs;
  body: Uint8Array;
  finalUrl?: string;
}

export interface Judged {
  isPage: boolean;
  unwrapped?: Page;
  isUnreadable: boolean;
  isLinked: boolean;
}

export interface Fetch {
  wire(): Wire;
  viaApi(): boolean;
  look(proxy?: string): { page?: Page; ms?: number };
  serve(): void;
  finish(answer?: Page): void;
  step(): Step;
  readAhead(outcome: Outcome): Promise<void> | null;
  judge(outcome: Outcome): Judged;
  downloadStep(): Step | null;
  downloaded(outcome: Outcome): boolean;
  settle(rejectedBy?: string): Step;
  leave(): Wake;
  blank(message: string): string;
  lastTry(): string;
  summary(): { json: string; message: string };
}

type Task = { action: "read" | "run" | "report" | "wait"; id: number; ms: number };

export interface Schedule {
  add(fetch: Fetch): number;
  next(mayRead: boolean, isListed: boolean): Task;
  load(fetch: Fetch): void;
  takeBack(id: number, fetch: Fetch): void;
}

export interface Access {
  key?: string;
  baseUrl?: string;
  environment: Pairs;
}

export interface Address {
  provider?: string;
  baseUrl: string;
  key: string;
}

export interface Engine {
  readonly maxAnswerBytes: number;
  readonly hasCache: boolean;
  readonly isOffline: boolean;
  cacheProblem(): string | null;
  fetch(id: number, request: RequestParts): Fetch;
  addresses(): Address[];
  announcements(hasItsOwnKey: boolean): string[];
  usage(): Usage;
  redact(text: Uint8Array): Uint8Array | null;
  blank(message: string): string;
}

interface Addon {
  Engine: new (provider: string, layers: Layer[], access?: Access) => Engine;
  Schedule: new (engine: Engine, passes?: number, patience?: string) => Schedule;
  keyVariable(provider: string): string;
  MAX_POLICY_BYTES: number;
  unzstd(encoded: Uint8Array, maxBytes: number): Uint8Array;
}

function load(): Addon {
  const platform = `${process.platform}-${process.arch}`;
  const path = join(__dirname, `retrywise.${platform}.node`);
  if (!existsSync(path)) {
    throw new Error(
      `retrywise was not built for ${platform}; run "npm run build" on this platform`,
    );
  }
  return require(path);
}

export const addon: Addon = load();

/** Runs a part of the addon that checks the user's input, and throws a refusal as a TypeError. */
export function checked<T>(check: () => T): T {
  try {
    return check();
  } catch (error) {
    throw new TypeError((error as Error).message);
  }
}
