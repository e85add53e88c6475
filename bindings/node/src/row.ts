/** A job's rows. */

import { readFile } from "node:fs/promises";
import { join } from "node:path";
import type { Fields } from "./report.js";

export type State = "done" | "rejected" | "exhausted" | "uncertain" | "invalid" | "pending";

/** A job's folder or input that cannot be used. */
export class JobError extends Error {
  override name = "JobError";
}

/** A run that has left work for another, as at a spend cap. Nothing is lost. */
export class JobStopped extends JobError {
  override name = "JobStopped";
}

/** A line of `results.jsonl`. */
export class Row {
  declare readonly url: string;
  declare readonly host: string | null;
  declare readonly input: string | null;
  declare readonly line: number;
  declare readonly ids: string[];
  declare readonly columns: Record<string, string>;
  declare readonly state: State;
  declare readonly reason: string | null;
  declare readonly status: number | null;
  declare readonly code: string | null;
  declare readonly missing: boolean;
  declare readonly listed: boolean;
  declare readonly tries: number;
  declare readonly credits: number;
  declare readonly credits_uncertain: number;
  declare readonly bytes: number;
  declare readonly cost: number | string | null;
  declare readonly route: string | null;
  declare readonly file: string | null;
  declare readonly kept_file: string | null;
  declare readonly final_url: string | null;
  declare readonly content_type: string | null;
  declare readonly fetched_at: string | null;
  declare readonly cached: boolean;
  declare readonly fell_back: boolean;
  declare readonly changed: boolean | null;
  declare readonly refresh_failure: Pick<Row, "state" | "reason" | "status" | "code"> | null;
  declare readonly fields: Fields | null;
  declare readonly depth: number;
  declare readonly parent: string | null;
  readonly #folder: string;

  /** @internal */
  constructor(folder: string, values: object) {
    this.#folder = folder;
    Object.assign(this, values);
  }

  /** The file of its page, if it is `done`. */
  get path(): string | null {
    return this.file && join(this.#folder, this.file);
  }

  /** The exact bytes of its page. It rejects unless the row is `done`. */
  async read(): Promise<Uint8Array> {
    if (this.path) return readFile(this.path);
    throw new JobError(`${this.url} is ${this.state}, and has no page; check row.state first`);
  }

  /** Its page as UTF-8, as `Response.text` reads one. */
  async text(): Promise<string> {
    return new TextDecoder().decode(await this.read());
  }
}
