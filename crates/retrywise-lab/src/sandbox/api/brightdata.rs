//! Bright Data's Web Unlocker: whatever reaches it is an outer 200, with the truth in headers.

use serde_json::json;

use super::Api;
use crate::guard::Prices;
use crate::sandbox::reply::{self, Page, Receipt, Reply, set};
use crate::sandbox::request::{Call, PageRequest, check_key, require};
use crate::{Problem, Tier};

pub(super) const API: Api =
    Api { name: "brightdata", path: "/request", prices: Prices::FLAT, read, write };

fn read<'a>(call: &'a Call<'_>) -> Result<PageRequest<'a>, Problem> {
    check_key(call.bearer())?;
    // It chooses the proxy and the browser itself.
    let request = call.in_json(Tier::Auto)?;
    require(call.json["zone"].as_str().is_some_and(|zone| !zone.is_empty()), "zone is required")?;
    let format = call.json["format"].as_str();
    require(matches!(format, Some("raw" | "json")), "format must be raw or json")?;
    Ok(request)
}

fn write(call: &Call<'_>, page: Result<Page<'_>, Problem>, _: &Receipt) -> Reply {
    let (status, headers, body) = match page {
        Ok(page) => {
            let final_url = ("x-unblocker-redirected-to", page.request.final_url.to_string());
            let headers = page.headers().chain(page.was_redirected().then_some(final_url));
            (page.status.as_u16(), headers.collect(), page.body())
        }
        Err(problem) => {
            let (status, code) = match problem {
                Problem::NO_CREDIT => (502, Some(("x-brd-err-code", "client_10100"))),
                Problem::NO_SLOT => (502, Some(("x-brd-error-code", "rate_limit"))),
                Problem::BAD_GATEWAY => (502, Some(("x-brd-error-code", "reject_block"))),
                Problem::TIMED_OUT => (502, Some(("x-brd-error-code", "navigation_timeout"))),
                Problem::AT_CAPACITY => (503, None),
                Problem { status, title, .. } => {
                    return reply::with_status(status, reply::with_type("text/plain", title));
                }
            };
            let headers = code.into_iter().chain([("x-brd-error", problem.title)]);
            let headers: Vec<_> = headers.map(|(name, value)| (name, value.to_owned())).collect();
            (status, headers, bytes::Bytes::new())
        }
    };
    if call.json["format"] == "json" {
        let headers: serde_json::Value = headers.into_iter().collect();
        let body = String::from_utf8_lossy(&body);
        return reply::json(&json!({ "status_code": status, "headers": headers, "body": body }));
    }
    let mut reply = Reply::new(body.into());
    set(&mut reply, "x-brd-status-code", &status);
    for (name, value) in headers {
        set(&mut reply, name, &value);
    }
    reply
}
