// `import` and `require` get the same classes, so `instanceof` holds across the two.
export type * from "./index.js";
export {
  Client,
  isNoDataExtracted,
  Job,
  JobError,
  JobStopped,
  RetrywiseError,
  wrapFetch,
  ZenRows,
  ZenRowsPreparedDomainError,
} from "./index.js";
