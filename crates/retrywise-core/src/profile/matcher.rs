//! Reads what a request asks for, as its provider will read it.

use std::fmt;

use public_suffix::{DEFAULT_PROVIDER, EffectiveTLDProvider};

use super::Provider;
use super::schema::{ParamSyntax, RequestMatcher};
use crate::types::Request;

/// A request's parameters, in each of the ways in which its provider takes them.
#[derive(Clone, Copy)]
pub(super) struct Params<'a> {
    pub(super) request: &'a Request,
    syntax: ParamSyntax,
}

impl Provider {
    pub(super) fn params(self, request: &Request) -> Params<'_> {
        Params { request, syntax: self.param_syntax() }
    }

    /// The parameter that a header stands for, if the API takes parameters in headers.
    #[doc(hidden)]
    pub fn param_in_header(self, header: &str) -> Option<&str> {
        header.strip_prefix(self.param_syntax().header_prefix?)
    }

    fn param_syntax(self) -> ParamSyntax {
        self.0.api.as_ref().map_or(ParamSyntax::QUERY, |api| api.params)
    }
}

impl<'a> Params<'a> {
    /// Every value that a parameter is given. There is no telling which of several counts, so
    /// whatever reads them assumes the dearest.
    pub(super) fn values(self, name: &'a str) -> impl Iterator<Item = &'a str> {
        let in_headers = self.syntax.header_prefix.into_iter().flat_map(move |prefix| {
            let headers = self.request.headers().iter();
            headers.filter(move |(header, _)| header.as_str().strip_prefix(prefix) == Some(name))
        });
        let in_headers = in_headers.filter_map(|(_, value)| value.to_str().ok());
        self.in_query(name).chain(in_headers.map(str::trim))
    }

    pub(super) fn in_query(self, name: &'a str) -> impl Iterator<Item = &'a str> {
        let is_it = move |given: &str| match self.syntax.ignores_case {
            true => given.eq_ignore_ascii_case(name),
            false => given == name,
        };
        let params = self.request.params().iter().filter(move |(given, _)| is_it(given));
        params.map(|(_, value)| value.as_str())
    }

    pub(super) fn has(self, name: &'a str) -> bool {
        self.values(name).next().is_some()
    }
}

impl RequestMatcher {
    pub(super) fn matches(self, params: Params<'_>) -> bool {
        let is_off = |value: &str| value == "0" || value.eq_ignore_ascii_case("false");
        match self {
            Self::On(name) => params.values(name).any(|it| !it.is_empty() && !is_off(it)),
            Self::Is(name, wanted) => params.values(name).any(|it| it.eq_ignore_ascii_case(wanted)),
            Self::NotOff(name) => !params.has(name) || !params.values(name).all(is_off),
            Self::Method(method) => params.request.method() == method,
            Self::Site(names) => site(params.request.host()).is_some_and(|it| names.contains(&it)),
            Self::Any(choices) => choices.iter().any(|matcher| matcher.matches(params)),
        }
    }
}

impl fmt::Display for RequestMatcher {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::On(name) | Self::NotOff(name) => f.write_str(name),
            Self::Is(name, value) => write!(f, "{name}={value}"),
            Self::Method(method) => write!(f, "the method {method}"),
            Self::Site(names) => write!(f, "a page of {}", names.join(" or ")),
            Self::Any(choices) => {
                f.write_str(&choices.iter().map(Self::to_string).collect::<Vec<_>>().join(" or "))
            }
        }
    }
}

/// The label before a host's public suffix: `amazon` in `www.amazon.co.uk`.
fn site(host: &str) -> Option<&str> {
    let name = host.split(':').next()?.trim_end_matches('.');
    DEFAULT_PROVIDER.effective_tld_plus_one(name).ok()?.split('.').next()
}
