//! What the transport saw of one try.

use http::HeaderMap;

use crate::types::Failure;

/// What the transport saw of one try, for a profile to judge.
#[derive(Clone, Copy)]
pub struct Outcome<'a> {
    pub(crate) seen: Seen<'a>,
    pub(crate) wire_bytes: u64,
    pub(crate) redirected: bool,
}

#[derive(Clone, Copy)]
pub(crate) enum Seen<'a> {
    Answer { status: u16, headers: &'a HeaderMap, body: &'a [u8] },
    Failure { failure: Failure, head: Option<(u16, &'a HeaderMap)> },
}

impl<'a> Outcome<'a> {
    /// A whole answer, with its body decoded.
    pub fn answer(status: u16, headers: &'a HeaderMap, body: &'a [u8]) -> Self {
        Self { seen: Seen::Answer { status, headers, body }, wire_bytes: 0, redirected: false }
    }

    /// No whole answer. `head` is the status and headers, if they came before the failure.
    pub fn failure(failure: Failure, head: Option<(u16, &'a HeaderMap)>) -> Self {
        Self { seen: Seen::Failure { failure, head }, wire_bytes: 0, redirected: false }
    }

    /// The same, with the bytes that the try put on the wire both ways.
    #[must_use]
    pub fn wire_bytes(self, wire_bytes: u64) -> Self {
        Self { wire_bytes, ..self }
    }

    /// The same, saying whether a redirect led to it. If so the request was acted on, even if
    /// the last answer is a 429.
    #[must_use]
    pub fn redirected(self, redirected: bool) -> Self {
        Self { redirected, ..self }
    }
}
