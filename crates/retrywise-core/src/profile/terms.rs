//! What the policy needs to know about a request, and the checks before it is sent.

use std::fmt;

use http::Method;
use smallvec::SmallVec;
use xxhash_rust::xxh3::xxh3_64;

use super::Provider;
use super::matcher::{GivenParams, any_of};
use super::schema::{Api, Change, Conflict, Key};
use super::values::Path;
use crate::types::{Price, Request, RequestError};

/// A hash that identifies a target host in the records. It is the same in every process and
/// release.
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
    /// A 2xx is an envelope, with the target's answer inside.
    pub(crate) is_wrapped: bool,
    /// The fields of the envelope that the request asks for, besides the page.
    pub(crate) outputs: Vec<&'static Path>,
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
            is_wrapped: false,
            outputs: Vec::new(),
            wanted_statuses: SmallVec::new(),
        }
    }
}

impl Provider {
    /// The terms on which this provider would carry the request.
    #[doc(hidden)]
    pub fn terms(self, request: &Request) -> Terms {
        let (profile, params) = (self.profile(), self.params(request));
        let mut tiers = (0..).zip(&profile.tiers);
        let tier = tiers.find(|(_, tier)| params.has_all(&tier.when));
        let passthrough = profile.passthrough.as_ref();
        let wanted = passthrough.and_then(|through| request.param(through.wanted.as_ref()?));
        let wanted = wanted.into_iter().flat_map(|list| list.split(','));
        let price = tier.map(|(_, tier)| tier.credits.0).unwrap_or_default();
        let adjustments =
            profile.adjustments.iter().filter(|adjustment| params.has_all(&adjustment.when));
        let is_wrapped =
            profile.envelope.as_ref().is_some_and(|envelope| !params.asks_for(&envelope.unless));
        let outputs = profile.outputs.iter().filter(|(_, when)| is_wrapped && params.has_all(when));
        Terms {
            host: HostKey::of(request.host()),
            tier: tier.map_or(0, |(index, _)| index),
            price: adjustments
                .fold(price, |price, adjustment| adjustment.price.apply(price, params)),
            method: request.method().clone(),
            expects_a_page: request.expects_a_page(),
            has_idempotency_key: request.headers().contains_key("idempotency-key"),
            extracting: profile
                .extract
                .as_ref()
                .is_some_and(|extract| params.is_on(&extract.param)),
            passes_status: passthrough.is_some_and(|through| through.all.matches(params)),
            is_wrapped,
            outputs: outputs.map(|(path, _)| path).collect(),
            wanted_statuses: wanted.filter_map(|status| status.trim().parse().ok()).collect(),
        }
    }

    /// Whether the provider refuses these two parameters together.
    #[doc(hidden)]
    pub fn excludes(self, params: [&(String, String); 2]) -> bool {
        let Ok(mut request) = Request::get("https://example.com/") else { return false };
        params.into_iter().for_each(|(name, value)| request.set_param(name, value));
        let mut exclusions =
            self.profile().conflicts.iter().filter(|conflict| !conflict.excludes.is_empty());
        exclusions.any(|conflict| conflict.found_in(self.params(&request)).is_some())
    }

    /// Refuses what the provider is known to refuse, since its refusals count towards a ban.
    pub(crate) fn check(self, request: &Request, has_a_cap: bool) -> Result<(), RequestError> {
        let Some(api) = self.api() else {
            return request.params().first().map_or(Ok(()), |(name, _)| {
                let problem =
                    format!("{name:?} is a scraping API's parameter, and {self} has none");
                Err(RequestError::Params(problem + "; put a query in the URL itself"))
            });
        };
        if !api.methods.iter().any(|method| method.0 == request.method()) {
            let accepted: Vec<_> = api.methods.iter().map(|method| method.0.as_str()).collect();
            let (method, accepted) = (request.method().to_string(), accepted.join(", "));
            return Err(RequestError::Method { method, accepted });
        }
        let params = self.params(request);
        let key_field = if let Key::Field(field) = &api.key { Some(field.as_str()) } else { None };
        let body_field = api.body.as_ref().map(|body| body.field.as_str());
        let ours = [self.key_param(), key_field, api.method_field.as_deref(), body_field];
        let mut ours = [api.target.as_str()].into_iter().chain(ours.into_iter().flatten());
        let ours = ours.find(|name| params.in_query(name).next().is_some());
        let mut conflicts =
            self.profile().conflicts.iter().filter(|conflict| has_a_cap || !conflict.under_a_cap);
        let problem = ours
            .map(|name| format!("{name} is set by the client; leave it out of the parameters"))
            .or_else(|| Some(format!("{self} {}", api.cannot_carry(params)?)))
            .or_else(|| self.over_a_limit(params))
            .or_else(|| conflicts.find_map(|conflict| conflict.found_in(params)));
        problem.map_or(Ok(()), |problem| Err(RequestError::Params(problem)))
    }

    /// The problem, if a numeric parameter is out of range. A value that is not a number is left
    /// for the API to refuse.
    fn over_a_limit(self, params: GivenParams<'_>) -> Option<String> {
        let (name, [least, most]) =
            self.profile().limits.iter().find(|(name, [least, most])| {
                let mut numbers = params.values(name).filter_map(|value| value.parse::<f64>().ok());
                numbers.any(|number| number < f64::from(*least) || number > f64::from(*most))
            })?;
        Some(format!("{self} takes a {name} from {least} to {most}; give one in that range"))
    }
}

impl Api {
    /// The problem, if the API would drop part of the request and charge for a different page.
    fn cannot_carry(&self, params: GivenParams<'_>) -> Option<String> {
        let (body, mut names) = (params.request.body(), params.request.headers().keys());
        let takes_the_body = match &self.body {
            Some(field) => field.base64 || str::from_utf8(body).is_ok(),
            None => body.is_empty() || !self.json,
        };
        if !takes_the_body {
            return Some("cannot send this body; leave it out, or use another provider".into());
        }
        let Some(forwarding) = &self.headers else {
            let problem = "passes no headers on; leave them out, or use another provider";
            return params.has_headers().then(|| problem.into());
        };
        let name = names.find(|name| forwarding.name(name).is_none())?;
        let name: String = name.as_str().chars().take(40).collect();
        Some(format!("cannot take it: the name of the header {name:?} is too long; shorten it"))
    }
}

impl Change {
    fn apply(&self, Price { least, most }: Price, params: GivenParams<'_>) -> Price {
        let plus = |credits: u64, more: &u32| credits.saturating_add((*more).into());
        // A provider may take 0, or what it cannot read, for no cap at all.
        let read = |cap: &str| cap.parse::<u64>().ok().filter(|&cap| cap > 0);
        match self {
            Self::Adds(more) => Price { least: plus(least, more), most: plus(most, more) },
            Self::MayAdd(more) => Price { least, most: plus(most, more) },
            Self::MayCost(all) => Price { least, most: most.max((*all).into()) },
            Self::Costs(own) => Price { least: least.max((*own).into()), most: plus(most, own) },
            Self::CappedBy(param) => {
                let caps = params.values(param).map(|cap| read(cap).unwrap_or(u64::MAX));
                let cap = caps.max().unwrap_or(u64::MAX);
                Price { least: least.min(cap), most: most.min(cap) }
            }
            Self::UpTo(param) => {
                let budgets = params.values(param).filter_map(read);
                Price {
                    least,
                    most: budgets.map(|budget| budget.min(u32::MAX.into())).fold(most, u64::max),
                }
            }
        }
    }
}

impl Conflict {
    fn found_in(&self, params: GivenParams<'_>) -> Option<String> {
        let given = self.given.iter().find(|matcher| matcher.matches(params))?;
        let when = if self.under_a_cap { " under a spend cap" } else { "" };
        let fix = |usual| self.advice.as_ref().map_or(usual, |advice| &*advice.0);
        if let Some(other) = self.excludes.iter().find(|matcher| matcher.matches(params)) {
            let fix = fix("leave one of them out");
            return Some(format!("{given} cannot go with {other}{when}; {fix}"));
        }
        let is_met =
            self.needs.is_empty() || self.needs.iter().any(|matcher| matcher.matches(params));
        let fix = fix("add that, or leave it out");
        (!is_met).then(|| format!("{given} needs {}{when}; {fix}", any_of(&self.needs)))
    }
}
