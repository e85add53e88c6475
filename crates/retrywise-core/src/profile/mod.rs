//! Provider profiles: how each one is called, what it charges, and what its answers mean.
//!
//! A profile is data. `schema` gives its shape; `matcher`, `terms` and `wire` read it; and every
//! other file is one provider's tables.

pub(crate) mod direct;
pub(crate) mod gateway;
mod matcher;
mod options;
pub(crate) mod schema;
mod scrapedo;
mod scraperapi;
mod scrapingbee;
mod terms;
mod wire;
mod zenrows;

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use http::HeaderMap;

pub(crate) use self::options::{Neutral, TIERS};
use self::schema::Profile;
pub use self::terms::{HostKey, Terms};
pub use self::wire::{Endpoint, EndpointError, Wire};
use crate::types::{Reason, Report, Request, RequestError};

/// Who carries a request, and so how it is billed.
#[derive(Clone, Copy)]
pub struct Provider(pub(crate) &'static Profile);

impl Provider {
    /// The ZenRows Fetch and Extract API.
    pub const ZENROWS: Self = Self(&zenrows::PROFILE);
    /// ScraperAPI.
    pub const SCRAPERAPI: Self = Self(&scraperapi::PROFILE);
    /// ScrapingBee's HTML API.
    pub const SCRAPINGBEE: Self = Self(&scrapingbee::PROFILE);
    /// Scrape.do.
    pub const SCRAPEDO: Self = Self(&scrapedo::PROFILE);
    /// The target itself, with or without a proxy.
    pub const DIRECT: Self = Self(&direct::PROFILE);
    /// Every provider.
    pub const ALL: &[Self] =
        &[Self::ZENROWS, Self::SCRAPERAPI, Self::SCRAPINGBEE, Self::SCRAPEDO, Self::DIRECT];

    /// The stable name, such as `zenrows`.
    pub fn name(self) -> &'static str {
        self.0.name
    }

    /// Whether this is a scraping API, as opposed to the target itself.
    #[doc(hidden)]
    pub fn is_api(self) -> bool {
        self.0.api.is_some()
    }

    /// The environment variable that holds an API's key.
    #[doc(hidden)]
    pub fn key_variable(self) -> Option<&'static str> {
        self.0.api.as_ref().map(|api| api.key_variable)
    }

    /// An API's own address.
    #[doc(hidden)]
    pub fn base_url(self) -> Option<&'static str> {
        self.0.api.as_ref().map(|api| api.base_url)
    }

    /// How long an API may work on a try, and charge for it, after its caller has left.
    #[doc(hidden)]
    pub fn own_limit(self) -> Option<Duration> {
        self.0.api.as_ref().map(|api| api.own_limit)
    }

    /// The header in which an answer reports its cost in credits.
    #[doc(hidden)]
    pub fn cost_header(self) -> Option<&'static str> {
        self.0.headers.credits.first().copied()
    }

    /// Whether an answer reports its cost or the plan's slots in this header.
    pub(crate) fn bills_in(self, header: &str) -> bool {
        let schema::Headers { credits, money, slots_limit, slots_remaining, .. } = self.0.headers;
        credits.contains(&header) || [money, slots_limit, slots_remaining].contains(&Some(header))
    }

    /// The id that the provider's support asks for.
    #[doc(hidden)]
    pub fn request_id(self, headers: &HeaderMap) -> Option<&str> {
        headers.get(self.0.headers.request_id?)?.to_str().ok()
    }

    /// The target's URL after redirects, where the provider reports it.
    #[doc(hidden)]
    pub fn final_url(self, headers: &HeaderMap) -> Option<&str> {
        std::str::from_utf8(headers.get(self.0.headers.final_url?)?.as_bytes()).ok()
    }

    /// Turns a request into one for the provider's structured extraction, in this mode.
    #[doc(hidden)]
    pub fn extract(self, request: &mut Request, mode: &str) -> Result<(), RequestError> {
        let missing =
            || RequestError::Params(format!("{self} has no Extract; fetch the page instead"));
        let extract = self.0.extract.as_ref().ok_or_else(missing)?;
        request.set_param(extract.param, mode);
        if !extract.tier_chosen.iter().any(|matcher| matcher.matches(self.params(request))) {
            request.set_param(extract.choose_tier.0, extract.choose_tier.1);
        }
        Ok(())
    }

    /// The request to make as a call of its own, if this one ended in a way that has a fallback.
    #[doc(hidden)]
    pub fn fallback(self, request: &Request, report: &Report) -> Option<Request> {
        let fallback = &self.0.extract.as_ref()?.fallback;
        let code = report.verdict()?.code.as_deref()?;
        let applies = report.reason() == Reason::Permanent
            && fallback.codes.contains(&code)
            && fallback.from.matches(self.params(request));
        applies.then(|| {
            let mut request = request.clone();
            fallback.remove.iter().for_each(|name| request.remove_param(name));
            request.set_param(fallback.add.0, fallback.add.1);
            request
        })
    }

    pub(crate) fn timeout(self) -> Duration {
        self.0.timeout
    }
}

impl PartialEq for Provider {
    fn eq(&self, other: &Self) -> bool {
        self.name() == other.name()
    }
}

impl Eq for Provider {}

impl fmt::Debug for Provider {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl fmt::Display for Provider {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// A name that is no provider's.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("there is no provider {0:?}; choose one of {all:?}", all = Provider::ALL)]
pub struct UnknownProvider(String);

impl FromStr for Provider {
    type Err = UnknownProvider;

    fn from_str(name: &str) -> Result<Self, UnknownProvider> {
        let found = Self::ALL.iter().find(|provider| provider.name().eq_ignore_ascii_case(name));
        found.copied().ok_or_else(|| UnknownProvider(name.to_owned()))
    }
}
