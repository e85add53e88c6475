//! What lets a site say that a page has not changed, in place of sending it.

use http::header::{ETAG, IF_MODIFIED_SINCE, IF_NONE_MATCH, LAST_MODIFIED};
use http::{HeaderMap, HeaderValue};
use url::{Position, Url};

use super::standard_url;

/// The longest validator kept. No real validator is longer, and a site may refuse a huge header.
const LONGEST: usize = 1024;

/// A page's `ETag` and `Last-Modified`, as its site wrote them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs, reason = "they are named for the headers")]
pub struct Validators {
    pub etag: Option<String>,
    pub last_modified: Option<String>,
}

impl Validators {
    /// The validators in an answer's headers.
    pub fn of(headers: &HeaderMap) -> Self {
        let read = |name| {
            let value = headers.get(name)?.to_str().ok()?;
            (1..=LONGEST).contains(&value.len()).then(|| value.to_owned())
        };
        Self { etag: read(ETAG), last_modified: read(LAST_MODIFIED) }
    }

    /// Whether a request with these headers may be answered with a 304.
    pub(crate) fn are_in(headers: &HeaderMap) -> bool {
        headers.contains_key(IF_NONE_MATCH) || headers.contains_key(IF_MODIFIED_SINCE)
    }
}

/// A page that a driver already has. Its validators apply only to the same URL and route.
#[derive(Clone, Default)]
pub struct OldPage {
    /// The validators that came with the page.
    pub validators: Validators,
    /// The URL that answered, after any redirects.
    pub url: String,
    /// The route that fetched the page, if that is known.
    pub route: Option<String>,
}

impl OldPage {
    /// The headers that make a request for this URL conditional. Empty unless the URL is the page's
    /// own.
    pub fn conditions_for(&self, url: &str) -> HeaderMap {
        // Ignore any login: it is sent as a header, so the URL of a redirect no longer has it.
        let resource = |url| {
            let url = Url::parse(&standard_url(url, |_| false, false)).ok()?;
            Some((url.origin(), url[Position::BeforePath..].to_owned()))
        };
        if resource(url) != resource(&self.url) {
            return HeaderMap::new();
        }
        let Validators { etag, last_modified } = &self.validators;
        let conditions = [(IF_NONE_MATCH, etag), (IF_MODIFIED_SINCE, last_modified)].into_iter();
        conditions
            .filter_map(|(name, value)| Some((name, HeaderValue::try_from(value.as_ref()?).ok()?)))
            .collect()
    }
}

/// Leaves out the URL, which may hold a secret.
impl std::fmt::Debug for OldPage {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("OldPage").field("route", &self.route).finish_non_exhaustive()
    }
}
