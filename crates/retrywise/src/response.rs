//! What comes back.

use std::borrow::Cow;
use std::fmt;
use std::ops::Deref;

use bytes::Bytes;
use http::{HeaderMap, StatusCode};
use retrywise_core::{Cost, Provider, Report, Try};
use serde::de::DeserializeOwned;

/// One whole HTTP answer, with its compression decoded.
#[derive(Clone)]
pub struct Answer {
    pub(crate) provider: Provider,
    pub(crate) status: StatusCode,
    pub(crate) headers: HeaderMap,
    pub(crate) body: Bytes,
    pub(crate) redirected_to: Option<String>,
}

impl Answer {
    /// The status.
    pub fn status(&self) -> StatusCode {
        self.status
    }

    /// The headers.
    pub fn headers(&self) -> &HeaderMap {
        &self.headers
    }

    /// The body's exact bytes.
    pub fn bytes(&self) -> &Bytes {
        &self.body
    }

    /// The body as UTF-8, with anything else replaced by U+FFFD.
    pub fn text(&self) -> Cow<'_, str> {
        String::from_utf8_lossy(&self.body)
    }

    /// The body as JSON.
    pub fn json<T: DeserializeOwned>(&self) -> serde_json::Result<T> {
        serde_json::from_slice(&self.body)
    }

    /// The id that the provider's support asks for.
    pub fn request_id(&self) -> Option<&str> {
        self.provider.request_id(&self.headers)
    }

    /// The target's URL after redirects, if the provider reports it or we followed any.
    pub fn final_url(&self) -> Option<&str> {
        self.redirected_to.as_deref().or_else(|| self.provider.final_url(&self.headers))
    }
}

/// Leaves out the headers and the body, which may hold cookies.
impl fmt::Debug for Answer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Answer");
        fields
            .field("status", &self.status)
            .field("bytes", &self.body.len())
            .finish_non_exhaustive()
    }
}

/// A successful call: its [`Answer`], to which it dereferences, and what that took.
#[derive(Clone, Debug)]
pub struct Response {
    pub(crate) answer: Answer,
    pub(crate) report: Report,
}

impl Response {
    /// The tries, their cost, and whether a fallback was made.
    pub fn report(&self) -> &Report {
        &self.report
    }

    /// What all the tries cost.
    pub fn cost(&self) -> Cost {
        self.report.cost()
    }

    /// Every try, with its verdict and the wait after it.
    pub fn tries(&self) -> &[Try] {
        self.report.tries()
    }
}

impl Deref for Response {
    type Target = Answer;

    fn deref(&self) -> &Answer {
        &self.answer
    }
}
