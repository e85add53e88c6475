//! A try whose envelope links to its page. Python's loop sends the download's GETs as it sends tries.

use http::HeaderMap;
use retrywise_core::{Action, Download, Fetch, Outcome, Time, Unwrapped, Verdict};

pub(crate) struct Linked {
    pub(crate) download: Download,
    /// The envelope's status, headers and body.
    pub(crate) envelope: (u16, HeaderMap, Vec<u8>),
    pub(crate) wire_bytes: u64,
}

impl Linked {
    /// Takes in a GET's outcome, body and bytes on the wire, and reads the try as it now stands.
    pub(crate) fn read(
        &mut self,
        fetch: &Fetch,
        (outcome, body, wire_bytes): (Outcome<'_>, &[u8], u64),
        now: Time,
    ) -> (Verdict, Option<Unwrapped>) {
        self.wire_bytes += wire_bytes;
        let (status, headers, envelope) = &self.envelope;
        let whole = Outcome::answer(*status, headers, envelope).wire_bytes(self.wire_bytes);
        let is_the_page = self.download.settle(outcome, now);
        fetch.read(if is_the_page { whole.with_download(body) } else { whole }, now)
    }

    pub(crate) fn is_over(&self, now: Time) -> bool {
        matches!(self.download.next(now), Action::Stop(_))
    }
}
