//! The rules of the cache: which requests share a page, what is stored, and what may be served.

mod asked;
mod cookies;
mod key;
mod scope;

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderMap, HeaderValue, StatusCode};

pub(crate) use self::asked::Asked;
use self::asked::Way;
pub use self::cookies::Cookies;
use self::key::Keys;
pub use self::scope::Scope;
use crate::classify::TRANSFER_HEADERS;

use crate::types::secrets::{Secrets, blank_url, is_secret_header};
use crate::types::{
    Charge, Cost, Fields, Fix, Identity, Links, Money, Outcome, Reason, Report, Time, Verdict,
};

/// The largest body that is stored. A hit is read into memory whole.
pub const MAX_CACHED_BYTES: usize = 32 << 20;

/// How long a missing page is assumed to stay missing, if there is no `max_age`. A site's bad hour
/// must not hide its pages for good.
const MISSING_FOR: Duration = Duration::from_secs(12 * 3600);

/// A whole answer, with its body decoded.
#[derive(Clone, PartialEq, Eq)]
pub struct Page {
    /// The HTTP status.
    pub status: StatusCode,
    /// The response headers.
    pub headers: HeaderMap,
    /// The decoded body.
    pub body: Bytes,
    /// The target's URL after redirects, if that is known.
    pub final_url: Option<String>,
}

/// A page in the cache, and how it was got.
#[derive(Clone, PartialEq, Eq)]
pub struct Stored {
    /// The page.
    pub page: Page,
    /// When the page was fetched.
    pub fetched_at: Time,
    /// Whether the page came from a fallback, such as Autoparse in place of Extract.
    pub fell_back: bool,
    /// Whether the page set cookies. The cookies themselves are not stored.
    pub set_cookies: bool,
    /// What the page's fetch cost, and so what each hit saves.
    pub cost: Cost,
    /// `cost` in money, if there was a price.
    pub money: Option<Money>,
    /// The fields that [`Query::accept`] read from the page. They are not stored.
    pub fields: Option<Fields>,
    /// The links that [`Query::accept`] read from the page. They are not stored.
    pub links: Option<Links>,
    /// The verdict of [`Query::accept`], if the stored answer says that the page is missing.
    pub missing: Option<Verdict>,
}

/// What one fetch asks of the cache.
#[derive(Clone, Debug)]
pub struct Query {
    asked: Arc<Asked>,
    /// The key under which each route stores a page.
    own_keys: Vec<Identity>,
    /// The keys to look up, each with whether a client with hidden cookies may have stored the
    /// page.
    keys: Vec<(Identity, bool)>,
    cookies: Cookies,
    may_fall_back: bool,
    secrets: Secrets,
}

impl Query {
    /// None if the request's page is not for the cache.
    pub(crate) fn new(asked: &Arc<Asked>, scope: &Scope, may_fall_back: bool) -> Option<Self> {
        if !asked.is_cacheable() {
            return None;
        }
        let for_caller = |key: Identity| asked.caller.map_or(key, |caller| key.within(&caller.0));
        let (mut own_keys, mut keys) = (Vec::new(), Vec::new());
        for way in &asked.ways {
            let (of_way, is_exposed) = (Keys::new(asked, scope, way), way.passes_headers_on());
            let (current, is_hidden) = (of_way.current(), scope.cookies == Cookies::Hidden);
            own_keys.push(for_caller(current[0]));
            keys.extend(current.into_iter().map(|key| (for_caller(key), is_exposed && is_hidden)));
            let may_be_hidden = !way.provider.is_api() || is_exposed && is_hidden;
            keys.extend(of_way.legacy().into_iter().map(|key| (for_caller(key), may_be_hidden)));
        }
        keys.extend(own_keys.iter().map(|&key| (missing_key(key), true)));
        keys.sort_unstable();
        keys.dedup();
        let (asked, secrets) = (asked.clone(), scope.secrets.clone());
        Some(Self { asked, own_keys, keys, cookies: scope.cookies, may_fall_back, secrets })
    }

    /// The key of the cheapest route. Fetches with the same key wait for each other's page.
    pub fn key(&self) -> Identity {
        self.own_keys[0]
    }

    /// Every key whose page may answer this query.
    pub fn keys(&self) -> impl ExactSizeIterator<Item = Identity> {
        self.keys.iter().map(|&(key, _)| key)
    }

    /// Returns the page found under `key`, with its fields, if it may answer a fetch made at
    /// `asked_at`. It must be young enough, must not be private to another client, and must pass
    /// the present checks.
    pub fn accept(&self, key: Identity, stored: Stored, asked_at: Time) -> Option<Stored> {
        let (page, call) = (&stored.page, &self.asked.call);
        let (tuning, age) = (call.tuning(), asked_at.since(stored.fetched_at));
        let was_missing = self.own_keys.iter().any(|&own| missing_key(own) == key);
        let max_age = tuning.max_age.or(was_missing.then_some(MISSING_FOR));
        let may_be_served = max_age.is_none_or(|most| age <= most)
            && stored.fetched_at >= self.asked.since
            && (self.may_fall_back || !stored.fell_back)
            && !(stored.set_cookies && self.keeps_cookies())
            && page.body.len() as u64 <= tuning.limits.answer.0
            && match was_missing {
                true => stored.fetched_at >= self.asked.missing_since && !self.is_personal(page),
                false => self.is_fit(key, page),
            };
        let verdict = may_be_served.then(|| call.judge_stored(self.outcome(page), asked_at))??;
        if was_missing {
            return verdict.is_missing().then(|| Stored { missing: Some(verdict), ..stored });
        } else if verdict.fix != Fix::Success {
            return None;
        }
        let fields = verdict.fields.map(|fields| self.secrets.redact_fields(&fields));
        Some(Stored { fields, links: verdict.links, ..stored })
    }

    /// What to store of the answer that a fetch ended with, if anything, and under which key.
    pub fn to_store(&self, report: &Report, page: Page, now: Time) -> Option<(Identity, Stored)> {
        let is_taken = |way: &Way| Some(way.route.as_str()) == report.route();
        let ways = &self.asked.ways;
        let taken = if ways.len() == 1 { 0 } else { ways.iter().position(is_taken)? };
        let (key, provider) = (self.own_keys[taken], ways[taken].provider);
        let is_paid = report.verdict().is_some_and(|verdict| verdict.charge == Charge::Yes);
        let (key, is_worth_storing) = match report.missing() {
            true => (missing_key(key), is_paid && !self.is_personal(&page)),
            false => (key, report.reason() == Reason::Success && self.is_fit(key, &page)),
        };
        let may_be_stored = is_worth_storing
            && !report.cached()
            && page.body.len() <= MAX_CACHED_BYTES
            && !self.secrets.occur_in(&page.body);
        let has_the_targets_headers = !provider.is_api() || provider.profile().envelope.is_some();
        let stored = may_be_stored.then(|| Stored {
            set_cookies: cookies::sets_cookies(&page.headers, has_the_targets_headers),
            page: self.without_secrets(page),
            fetched_at: now,
            fell_back: report.fell_back(),
            cost: report.cost(),
            money: report.money(),
            fields: None,
            links: None,
            missing: None,
        });
        Some((key, stored?))
    }

    /// Whether a page may be cached. The built-in checks apply even if the policy turns them off,
    /// since a stored page outlives its caller.
    fn is_fit(&self, key: Identity, page: &Page) -> bool {
        let (Page { status, body, .. }, call) = (page, &self.asked.call);
        matches!(status.as_u16(), 200 | 203)
            && !body.trim_ascii().is_empty()
            && !(self.keys.contains(&(key, true)) && self.may_be_personal(page))
            && (call.tuning().checks.detect_blocks || !call.is_junk(self.outcome(page)))
    }

    fn may_be_personal(&self, page: &Page) -> bool {
        cookies::may_be_personal(&page.headers, self.asked.ways[0].request.headers())
    }

    /// Whether a "page is missing" answer may depend on a login that the request does not show.
    fn is_personal(&self, page: &Page) -> bool {
        self.cookies == Cookies::Hidden && self.keeps_cookies() && self.may_be_personal(page)
    }

    fn outcome<'a>(&self, Page { status, headers, body, final_url }: &'a Page) -> Outcome<'a> {
        let mut reported = self.asked.ways.iter().filter_map(|way| way.provider.final_url(headers));
        let final_url = final_url.as_deref().or_else(|| reported.next());
        Outcome::answer(status.as_u16(), headers, body).redirected_to(final_url)
    }

    /// Whether the client would send a page's cookies with its later requests.
    fn keeps_cookies(&self) -> bool {
        match self.cookies {
            Cookies::Given => false,
            Cookies::Jar => true,
            Cookies::Hidden => self.asked.ways.iter().any(Way::passes_headers_on),
        }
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

    /// Whether to store a header. A hit must set no cookies, and must not look as if it were
    /// billed.
    fn keeps(&self, header: &str) -> bool {
        let rules = self.asked.call.rules();
        !TRANSFER_HEADERS.contains(&header)
            && !is_secret_header(header)
            && !rules.accounts().chain([rules]).any(|account| account.provider().bills_in(header))
    }
}

/// A "page is missing" answer has a key of its own, so that it never replaces the page.
fn missing_key(key: Identity) -> Identity {
    key.within(b"missing")
}
