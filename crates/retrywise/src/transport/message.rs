//! What goes into a try and what comes out.
//!
//! `Debug` leaves out URLs, headers and bodies, which hold keys and cookies.

use std::fmt;
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderMap, Method, StatusCode};
use retrywise_core::Failure;

use super::Pooled;

/// One try.
#[derive(Clone)]
pub(crate) struct Outgoing {
    pub(crate) method: Method,
    /// A user and password in it are sent as basic authentication.
    pub(crate) url: String,
    pub(crate) headers: HeaderMap,
    pub(crate) body: Bytes,
    /// For the whole try: connecting, every redirect, and the body.
    pub(crate) timeout: Duration,
    /// Ask for a compressed answer, unless `headers` has `Accept-Encoding` or `Range`.
    pub(crate) compress: bool,
    /// Use no pooled connection, since many proxies pick the exit per connection.
    pub(crate) new_connection: bool,
}

/// How a try ended, and what it moved.
#[derive(Debug)]
pub(crate) struct Exchange {
    pub(crate) result: Result<Answer, Broken>,
    /// The sockets' bytes, both ways and over all hops.
    pub(crate) wire_bytes: u64,
}

/// A whole answer, of any status.
pub(crate) struct Answer {
    pub(crate) status: StatusCode,
    pub(crate) headers: HeaderMap,
    pub(crate) body: Bytes,
    /// Where the redirects ended, if any were followed.
    pub(crate) final_url: Option<String>,
    pub(crate) connection: Pooled,
}

/// A try that brought no whole answer.
pub(crate) struct Broken {
    pub(crate) failure: Failure,
    /// The status and headers, if they arrived: they may say what was charged.
    pub(crate) head: Option<(StatusCode, HeaderMap)>,
    /// The chain of causes, with no URL, key or password.
    pub(crate) detail: String,
}

impl Broken {
    pub(super) fn new(failure: Failure, detail: impl Into<String>) -> Self {
        Self { failure, head: None, detail: detail.into() }
    }

    /// Keeps the head of the answer that this failure spoiled.
    pub(super) fn after(self, answer: Answer) -> Self {
        Self { head: Some((answer.status, answer.headers)), ..self }
    }

    pub(super) fn too_large(limit: usize) -> Self {
        Self::new(Failure::TooLarge, format!("the body is over the limit of {limit} bytes"))
    }

    pub(super) fn unanswered() -> Self {
        Self::new(Failure::ReadTimeout, "no answer came within the timeout")
    }
}

impl fmt::Debug for Outgoing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Outgoing")
            .field("method", &self.method)
            .field("body_bytes", &self.body.len())
            .field("timeout", &self.timeout)
            .finish_non_exhaustive()
    }
}

impl fmt::Debug for Answer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Answer")
            .field("status", &self.status)
            .field("body_bytes", &self.body.len())
            .finish_non_exhaustive()
    }
}

impl fmt::Debug for Broken {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Broken")
            .field("failure", &self.failure)
            .field("status", &self.head.as_ref().map(|(status, _)| status))
            .field("detail", &self.detail)
            .finish_non_exhaustive()
    }
}
