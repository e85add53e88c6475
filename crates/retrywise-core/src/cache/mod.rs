//! The rules of the cache: which requests share a page, what is stored, and what may be served.

mod key;

use bytes::Bytes;
use http::{HeaderMap, HeaderValue, StatusCode};

pub use self::key::Scope;
use crate::call::Call;
use crate::classify::TRANSFER_HEADERS;
use crate::classify::binding::header_pairs;
use crate::types::secrets::{Secrets, blank_url, is_secret_header};
use crate::types::{Cost, Identity, Money, Outcome, Reason, Report, Time};

/// The largest body that is stored. A hit is read into memory whole.
pub const MAX_CACHED_BYTES: usize = 32 << 20;

/// A whole answer, with its body decoded.
#[derive(Clone, PartialEq, Eq)]
pub struct Page {
    /// Its status.
    pub status: StatusCode,
    /// Its headers.
    pub headers: HeaderMap,
    /// Its body.
    pub body: Bytes,
    /// The target's URL after redirects, if that is known.
    pub final_url: Option<String>,
}

impl Page {
    /// Its headers as text, for a binding.
    pub fn header_pairs(&self) -> Vec<(String, String)> {
        header_pairs(&self.headers)
    }
}

/// A page in the cache, and how it was got.
#[derive(Clone, PartialEq, Eq)]
pub struct Stored {
    /// The page.
    pub page: Page,
    /// When it came.
    pub fetched_at: Time,
    /// Whether it is a fallback's, such as Autoparse's in place of Extract's.
    pub fell_back: bool,
    /// What its fetch cost, and so what each hit saves.
    pub cost: Cost,
    /// The same in money, if there was a price.
    pub money: Option<Money>,
}

/// What one fetch asks of the cache.
#[derive(Clone, Debug)]
pub struct Query {
    pub(crate) key: Identity,
    /// Not started. It holds the settings of the request's host.
    pub(crate) call: Call,
    pub(crate) may_fall_back: bool,
    pub(crate) secrets: Secrets,
}

impl Query {
    /// The same for two fetches only if the page of one is a page for the other.
    pub fn key(&self) -> Identity {
        self.key
    }

    /// Whether a stored page answers a fetch that was asked for at this time: it is young enough,
    /// and passes today's checks.
    pub fn accepts(&self, stored: &Stored, asked_at: Time) -> bool {
        let Page { status, headers, body, final_url } = &stored.page;
        let (tuning, age) = (self.call.tuning(), asked_at.since(stored.fetched_at));
        let outcome =
            Outcome::answer(status.as_u16(), headers, body).redirected_to(final_url.as_deref());
        tuning.max_age.is_none_or(|most| age <= most)
            && (self.may_fall_back || !stored.fell_back)
            && body.len() as u64 <= tuning.limits.answer.0
            && self.call.accepts(outcome, asked_at)
    }

    /// What to store of the answer that a fetch ended with, if anything.
    pub fn to_store(&self, report: &Report, page: Page, now: Time) -> Option<Stored> {
        // An error's page is a success only where the request asked for it by its status.
        let is_whole = matches!(page.status.as_u16(), 200 | 203 | 400..);
        let may_be_stored = report.reason() == Reason::Success
            && !report.cached()
            && is_whole
            && page.body.len() <= MAX_CACHED_BYTES
            && !self.secrets.occur_in(&page.body);
        may_be_stored.then(|| Stored {
            page: self.without_secrets(page),
            fetched_at: now,
            fell_back: report.fell_back(),
            cost: report.cost(),
            money: report.money(),
        })
    }

    fn without_secrets(&self, page: Page) -> Page {
        let mut headers = HeaderMap::new();
        for (name, value) in page.headers.iter().filter(|(name, _)| self.keeps(name.as_str())) {
            // Any header may hold a URL, and a redirect may have put a token in that.
            let blanked = str::from_utf8(value.as_bytes()).map(|text| self.secrets.blank(text));
            let blanked = blanked.ok().and_then(|text| HeaderValue::try_from(text).ok());
            headers.append(name, blanked.unwrap_or_else(|| value.clone()));
        }
        self.secrets.redact_headers(&mut headers);
        let final_url = page.final_url.map(|url| self.secrets.blank(&blank_url(&url)));
        Page { headers, final_url, ..page }
    }

    /// A hit has no cookies to set, and must not look as if it had been billed or had taken a slot.
    fn keeps(&self, header: &str) -> bool {
        let rules = self.call.rules();
        !TRANSFER_HEADERS.contains(&header)
            && !is_secret_header(header)
            && !rules.accounts().chain([rules]).any(|it| it.provider().bills_in(header))
    }
}
