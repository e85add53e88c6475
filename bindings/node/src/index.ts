export type { PageCheck, PageChecks } from "./checks.js";
export type {
  BodyOptions,
  CallOptions,
  ClientConfig,
  ManyOptions,
  Params,
  Provider,
} from "./client.js";
export { Client } from "./client.js";
export type { Hooks, Wait, WaitCause } from "./hooks.js";
export { type Entry, type InputOptions, Job, type JobOptions, type JobStatus } from "./job.js";
export type { Policy, PolicyOptions, Preset, Settings } from "./policy.js";
export type { PreparedDomainProblem, PreparedDomainStatus } from "./preparation.js";
export { ZenRowsPreparedDomainError } from "./preparation.js";
export type {
  Cost,
  Failure,
  Fields,
  Reason,
  Report,
  ReportedResponse,
  Result,
  Try,
  Usage,
} from "./report.js";
export { RetrywiseError } from "./report.js";
export { JobError, JobStopped, type Row, type State } from "./row.js";
export { type RetryingFetch, wrapFetch } from "./wrap.js";
export type { ExtractConfig, ExtractMode, ZenRowsConfig } from "./zenrows.js";
export { isNoDataExtracted, ZenRows } from "./zenrows.js";
