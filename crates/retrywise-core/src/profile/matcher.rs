//! Reads what a request asks for, as its provider will read it.

use std::fmt;

use http::header::CONTENT_TYPE;
use public_suffix::{DEFAULT_PROVIDER, EffectiveTLDProvider};

use super::Provider;
use super::json::Json;
use super::values::is_a_word;
use crate::types::Request;

/// Something that a request asks for.
#[derive(serde::Deserialize)]
#[serde(try_from = "String")]
pub(crate) enum RequestMatcher {
    /// `name`: the parameter is given, and is not plainly false.
    On(String),
    /// `name=value`
    Is(String, String),
    /// `name~json,links`: the parameter is a list with one of these, alone or as an item's `type`.
    Lists(String, Vec<String>),
    /// `name[*]`: a parameter such as `name[main]` is given.
    Keyed(String),
    /// `name!=false`: the parameter is on by default, and was not plainly turned off.
    NotOff(String),
    /// `method:POST`
    Method(String),
    /// `site:amazon,ebay`, in any country: that covers `www.amazon.co.uk`.
    Site(Vec<String>),
    /// `ext:png,zip`: the URL's path has one of these endings.
    Extension(Vec<String>),
    /// `has:headers`, for the target.
    HasHeaders,
    /// `one | other`
    Any(Vec<RequestMatcher>),
}

/// A request's parameters, in each of the ways in which its provider takes them.
#[derive(Clone, Copy)]
pub(super) struct GivenParams<'a> {
    pub(super) request: &'a Request,
    ignores_case: bool,
    header_prefix: Option<&'static str>,
}

impl Provider {
    pub(super) fn params(self, request: &Request) -> GivenParams<'_> {
        let ignores_case = self.api().is_some_and(|api| api.ignores_case);
        GivenParams { request, ignores_case, header_prefix: self.param_header_prefix() }
    }

    /// The parameter that a header stands for, if the API takes parameters in headers.
    #[doc(hidden)]
    pub fn param_in_header(self, header: &str) -> Option<&str> {
        header.strip_prefix(self.param_header_prefix()?)
    }

    fn param_header_prefix(self) -> Option<&'static str> {
        Some(self.api()?.param_header_prefix.as_ref()?.as_str())
    }
}

impl<'a> GivenParams<'a> {
    /// Every value that a parameter is given. There is no telling which of several counts, so
    /// whatever reads them assumes the dearest.
    pub(super) fn values(self, name: &'a str) -> impl Iterator<Item = &'a str> {
        let in_headers = self.header_prefix.into_iter().flat_map(move |prefix| {
            let headers = self.request.headers().iter();
            headers.filter(move |(header, _)| header.as_str().strip_prefix(prefix) == Some(name))
        });
        let in_headers = in_headers.filter_map(|(_, value)| value.to_str().ok());
        self.in_query(name).chain(in_headers.map(str::trim)).chain(self.nested(name))
    }

    /// The value at a path such as `parsers.0.maxPages`, within a parameter that is JSON.
    fn nested(self, path: &'a str) -> Option<&'a str> {
        let (name, steps) = path.split_once('.')?;
        steps.split('.').try_fold(Json(self.request.param(name)?), Json::get).map(Json::word)
    }

    fn lists(self, name: &'a str, wanted: &[String]) -> bool {
        let mut is_listed = false;
        for list in self.values(name) {
            Json(list).for_each(|_, item| {
                let kind = item.get("type").unwrap_or(item).word();
                is_listed |= wanted.iter().any(|word| word == kind);
            });
        }
        is_listed
    }

    fn has_keyed(self, name: &str) -> bool {
        let mut params = self.request.params().iter();
        params.any(|(given, _)| given.strip_prefix(name).is_some_and(|key| key.starts_with('[')))
    }

    pub(super) fn in_query(self, name: &'a str) -> impl Iterator<Item = &'a str> {
        let is_it = move |given: &str| match self.ignores_case {
            true => given.eq_ignore_ascii_case(name),
            false => given == name,
        };
        let params = self.request.params().iter().filter(move |(given, _)| is_it(given));
        params.map(|(_, value)| value.as_str())
    }

    pub(super) fn has(self, name: &'a str) -> bool {
        self.values(name).next().is_some()
    }

    pub(super) fn is_on(self, name: &'a str) -> bool {
        self.values(name).any(|value| !value.is_empty() && !is_off(value))
    }

    pub(super) fn is_not_off(self, name: &'a str) -> bool {
        !self.has(name) || !self.values(name).all(is_off)
    }

    /// Whether the request has headers for the site. `Content-Type` belongs to the body, so it does
    /// not count.
    pub(super) fn has_headers(self) -> bool {
        self.request.headers().keys().any(|name| name != CONTENT_TYPE)
    }

    pub(super) fn has_all(self, matchers: &[RequestMatcher]) -> bool {
        matchers.iter().all(|matcher| matcher.matches(self))
    }

    pub(super) fn asks_for(self, matcher: &Option<RequestMatcher>) -> bool {
        matcher.as_ref().is_some_and(|matcher| matcher.matches(self))
    }
}

fn is_off(value: &str) -> bool {
    value == "0" || value.eq_ignore_ascii_case("false")
}

impl RequestMatcher {
    pub(super) fn matches(&self, params: GivenParams<'_>) -> bool {
        match self {
            Self::On(name) => params.is_on(name),
            Self::Is(name, wanted) => {
                params.values(name).any(|value| value.eq_ignore_ascii_case(wanted))
            }
            Self::Lists(name, wanted) => params.lists(name, wanted),
            Self::Keyed(name) => params.has_keyed(name),
            Self::NotOff(name) => params.is_not_off(name),
            Self::Method(method) => params.request.method() == method.as_str(),
            Self::Site(names) => site(params.request.host())
                .is_some_and(|site| names.iter().any(|name| name == site)),
            Self::Extension(endings) => extension(params.request.url()).is_some_and(|ending| {
                endings.iter().any(|listed| listed.eq_ignore_ascii_case(ending))
            }),
            Self::HasHeaders => params.has_headers(),
            Self::Any(choices) => choices.iter().any(|matcher| matcher.matches(params)),
        }
    }
}

impl TryFrom<String> for RequestMatcher {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let word = |part: &str| match part.trim() {
            word if is_a_word(word, "-_.[]") => Ok(word.to_owned()),
            _ => Err(format!(
                "{text:?} is not a condition; write it like \"render\", \"mode=auto\", \
                 \"render!=false\", \"method:POST\", \"site:amazon,ebay\", \"ext:png\" or \"has:headers\""
            )),
        };
        let text = text.trim();
        Ok(if text.contains('|') {
            Self::Any(
                text.split('|').map(String::from).map(Self::try_from).collect::<Result<_, _>>()?,
            )
        } else if let Some(name) = text.strip_suffix("!=false") {
            Self::NotOff(word(name)?)
        } else if let Some((name, value)) = text.split_once('=') {
            Self::Is(word(name)?, word(value)?)
        } else if let Some((name, items)) = text.split_once('~') {
            Self::Lists(word(name)?, items.split(',').map(word).collect::<Result<_, _>>()?)
        } else if let Some(name) = text.strip_suffix("[*]") {
            Self::Keyed(word(name)?)
        } else if let Some(method) = text.strip_prefix("method:") {
            Self::Method(word(method)?.to_ascii_uppercase())
        } else if let Some(sites) = text.strip_prefix("site:") {
            Self::Site(sites.to_ascii_lowercase().split(',').map(word).collect::<Result<_, _>>()?)
        } else if let Some(endings) = text.strip_prefix("ext:") {
            Self::Extension(endings.split(',').map(word).collect::<Result<_, _>>()?)
        } else if text == "has:headers" {
            Self::HasHeaders
        } else {
            Self::On(word(text)?)
        })
    }
}

impl fmt::Display for RequestMatcher {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::On(name) | Self::NotOff(name) | Self::Keyed(name) => f.write_str(name),
            Self::Is(name, value) => write!(f, "{name}={value}"),
            Self::Lists(name, items) => write!(f, "{} in {name}", items.join(" or ")),
            Self::Method(method) => write!(f, "the method {method}"),
            Self::Site(names) => write!(f, "a page of {}", names.join(" or ")),
            Self::Extension(endings) => write!(f, "a file of type {}", endings.join(" or ")),
            Self::HasHeaders => f.write_str("headers"),
            Self::Any(choices) => f.write_str(&any_of(choices)),
        }
    }
}

pub(super) fn any_of(choices: &[RequestMatcher]) -> String {
    choices.iter().map(RequestMatcher::to_string).collect::<Vec<_>>().join(" or ")
}

fn extension(url: &str) -> Option<&str> {
    let path = url.split(['?', '#']).next()?.splitn(4, '/').nth(3)?;
    Some(path.rsplit_once('.')?.1)
}

/// The label before a host's public suffix: `amazon` in `www.amazon.co.uk`.
fn site(host: &str) -> Option<&str> {
    let name = host.split(':').next()?.trim_end_matches('.');
    DEFAULT_PROVIDER.effective_tld_plus_one(name).ok()?.split('.').next()
}
