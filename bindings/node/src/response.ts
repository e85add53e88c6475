/** Makes a standard `Response` of an answer. */

import type { Report, ReportedResponse } from "./report.js";
import type { Answer } from "./transport.js";

const BODILESS_STATUSES = [204, 205, 304];

export type Received = Answer & { redirected: boolean };

/** Without a report, it is for a page check, which runs before there is one. */
export function respond(answer: Received): Response;
export function respond(answer: Received, report: Report): ReportedResponse;
export function respond(answer: Received, report?: Report): Response {
  const { status, statusText, headers, body, url, redirected, type } = answer;
  // Sites do answer 999, which `fetch` passes on and the constructor refuses.
  const allowed = status >= 200 && status <= 599 ? status : 500;
  const content = BODILESS_STATUSES.includes(status) ? null : body;
  const response = new Response(content, { status: allowed });
  for (const [name, value] of headers) {
    try {
      response.headers.append(name, value);
    } catch {
      // `fetch` passes on names that HTTP does not allow. One must not cost the caller the page.
    }
  }
  return extend(response, { status, statusText, url, redirected, type, report });
}

/** Sets what the constructor cannot, on a response and on its clones. */
export function extend(response: Response, fields: Partial<ReportedResponse>): ReportedResponse {
  const clone = () => extend(Response.prototype.clone.call(response), fields);
  for (const [name, value] of Object.entries({ ...fields, clone })) {
    Object.defineProperty(response, name, { value, configurable: true });
  }
  return response as ReportedResponse;
}
