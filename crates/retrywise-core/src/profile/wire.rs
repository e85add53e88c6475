//! Turns a request into what goes on the wire. This is the only place that handles a key.

use std::borrow::Cow;
use std::fmt;

use http::HeaderMap;
use http::header::{AUTHORIZATION, HeaderName, HeaderValue, RANGE};
use url::Url;

use super::Provider;
use super::schema::{Forwarding, Key, RequestMatcher};
use crate::types::Request;
use crate::types::secrets::Secrets;

/// Why a provider cannot be addressed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum EndpointError {
    /// The provider needs a key, which this environment variable would give.
    #[error("there is no API key; set {0}")]
    NoKey(&'static str),
    /// The key cannot be sent. This environment variable is where it usually comes from.
    #[error(
        "the API key has a character that HTTP does not allow, such as a line break; check {0}"
    )]
    BadKey(&'static str),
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
    key_in_a_query: String,
    authorization: Option<HeaderValue>,
    secrets: Secrets,
}

/// The URL and the headers of a try. The method and the body are the request's own.
/// Either may hold the key, so they must never be shown.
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
                None => Ok(Self {
                    provider,
                    base_url: String::new(),
                    key: String::new(),
                    key_in_a_query: String::new(),
                    authorization: None,
                    secrets: Secrets::default(),
                }),
            };
        };
        // A key pasted or read from a file often ends in a line break.
        let key = key.map(str::trim).filter(|key| !key.is_empty());
        let key = key.ok_or(EndpointError::NoKey(api.key_variable))?.to_owned();
        let authorization = match api.key {
            Key::Query(_) => None,
            Key::Bearer { .. } => {
                Some(bearer(&key).ok_or(EndpointError::BadKey(api.key_variable))?)
            }
        };
        let base_url = Url::parse(base_url.unwrap_or(api.base_url))
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https"))
            .ok_or(EndpointError::BaseUrl("write it like https://api.example.com/v1/"))?;
        if base_url.query().is_some() || base_url.fragment().is_some() {
            return Err(EndpointError::BaseUrl("leave out the part from ? or # on"));
        }
        let key_in_a_query = form_urlencoded::byte_serialize(key.as_bytes()).collect();
        let mut secrets = Secrets::from_iter([&key]);
        secrets.add_address(base_url.as_str());
        Ok(Self {
            provider,
            base_url: base_url.into(),
            key,
            key_in_a_query,
            authorization,
            secrets,
        })
    }

    /// The provider.
    pub fn provider(&self) -> Provider {
        self.provider
    }

    /// An API's address.
    pub fn base_url(&self) -> &str {
        &self.base_url
    }

    /// The key, for an API's routes other than its pages. It must go to no other address.
    #[doc(hidden)]
    pub fn key(&self) -> &str {
        &self.key
    }

    /// What tells this account from any other: the key, and the address unless it is the API's own.
    /// A sandbox's credits are not the real account's, nor are a gateway's callers' slots its own.
    #[doc(hidden)]
    pub fn account_secret(&self) -> String {
        let origin = |url: &str| Url::parse(url).ok().map(|url| url.origin());
        match origin(&self.base_url) {
            Some(other) if Some(&other) != self.provider.base_url().and_then(origin).as_ref() => {
                format!("{}\n{}", self.key, other.ascii_serialization())
            }
            _ => self.key.clone(),
        }
    }

    /// What every try of this request sends.
    pub fn wire(&self, request: &Request) -> Wire {
        let Some(api) = &self.provider.0.api else {
            return Wire { url: request.url().to_owned(), headers: request.headers().clone() };
        };
        let mut url = String::with_capacity(self.base_url.len() + 3 * request.url().len() + 128);
        url.push_str(&self.base_url);
        url.push('?');
        let start = url.len();
        let mut query = form_urlencoded::Serializer::for_suffix(url, start);
        if let Key::Query(param) = api.key {
            query.append_pair(param, &self.key);
        }
        query.append_pair("url", request.url()).extend_pairs(request.params());
        if api.forwarding.must_be_asked_for(self.provider, request) {
            query.append_pair(api.forwarding.param, "true");
        }
        let mut headers = api.forwarding.headers(request.headers());
        if let Some(authorization) = &self.authorization {
            // Only a full map refuses it, and the API then answers that the key is missing.
            let _ = headers.try_insert(AUTHORIZATION, authorization.clone());
        }
        Wire { url: query.finish(), headers }
    }

    /// What a gateway sends for a caller who wrote the API's query and headers itself. Only the
    /// key is added.
    #[doc(hidden)]
    pub fn relay(&self, query: &str, mut headers: HeaderMap) -> Wire {
        let mut url = String::with_capacity(self.base_url.len() + query.len() + 128);
        url.extend([&self.base_url, "?"]);
        if let Some(Key::Query(param)) = self.provider.0.api.as_ref().map(|api| &api.key) {
            url.extend([param, "=", &self.key_in_a_query, "&"]);
        }
        url.push_str(query);
        if let Some(authorization) = &self.authorization {
            let _ = headers.try_insert(AUTHORIZATION, authorization.clone());
        }
        Wire { url, headers }
    }

    /// An error's text or body with the key blanked out. Some APIs repeat a key that they refuse.
    pub fn redact<'a>(&self, text: &'a [u8]) -> Cow<'a, [u8]> {
        self.secrets.redact(text)
    }

    /// The key and any token in the address, for blanking them in headers, codes and messages.
    #[doc(hidden)]
    pub fn secrets(&self) -> &Secrets {
        &self.secrets
    }
}

impl Request {
    /// The target and the parameters as an API's query, without a key.
    #[doc(hidden)]
    pub fn query(&self) -> String {
        let mut query = form_urlencoded::Serializer::new(String::new());
        query.append_pair("url", self.url()).extend_pairs(self.params()).finish()
    }
}

impl Provider {
    /// The query parameter in which an API takes its key.
    #[doc(hidden)]
    pub fn key_param(self) -> Option<&'static str> {
        let (Key::Query(param) | Key::Bearer { instead_of: param }) = self.0.api.as_ref()?.key;
        Some(param)
    }

    /// A request that its caller has addressed to the API with these headers, less the key and the
    /// headers that stop there.
    pub(crate) fn for_the_target(
        self,
        request: &Request,
        headers: &HeaderMap,
        forwards_all: bool,
    ) -> Request {
        let Some(api) = &self.0.api else { return request.clone() };
        let mut plain = request.clone();
        let holds_the_key = |name: &HeaderName| {
            self.param_in_header(name.as_str()).is_some_and(|it| Some(it) == self.key_param())
                || name == AUTHORIZATION && matches!(api.key, Key::Bearer { .. })
        };
        plain.retain_headers(|_| false);
        for (name, value) in headers.iter().filter(|(name, _)| !holds_the_key(name)) {
            if forwards_all || name == RANGE || self.param_in_header(name.as_str()).is_some() {
                // It came out of a header map, so it fits in one.
                let _ = plain.add_header(name.as_str(), value.as_bytes());
            }
        }
        plain.remove_param(self.key_param().unwrap_or_default());
        plain
    }

    /// Takes out the parameter that has an API pass headers on, which [`Endpoint::wire`] would add.
    pub(crate) fn remove_forwarding(self, request: &mut Request) {
        let param = self.0.api.as_ref().map(|api| api.forwarding.param);
        if let Some(param) = param.filter(|&param| request.param(param) == Some("true")) {
            request.remove_param(param);
        }
    }

    /// Whether the request's parameters ask an API to pass its headers on to the target.
    #[doc(hidden)]
    pub fn forwards_headers(self, request: &Request) -> bool {
        self.0.api.as_ref().is_some_and(|api| {
            let Forwarding { param, unless, .. } = api.forwarding;
            unless
                .iter()
                .chain([&RequestMatcher::On(param)])
                .any(|matcher| matcher.matches(self.params(request)))
        })
    }
}

fn bearer(key: &str) -> Option<HeaderValue> {
    let mut value = HeaderValue::try_from(format!("Bearer {key}")).ok()?;
    value.set_sensitive(true);
    Some(value)
}

impl Forwarding {
    fn must_be_asked_for(&self, provider: Provider, request: &Request) -> bool {
        let params = provider.params(request);
        request.headers().keys().any(|name| provider.param_in_header(name.as_str()).is_none())
            && !params.has(self.param)
            && !self.unless.iter().any(|matcher| matcher.matches(params))
    }

    /// The name under which the API takes a header for the target, unless that is too long.
    pub(super) fn name(&self, name: &HeaderName) -> Option<HeaderName> {
        match self.prefix.filter(|prefix| !name.as_str().starts_with(prefix)) {
            Some(prefix) => format!("{prefix}{name}").parse().ok(),
            None => Some(name.clone()),
        }
    }

    fn headers(&self, for_target: &HeaderMap) -> HeaderMap {
        if self.prefix.is_none() {
            return for_target.clone();
        }
        let mut headers = HeaderMap::new();
        for (name, value) in for_target {
            // The API reads the body too, so it needs to be told what that is.
            let for_api = name.as_str().starts_with("content-").then(|| name.clone());
            for name in self.name(name).into_iter().chain(for_api) {
                // A map holds some 24,000 names, far more than any server takes.
                let _ = headers.try_append(name, value.clone());
            }
        }
        headers
    }
}

impl fmt::Debug for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Endpoint").field("provider", &self.provider).finish_non_exhaustive()
    }
}
