//! Judges a try. If its envelope links to the page, the driver sends the download's GETs as it
//! sends tries, and has each judged in turn.

use http::HeaderMap;
use retrywise_core::{Action, Download, Fix, Outcome, Unwrapped, binding};

use crate::{Checked, Fetch};

/// What the driver's HTTP stack saw.
pub struct Seen<'a> {
    /// The name of the failure, if no whole answer came.
    pub failure: Option<&'a str>,
    /// The status, if the head came.
    pub status: Option<u16>,
    /// The head's headers.
    pub headers: HeaderMap,
    /// The body of a whole answer, unless it is handed on unread.
    pub body: Option<&'a [u8]>,
    /// The bytes that went both ways.
    pub wire_bytes: u64,
    /// Whether a redirect was followed.
    pub redirected: bool,
    /// The URL that it led to.
    pub final_url: Option<&'a str>,
}

pub(crate) struct Linked {
    pub(crate) download: Download,
    /// The envelope's status, headers and body.
    envelope: (u16, HeaderMap, Vec<u8>),
    wire_bytes: u64,
}

impl<W: Clone> Fetch<W> {
    /// Whether what is sent next is a GET for the page that the last answer links to.
    pub fn is_downloading(&self) -> bool {
        self.linked.is_some()
    }

    /// Whether judging this should be kept from holding up the driver's other work.
    pub fn is_slow_to_judge(&self, Seen { headers, body, .. }: &Seen<'_>) -> bool {
        self.is_downloading() || body.is_some_and(|body| self.core.is_slow_to_judge(headers, body))
    }

    /// Whether the try passes for the page, and what stands in for its answer if that is an
    /// envelope. It takes no lock, so any thread may do it.
    pub fn judge(&mut self, seen: Seen<'_>) -> Checked<(bool, Option<Unwrapped>)> {
        let Seen { failure, status, headers, body, wire_bytes, redirected, final_url } = seen;
        let outcome = binding::outcome(failure, status, &headers, body)
            .ok_or("a try ends in a status or in a known failure")?;
        let outcome = outcome.redirected(redirected).redirected_to(final_url);
        let now = self.client.now();
        let (mut verdict, mut unwrapped) = match &mut self.linked {
            None => self.core.read(outcome.wire_bytes(wire_bytes), now),
            Some(Linked { download, envelope, wire_bytes: all_bytes }) => {
                *all_bytes += wire_bytes;
                let (status, headers, envelope) = &*envelope;
                let whole = Outcome::answer(*status, headers, envelope).wire_bytes(*all_bytes);
                let page = download.settle(outcome, now).then(|| body.unwrap_or_default());
                self.core.read(page.map_or(whole, |page| whole.with_download(page)), now)
            }
        };
        if self.linked.is_none()
            && let (Some(status), Some(body), Some(envelope)) = (status, body, &unwrapped)
            && let Some(download) = self.core.download(envelope, &self.connection().0)
        {
            let envelope = (status, headers, body.to_vec());
            self.linked = Some(Linked { download, envelope, wire_bytes });
        }
        self.linked.take_if(|linked| matches!(linked.download.next(now), Action::Stop(_)));
        self.client.secrets.redact_verdict(&mut verdict);
        unwrapped.iter_mut().for_each(|unwrapped| unwrapped.redact(&self.client.secrets));
        Ok((self.verdict.insert(verdict).fix == Fix::Success, unwrapped))
    }
}
