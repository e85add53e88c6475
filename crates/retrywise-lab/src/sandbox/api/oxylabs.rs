//! Oxylabs' realtime API: JSON both ways, with one list of codes for the call and for its result.

use serde_json::{Value, json};

use super::Api;
use crate::guard::Prices;
use crate::sandbox::reply::{self, Page, Receipt, Reply};
use crate::sandbox::request::{Call, PageRequest, check_key, require};
use crate::{Problem, Tier};

pub(super) const API: Api =
    Api { name: "oxylabs", path: "/v1/queries", prices: Prices::FLAT, read, write };

fn read<'a>(call: &'a Call<'_>) -> Result<PageRequest<'a>, Problem> {
    let (user, password) = call.basic().unwrap_or_default();
    check_key(Some(&user)).and(check_key(Some(&password)))?;
    // It chooses the proxy itself.
    let request = call.in_json(Tier::with(call.json["render"] == "html", true))?;
    // The docs name the first, and the vendor's client sends the second.
    let source = call.json["source"].as_str();
    require(
        matches!(source, Some("universal" | "universal_ecommerce")),
        "the sandbox serves only the source universal",
    )?;
    Ok(request)
}

fn write(call: &Call<'_>, page: Result<Page<'_>, Problem>, receipt: &Receipt) -> Reply {
    let id = receipt.id.to_string();
    let job = |status: &str, mut result: Value| {
        result["job_id"] = id.as_str().into();
        result["page"] = 1.into();
        let job =
            json!({ "id": id, "status": status, "source": "universal", "url": call.json["url"] });
        reply::json(&json!({ "results": [result], "job": job }))
    };
    match page {
        Ok(page) => job("done", result(call, &page)),
        Err(Problem::TIMED_OUT) => {
            job("faulted", json!({ "content": "", "url": call.json["url"], "status_code": 613 }))
        }
        Err(problem) => {
            let status = match problem {
                // The real status for a spent plan is not documented. This one means "no access".
                Problem::NO_CREDIT => 403,
                Problem::AT_CAPACITY => 500,
                Problem::BAD_GATEWAY => 612,
                other => other.status,
            };
            reply::with_status(status, reply::json(&json!({ "message": problem.title })))
        }
    }
}

fn result(call: &Call<'_>, page: &Page<'_>) -> Value {
    let content = if call.json["content_encoding"] == "base64" {
        page.base64()
    } else {
        String::from_utf8_lossy(&page.body()).into_owned()
    };
    json!({
        "content": content,
        "url": page.request.final_url.as_str(),
        "status_code": page.status.as_u16(),
        "type": "raw",
        "_response": { "cookies": [], "headers": page.header_object() },
    })
}
