/** Turns options into layers of settings. The core reads and checks every value. */

import { resolve } from "node:path";
import { fileURLToPath } from "node:url";
import type { PageChecks } from "./checks.js";
import type { Hooks } from "./hooks.js";
import type { Layer, Setting } from "./native.js";
import { pairsOf } from "./params.js";

export type Preset = "sdk" | "pay-per-success" | "standard" | "strict";

/** Settings, named and nested as in a policy file. `null` is `"none"`. */
export interface Settings {
  readonly [name: string]:
    | string
    | number
    | boolean
    | null
    | undefined
    | readonly (string | number)[]
    | Settings;
}

/** A preset's name, settings, or a policy file: its path, its `file:` URL, or its text with a line break. */
export type Policy = Preset | Settings | URL | (string & {});

export interface PolicyOptions extends Hooks {
  /** Tries after the first; 0 turns retries off. */
  retries?: number;
  /** The most tries in flight at once. */
  concurrency?: number;
  /** The longest wait before a retry: seconds, or text such as `"500ms"`. */
  retryMaxWait?: number | string;
  /** No retry starts later than this after the first try began: seconds, or text. */
  retryBudget?: number | string;
  /** Page checks of your own, for answers that have passed the policy's. */
  rejectIf?: PageChecks;
  /** Everything else. The options above win over it. */
  policy?: Policy;
}

const SETTING_OF_OPTION = new Map([
  ["retries", "retries"],
  ["concurrency", "concurrency"],
  ["retryMaxWait", "max_wait"],
  ["retryBudget", "time_limit"],
]);

/** The defaults, then the policy, then the named options. */
export function layersOf(defaults: Settings, given: PolicyOptions): Layer[] {
  const { policy, rejectIf, onTry, onRetry, onWait, ...named } = given;
  const options = Object.entries(named).map(([name, value]) => {
    const key = SETTING_OF_OPTION.get(name);
    if (key === undefined) {
      const known = [...SETTING_OF_OPTION.keys()].join(", ");
      throw new TypeError(`there is no option "${name}"; use ${known}, or a setting in policy`);
    }
    return { source: `option ${name}`, settings: flatten({ [key]: value ?? undefined }) };
  });
  return [layerOf(defaults), layerOf(policy ?? {}), ...options];
}

function layerOf(policy: Policy): Layer {
  if (typeof policy === "string" && /^[\w-]*$/.test(policy)) {
    return layerOf({ preset: policy });
  }
  if (typeof policy === "string" && policy.includes("\n")) {
    return { source: "policy", toml: policy, settings: [] };
  }
  if (typeof policy === "string" || policy instanceof URL) {
    const path = policy instanceof URL ? fileURLToPath(policy) : resolve(policy);
    return { source: `policy file ${policy}`, path, settings: [] };
  }
  const { hosts = {}, accounts, routes, ...overall } = table(policy, "policy");
  if (accounts || routes) {
    throw new TypeError("accounts and routes go in a policy file; give its path or its text");
  }
  const ofHosts = Object.entries(table(hosts, "policy.hosts")).flatMap(([host, settings]) =>
    flatten(table(settings, `policy.hosts["${host}"]`), host),
  );
  return { source: "policy", settings: [...flatten(overall), ...ofHosts] };
}

function isTable(value: unknown): value is Settings {
  return Object.prototype.toString.call(value) === "[object Object]";
}

function table(value: unknown, name: string): Settings {
  if (isTable(value)) return value;
  throw new TypeError(`${name} is not an object of settings; write it like { retries: 2 }`);
}

function flatten(settings: Settings, host: string | null = null, prefix = ""): Setting[] {
  return Object.entries(settings).flatMap(([name, value]): Setting[] => {
    if (value === undefined) return [];
    if (isTable(value) && name !== "params") return flatten(value, host, `${prefix}${name}.`);
    return [[host, prefix + name, written(value)]];
  });
}

/** A list's items may hold commas, so they are quoted. JSON's strings are TOML's too. */
function written(value: Settings[string]): string {
  if (value === null || value === Number.POSITIVE_INFINITY) return "none";
  if (Array.isArray(value)) return JSON.stringify(value.map(String));
  if (!isTable(value)) return String(value);
  const pairs = pairsOf(value).map((pair) => pair.map((it) => JSON.stringify(it)).join(" = "));
  return `{ ${pairs.join(", ")} }`;
}
