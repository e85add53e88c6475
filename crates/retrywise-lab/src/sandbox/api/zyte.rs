//! Zyte API: JSON both ways. Every outer 200 is charged, and no answer says how much.

use serde_json::json;

use super::Api;
use crate::guard::Prices;
use crate::sandbox::reply::{self, Page, Receipt, Reply, set};
use crate::sandbox::request::{Call, PageRequest, check_key, require};
use crate::{Problem, Tier};

/// Its real prices depend on the site, so these stand in.
pub(super) const API: Api =
    Api { name: "zyte", path: "/v1/extract", prices: Prices::ZENROWS, read, write };

const HTTP_ONLY: [&str; 5] = [
    "httpResponseBody",
    "httpRequestMethod",
    "httpRequestBody",
    "httpRequestText",
    "customHttpRequestHeaders",
];
const MIXED: Problem = Problem::bad_request("browserHtml cannot go with an HTTP request's fields");

fn read<'a>(call: &'a Call<'_>) -> Result<PageRequest<'a>, Problem> {
    check_key(call.basic().map(|(user, _)| user).as_deref())?;
    let json = &call.json;
    let browser = json["browserHtml"] == true;
    let request = call.in_json(Tier::with(browser, json["ipType"] == "residential"))?;
    require(browser || json["httpResponseBody"] == true, "set httpResponseBody or browserHtml")?;
    let is_set = |name| json.get(name).is_some_and(|value| value != false);
    if browser && HTTP_ONLY.into_iter().any(is_set) { Err(MIXED) } else { Ok(request) }
}

fn write(call: &Call<'_>, page: Result<Page<'_>, Problem>, receipt: &Receipt) -> Reply {
    let mut reply = page.map_or_else(error, |page| match page.problem {
        None | Some(Problem::NO_SUCH_PAGE) => envelope(call, &page),
        Some(refusal) => {
            let mut reply = error(refusal);
            if let Some(wait) = page.retry_after {
                set(&mut reply, "retry-after", &wait.as_secs());
            }
            reply
        }
    });
    set(&mut reply, "request-id", &format_args!("{:032x}", receipt.id));
    reply
}

fn envelope(call: &Call<'_>, page: &Page<'_>) -> Reply {
    let url = page.request.final_url.as_str();
    let mut envelope = json!({ "url": url, "statusCode": page.status.as_u16() });
    if call.json["browserHtml"] == true {
        envelope["browserHtml"] = page.html().into();
    } else {
        envelope["httpResponseBody"] = page.base64().into();
    }
    if call.json["httpResponseHeaders"] == true {
        let headers = page.headers().map(|(name, value)| json!({ "name": name, "value": value }));
        envelope["httpResponseHeaders"] = headers.collect();
    }
    reply::json(&envelope)
}

fn error(problem: Problem) -> Reply {
    let (status, kind) = match problem {
        Problem::NO_KEY | Problem::WRONG_KEY => (401, "/auth/key-not-found"),
        Problem::NO_CREDIT => (403, "/auth/account-suspended"),
        Problem::NO_SLOT => (429, "/limits/over-user-limit"),
        Problem::HOST_BUSY | Problem::TOO_SOON => (429, "/limits/over-domain-limit"),
        Problem::AT_CAPACITY => (503, "/limits/over-global-limit"),
        Problem::BAD_GATEWAY => (500, "/server/internal"),
        Problem::BLOCKED => (520, "/download/website-ban"),
        Problem::TIMED_OUT => (520, "/download/temporary-error"),
        MIXED => (422, "/request/unprocessable"),
        other => (other.status, "/request/invalid"),
    };
    let title = problem.title;
    let document = json!({ "type": kind, "title": title, "status": status, "detail": title });
    reply::with_status(status, reply::with_type("application/problem+json", document.to_string()))
}
