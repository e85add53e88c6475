//! Scrapfly: options in the query, and a JSON envelope whose failures are repeated in headers.

use serde_json::{Value, json};

use super::Api;
use crate::guard::Prices;
use crate::sandbox::reply::{self, Page, Receipt, Reply, set};
use crate::sandbox::request::{Call, PageRequest, check_key};
use crate::{Problem, Tier};

const PRICES: Prices = Prices { tiers: [1, 6, 25, 30], bills_refusals: false };

pub(super) const API: Api = Api { name: "scrapfly", path: "/scrape", prices: PRICES, read, write };

fn read<'a>(call: &'a Call<'_>) -> Result<PageRequest<'a>, Problem> {
    let query = &call.query;
    check_key(query.get("key"))?;
    let residential = match query.get("proxy_pool") {
        None | Some("public_datacenter_pool") => false,
        Some("public_residential_pool") => true,
        Some(_) => return Err(Problem::bad_request("no such proxy_pool")),
    };
    let mut request = call.in_query("key", Tier::with(query.is_on("render_js"), residential))?;
    request.upgrades = query.is_on("asp");
    Ok(request)
}

/// The outer status, the code, and whether the failure is marked retryable.
fn translate(problem: Problem) -> Option<(u16, &'static str, bool)> {
    const UPSTREAM: &str = "ERR::SCRAPE::BAD_UPSTREAM_RESPONSE";
    Some(match problem {
        Problem::NO_SUCH_PAGE | Problem::BLOCKED => (200, UPSTREAM, false),
        Problem::HOST_BUSY | Problem::TOO_SOON => (200, UPSTREAM, true),
        Problem::NO_CREDIT => (429, "ERR::SCRAPE::QUOTA_LIMIT_REACHED", false),
        Problem::NO_SLOT => (429, "ERR::SCRAPE::TOO_MANY_CONCURRENT_REQUEST", true),
        Problem::AT_CAPACITY => (422, "ERR::PROXY::RESOURCES_SATURATION", true),
        Problem::BAD_GATEWAY => (422, "ERR::PROXY::UNAVAILABLE", true),
        Problem::TIMED_OUT => (504, "ERR::SCRAPE::OPERATION_TIMEOUT", true),
        _ => return None,
    })
}

fn write(call: &Call<'_>, page: Result<Page<'_>, Problem>, receipt: &Receipt) -> Reply {
    let id = format!("{:032x}", receipt.id);
    let problem = page.as_ref().map_or_else(|&problem| Some(problem), |page| page.problem);
    let page = page.ok();
    let mut envelope = envelope(call, page.as_ref(), receipt);
    let mut reply = if let Some(problem) = problem {
        let Some((status, code, retryable)) = translate(problem) else {
            return rejection(problem, &id);
        };
        envelope["result"]["error"] = json!({
            "code": code,
            "http_code": page.map_or(status, |page| page.status.as_u16()),
            "message": problem.title,
            "retryable": retryable,
            "links": {},
        });
        let mut reply = reply::with_status(status, reply::json(&envelope));
        set(&mut reply, "x-scrapfly-reject-http-code", &status);
        reject(reply, code, problem.title, retryable, &id)
    } else {
        reply::json(&envelope)
    };
    let slots_held = receipt.slots - receipt.free_slots;
    set(&mut reply, "x-request-id", &id);
    set(&mut reply, "x-scrapfly-api-cost", &receipt.credits);
    set(&mut reply, "x-scrapfly-account-concurrent-usage", &slots_held);
    set(&mut reply, "x-scrapfly-account-remaining-concurrent-usage", &receipt.free_slots);
    reply
}

fn envelope(call: &Call<'_>, page: Option<&Page<'_>>, receipt: &Receipt) -> Value {
    let url = call.query.get("url");
    let is_binary = page.is_some_and(Page::is_image);
    json!({
        "config": {
            "url": url,
            "method": call.head.method.as_str(),
            "headers": {},
            "body": (!call.body.is_empty()).then(|| String::from_utf8_lossy(&call.body)),
        },
        "context": { "cost": { "total": receipt.credits } },
        "result": {
            "status": "DONE",
            "success": page.is_some_and(|page| page.problem.is_none()),
            "url": page.map_or(url, |page| Some(page.request.final_url.as_str())),
            "status_code": page.map(|page| page.status.as_u16()),
            "reason": page.and_then(|page| page.status.canonical_reason()),
            "request_headers": {},
            "response_headers": page.map_or_else(|| json!({}), Page::header_object),
            "content_type": page.map(Page::content_type),
            "format": if is_binary { "binary" } else { "text" },
            "content": page.map_or_else(String::new, if is_binary { Page::base64 } else { Page::html }),
            "duration": 0,
            "log_url": null,
            "error": null,
        },
    })
}

/// A call that never became a scrape has no envelope, and only its status for a code in the header.
fn rejection(Problem { status, title, .. }: Problem, id: &str) -> Reply {
    let code = (status != 401).then_some("ERR::SCRAPE::CONFIG_ERROR");
    let error = json!({ "code": code, "error_id": id, "http_code": status, "message": title });
    reject(reply::with_status(status, reply::json(&error)), &status.to_string(), title, false, id)
}

fn reject(mut reply: Reply, code: &str, description: &str, retryable: bool, id: &str) -> Reply {
    set(&mut reply, "x-scrapfly-reject-code", code);
    set(&mut reply, "x-scrapfly-reject-description", description);
    set(&mut reply, "x-scrapfly-reject-retryable", &retryable);
    set(&mut reply, "x-scrapfly-reject-id", id);
    reply
}
