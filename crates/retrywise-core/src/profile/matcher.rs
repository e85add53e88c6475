//! Reads what a request asks for.

use std::fmt;

use super::schema::RequestMatcher;
use crate::types::Request;

impl RequestMatcher {
    pub(super) fn matches(self, request: &Request) -> bool {
        let is_off = |value: &str| value == "0" || value.eq_ignore_ascii_case("false");
        match self {
            Self::On(name) => request.param(name).is_some_and(|it| !it.is_empty() && !is_off(it)),
            Self::Is(name, wanted) => {
                request.param(name).is_some_and(|value| value.eq_ignore_ascii_case(wanted))
            }
            Self::NotOff(name) => !request.param(name).is_some_and(is_off),
            Self::Site(names) => site(request.host()).is_some_and(|name| names.contains(&name)),
            Self::Any(choices) => choices.iter().any(|matcher| matcher.matches(request)),
        }
    }
}

impl fmt::Display for RequestMatcher {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::On(name) | Self::NotOff(name) => f.write_str(name),
            Self::Is(name, value) => write!(f, "{name}={value}"),
            Self::Site(names) => write!(f, "a page of {}", names.join(" or ")),
            Self::Any(choices) => {
                f.write_str(&choices.iter().map(Self::to_string).collect::<Vec<_>>().join(" or "))
            }
        }
    }
}

/// The label before a host's ending, which may be one like `.de`, `.co.uk` or `.com.au`.
fn site(host: &str) -> Option<&str> {
    let name = host.split(':').next()?.trim_end_matches('.');
    name.rsplit('.').skip(1).find(|label| !matches!(*label, "co" | "com"))
}
