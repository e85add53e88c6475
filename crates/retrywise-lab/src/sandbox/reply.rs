//! What a try came to, before an API puts it in its own words.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use http::{HeaderValue, StatusCode, header::CONTENT_TYPE};
use http_body_util::Full;
use serde::Serialize;
use serde_json::Value;

use super::request::PageRequest;
use crate::page::{page, title};
use crate::shop::Content;
use crate::{Answer, Junk, Problem};

pub(super) const PIXEL: &[u8] = include_bytes!("pixel.png");

pub(super) type Reply = http::Response<Full<Bytes>>;

/// What the provider knows of any try.
pub(super) struct Receipt {
    pub(super) id: u64,
    pub(super) credits: u64,
    pub(super) slots: u32,
    pub(super) free_slots: u32,
}

/// The target's own answer.
pub(super) struct Page<'a> {
    pub(super) request: PageRequest<'a>,
    pub(super) status: StatusCode,
    /// Why the status is not 200.
    pub(super) problem: Option<Problem>,
    pub(super) junk: Option<Junk>,
    pub(super) retry_after: Option<Duration>,
    content: Option<Content>,
    noise: u64,
}

impl<'a> Page<'a> {
    /// Fails if the target gave no answer.
    pub(super) fn of(mut request: PageRequest<'a>, answer: Answer) -> Result<Self, Problem> {
        let Answer { problem, junk, retry_after, content, noise, .. } = answer;
        let status = match problem {
            None => StatusCode::OK,
            Some(Problem::BLOCKED) => StatusCode::FORBIDDEN,
            Some(Problem::NO_SUCH_PAGE) => StatusCode::NOT_FOUND,
            Some(Problem::HOST_BUSY) => StatusCode::SERVICE_UNAVAILABLE,
            Some(Problem::TOO_SOON) => StatusCode::TOO_MANY_REQUESTS,
            Some(problem) => return Err(problem),
        };
        if content == Some(Content::Redirect) {
            request.final_url = request.final_url.join("/").expect("an HTTP URL has a root");
        }
        Ok(Self { request, status, problem, junk, retry_after, content, noise })
    }

    pub(super) fn was_redirected(&self) -> bool {
        self.content == Some(Content::Redirect)
    }

    pub(super) fn is_image(&self) -> bool {
        self.problem.is_none() && self.junk.is_none() && self.request.is_for_image()
    }

    pub(super) fn content_type(&self) -> &'static str {
        if self.is_image() {
            return "image/png";
        }
        self.content.map_or("text/html; charset=utf-8", Content::media_type)
    }

    pub(super) fn headers(&self) -> impl Iterator<Item = (&'static str, String)> {
        let always =
            [("content-type", self.content_type().into()), ("x-title", title(self.request.url))];
        let retry_after = self.retry_after.map(|wait| ("retry-after", wait.as_secs().to_string()));
        always.into_iter().chain(retry_after)
    }

    pub(super) fn header_object(&self) -> Value {
        self.headers().collect()
    }

    /// What a browser shows, even for an image.
    pub(super) fn html(&self) -> String {
        match (self.problem, self.junk, self.content) {
            (Some(_), ..) => format!("<!doctype html>\n<title>{}</title>\n", self.status),
            (None, Some(junk), _) => junk.html().to_owned(),
            (None, None, Some(content)) => {
                content.body(&self.request.final_url.origin().ascii_serialization(), self.noise)
            }
            (None, None, None) => page(self.request.url),
        }
    }

    pub(super) fn body(&self) -> Bytes {
        if self.is_image() { PIXEL.into() } else { self.html().into() }
    }

    pub(super) fn base64(&self) -> String {
        BASE64_STANDARD.encode(self.body())
    }
}

pub(super) fn with_type(content_type: &'static str, body: impl Into<Bytes>) -> Reply {
    let mut reply = Reply::new(Full::new(body.into()));
    reply.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    reply
}

pub(super) fn json(value: &impl Serialize) -> Reply {
    let body = serde_json::to_vec(value).expect("plain data with string keys");
    with_type("application/json", body)
}

pub(super) fn with_status(status: u16, mut reply: Reply) -> Reply {
    *reply.status_mut() = StatusCode::from_u16(status).expect("statuses have three digits");
    reply
}

pub(super) fn set(reply: &mut Reply, name: &'static str, value: &(impl ToString + ?Sized)) {
    if let Ok(value) = HeaderValue::try_from(value.to_string()) {
        reply.headers_mut().insert(name, value);
    }
}
