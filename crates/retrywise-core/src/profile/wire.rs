//! Turns a request into what goes on the wire. This is the only place that handles a key.

use std::borrow::Cow;
use std::fmt;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use http::HeaderMap;
use http::header::{CONTENT_TYPE, HeaderName, HeaderValue};
use url::Url;

use super::Provider;
use super::fields::joined;
use super::schema::{Api, Key};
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
    key_header: Option<(HeaderName, HeaderValue)>,
    secrets: Secrets,
}

/// What a try sends. Any part may hold the key, so none must ever be shown.
#[derive(Clone)]
#[non_exhaustive]
pub struct Wire {
    /// Where the try goes.
    pub url: String,
    /// The try's headers.
    pub headers: HeaderMap,
    /// For an API that takes the request as JSON, the body to POST. Without it, the try has the
    /// request's own method and body.
    pub json: Option<Bytes>,
}

impl Endpoint {
    /// Addresses a provider. An API needs a key, and has its own address unless one is given.
    pub fn new(
        provider: Provider,
        key: Option<&str>,
        base_url: Option<&str>,
    ) -> Result<Self, EndpointError> {
        let Some(api) = provider.api() else {
            return match base_url {
                Some(_) => Err(EndpointError::BaseUrl("only a scraping API has one")),
                None => Ok(Self {
                    provider,
                    base_url: String::new(),
                    key: String::new(),
                    key_in_a_query: String::new(),
                    key_header: None,
                    secrets: Secrets::default(),
                }),
            };
        };
        // A key pasted or read from a file often ends in a line break.
        let key = key.map(str::trim).filter(|key| !key.is_empty());
        let key = key.ok_or(EndpointError::NoKey(&api.key_variable))?.to_owned();
        let base_url = parse_base_url(base_url.unwrap_or(&api.url))?;
        let key_in_a_query = form_urlencoded::byte_serialize(key.as_bytes()).collect();
        let mut secrets = Secrets::from_iter([&key]);
        secrets.add_address(base_url.as_str());
        let bad_key = EndpointError::BadKey(&api.key_variable);
        let key_header = key_header(&api.key, &key, &mut secrets, bad_key)?;
        Ok(Self { provider, base_url: base_url.into(), key, key_in_a_query, key_header, secrets })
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
    pub fn key(&self) -> &str {
        &self.key
    }

    /// What tells this account from any other: the key, and the address unless it is the API's own.
    /// A sandbox's credits are not the real account's, nor are a gateway's callers' slots its own.
    /// With no API, it is the URL of the account's `proxy`.
    pub fn account_secret(&self, proxy: Option<&str>) -> String {
        if let Some(url) = proxy.filter(|_| !self.provider.is_api()) {
            return url.trim().to_owned();
        }
        // A file can take any name, so only a built-in provider has an address of its own.
        let built_in = self.provider.name().parse().ok();
        match self.origin_unless_that_of(built_in) {
            Some(other) => format!("{}\n{other}", self.key),
            None => self.key.clone(),
        }
    }

    /// The host and port that tries go to, unless that is the provider's own address.
    pub fn other_address(&self) -> Option<String> {
        let origin = self.origin_unless_that_of(Some(self.provider))?;
        origin.split_once("://").map(|(_, address)| address.to_owned())
    }

    fn origin_unless_that_of(&self, provider: Option<Provider>) -> Option<String> {
        let origin = |url: &str| Url::parse(url).ok().map(|url| url.origin().ascii_serialization());
        let own = provider.and_then(Provider::base_url).and_then(origin);
        origin(&self.base_url).filter(|other| Some(other) != own.as_ref())
    }

    /// What every try of this request sends.
    pub fn wire(&self, request: &Request) -> Wire {
        let Some(api) = self.provider.api() else {
            let (url, headers) = (request.url().to_owned(), request.headers().clone());
            return Wire { url, headers, json: None };
        };
        let (params, mut headers) = (self.provider.params(request), api.headers_to_send(request));
        let json = api.json.then(|| api.json_body(params, &self.key).into());
        if api.json {
            let _ = headers.try_insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        }
        Wire { url: self.url(api, request), headers: self.with_key(headers), json }
    }

    /// Like [`wire`](Self::wire), for a driver that keeps the body and its type apart from the
    /// request.
    pub fn wire_with(&self, request: &Request, body: Bytes, content_type: Option<&[u8]>) -> Wire {
        let mut request = request.clone();
        let is_new = |_: &&[u8]| !body.is_empty() && !request.headers().contains_key(CONTENT_TYPE);
        if let Some(content_type) = content_type.filter(is_new) {
            // Ignore an invalid type, which could not have been sent to the site either.
            let _ = request.add_header(CONTENT_TYPE.as_str(), content_type);
        }
        request.set_body(body);
        self.wire(&request)
    }

    fn url(&self, api: &Api, request: &Request) -> String {
        let mut url = String::with_capacity(self.base_url.len() + 3 * request.url().len() + 128);
        url.push_str(&self.base_url);
        if api.json && !matches!(api.key, Key::Query(_)) {
            return url;
        }
        url.push('?');
        let start = url.len();
        let mut query = form_urlencoded::Serializer::for_suffix(url, start);
        if let Key::Query(param) = &api.key {
            query.append_pair(param, &self.key);
        }
        if api.json {
            return query.finish();
        }
        let params = self.provider.params(request);
        query.append_pair(&api.target, request.url()).extend_pairs(api.own(params));
        for (name, value) in api.added(params).iter().filter(|(name, _)| !params.has(name)) {
            query
                .append_pair(name, &value.as_str().map_or_else(|| value.to_string(), String::from));
        }
        query.extend_pairs(api.switch_to_add(params).map(|switch| (switch, "true")));
        if let Some(field) = api.headers.as_ref().and_then(|headers| headers.field.as_ref()) {
            let headers = joined(request.headers());
            query.extend_pairs(headers.map(|(name, value)| (format!("{field}[{name}]"), value)));
        }
        query.finish()
    }

    /// What a gateway sends for a caller who wrote the API's query and headers itself. Only the
    /// key is added, so it is for a provider that [`is_plain`](Provider::is_plain).
    pub fn relay(&self, query: &str, headers: HeaderMap) -> Wire {
        let mut url = String::with_capacity(self.base_url.len() + query.len() + 128);
        url.extend([&self.base_url, "?"]);
        if let Some(Key::Query(param)) = self.provider.api().map(|api| &api.key) {
            url.extend([param, "=", &self.key_in_a_query, "&"]);
        }
        url.push_str(query);
        Wire { url, headers: self.with_key(headers), json: None }
    }

    /// The GET for a link in one of the API's answers. None unless it leads to the API's own
    /// origin, since it carries the key.
    pub(crate) fn follow(&self, link: &str) -> Option<Wire> {
        let base = Url::parse(&self.base_url).ok()?;
        let mut url = base
            .join(link)
            .ok()
            .filter(|url| url.scheme() == base.scheme() && url.origin() == base.origin())?;
        url.set_username(base.username()).and(url.set_password(base.password())).ok()?;
        url.set_fragment(None);
        if let Key::Query(param) = &self.provider.api()?.key
            && !url.query_pairs().any(|(name, _)| name == **param)
        {
            url.query_pairs_mut().append_pair(param, &self.key);
        }
        Some(Wire { url: url.into(), headers: self.with_key(HeaderMap::new()), json: None })
    }

    /// The GET that asks the vendor for the account's usage, and the secrets in it. `read` reads an
    /// environment variable. With a custom base URL, the request goes only to that address.
    pub fn for_the_count(
        &self,
        read: impl Fn(&str) -> Option<String>,
    ) -> Result<(Wire, Secrets), String> {
        let known = self.provider.profile().usage.as_ref().zip(self.provider.api());
        let (usage, api) = known.ok_or("no address is known for the vendor's count")?;
        let read = |variable: &str| {
            let value = read(variable).map(|value| value.trim().to_owned());
            value
                .filter(|value| !value.is_empty())
                .ok_or(format!("asking {} needs {variable}; set it", self.provider))
        };
        let key = usage.key_variable.as_deref().map_or_else(|| Ok(self.key.clone()), read)?;
        let unusable = |_| "the url under [usage] is not usable; write it like \"/account\"";
        let base = Url::parse(&self.base_url).map_err(unusable)?;
        let mut url = base.join(&usage.url).map_err(unusable)?;
        if url.origin() != base.origin() && self.other_address().is_some() {
            let (path, query) = (url.path().to_owned(), url.query().map(str::to_owned));
            url = base;
            url.set_path(&path);
            url.set_query(query.as_deref());
        }
        for (param, variable) in &usage.variables {
            url.query_pairs_mut().append_pair(param, &read(variable)?);
        }
        let (way, mut secrets) = (usage.key.as_ref().unwrap_or(&api.key), self.secrets.clone());
        secrets.add(&key);
        if let Key::Query(param) = way {
            url.query_pairs_mut().append_pair(param, &key);
        }
        let bad_key = "the key has a character that HTTP does not allow";
        let headers = key_header(way, &key, &mut secrets, bad_key)?.into_iter().collect();
        Ok((Wire { url: url.into(), headers, json: None }, secrets))
    }

    fn with_key(&self, mut headers: HeaderMap) -> HeaderMap {
        if let Some((name, value)) = &self.key_header {
            // This fails only if the map is full, and the API then answers that the key is missing.
            let _ = headers.try_insert(name, value.clone());
        }
        headers
    }

    /// An error's text or body with the key blanked out. Some APIs repeat a key that they refuse.
    pub fn redact<'a>(&self, text: &'a [u8]) -> Cow<'a, [u8]> {
        self.secrets.redact(text)
    }

    /// The key and any token in the address, for blanking them in headers, codes and messages.
    pub fn secrets(&self) -> &Secrets {
        &self.secrets
    }
}

impl Request {
    /// The target and the parameters as an API's query, without a key.
    pub fn query(&self) -> String {
        let mut query = form_urlencoded::Serializer::new(String::new());
        query.append_pair("url", self.url()).extend_pairs(self.params()).finish()
    }
}

/// The header that carries the key. None if the key travels in another way. Fails with `bad_key` if
/// HTTP does not allow the value.
fn key_header<E>(
    way: &Key,
    key: &str,
    secrets: &mut Secrets,
    bad_key: E,
) -> Result<Option<(HeaderName, HeaderValue)>, E> {
    let header = match way {
        Key::Query(_) | Key::Field(_) => return Ok(None),
        Key::Header(name) => sensitive(name.as_str(), key.to_owned()),
        Key::Bearer => sensitive("authorization", format!("Bearer {key}")),
        Key::Basic => {
            let (user, password) = key.split_once(':').unwrap_or((key, ""));
            let login = BASE64_STANDARD.encode(format!("{user}:{password}"));
            [password, login.trim_end_matches('=')].iter().for_each(|part| secrets.add(part));
            sensitive("authorization", format!("Basic {login}"))
        }
    };
    header.map(Some).ok_or(bad_key)
}

pub(super) fn parse_base_url(text: &str) -> Result<Url, EndpointError> {
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let url = url.ok_or(EndpointError::BaseUrl("write it like https://api.example.com/v1/"))?;
    if url.query().is_some() || url.fragment().is_some() {
        return Err(EndpointError::BaseUrl("leave out the part from ? or # on"));
    }
    Ok(url)
}

fn sensitive(name: &str, value: String) -> Option<(HeaderName, HeaderValue)> {
    let mut value = HeaderValue::try_from(value).ok()?;
    value.set_sensitive(true);
    Some((name.parse().ok()?, value))
}

impl fmt::Debug for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Endpoint").field("provider", &self.provider).finish_non_exhaustive()
    }
}
