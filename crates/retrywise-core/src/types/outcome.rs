//! What the transport saw of one try.

use http::HeaderMap;

use crate::types::Failure;

/// What the transport saw of one try, for a profile to judge.
#[derive(Clone, Copy)]
pub struct Outcome<'a> {
    pub(crate) seen: Seen<'a>,
    pub(crate) wire_bytes: u64,
    pub(crate) redirected: bool,
    pub(crate) final_url: Option<&'a str>,
    /// The answer has a body, which the driver hands on without reading it.
    pub(crate) is_unread: bool,
    /// `Fetch::is_slow_to_judge` has already examined this body, and said no.
    pub(crate) is_screened: bool,
    /// The downloaded page, if the answer is an envelope that only links to it.
    pub(crate) download: Option<&'a [u8]>,
}

#[derive(Clone, Copy)]
pub(crate) enum Seen<'a> {
    Answer { status: u16, headers: &'a HeaderMap, body: &'a [u8] },
    Failure { failure: Failure, head: Option<(u16, &'a HeaderMap)> },
}

impl<'a> Outcome<'a> {
    /// A whole answer, with its body decoded.
    pub fn answer(status: u16, headers: &'a HeaderMap, body: &'a [u8]) -> Self {
        Self::of(Seen::Answer { status, headers, body })
    }

    /// An answer whose body is handed on unread, so that no check of the body applies.
    pub fn head(status: u16, headers: &'a HeaderMap) -> Self {
        Self { is_unread: true, ..Self::answer(status, headers, &[]) }
    }

    /// No whole answer. `head` is the status and headers, if they came before the failure.
    pub fn failure(failure: Failure, head: Option<(u16, &'a HeaderMap)>) -> Self {
        Self::of(Seen::Failure { failure, head })
    }

    fn of(seen: Seen<'a>) -> Self {
        Self {
            seen,
            wire_bytes: 0,
            redirected: false,
            final_url: None,
            is_unread: false,
            is_screened: false,
            download: None,
        }
    }

    /// Adds the downloaded page that the envelope links to.
    #[must_use]
    pub fn with_download(self, page: &'a [u8]) -> Self {
        Self { download: Some(page), ..self }
    }

    /// Adds the bytes that the try transferred in both directions.
    #[must_use]
    pub fn wire_bytes(self, wire_bytes: u64) -> Self {
        Self { wire_bytes, ..self }
    }

    /// Says whether a redirect led to the answer. If so the request was acted on, even if the last
    /// answer is a 429.
    #[must_use]
    pub fn redirected(self, redirected: bool) -> Self {
        Self { redirected, ..self }
    }

    /// Adds the URL that redirects led to, if there were any. A deep URL that ends at
    /// the home page is missing, and one that ends at a login page is a bad page.
    #[must_use]
    pub fn redirected_to(self, final_url: Option<&'a str>) -> Self {
        Self { final_url, redirected: self.redirected || final_url.is_some(), ..self }
    }
}
