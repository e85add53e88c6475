/** Values as an API takes them. */

import type { Pairs } from "./native.js";

export function pairsOf(record: object): Pairs {
  const given = Object.entries(record).filter(([, value]) => value !== undefined && value !== null);
  return given.map(([name, value]) => [name, isPlainList(value) ? value.join() : textOf(value)]);
}

function isPlainList(value: unknown): value is unknown[] {
  return Array.isArray(value) && value.every((item) => typeof item !== "object");
}

export function textOf(value: unknown): string {
  return typeof value === "object" ? JSON.stringify(value) : String(value);
}
