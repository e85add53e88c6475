/** The addon, as `native/` defines it. */

import { existsSync } from "node:fs";
import { join } from "node:path";
import type { Failure } from "./report.js";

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
  settings: Setting[];
}

export interface Order {
  method: string;
  url: string;
  params: Pairs;
  headers: Pairs;
  body?: Uint8Array;
  streamed: boolean;
  extract?: string;
}

export interface Seen {
  failure?: FailureName;
  status?: number;
  headers: Pairs;
  body?: Uint8Array;
  redirected: boolean;
  bytes: number;
}

/** The id of a call to wake. */
export type Wake = number | null | undefined;

export interface Call {
  wireUrl(): string;
  step(): { action: "send" | "wait" | "stop"; ms: number; wake: Wake };
  settle(seen: Seen): Wake;
  leave(): Wake;
  summary(): { json: string; message: string };
}

export interface Gate {
  readonly maxAnswerBytes: number;
  call(id: number, order: Order, fallback: boolean): Call;
  redact(text: Uint8Array): Uint8Array | null;
}

interface Addon {
  Gate: new (provider: string, layers: Layer[], key?: string, baseUrl?: string) => Gate;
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
