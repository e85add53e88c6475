// Builds dist/: the addon for this platform, and the JavaScript. Arguments go to cargo.
import { execFileSync, execSync } from "node:child_process";
import { copyFileSync, rmSync } from "node:fs";

const cargo = ["build", "-p", "retrywise-node", "--locked", ...process.argv.slice(2)];
const messages = execFileSync("cargo", [...cargo, "--message-format=json-render-diagnostics"], {
  encoding: "utf8",
  stdio: ["ignore", "pipe", "inherit"],
  maxBuffer: Number.POSITIVE_INFINITY,
});
const library = messages
  .trim()
  .split("\n")
  .map((line) => JSON.parse(line))
  .findLast((message) => message.target?.name === "retrywise_node")
  .filenames.find((name) => /\.(so|dylib|dll)$/.test(name));

rmSync("dist", { recursive: true, force: true });
execSync("tsc", { stdio: "inherit" });
copyFileSync(library, `dist/retrywise.${process.platform}-${process.arch}.node`);
for (const licence of ["LICENSE-APACHE", "LICENSE-MIT"]) {
  copyFileSync(`../../${licence}`, `dist/${licence}`);
}
