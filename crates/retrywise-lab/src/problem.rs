//! The errors that the stand-in gives, with ZenRows' statuses and codes. Other APIs translate them.

/// An answer that is not a page.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Problem {
    /// The HTTP status.
    pub status: u16,
    /// ZenRows' error code. A bare status has none.
    pub code: Option<&'static str>,
    /// What went wrong, for people.
    pub title: &'static str,
}

impl Problem {
    pub(crate) const NO_KEY: Self = Self::coded(401, "AUTH001", "API key is missing");
    pub(crate) const WRONG_KEY: Self = Self::coded(401, "AUTH003", "API key not found");
    pub(crate) const NO_CREDIT: Self = Self::coded(402, "AUTH004", "Usage exceeded");
    pub(crate) const NO_SLOT: Self = Self::coded(429, "AUTH006", "Concurrency limit reached");
    pub(crate) const BAD_METHOD: Self = Self::coded(405, "REQS005", "Method not allowed");
    pub(crate) const BLOCKED: Self = Self::coded(422, "RESP001", "Could not get content");
    pub(crate) const NO_SUCH_PAGE: Self = Self::coded(404, "RESP002", "Page not found");
    pub(crate) const AT_CAPACITY: Self = Self::coded(503, "RESP009", "Service at capacity");
    pub(crate) const TIMED_OUT: Self = Self::coded(504, "CTX0002", "Operation timeout exceeded");
    pub(crate) const BAD_GATEWAY: Self = Self::bare(502, "Bad gateway");
    pub(crate) const HOST_BUSY: Self = Self::bare(503, "The target is busy");
    pub(crate) const TOO_SOON: Self = Self::bare(429, "The target asks for fewer requests");
    pub(crate) const BODY_TOO_LARGE: Self = Self::bare(413, "The request body is over 16 MiB");
    pub(crate) const NO_SUCH_ROUTE: Self =
        Self::bare(404, "No such route; use the URL printed at the start");

    pub(crate) const fn bad_request(title: &'static str) -> Self {
        Self::coded(400, "REQS004", title)
    }

    const fn coded(status: u16, code: &'static str, title: &'static str) -> Self {
        Self { status, code: Some(code), title }
    }

    const fn bare(status: u16, title: &'static str) -> Self {
        Self { status, code: None, title }
    }
}
