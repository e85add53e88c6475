// Takes a list's file, a folder, a base URL and a number of slots.
import { readFileSync } from "node:fs";
import { Job } from "../../bindings/node/dist/esm.mjs";

const [listing, folder, baseURL, slots] = process.argv.slice(2);
const job = new Job(folder, { baseURL, concurrency: Number(slots) });
await job.add(readFileSync(listing, "utf8").split("\n"));
let pages = 0;
for await (const row of job.run()) pages += row.state === "done";
console.log(pages);
