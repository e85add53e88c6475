/** The addon, as `native/` defines it. */

import { existsSync } from "node:fs";
import { join } from "node:path";
import type { WaitCause } from "./hooks.js";
import type { Failure } from "./report.js";

/** A failure as the core reads it: a proxy's refusal carries its status. */
export type FailureName = Failure | `proxy-refused-${number}`;

export type Pairs = [string, string][];

export type Setting = [host: string | null, key: string, value: string];

export interface Layer {
  source: string;
  toml?: string;
  path?: string;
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
  isBeingBilled(): boolean;
  maxWireBytes(): number;
  look(proxy?: string): [page: Page | null, ms: number | null];
  serve(): void;
  finish(answer?: Page): void;
  step(): Step;
  judge(outcome: Outcome): Judged | Promise<Judged>;
  settle(rejectedBy?: string): Step;
  leave(): Wake;
  blank(message: string): string;
  lastTry(): string;
  summary(): [json: string, message: string];
}

export interface Orphans {
  claim(fetch: Fetch): [page: Page | null, ms: number | null];
  adopt(fetch: Fetch): object;
  finish(orphan: object, fetch: Fetch, answer?: Page): void;
}

type Task = [action: "read" | "run" | "report" | "wait", id: number, ms: number];

export interface Schedule {
  add(fetch: Fetch): number;
  next(mayRead: boolean, isListed: boolean): Task;
  takeBack(id: number): void;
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
  usage(): string;
  redact(text: Uint8Array): Uint8Array | null;
  blank(message: string): string;
}

export interface Input {
  objects?: string[];
  file?: string;
  sitemap?: string;
  urlColumn?: string;
  idColumn?: string;
  paramColumns?: string[];
}

export interface NativeRun {
  readyRow(): string | null;
  leave(): void;
}

export interface NativeJob {
  add(input: Input): Promise<number>;
  run(): NativeRun;
  nextRow(run: NativeRun): Promise<string | null>;
  rows(): Promise<string[]>;
  status(): Promise<string>;
  close(): Promise<void>;
  settled(): Promise<void>;
  closeNow(): void;
  takeWarnings(): string[];
}

interface Addon {
  Job: new (folder: string, layers: Layer[], options: string) => NativeJob;
  command(words: string[]): number;
  Engine: new (
    provider: string,
    layers: Layer[],
    key?: string,
    baseUrl?: string,
    env?: Pairs,
  ) => Engine;
  Orphans: new () => Orphans;
  Schedule: new (engine: Engine, passes?: number, patience?: string) => Schedule;
  keyVariable(provider: string): string;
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
