/** The durable job. Rust does all the work. */

import { resolve } from "node:path";
import { setImmediate } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import type { Params, Provider } from "./client.js";
import { closeAtTheEnd, ending } from "./closing.js";
import { addon, checked, type NativeJob } from "./native.js";
import { pairsOf } from "./params.js";
import { layersOf, type PolicyOptions } from "./policy.js";
import { JobError, JobStopped, Row, type State } from "./row.js";
import { onAbort } from "./waiting.js";

/** Each means what the flag of `retrywise run` with its name does. */
export interface JobOptions extends Omit<PolicyOptions, Callback> {
  /** The default is `"zenrows"`. */
  provider?: Provider | "direct";
  /** The default is the provider's variable. */
  apiKey?: string;
  baseURL?: string | URL;
  proxy?: string;
  params?: Params;
  headers?: Record<string, string | undefined>;
  fleet?: string;
  fleetSpent?: number;
  shard?: string;
  passes?: number;
  patience?: number | string;
  resend?: string | readonly string[];
  missingOk?: boolean;
  acceptLoss?: boolean;
}

/** A URL, or an object as in JSON Lines. */
export type Entry = string | URL | Readonly<Record<string, unknown>>;

export interface InputOptions {
  urlColumn?: string;
  idColumn?: string;
  paramColumns?: string[];
}

/** The counts and the bill, named as in `retrywise status --json`. */
export type JobStatus = Record<State | "requests" | "tries" | "credits" | "bytes", number> &
  Record<string, unknown>;

const CALLBACKS = ["rejectIf", "onTry", "onRetry", "onWait"] as const;
type Callback = (typeof CALLBACKS)[number];

/** Each batch is one commit, and one turn of the event loop. */
const ROWS_IN_A_BATCH = 5000;

/**
 * A list of requests and their pages, in a folder that outlives any process. What it has paid for it
 * does not buy again, however the process ends. The `retrywise` command can run the same folder.
 */
export class Job {
  readonly folder: string;
  readonly #native: NativeJob;

  constructor(folder: string | URL, options: JobOptions = {}) {
    const { provider, apiKey, baseURL, proxy, params, headers, fleet, fleetSpent, ...rest } =
      options;
    const { shard, passes, patience, resend = [], missingOk, acceptLoss, ...policy } = rest;
    const callback = CALLBACKS.find((name) => name in policy);
    if (callback) {
      throw new TypeError(
        `a job cannot call ${callback}, since it runs outside JavaScript; use the policy's page ` +
          "checks, or look at each row in the loop",
      );
    }
    const settings = JSON.stringify({
      provider: provider ?? "zenrows",
      api_key: apiKey,
      base_url: baseURL,
      proxy,
      params: pairsOf(params ?? {}),
      headers: pairsOf(headers ?? {}),
      fleet,
      fleet_spent: fleetSpent,
      shard,
      passes,
      patience: patience?.toString(),
      resend: typeof resend === "string" ? resend.split(",") : resend,
      missing_ok: missingOk ?? false,
      accept_loss: acceptLoss ?? false,
    });
    const [path, layers] = [pathOf(folder), layersOf({}, policy)];
    this.folder = path;
    this.#native = checked(() => new addon.Job(path, layers, settings));
  }

  /**
   * Adds URLs or objects, and resolves to how many are new to the job once they are durable. One that
   * is no usable request becomes an `invalid` row.
   */
  async add(
    entries: Entry | Iterable<Entry> | AsyncIterable<Entry>,
    options: InputOptions = {},
  ): Promise<number> {
    const [objects, column] = [[] as string[], options.urlColumn ?? "url"];
    const isFull = (entry: Entry) => objects.push(jsonOf(entry, column)) >= ROWS_IN_A_BATCH;
    const flush = () => this.#wait(this.#native.add({ ...options, objects: objects.splice(0) }));
    let added = 0;
    if (typeof entries === "object" && Symbol.asyncIterator in entries) {
      for await (const entry of entries as AsyncIterable<Entry>) {
        if (isFull(entry)) added += await flush();
      }
    } else {
      const isMany = typeof entries === "object" && Symbol.iterator in entries;
      for (const entry of isMany ? (entries as Iterable<Entry>) : [entries as Entry]) {
        if (isFull(entry)) added += await flush();
      }
    }
    return added + (objects.length > 0 ? await flush() : 0);
  }

  /** The same for any file that the command reads. */
  addFile(file: string | URL, options: InputOptions = {}): Promise<number> {
    return this.#wait(this.#native.add({ ...options, file: pathOf(file) }));
  }

  /** Adds a sitemap, an index, a feed or a robots.txt, whose pages then join the job. */
  async addSitemap(url: string | URL): Promise<void> {
    await this.#wait(this.#native.add({ sitemap: String(url) }));
  }

  /**
   * Fetches all that is due, and yields each row as it ends. A row counts as handed over when the
   * next is asked for; any that never was comes again. It throws `JobStopped` if work is left, as at
   * a cap. Leaving the loop, or an abort, keeps the pages in flight.
   */
  async *run({ signal }: { signal?: AbortSignal } = {}): AsyncGenerator<Row, void> {
    signal?.throwIfAborted();
    const native = this.#native;
    const run = native.run();
    const [release, stopListening] = [closeAtTheEnd(native), onAbort(signal, () => run.leave())];
    try {
      for (;;) {
        const row = run.readyRow() ?? (await this.#wait(native.nextRow(run)));
        if (ending) await ending;
        signal?.throwIfAborted();
        if (row === null) return;
        yield new Row(this.folder, JSON.parse(row));
      }
    } finally {
      stopListening();
      run.leave();
      void this.#wait(native.settled()).finally(release);
    }
  }

  /** Every row. */
  async rows(): Promise<Row[]> {
    const rows: Row[] = [];
    for (const array of await this.#wait(this.#native.rows())) {
      for (const values of JSON.parse(array)) rows.push(new Row(this.folder, values));
      await setImmediate();
    }
    return rows;
  }

  async status(): Promise<JobStatus> {
    return JSON.parse(await this.#wait(this.#native.status()));
  }

  /** Ends any loop, waits for the tries in flight and frees the folder. */
  close(): Promise<void> {
    return this.#wait(this.#native.close());
  }

  async #wait<T>(work: Promise<T>): Promise<T> {
    try {
      return await work;
    } catch (error) {
      const [, kind, message] = /^(\w+) (.*)/s.exec((error as Error).message) ?? [];
      const classes: Record<string, new (message?: string) => Error> = {
        TypeError,
        JobError,
        JobStopped,
      };
      const Class = classes[kind ?? ""];
      throw Class ? new Class(message) : error;
    } finally {
      for (const warning of this.#native.takeWarnings()) {
        process.emitWarning(warning, "RetrywiseWarning");
      }
    }
  }
}

function pathOf(path: string | URL): string {
  return path instanceof URL ? fileURLToPath(path) : resolve(path);
}

function jsonOf(entry: Entry, urlColumn: string): string {
  const isAnObject = typeof entry === "object" && entry !== null && !(entry instanceof URL);
  const asText = (_: string, value: unknown) => (typeof value === "bigint" ? `${value}` : value);
  return JSON.stringify(isAnObject ? entry : { [urlColumn]: entry }, asText);
}
