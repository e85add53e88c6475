// Takes a list's file, a folder, a base URL and a number of slots.
import { readFileSync, writeFileSync } from "node:fs";

const [listing, folder, baseURL, slots] = process.argv.slice(2);
const urls = readFileSync(listing, "utf8").split("\n").entries();
let pages = 0;

async function work() {
  for (const [number, url] of urls) {
    const query = new URLSearchParams({ apikey: process.env.ZENROWS_API_KEY, url });
    const response = await fetch(`${baseURL}?${query}`);
    writeFileSync(`${folder}/${number}.html`, new Uint8Array(await response.arrayBuffer()));
    pages += response.ok;
  }
}

await Promise.all(Array.from({ length: Number(slots) }, work));
console.log(pages);
