//! Turns a request into what goes on the wire. This is the only place that handles a key.

use std::borrow::Cow;
use std::fmt;

use http::HeaderMap;
use url::Url;

use super::Provider;
use crate::request::Request;

/// Why a provider cannot be addressed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum EndpointError {
    /// The provider needs a key, which this environment variable would give.
    #[error("there is no API key; set {0}")]
    NoKey(&'static str),
    /// The base URL is not usable.
    #[error("the base URL is not usable: {0}")]
    BaseUrl(&'static str),
}

/// A provider at its address, with its key.
#[derive(Clone)]
pub struct Endpoint {
    provider: Provider,
    base_url: String,
    key: String,
}

/// The URL and the headers of a try. The method and the body are the request's own.
/// The URL may hold the key, so it must never be shown.
#[non_exhaustive]
pub struct Wire {
    /// Where the try goes.
    pub url: String,
    /// Its headers.
    pub headers: HeaderMap,
}

impl Endpoint {
    /// Addresses a provider. An API needs a key, and has its own address unless one is given.
    pub fn new(
        provider: Provider,
        key: Option<&str>,
        base_url: Option<&str>,
    ) -> Result<Self, EndpointError> {
        let Some(api) = &provider.0.api else {
            return match base_url {
                Some(_) => Err(EndpointError::BaseUrl("only a scraping API has one")),
                None => Ok(Self { provider, base_url: String::new(), key: String::new() }),
            };
        };
        // A key pasted or read from a file often ends in a line break.
        let key = key.map(str::trim).filter(|key| !key.is_empty());
        let key = key.ok_or(EndpointError::NoKey(api.key_variable))?.to_owned();
        let base_url = Url::parse(base_url.unwrap_or(api.base_url))
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https"))
            .ok_or(EndpointError::BaseUrl("write it like https://api.example.com/v1/"))?;
        if base_url.query().is_some() || base_url.fragment().is_some() {
            return Err(EndpointError::BaseUrl("leave out the part from ? or # on"));
        }
        Ok(Self { provider, base_url: base_url.into(), key })
    }

    /// The provider.
    pub fn provider(&self) -> Provider {
        self.provider
    }

    /// What every try of this request sends.
    pub fn wire(&self, request: &Request) -> Wire {
        let headers = request.headers().clone();
        let Some(api) = &self.provider.0.api else {
            return Wire { url: request.url().to_owned(), headers };
        };
        let mut url = String::with_capacity(self.base_url.len() + 3 * request.url().len() + 128);
        url.push_str(&self.base_url);
        url.push('?');
        let start = url.len();
        let mut query = form_urlencoded::Serializer::for_suffix(url, start);
        query.append_pair(api.key_param, &self.key).append_pair("url", request.url());
        query.extend_pairs(request.params());
        if !headers.is_empty() && request.param(api.forward_headers).is_none() {
            query.append_pair(api.forward_headers, "true");
        }
        Wire { url: query.finish(), headers }
    }

    /// An error's text or body with the key blanked out. Some APIs repeat a key that they refuse.
    pub fn redact<'a>(&self, text: &'a [u8]) -> Cow<'a, [u8]> {
        // Blanking a short test key such as "key" would only garble the text.
        let key = self.key.as_bytes();
        let mut found = memchr::memmem::find_iter(text, key).peekable();
        if key.len() < 8 || found.peek().is_none() {
            return Cow::Borrowed(text);
        }
        let mut blanked = text.to_vec();
        found.for_each(|at| blanked[at..at + key.len()].fill(b'*'));
        Cow::Owned(blanked)
    }
}

impl fmt::Debug for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Endpoint").field("provider", &self.provider).finish_non_exhaustive()
    }
}
