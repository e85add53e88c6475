//! ZenRows: the page is the answer's body, and errors are problem documents.

use http::{Method, request::Parts};
use serde_json::json;

use super::Api;
use crate::guard::Prices;
use crate::page::title;
use crate::sandbox::reply::{self, PIXEL, Page, Receipt, Reply, set};
use crate::sandbox::request::{self, Call, PageRequest, Query, require};
use crate::{CREDITS_PER_DOLLAR, Problem, Tier};

pub(super) const API: Api =
    Api { name: "zenrows", path: "/v1/", prices: Prices::ZENROWS, read, write };

fn read<'a>(call: &'a Call<'_>) -> Result<PageRequest<'a>, Problem> {
    let Call { head, query, .. } = call;
    if !matches!(head.method, Method::GET | Method::POST | Method::PUT) {
        return Err(Problem::BAD_METHOD);
    }
    check_key(head, query)?;
    let has_browser = query.is_on("js_render") || query.get("mode").is_some();
    require(has_browser || !query.is_on("screenshot"), "screenshot needs js_render or mode=auto")?;
    call.in_query("apikey", tier(query)?)
}

pub(in crate::sandbox) fn check_key(head: &Parts, query: &Query<'_>) -> Result<(), Problem> {
    let in_header = || head.headers.get("x-api-key")?.to_str().ok();
    request::check_key(query.get("apikey").or_else(in_header))
}

fn tier(query: &Query<'_>) -> Result<Tier, Problem> {
    let refuse = |why| Err(Problem::bad_request(why));
    let country = query.get("proxy_country").is_some();
    match (query.get("mode"), query.is_on("js_render"), query.is_on("premium_proxy")) {
        (Some("auto"), false, false) => Ok(if country { Tier::Premium } else { Tier::Auto }),
        (Some("auto"), ..) => refuse("mode=auto cannot go with js_render or premium_proxy"),
        (Some(_), ..) => refuse("mode must be auto"),
        (None, _, false) if country => refuse("proxy_country needs premium_proxy or mode=auto"),
        (None, js_render, premium_proxy) => Ok(Tier::with(js_render, premium_proxy)),
    }
}

fn write(call: &Call<'_>, page: Result<Page<'_>, Problem>, receipt: &Receipt) -> Reply {
    let mut reply = page.map_or_else(problem, |page| {
        let is_hidden =
            page.problem == Some(Problem::TOO_SOON) && !call.query.is_on("original_status");
        let shown = if is_hidden { Some(Problem::BLOCKED) } else { page.problem };
        let mut reply = shown.map_or_else(|| content(&call.query, &page), problem);
        if let Some(wait) = page.retry_after {
            set(&mut reply, "retry-after", &wait.as_secs());
        }
        reply
    });
    set(&mut reply, "concurrency-limit", &receipt.slots);
    set(&mut reply, "concurrency-remaining", &receipt.free_slots);
    set(&mut reply, "x-request-credits", &receipt.credits);
    set(&mut reply, "x-request-cost", &dollars(receipt.credits));
    set(&mut reply, "x-request-id", &format_args!("{:032x}", receipt.id));
    reply
}

fn content(query: &Query<'_>, page: &Page<'_>) -> Reply {
    let url = page.request.url;
    let parsed =
        || page.junk.map_or_else(|| json!({ "title": title(url), "url": url }), |_| json!({}));
    let mut reply = if query.is_on("screenshot") {
        reply::with_type("image/png", PIXEL)
    } else if query.get("extract").is_some() {
        reply::json(&json!({ "parsed": parsed(), "html": page.html() }))
    } else if query.is_on("autoparse") {
        reply::json(&parsed())
    } else {
        reply::with_type(page.content_type(), page.body())
    };
    set(&mut reply, "zr-final-url", &page.request.final_url);
    reply
}

pub(in crate::sandbox) fn problem(Problem { status, code, title }: Problem) -> Reply {
    let document = match code {
        Some(code) => json!({
            "code": code,
            "instance": "/v1",
            "status": status,
            "title": format!("{title} ({code})"),
            "type": format!("https://docs.zenrows.com/api-error-codes#{code}"),
        }),
        None => json!({ "status": status, "title": title }),
    };
    reply::with_status(status, reply::with_type("application/problem+json", document.to_string()))
}

pub(in crate::sandbox) fn dollars(credits: u64) -> f64 {
    credits as f64 / CREDITS_PER_DOLLAR as f64
}
