//! Reads a request in the provider's own protocol.

use std::borrow::Cow;

use bytes::Bytes;
use http::header::{ACCEPT_ENCODING, AUTHORIZATION, CONTENT_TYPE, RANGE};
use http::{HeaderMap, HeaderName, HeaderValue, Method};
use retrywise::{Provider, RequestError};
use retrywise_core::{Fetch, Identity, Request, Rules};

use super::Digest;
use super::headers::API_KEY;
use super::problem::{Code, Problem};

/// Far longer than any provider's keys.
const LONGEST_KEY: usize = 1024;

/// A query, with the key taken out.
pub(super) struct Query<'a> {
    key: Option<Cow<'a, str>>,
    url: Option<Cow<'a, str>>,
    params: Vec<(Cow<'a, str>, Cow<'a, str>)>,
    /// All but the key, exactly as the caller wrote it.
    written: String,
}

impl<'a> Query<'a> {
    pub(super) fn read(provider: Provider, text: &'a str) -> Result<Self, Problem> {
        let written = String::with_capacity(text.len());
        let mut query = Self { key: None, url: None, params: Vec::new(), written };
        for pair in text.split('&') {
            let Some((name, value)) = form_urlencoded::parse(pair.as_bytes()).next() else {
                continue;
            };
            if provider.key_param().is_some_and(|param| name.eq_ignore_ascii_case(param)) {
                set_once(&mut query.key, value, "the key")?;
                continue;
            }
            query.written.extend([if query.written.is_empty() { "" } else { "&" }, pair]);
            if name.eq_ignore_ascii_case("url") {
                set_once(&mut query.url, value, "url")?;
            } else {
                query.params.push((name, value));
            }
        }
        Ok(query)
    }

    /// The caller's key: from the query, else the provider's own header or `X-API-Key`, else
    /// `Authorization: Bearer`.
    pub(super) fn key(&self, provider: Provider, headers: &HeaderMap) -> Result<String, Problem> {
        let mut in_header = None;
        for (name, value) in headers.iter().filter(|(name, _)| holds_the_key(provider, name)) {
            set_once(&mut in_header, value.to_str().unwrap_or_default(), name.as_str())?;
        }
        let places = [self.key.as_deref(), in_header, headers.get(AUTHORIZATION).and_then(bearer)];
        match places.into_iter().flatten().map(str::trim).find(|key| !key.is_empty()) {
            None => Err(Code::NO_KEY.into()),
            Some(key) if key.len() > LONGEST_KEY => {
                Err(Code::BAD_REQUEST.because("the key is too long to be one"))
            }
            Some(key) => Ok(key.to_owned()),
        }
    }
}

/// The gateway and the provider might each take a different one of two.
fn set_once<T>(place: &mut Option<T>, value: T, what: &str) -> Result<(), Problem> {
    match place.replace(value) {
        Some(_) => Err(Code::BAD_REQUEST.because(format!("{what} is given twice; give it once"))),
        None => Ok(()),
    }
}

fn holds_the_key(provider: Provider, header: &HeaderName) -> bool {
    header == API_KEY || provider.takes_key_in(header.as_str())
}

fn bearer(authorization: &HeaderValue) -> Option<&str> {
    let (scheme, key) = authorization.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| key.trim())
}

/// A request for a page.
pub(super) struct Scrape {
    /// What the policy needs to know. Its method and body are sent too.
    pub(super) request: Request,
    pub(super) query: String,
    pub(super) headers: HeaderMap,
    /// The request has only one of its values, and so does not say which page is meant.
    repeats_a_param: bool,
}

impl Scrape {
    pub(super) fn new(
        provider: Provider,
        key: &str,
        method: &Method,
        query: Query<'_>,
        mut headers: HeaderMap,
        body: Bytes,
    ) -> Result<Self, Problem> {
        let unusable = |error: RequestError| Code::BAD_REQUEST.because(error.to_string());
        let missing = || Code::BAD_REQUEST.because("there is no url parameter; name the page");
        let mut request = Request::get(query.url.ok_or_else(missing)?).map_err(unusable)?;
        if method != Method::GET {
            request.set_method(method.as_str()).map_err(unusable)?;
        }
        request.set_body(body);
        for (name, value) in &query.params {
            set_dearer(provider, &mut request, name, value);
        }
        let repeats_a_param = request.params().len() < query.params.len();
        // The provider would hand these to the target. Any other Authorization is meant for it.
        if let Some(name) = headers.keys().find(|name| holds_the_key(provider, name)).cloned() {
            headers.remove(name);
        }
        if headers.get_all(AUTHORIZATION).iter().any(|value| bearer(value) == Some(key)) {
            headers.remove(AUTHORIZATION);
        }
        for (name, value) in &headers {
            match provider.param_in_header(name.as_str()) {
                Some("url") => {
                    return Err(Code::BAD_REQUEST.because("url is given twice; give it once"));
                }
                None if name != "idempotency-key" => {}
                _ => request.add_header(name.as_str(), value.as_bytes()).map_err(unusable)?,
            }
        }
        Ok(Self { request, query: query.written, headers, repeats_a_param })
    }

    /// What is relayed as it was written is the provider's to refuse.
    pub(super) fn fetch(&self, rules: &Rules, key: &str) -> Result<Fetch, Problem> {
        let fetch = Fetch::relayed(rules, self.request.clone());
        let fetch = fetch.map_err(|refusal| Code::BAD_REQUEST.because(refusal.to_string()))?;
        let fetch = fetch.addressed_to_the_api(&self.headers);
        Ok(match key {
            _ if self.repeats_a_param => fetch.uncached(),
            "" => fetch,
            key => fetch.for_caller(key),
        })
    }

    /// Headers that stop at the provider, such as a trace's id, make no difference.
    pub(super) fn identity(&self, provider: Provider, key: &Digest) -> Identity {
        let all_matter = provider.forwards_headers(&self.request);
        let matters = |name| all_matter || [ACCEPT_ENCODING, CONTENT_TYPE, RANGE].contains(name);
        let mut request = self.request.clone();
        for (name, value) in self.headers.iter().filter(|(name, _)| matters(*name)) {
            // It came out of a header map, so it fits in one.
            let _ = request.add_header(name.as_str(), value.as_bytes());
        }
        // The request has only one of each parameter, and the query has them as they are sent.
        request.identity().within(key).within(self.query.as_bytes())
    }
}

/// There is no telling which of a repeated parameter's values counts, so reserve for the dearer.
fn set_dearer(provider: Provider, request: &mut Request, name: &str, value: &str) {
    let price = |request: &Request| provider.terms(request).price.most;
    let earlier = request.param(name).map(|earlier| (earlier.to_owned(), price(request)));
    request.set_param(name, value);
    if let Some((earlier, _)) = earlier.filter(|&(_, was)| was > price(request)) {
        request.set_param(name, earlier);
    }
}
