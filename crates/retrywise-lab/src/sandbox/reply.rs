//! Writing answers the way the API does.

use bytes::Bytes;
use http::{HeaderValue, StatusCode, header::CONTENT_TYPE};
use http_body_util::Full;
use serde::Serialize;
use serde_json::json;

use super::request::{Format, PageRequest};
use crate::page::{page, title};
use crate::{Answer, CREDITS_PER_DOLLAR, Junk, Problem};

pub(super) type Reply = http::Response<Full<Bytes>>;

pub(super) fn with_type(content_type: &'static str, body: impl Into<Bytes>) -> Reply {
    let mut reply = Reply::new(Full::new(body.into()));
    reply.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    reply
}

pub(super) fn json(value: &impl Serialize) -> Reply {
    let body = serde_json::to_vec(value).expect("plain data with string keys");
    with_type("application/json", body)
}

pub(super) fn problem(Problem { status, code, title }: Problem) -> Reply {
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
    let mut reply = with_type("application/problem+json", document.to_string());
    *reply.status_mut() = StatusCode::from_u16(status).expect("problems have valid statuses");
    reply
}

/// The page or problem that a try came to.
pub(super) fn answer(request: &PageRequest<'_>, answer: Answer) -> Reply {
    let mut reply = answer.problem.map_or_else(|| content(request, answer.junk), problem);
    if let Some(wait) = answer.retry_after {
        reply.headers_mut().insert("retry-after", wait.as_secs().into());
    }
    reply
}

/// Adds the headers that every answer to a try has.
pub(super) fn stamp(reply: &mut Reply, id: u64, credits: u64, slots: u32, free_slots: u32) {
    reply.headers_mut().insert("concurrency-limit", slots.into());
    reply.headers_mut().insert("concurrency-remaining", free_slots.into());
    reply.headers_mut().insert("x-request-credits", credits.into());
    set_text(reply, "x-request-cost", &dollars(credits).to_string());
    set_text(reply, "x-request-id", &format!("{id:032x}"));
}

pub(super) fn dollars(credits: u64) -> f64 {
    credits as f64 / CREDITS_PER_DOLLAR as f64
}

fn content(request: &PageRequest<'_>, junk: Option<Junk>) -> Reply {
    let url = request.url;
    let html = || junk.map_or_else(|| page(url), |junk| junk.html().to_owned());
    let parsed = || junk.map_or_else(|| json!({ "title": title(url), "url": url }), |_| json!({}));
    let mut reply = match request.format {
        Format::Html => with_type("text/html; charset=utf-8", html()),
        Format::Extract => json(&json!({ "parsed": parsed(), "html": html() })),
        Format::Autoparse => json(&parsed()),
        Format::Screenshot => with_type("image/png", &include_bytes!("pixel.png")[..]),
    };
    set_text(&mut reply, "zr-final-url", request.final_url.as_str());
    reply
}

fn set_text(reply: &mut Reply, name: &'static str, text: &str) {
    if let Ok(value) = HeaderValue::from_str(text) {
        reply.headers_mut().insert(name, value);
    }
}
