//! What the policy needs to know about a request, and the checks before it is sent.

use std::fmt;

use http::Method;
use smallvec::SmallVec;
use url::{Position, Url};
use xxhash_rust::xxh3::xxh3_64;

use super::Provider;
use super::matcher::Params;
use super::schema::{Adjustment, Conflict, Key, RequestMatcher};
use crate::types::{Identity, Price, Request, RequestError};

/// Stands for a target host in the state. It is the same in every process and release.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize,
)]
#[serde(transparent)]
pub struct HostKey(u64);

impl HostKey {
    /// The key of this host.
    pub fn of(host: &str) -> Self {
        Self(xxh3_64(host.as_bytes()))
    }
}

impl fmt::Display for HostKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

/// What the policy needs to know about a request.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Terms {
    /// The target host.
    pub host: HostKey,
    /// The price tier. Each tier of a host has its own breaker.
    pub tier: u8,
    /// What one charged try can cost.
    pub price: Price,
    pub(crate) method: Method,
    pub(crate) has_idempotency_key: bool,
    pub(crate) extracting: bool,
    /// A successful answer is a page, to which the user's own checks apply.
    pub(crate) expects_a_page: bool,
    /// Any status may be the target's own.
    pub(crate) passes_status: bool,
    /// The target's statuses whose pages the user asked for.
    pub(crate) wanted_statuses: SmallVec<[u16; 8]>,
}

impl Terms {
    /// The terms of work that is not an HTTP request. It is taken as safe to repeat.
    pub(crate) fn of_operation(host: &str, most_credits: u64) -> Self {
        Self {
            host: HostKey::of(host),
            tier: 0,
            price: Price { least: 0, most: most_credits },
            method: Method::GET,
            has_idempotency_key: true,
            extracting: false,
            expects_a_page: true,
            passes_status: false,
            wanted_statuses: SmallVec::new(),
        }
    }
}

impl Provider {
    /// The terms on which this provider would carry the request.
    #[doc(hidden)]
    pub fn terms(self, request: &Request) -> Terms {
        let (profile, params) = (self.0, self.params(request));
        let mut tiers = (0..).zip(profile.tiers);
        let tier = tiers.find(|(_, tier)| tier.when.iter().all(|matcher| matcher.matches(params)));
        let passthrough = profile.passthrough.as_ref();
        let wanted = passthrough.and_then(|through| request.param(through.wanted?));
        let wanted = wanted.into_iter().flat_map(|list| list.split(','));
        let price = tier.map(|(_, tier)| tier.price).unwrap_or_default();
        Terms {
            host: HostKey::of(request.host()),
            tier: tier.map_or(0, |(index, _)| index),
            price: profile.adjustments.iter().fold(price, |price, it| it.apply(price, params)),
            method: request.method().clone(),
            expects_a_page: request.expects_a_page(),
            has_idempotency_key: request.headers().contains_key("idempotency-key"),
            extracting: profile
                .extract
                .as_ref()
                .is_some_and(|it| RequestMatcher::On(it.param).matches(params)),
            passes_status: passthrough.is_some_and(|through| through.all.matches(params)),
            wanted_statuses: wanted.filter_map(|status| status.trim().parse().ok()).collect(),
        }
    }

    /// The identity of what this provider is sent. An API gets the URL as written, and its browser
    /// may act on the fragment. A site gets it in its standard form, and never sees the fragment.
    #[doc(hidden)]
    pub fn identity(self, request: &Request) -> Identity {
        match (!self.is_api()).then(|| Url::parse(request.url())) {
            Some(Ok(url)) => request.identity_with_url(&url[..Position::AfterQuery]),
            _ => request.identity(),
        }
    }

    /// Whether the provider refuses these two parameters together.
    #[doc(hidden)]
    pub fn excludes(self, params: [&(String, String); 2]) -> bool {
        let Ok(mut request) = Request::get("https://example.com/") else { return false };
        params.into_iter().for_each(|(name, value)| request.set_param(name, value));
        let mut exclusions =
            self.0.conflicts.iter().filter(|it| matches!(it, Conflict::Excludes(..)));
        exclusions.any(|conflict| conflict.found_in(self.params(&request)).is_some())
    }

    /// Refuses what the provider is known to refuse, since its refusals count towards a ban.
    pub(crate) fn check(self, request: &Request) -> Result<(), RequestError> {
        let Some(api) = &self.0.api else {
            return request.params().first().map_or(Ok(()), |(name, _)| {
                let problem =
                    format!("{name:?} is a scraping API's parameter, and {self} has none");
                Err(RequestError::Params(problem + "; put a query in the URL itself"))
            });
        };
        if !api.methods.contains(&request.method().as_str()) {
            let (method, accepted) = (request.method().to_string(), api.methods.join(", "));
            return Err(RequestError::Method { method, accepted });
        }
        if let Some(name) = request.headers().keys().find(|it| api.forwarding.name(it).is_none()) {
            let name: String = name.as_str().chars().take(40).collect();
            let problem = format!("the name of the header {name:?} is too long; shorten it");
            return Err(RequestError::Params(problem));
        }
        let (Key::Query(key_param) | Key::Bearer { instead_of: key_param }) = api.key;
        let params = self.params(request);
        let ours =
            ["url", key_param].into_iter().find(|name| params.in_query(name).next().is_some());
        let problem = ours
            .map(|name| format!("{name} is set by the client; leave it out of the parameters"))
            .or_else(|| self.0.conflicts.iter().find_map(|conflict| conflict.found_in(params)));
        problem.map_or(Ok(()), |problem| Err(RequestError::Params(problem)))
    }
}

impl Adjustment {
    fn apply(&self, price: Price, params: Params<'_>) -> Price {
        let Price { least, most } = price;
        match *self {
            Self::Adds(matcher, more) if matcher.matches(params) => {
                Price { least: least + more, most: most + more }
            }
            Self::MayAdd(matcher, more) if matcher.matches(params) => {
                Price { least, most: most + more }
            }
            Self::MayCost(matcher, all) if matcher.matches(params) => {
                Price { least, most: most.max(all) }
            }
            Self::Costs(matcher, own) if matcher.matches(params) => {
                Price { least: least.max(own), most: most + own }
            }
            Self::CappedBy(param, when) if when.iter().all(|matcher| matcher.matches(params)) => {
                // A provider may take 0, or what it cannot read, for no cap at all.
                let read = |cap: &str| cap.parse().ok().filter(|&cap| cap > 0).unwrap_or(u64::MAX);
                let cap = params.values(param).map(read).max().unwrap_or(u64::MAX);
                Price { least: least.min(cap), most: most.min(cap) }
            }
            _ => price,
        }
    }
}

impl Conflict {
    fn found_in(&self, params: Params<'_>) -> Option<String> {
        let first = |among: &[RequestMatcher]| {
            among.iter().copied().find(|matcher| matcher.matches(params))
        };
        match *self {
            Self::Needs(dependents, needed) => {
                let dependent = first(dependents).filter(|_| first(needed).is_none())?;
                let needed: Vec<String> = needed.iter().map(RequestMatcher::to_string).collect();
                Some(format!(
                    "{dependent} needs {}; add that, or leave it out",
                    needed.join(" or ")
                ))
            }
            Self::Excludes(one, others) => {
                let other = first(others).filter(|_| one.matches(params))?;
                Some(format!("{one} cannot go with {other}; leave one of them out"))
            }
        }
    }
}
