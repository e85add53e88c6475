#!/usr/bin/env node
/** The `retrywise` command, which is in the same addon as the library. */

import { addon } from "./native.js";

// Node's own handlers would end the process while the command keeps its pages in flight. Taking a
// signal's last listener away gives it the system's default.
for (const signal of ["SIGINT", "SIGTERM"]) {
  process.on(signal, () => {}).removeAllListeners(signal);
}
process.exit(addon.command(process.argv.slice(2)));
