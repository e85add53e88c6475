//! An answer as the core meets it: the sandbox's status, error code and headers, without a socket.

use http::header::{CONTENT_TYPE, RETRY_AFTER};
use http::{HeaderMap, HeaderName, HeaderValue};
use retrywise_core::Outcome;

use crate::shop::Content;
use crate::{Answer, Junk, page};

const LIMIT: HeaderName = HeaderName::from_static("concurrency-limit");
const REMAINING: HeaderName = HeaderName::from_static("concurrency-remaining");
const CREDITS: HeaderName = HeaderName::from_static("x-request-credits");
const FINAL_URL: HeaderName = HeaderName::from_static("zr-final-url");

/// Buffers that every answer reuses.
pub(super) struct Wire {
    headers: HeaderMap,
    body: String,
    /// Stands for every real page.
    page: String,
}

impl Wire {
    pub(super) fn new(slots: u32) -> Self {
        let headers = HeaderMap::from_iter([(LIMIT, slots.into())]);
        Self { headers, body: String::new(), page: page("https://site.test/") }
    }

    pub(super) fn outcome(&mut self, host: &str, answer: Answer, free_slots: u32) -> Outcome<'_> {
        self.headers.insert(REMAINING, free_slots.into());
        self.headers.insert(CREDITS, answer.credits.into());
        match answer.retry_after {
            Some(wait) => self.headers.insert(RETRY_AFTER, wait.as_secs().into()),
            None => self.headers.remove(RETRY_AFTER),
        };
        self.body.clear();
        if let Some(code) = answer.code() {
            self.body.extend([r#"{"code":""#, code, r#""}"#]);
        }
        self.headers.remove(FINAL_URL);
        if let Some(content) = answer.content {
            let origin = format!("https://{host}");
            self.body = content.body(&origin, answer.noise);
            if content == Content::Redirect {
                let home =
                    HeaderValue::try_from(origin + "/").expect("a scenario's hosts are ASCII");
                self.headers.insert(FINAL_URL, home);
            }
        }
        let (kind, body) = match (answer.problem, answer.content) {
            (Some(_), _) => ("application/problem+json", &*self.body),
            (None, Some(content)) => (content.media_type(), &*self.body),
            (None, None) => ("text/html", answer.junk.map(Junk::html).unwrap_or(&self.page)),
        };
        self.headers.insert(CONTENT_TYPE, HeaderValue::from_static(kind));
        Outcome::answer(answer.status(), &self.headers, body.as_bytes())
    }
}
