//! What goes into a try and what comes out.
//!
//! `Debug` leaves out URLs, headers and bodies, which hold keys and cookies.

use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderMap, Method, StatusCode};
use retrywise_core::{Failure, OldPage, Page};

use super::Pooled;
use super::spool::{Content, Spooled};

/// One try.
#[derive(Clone, Default)]
pub(crate) struct Outgoing {
    pub(crate) method: Method,
    /// A user and password in it are sent as basic authentication.
    pub(crate) url: String,
    /// The URL is an API's address, which has been parsed, and a query.
    pub(crate) is_normalised: bool,
    pub(crate) headers: HeaderMap,
    pub(crate) body: Bytes,
    /// A redirect to another site is a failure.
    pub(crate) stays_on_its_site: bool,
    /// For the whole try: connecting, every redirect, and the body.
    pub(crate) timeout: Duration,
    /// A lower limit than the transport's own, for the body before it is decoded.
    pub(crate) max_wire_bytes: Option<usize>,
    /// Ask for a compressed answer, unless `headers` has `Accept-Encoding` or `Range`.
    pub(crate) compress: bool,
    /// Use no pooled connection, since many proxies pick the exit per connection.
    pub(crate) new_connection: bool,
    /// A folder for the body of a 2xx that is over 1 MiB, so that it need not fit in memory.
    pub(crate) spool: Option<Arc<Path>>,
    /// Its validators go with a request for its own URL, whichever hop that is, and with no other.
    pub(crate) old_page: Option<Arc<OldPage>>,
}

/// How a try ended, and what it moved.
pub(crate) struct Exchange {
    pub(crate) result: Result<Answer, Broken>,
    /// The sockets' bytes, both ways and over all hops.
    pub(crate) wire_bytes: u64,
    pub(crate) connection: Pooled,
}

/// A whole answer, of any status.
#[derive(Clone)]
pub(crate) struct Answer {
    pub(crate) status: StatusCode,
    pub(crate) headers: HeaderMap,
    /// The whole body, or its first 256 KiB if it is spooled.
    pub(crate) body: Bytes,
    pub(crate) spooled: Option<Arc<Spooled>>,
    /// Where the redirects ended, if any were followed.
    pub(crate) final_url: Option<String>,
}

impl Answer {
    pub(super) fn new(status: StatusCode, headers: HeaderMap, content: Content) -> Self {
        let Content { bytes: body, spooled } = content;
        Self { status, headers, body, spooled, final_url: None }
    }

    /// The length of the whole body, spooled or not.
    pub(crate) fn body_len(&self) -> usize {
        self.spooled.as_ref().map_or(self.body.len(), |spooled| spooled.len)
    }
}

impl From<Page> for Answer {
    fn from(Page { status, headers, body, final_url }: Page) -> Self {
        Self { status, headers, body, spooled: None, final_url }
    }
}

/// A try that brought no whole answer.
pub(crate) struct Broken {
    pub(crate) failure: Failure,
    /// The status and headers, if they arrived: they may say what was charged.
    pub(crate) head: Option<(StatusCode, HeaderMap)>,
    /// The chain of causes, with no URL, key or password.
    pub(crate) detail: String,
    /// A 2xx that arrived whole and could not be decoded, as it came: it has been paid for.
    pub(crate) undecoded: Option<Box<Answer>>,
}

impl Broken {
    pub(super) fn new(failure: Failure, detail: impl Into<String>) -> Self {
        Self { failure, head: None, detail: detail.into(), undecoded: None }
    }

    pub(super) fn with_head(self, status: StatusCode, headers: HeaderMap) -> Self {
        Self { head: Some((status, headers)), ..self }
    }

    /// Keeps the head of the answer that this failure spoiled.
    pub(super) fn after(self, answer: Answer) -> Self {
        self.with_head(answer.status, answer.headers)
    }

    /// Keeps all of the answer that could not be decoded.
    pub(super) fn keeping(self, answer: Answer) -> Self {
        let broken = self.with_head(answer.status, answer.headers.clone());
        Self { undecoded: Some(Box::new(answer)), ..broken }
    }

    pub(super) fn too_large(limit: usize) -> Self {
        Self::new(Failure::TooLarge, format!("the body is over the limit of {limit} bytes"))
    }

    pub(super) fn unanswered() -> Self {
        Self::new(Failure::ReadTimeout, "no answer came within the timeout")
    }
}

impl fmt::Debug for Answer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Answer")
            .field("status", &self.status)
            .field("bytes", &self.body_len())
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
