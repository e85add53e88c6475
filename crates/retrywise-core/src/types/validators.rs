//! What lets a site say that a page has not changed, in place of sending it.

use http::header::{ETAG, IF_MODIFIED_SINCE, IF_NONE_MATCH, LAST_MODIFIED};
use http::{HeaderMap, Method};

use super::Request;

/// No real one is longer, and a site may refuse a request with a huge header.
const LONGEST: usize = 1024;

/// A page's `ETag` and `Last-Modified`, as its site wrote them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs, reason = "they are named for the headers")]
pub struct Validators {
    pub etag: Option<String>,
    pub last_modified: Option<String>,
}

impl Validators {
    /// Those of the answer with these headers.
    pub fn of(headers: &HeaderMap) -> Self {
        let read = |name| {
            let value = headers.get(name)?.to_str().ok()?;
            (1..=LONGEST).contains(&value.len()).then(|| value.to_owned())
        };
        Self { etag: read(ETAG), last_modified: read(LAST_MODIFIED) }
    }

    /// Makes a GET conditional, unless it has a condition already.
    pub(crate) fn add_to(&self, request: &mut Request) {
        let conditions = [(IF_NONE_MATCH, &self.etag), (IF_MODIFIED_SINCE, &self.last_modified)];
        if request.method() != Method::GET
            || conditions.iter().any(|(name, _)| request.headers().contains_key(name))
        {
            return;
        }
        for (name, value) in conditions {
            // Without the header, the page is only sent whole.
            let _ = value.as_ref().map(|value| request.add_header(name.as_str(), value.as_bytes()));
        }
    }
}
