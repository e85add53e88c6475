// `import` and `require` get the same classes, so `instanceof` holds across the two.
export type * from "./index.js";
export { RetrywiseError, wrapFetch, ZenRows } from "./index.js";
