//! One request, as the user sees it.

use std::fmt;

use bytes::Bytes;
use http::header::{HeaderName, HeaderValue};
use http::{HeaderMap, Method};
use url::{Position, Url};

use crate::types::show_size;

const MAX_HEADERS: usize = 1000;

/// Why a request cannot be sent. No message repeats a URL or a header's value.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum RequestError {
    /// The URL is not a usable `http` or `https` one.
    #[error("the URL is not usable: {0}; write it like https://example.com/page")]
    Url(String),
    /// The method is not valid, or the provider does not take it.
    #[error("the method {method:?} is not accepted; use {accepted}")]
    #[non_exhaustive]
    Method {
        /// The method that was given.
        method: String,
        /// The methods that are accepted.
        accepted: String,
    },
    /// A header cannot be sent.
    #[error("the header {0:?} has a character that HTTP does not allow, such as a line break")]
    Header(String),
    /// The provider would refuse these parameters.
    #[error("{0}")]
    Params(String),
    /// The policy has a selector, and the answer would not be HTML.
    #[error(
        "{setting} needs HTML, which does not come with {conversion}; leave one of them out, or check for a text instead"
    )]
    #[non_exhaustive]
    NotHtml {
        /// `expect_selector`, `missing_selector` or `follow`.
        setting: &'static str,
        /// The parameter that asks for Markdown, JSON or the like.
        conversion: String,
    },
    /// A field cannot be read from what the request asks for.
    #[error(
        "the field {field:?} needs {needs}, which does not come with {conversion}; leave one of them out"
    )]
    #[non_exhaustive]
    UnreadableField {
        /// The field's name.
        field: String,
        /// `HTML` or `JSON`.
        needs: &'static str,
        /// The parameter that asks for Markdown, JSON or the like.
        conversion: String,
    },
    /// The URL or the body is over its limit.
    #[error("the {part} is over the limit of {}; raise limits.{part} to send it", show_size(*limit))]
    #[non_exhaustive]
    TooLarge {
        /// `url` or `body`.
        part: &'static str,
        /// The limit, in bytes.
        limit: u64,
    },
    /// There are more headers than any server takes.
    #[error("the request has more than the limit of {MAX_HEADERS} headers")]
    TooManyHeaders,
}

/// One request for a target URL. It knows nothing of the provider that will carry it.
#[derive(Clone, PartialEq, Eq)]
pub struct Request {
    method: Method,
    url: String,
    host: String,
    /// Sorted by name, one of each, so that equal requests compare equal.
    params: Vec<(String, String)>,
    headers: HeaderMap,
    body: Bytes,
    is_sitemap: bool,
}

impl Request {
    /// A GET for this URL, which is sent as written.
    pub fn get(url: impl Into<String>) -> Result<Self, RequestError> {
        let url = url.into();
        Ok(Self { host: host_of(&url)?, url, ..Self::blank() })
    }

    /// Stands in for work that is not an HTTP request.
    pub(crate) fn blank() -> Self {
        Self {
            method: Method::GET,
            url: String::new(),
            host: String::new(),
            params: Vec::new(),
            headers: HeaderMap::new(),
            body: Bytes::new(),
            is_sitemap: false,
        }
    }

    /// Changes the method, given in any case.
    pub fn set_method(&mut self, method: &str) -> Result<(), RequestError> {
        self.method = method.to_ascii_uppercase().parse().map_err(|_| RequestError::Method {
            method: method.to_owned(),
            accepted: "one such as GET or POST".to_owned(),
        })?;
        Ok(())
    }

    /// Sets one of the provider's parameters, in place of any earlier value.
    pub fn set_param(&mut self, name: impl Into<String>, value: impl Into<String>) {
        let (name, value) = (name.into(), value.into());
        match self.params.binary_search_by(|(known, _)| known.cmp(&name)) {
            Ok(at) => self.params[at].1 = value,
            Err(at) => self.params.insert(at, (name, value)),
        }
    }

    /// Adds a header for the target.
    pub fn add_header(&mut self, name: &str, value: &[u8]) -> Result<(), RequestError> {
        if self.headers.len() >= MAX_HEADERS {
            return Err(RequestError::TooManyHeaders);
        }
        let refused = || RequestError::Header(name.chars().take(40).collect());
        let name = HeaderName::from_bytes(name.as_bytes()).map_err(|_| refused())?;
        let mut value = HeaderValue::from_bytes(value).map_err(|_| refused())?;
        value.set_sensitive(true);
        self.headers.try_append(name, value).map(drop).map_err(|_| refused())
    }

    /// Sets the body, which every try sends again unchanged.
    pub fn set_body(&mut self, body: impl Into<Bytes>) {
        self.body = body.into();
    }

    /// The method.
    pub fn method(&self) -> &Method {
        &self.method
    }

    /// The URL, as written.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// The target host in lower case, with its port unless that is the scheme's own.
    pub fn host(&self) -> &str {
        &self.host
    }

    /// The provider's parameters, sorted by name.
    pub fn params(&self) -> &[(String, String)] {
        &self.params
    }

    /// One of the provider's parameters.
    pub fn param(&self, name: &str) -> Option<&str> {
        self.params.iter().find(|(known, _)| known == name).map(|(_, value)| value.as_str())
    }

    /// The headers for the target.
    pub fn headers(&self) -> &HeaderMap {
        &self.headers
    }

    /// The body.
    pub fn body(&self) -> &Bytes {
        &self.body
    }

    pub(crate) fn retain_headers(&mut self, keeps: impl Fn(&str) -> bool) {
        let going: Vec<_> =
            self.headers.keys().filter(|name| !keeps(name.as_str())).cloned().collect();
        going.into_iter().for_each(|name| drop(self.headers.remove(name)));
    }

    /// Whether the request is for a sitemap, to which the checks for pages do not apply.
    pub fn is_sitemap(&self) -> bool {
        self.is_sitemap
    }

    pub(crate) fn expects_a_page(&self) -> bool {
        self.method != Method::HEAD && !self.is_sitemap
    }

    /// A GET with the same URL and headers, and only the parameters that `keeps` accepts.
    pub(crate) fn into_sitemap(mut self, keeps: impl Fn(&str) -> bool) -> Self {
        self.params.retain(|(name, _)| keeps(name));
        self.headers.remove(http::header::CONTENT_TYPE);
        Self { method: Method::GET, body: Bytes::new(), is_sitemap: true, ..self }
    }

    pub(crate) fn remove_param(&mut self, name: &str) {
        self.params.retain(|(known, _)| known != name);
    }
}

/// Leaves out the URL, the headers and the body, any of which may hold a secret.
impl fmt::Debug for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Request");
        fields.field("method", &self.method).field("host", &self.host).finish_non_exhaustive()
    }
}

fn host_of(url: &str) -> Result<String, RequestError> {
    // The parser would drop these silently, but an API gets the URL as written.
    if url.contains(char::is_control) {
        return Err(RequestError::Url("it has a control character".to_owned()));
    }
    plain_host(url).map_or_else(|| parsed_host(url), |host| Ok(host.to_owned()))
}

/// Most URLs name a host that the parser would leave as it is, and parsing costs more than all
/// the rest of the policy.
fn plain_host(url: &str) -> Option<&str> {
    let rest = url.strip_prefix("https://").or_else(|| url.strip_prefix("http://"))?;
    let end =
        rest.bytes().position(|byte| !matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'.' | b'-'));
    let (host, after) = rest.split_at(end.unwrap_or(rest.len()));
    let is_a_name = host.rsplit('.').next()?.starts_with(char::is_alphabetic);
    let is_whole = after.is_empty() || after.starts_with(['/', '?', '#']);
    (is_a_name && is_whole && !host.contains("xn--")).then_some(host)
}

fn parsed_host(url: &str) -> Result<String, RequestError> {
    let parsed = Url::parse(url).map_err(|error| match error {
        url::ParseError::RelativeUrlWithoutBase => RequestError::Url("it has no scheme".to_owned()),
        other => RequestError::Url(other.to_string()),
    })?;
    if !matches!(parsed.scheme(), "http" | "https") {
        return Err(RequestError::Url("its scheme is not http or https".to_owned()));
    }
    Ok(parsed[Position::BeforeHost..Position::AfterPort].to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_plain_host_is_what_the_parser_would_give() {
        let pieces =
            ["", "a", "B", "1", "0x", ".", "-", "xn--", "é", "/", "\\", "?", ":8", "@", " "];
        let mut plain = 0;
        for number in 0..pieces.len().pow(4) {
            let piece = |place| pieces[number / pieces.len().pow(place) % pieces.len()];
            let url = format!("https://{}", (0..4).map(piece).collect::<String>());
            if let Some(host) = plain_host(&url) {
                assert_eq!(parsed_host(&url).as_deref(), Ok(host), "{url}");
                plain += 1;
            }
        }
        assert!(plain > 1000);
    }
}
