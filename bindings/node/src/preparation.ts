/** ZenRows' routes that make a domain ready for Extract. They are free, so no policy applies. */

import type { Account } from "./account.js";

const TIMEOUT_MS = 60_000;

export interface PreparedDomainStatus {
  domain: string;
  /** Extract serves the domain once this is `ready`. */
  status: "preparing" | "ready" | "failed";
  /** The step that it has reached. */
  state: string;
  roles?: { role: string; status: string; url?: string; detail?: string }[];
  failure?: { code: string; detail?: string; slot_consumed: boolean };
  submitted_at: string;
  updated_at: string;
  [field: string]: unknown;
}

export interface PreparedDomainProblem {
  type?: string;
  title?: string;
  status?: number;
  code?: string;
  detail?: string;
  reason?: string;
  [field: string]: unknown;
}

/** The API's refusal of `prepareDomain` or `preparedDomainStatus`. */
export class ZenRowsPreparedDomainError extends Error {
  override name = "ZenRowsPreparedDomainError";
  readonly code: string | undefined;
  readonly detail: string | undefined;
  readonly reason: string | undefined;

  constructor(
    readonly status: number,
    readonly problem: PreparedDomainProblem | undefined,
    /** In seconds. */
    readonly retryAfter?: number,
  ) {
    const words = problem?.detail ?? problem?.title ?? "the answer does not say why";
    super(`${[status, problem?.code].join(" ").trim()}: ${words}`);
    this.code = problem?.code;
    this.detail = problem?.detail;
    this.reason = problem?.reason;
  }
}

/** @internal A POST of `body`, or without one a GET. */
export async function askOfPreparation(
  { address, executor }: Account,
  path: string,
  body?: string,
): Promise<PreparedDomainStatus> {
  if (!address) throw new TypeError("the policy has no account at ZenRows; add one");
  if (executor.engine.isOffline) throw new TypeError("nothing was sent: the policy is offline");
  const url = `${address.baseUrl.replace(/\/$/, "")}/extract/prepared-domains${path}`;
  const response = await fetch(url, {
    method: body ? "POST" : "GET",
    headers: { "X-API-Key": address.key, ...(body && { "Content-Type": "application/json" }) },
    body,
    redirect: "manual",
    signal: AbortSignal.timeout(TIMEOUT_MS),
  }).catch((error) => {
    throw new TypeError("the API gave no answer", { cause: executor.scrubbed(error) });
  });
  const document = objectIn(executor.withoutKey(await response.text()));
  if (response.ok && document) return document as PreparedDomainStatus;
  const seconds = Number.parseInt(response.headers.get("retry-after") ?? "", 10);
  throw new ZenRowsPreparedDomainError(
    response.status,
    document,
    seconds >= 0 ? seconds : undefined,
  );
}

function objectIn(text: string): Record<string, unknown> | undefined {
  try {
    const value = JSON.parse(text);
    return value?.constructor === Object ? value : undefined;
  } catch {
    return undefined;
  }
}
