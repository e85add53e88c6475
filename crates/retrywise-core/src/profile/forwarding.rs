//! How a request's headers reach the target, and what of a caller's own request stops at the API.

use http::HeaderMap;
use http::header::{AUTHORIZATION, HeaderName, RANGE};

use super::matcher::GivenParams;
use super::schema::{Api, Forwarding, Key, Word};
use super::{Neutral, Provider};
use crate::types::Request;

impl Provider {
    /// Whether a request is just a query with a `url`, and its answer just the page. Only such
    /// a provider can be sent what a caller has written for it.
    #[doc(hidden)]
    pub fn is_plain(self) -> bool {
        let Some(api) = self.api() else { return true };
        let sets_others = |option| matches!(api.word(option), Some(Word::Sets(_)));
        !api.json
            && api.target == "url"
            && api.defaults.is_empty()
            && api.headers.as_ref().is_none_or(|headers| headers.field.is_none())
            && !Neutral::ALL.into_iter().any(sets_others)
            && self.profile().envelope.is_none()
    }

    /// The query parameter in which an API, or a gateway in front of it, takes its key.
    #[doc(hidden)]
    pub fn key_param(self) -> Option<&'static str> {
        Some(match self.api()? {
            Api { key: Key::Query(param), .. } | Api { key_param: Some(param), .. } => param,
            _ => "apikey",
        })
    }

    /// Whether the API takes its bare key in this header.
    #[doc(hidden)]
    pub fn takes_key_in(self, header: &str) -> bool {
        self.param_in_header(header).is_some_and(|param| Some(param) == self.key_param())
            || matches!(self.api(), Some(Api { key: Key::Header(name), .. }) if name.as_str() == header)
    }

    /// The request as the site will see it, given the headers that its caller sent to the API. The
    /// key and the headers that stop at the API are left out.
    pub(crate) fn for_the_target(
        self,
        request: &Request,
        headers: &HeaderMap,
        forwards_all: bool,
    ) -> Request {
        let Some(api) = self.api() else { return request.clone() };
        let mut plain = request.clone();
        let holds_the_key = |name: &HeaderName| {
            self.takes_key_in(name.as_str())
                || name == AUTHORIZATION && matches!(api.key, Key::Bearer | Key::Basic)
        };
        plain.retain_headers(|_| false);
        for (name, value) in headers.iter().filter(|(name, _)| !holds_the_key(name)) {
            if forwards_all || name == RANGE || self.param_in_header(name.as_str()).is_some() {
                // This cannot fail, since the header came out of a header map.
                let _ = plain.add_header(name.as_str(), value.as_bytes());
            }
        }
        plain.remove_param(self.key_param().unwrap_or_default());
        plain
    }

    /// Removes the parameter that makes the API pass headers on, since `wire` would add it anyway.
    pub(crate) fn remove_forwarding(self, request: &mut Request) {
        let switch = self.api().and_then(|api| api.headers.as_ref()?.switch.as_ref());
        if let Some(switch) = switch.filter(|switch| request.param(switch) == Some("true")) {
            request.remove_param(switch);
        }
    }

    /// Whether the API passes the headers that it gets with this request on to the target.
    #[doc(hidden)]
    pub fn forwards_headers(self, request: &Request) -> bool {
        let params = self.params(request);
        let forwarding = self.api().and_then(|api| api.headers.as_ref());
        forwarding.is_some_and(|Forwarding { switch, unless, field, .. }| match switch {
            Some(switch) => params.is_on(switch) || params.asks_for(unless),
            None => field.is_none(),
        })
    }
}

impl Api {
    /// The parameter that must be turned on for this request's headers to be passed on.
    pub(super) fn switch_to_add(&self, params: GivenParams<'_>) -> Option<&str> {
        let Forwarding { switch, unless, .. } = self.headers.as_ref()?;
        let prefix = self.param_header_prefix.as_ref();
        let is_a_param =
            |name: &str| prefix.is_some_and(|prefix| name.starts_with(prefix.as_str()));
        let has_headers =
            params.request.headers().keys().any(|header| !is_a_param(header.as_str()));
        switch
            .as_deref()
            .filter(|switch| has_headers && !params.has(switch) && !params.asks_for(unless))
    }

    /// The request's headers that are sent to the API as HTTP headers.
    pub(super) fn headers_to_send(&self, request: &Request) -> HeaderMap {
        let forwarding = self.headers.as_ref().filter(|headers| headers.field.is_none());
        if forwarding.is_some_and(|headers| headers.prefix.is_none()) {
            return request.headers().clone();
        }
        let mut headers = HeaderMap::new();
        for (name, value) in request.headers() {
            // The API reads the body too, so it needs to be told what that is.
            let for_api =
                (!self.json && name.as_str().starts_with("content-")).then(|| name.clone());
            for name in forwarding.and_then(|headers| headers.name(name)).into_iter().chain(for_api)
            {
                // This cannot fail: a map holds some 24,000 names, far more than any server takes.
                let _ = headers.try_append(name, value.clone());
            }
        }
        headers
    }
}

impl Forwarding {
    /// The name under which the API takes a header for the target, unless that is too long.
    pub(super) fn name(&self, name: &HeaderName) -> Option<HeaderName> {
        match self.prefix.as_ref().filter(|prefix| !name.as_str().starts_with(prefix.as_str())) {
            Some(prefix) => format!("{}{name}", prefix.as_str()).parse().ok(),
            None => Some(name.clone()),
        }
    }
}
