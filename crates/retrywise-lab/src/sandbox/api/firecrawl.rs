//! Firecrawl: JSON both ways. It always renders, and charges for any document, a block page too.

use serde_json::json;

use super::Api;
use crate::guard::Prices;
use crate::sandbox::reply::{self, Page, Receipt, Reply};
use crate::sandbox::request::{Call, PageRequest, check_key, require};
use crate::{Problem, Tier};

const PRICES: Prices = Prices { bills_refusals: true, ..Prices::FLAT };

pub(super) const API: Api =
    Api { name: "firecrawl", path: "/v2/scrape", prices: PRICES, read, write };

const NOT_TEXT: Problem = Problem::bad_request("The URL is a file that only rawBase64 can carry");

fn read<'a>(call: &'a Call<'_>) -> Result<PageRequest<'a>, Problem> {
    check_key(call.bearer())?;
    let proxy = call.json["proxy"].as_str().unwrap_or("auto");
    let enhanced = matches!(proxy, "enhanced" | "stealth");
    let mut request = call.in_json(Tier::with(true, enhanced))?;
    request.upgrades = proxy == "auto";
    require(
        enhanced || matches!(proxy, "auto" | "basic"),
        "proxy must be basic, enhanced or auto",
    )?;
    let (html, bytes) = (wants(call, "rawHtml"), wants(call, "rawBase64"));
    require(html || bytes, "the sandbox serves only the formats rawHtml and rawBase64")?;
    if html && request.is_for_image() { Err(NOT_TEXT) } else { Ok(request) }
}

fn wants(call: &Call<'_>, format: &str) -> bool {
    let mut formats = call.json["formats"].as_array().into_iter().flatten();
    formats.any(|each| each == format || each["type"] == format)
}

fn write(call: &Call<'_>, page: Result<Page<'_>, Problem>, receipt: &Receipt) -> Reply {
    page.map_or_else(error, |page| {
        let mut document = json!({
            "metadata": {
                "scrapeId": format!("{:032x}", receipt.id),
                "sourceURL": page.request.url,
                "url": page.request.final_url.as_str(),
                "statusCode": page.status.as_u16(),
                "contentType": page.content_type(),
                "creditsUsed": receipt.credits,
            },
        });
        if page.problem.is_some() {
            document["metadata"]["error"] = page.status.canonical_reason().into();
        }
        if wants(call, "rawHtml") {
            document["rawHtml"] = page.html().into();
        }
        if wants(call, "rawBase64") {
            document["rawBase64"] = page.base64().into();
        }
        reply::json(&json!({ "success": true, "data": document }))
    })
}

fn error(problem: Problem) -> Reply {
    let (status, code) = match problem {
        Problem::TIMED_OUT => (408, Some("SCRAPE_TIMEOUT")),
        NOT_TEXT => (500, Some("SCRAPE_UNSUPPORTED_FILE_ERROR")),
        Problem { status: 400, .. } => (400, Some("BAD_REQUEST")),
        other => (other.status, None),
    };
    let mut error = json!({ "success": false, "error": problem.title });
    if let Some(code) = code {
        error["code"] = code.into();
    }
    reply::with_status(status, reply::json(&error))
}
