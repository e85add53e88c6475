// A program that uses what this release added to the package. It is type-checked, and never run.

import type * as retrywise from "retrywise";
import { Client, ZenRows, ZenRowsPreparedDomainError } from "retrywise";

/** What a program gets must still have every field. */
type Gives<Today extends Released, Released> = Today;
/** A union may gain members. */
type Has<Today, _Released extends Today> = Today;

export type Outputs = [
  Gives<retrywise.Cost, { cost: string | null }>,
  Gives<retrywise.Try, { route: string }>,
  Gives<retrywise.Report, { route: string | null; cached: boolean; cached_at: string | null }>,
  Gives<retrywise.Usage, retrywise.Cost & { in_flight: number; slots: number; waiting: number }>,
  Gives<retrywise.Wait, { cause: retrywise.WaitCause; seconds: number | null }>,
  Gives<retrywise.Result, { url: string; ok: boolean; report?: retrywise.Report; error?: unknown }>,
  Gives<retrywise.PreparedDomainStatus, { domain: string; status: string; state: string }>,
  Gives<retrywise.PreparedDomainProblem, { code?: string; detail?: string; reason?: string }>,
  Gives<ZenRowsPreparedDomainError, { status: number; code: string | undefined }>,
  Gives<ReturnType<typeof retrywise.isNoDataExtracted>, boolean | Promise<boolean>>,
];

export type Unions = [
  Has<retrywise.Preset, "strict">,
  Has<retrywise.Provider, "zenrows" | "zyte" | "mine.toml">,
  Has<retrywise.Reason, "bad_page" | "offline" | "skipped" | "duplicate">,
  Has<retrywise.Failure, "unreadable-envelope" | "malformed-answer">,
  Has<retrywise.WaitCause, "backoff" | "slot" | "plan_full" | "share" | "spend" | "host_paused">,
  Has<retrywise.WaitCause, "account_paused" | "host_parked" | "provider_parked">,
  Has<retrywise.WaitCause, "host_paced" | "account_paced">,
];

const isEmpty: retrywise.PageCheck = async (page: Response) => (await page.text()) === "";
const rejectIf: retrywise.PageChecks = { isEmpty };
const hooks: retrywise.Hooks = {
  onTry: (ended: retrywise.Try, url: string) => [ended, url],
  onRetry: (failed: retrywise.Try, url: string) => [failed, url],
  onWait: (wait: retrywise.Wait, url: string) => [wait, url],
};
const params: retrywise.Params = { js_render: true };
const many: retrywise.ManyOptions = { passes: 2, patience: "5m", headers: { a: "b" } };

const client = new Client("zyte", "key", { ...hooks, rejectIf, baseURL: "http://127.0.0.1/" });
const zenrows = new ZenRows();

export const responses: Promise<retrywise.ReportedResponse>[] = [
  new Client("zyte").fetch("url", params, { signal: AbortSignal.abort() }),
  client.post("url", params, { data: {} }),
  client.put("url", params, { data: {} }),
];
export const results: AsyncIterable<retrywise.Result>[] = [
  client.fetchMany(["url"], params, many),
  zenrows.fetchMany([new URL("url")], params, many),
];
export const usages: retrywise.Usage[] = [client.usage(), zenrows.usage()];
export const statuses: Promise<retrywise.PreparedDomainStatus>[] = [
  zenrows.prepareDomain("shop.test", ["url"]),
  zenrows.preparedDomainStatus("shop.test"),
];
export const error = new ZenRowsPreparedDomainError(429, { code: "code" }, 1);
