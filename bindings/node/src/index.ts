export type { Policy, PolicyOptions, Preset, Settings } from "./policy.js";
export type { Cost, Failure, Reason, Report, ReportedResponse, Try } from "./report.js";
export { RetrywiseError } from "./report.js";
export { type RetryingFetch, wrapFetch } from "./wrap.js";
export type {
  BodyOptions,
  CallOptions,
  ClientConfig,
  ExtractConfig,
  ZenRowsConfig,
} from "./zenrows.js";
export { ZenRows } from "./zenrows.js";
