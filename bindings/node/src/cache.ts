/** Pages on their way into the cache and out of it. Its rules are the core's. */

import { STATUS_CODES } from "node:http";
import type { Page } from "./native.js";
import type { Received } from "./response.js";

export function pageOf({ status, headers, body, redirected, url }: Received): Page {
  return { status, headers, body, finalUrl: redirected ? url : undefined };
}

/** `asked` is the request's URL. An API's answer has no other. */
export function recalled(page: Page, asked: string, viaApi: boolean): Received {
  const { status, headers, body, finalUrl } = page;
  const url = (!viaApi && finalUrl) || asked;
  const statusText = STATUS_CODES[status] ?? "";
  return { status, statusText, headers, body, url, redirected: url !== asked, type: "basic" };
}
