//! Provider profiles: how each one is called, what it charges, and what its answers mean.
//!
//! A profile is a TOML file, and the built-in ones are in `files/`. `schema` and `values` give its
//! shape; `file` and `check` read it; and the other modules apply it to a request.

mod builtin;
mod check;
mod fields;
mod file;
mod forwarding;
pub(crate) mod json;
mod matcher;
mod options;
pub(crate) mod schema;
mod secrets;
mod terms;
mod usage;
pub(crate) mod values;
mod wire;

use std::str::FromStr;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use std::{fmt, ptr};

use http::HeaderMap;

use self::builtin::BUILT_IN;
pub(crate) use self::builtin::gateway_rows;
pub use self::file::ProviderError;
use self::file::ProviderFile;
pub(crate) use self::options::{Neutral, TIERS};
use self::schema::{Api, Profile, Reporting};
pub use self::terms::{HostKey, Terms};
pub use self::usage::Balance;
pub use self::wire::{Endpoint, EndpointError, Wire};
use crate::types::{Identity, Reason, Report, Request, RequestError};

/// Who carries a request, and so how it is billed.
///
/// A provider read from a file equals a built-in provider only if the file says exactly the same.
#[derive(Clone, Copy)]
pub struct Provider(Origin);

#[derive(Clone, Copy)]
enum Origin {
    BuiltIn(usize),
    File(&'static ProviderFile),
}

impl Provider {
    /// The ZenRows Fetch and Extract API.
    pub const ZENROWS: Self = Self(Origin::BuiltIn(0));
    /// ScraperAPI.
    pub const SCRAPERAPI: Self = Self(Origin::BuiltIn(1));
    /// ScrapingBee's HTML API.
    pub const SCRAPINGBEE: Self = Self(Origin::BuiltIn(2));
    /// Scrape.do.
    pub const SCRAPEDO: Self = Self(Origin::BuiltIn(3));
    /// Zyte API.
    pub const ZYTE: Self = Self(Origin::BuiltIn(4));
    /// Scrapfly's Web Scraping API.
    pub const SCRAPFLY: Self = Self(Origin::BuiltIn(5));
    /// Firecrawl's scrape endpoint.
    pub const FIRECRAWL: Self = Self(Origin::BuiltIn(6));
    /// Bright Data's Web Unlocker API.
    pub const BRIGHTDATA: Self = Self(Origin::BuiltIn(7));
    /// The target itself, with or without a proxy.
    pub const DIRECT: Self = Self(Origin::BuiltIn(8));
    /// Every built-in provider.
    pub const ALL: &[Self] = &[
        Self::ZENROWS,
        Self::SCRAPERAPI,
        Self::SCRAPINGBEE,
        Self::SCRAPEDO,
        Self::ZYTE,
        Self::SCRAPFLY,
        Self::FIRECRAWL,
        Self::BRIGHTDATA,
        Self::DIRECT,
    ];

    /// The stable name, such as `zenrows`.
    pub fn name(self) -> &'static str {
        match self.0 {
            Origin::BuiltIn(at) => BUILT_IN[at].name,
            Origin::File(file) => &file.profile.name,
        }
    }

    /// Whether this is a scraping API, as opposed to the target itself.
    #[doc(hidden)]
    pub fn is_api(self) -> bool {
        self.key_variable().is_some()
    }

    /// Whether this provider takes the same parameters as `other`, as an edited copy of its file
    /// does.
    #[doc(hidden)]
    pub fn speaks_like(self, other: Self) -> bool {
        self.name() == other.name()
    }

    /// The environment variable that holds an API's key.
    #[doc(hidden)]
    pub fn key_variable(self) -> Option<&'static str> {
        match self.0 {
            Origin::BuiltIn(at) => BUILT_IN[at].key_variable,
            Origin::File(_) => Some(&self.api()?.key_variable),
        }
    }

    /// An API's own address.
    #[doc(hidden)]
    pub fn base_url(self) -> Option<&'static str> {
        Some(&self.api()?.url)
    }

    /// How long an API may work on a try, and charge for it, after its caller has left.
    #[doc(hidden)]
    pub fn own_limit(self) -> Option<Duration> {
        Some(self.api()?.own_limit.0)
    }

    /// The header in which an answer reports its cost in credits.
    #[doc(hidden)]
    pub fn cost_header(self) -> Option<&'static str> {
        Some(self.profile().answer.credits.first()?.as_str())
    }

    /// Whether an answer reports its cost or the plan's slots in this header.
    pub(crate) fn bills_in(self, header: &str) -> bool {
        let Reporting { credits, money, slots_limit, slots_remaining, .. } = &self.profile().answer;
        let others = [money, slots_limit, slots_remaining].into_iter().flatten();
        credits.iter().chain(others).any(|name| name.as_str() == header)
    }

    /// The id that the provider's support asks for.
    #[doc(hidden)]
    pub fn request_id(self, headers: &HeaderMap) -> Option<&str> {
        self.profile().answer.request_id.as_ref()?.text_in(headers)
    }

    /// The target's URL after redirects, where the provider reports it in a header.
    #[doc(hidden)]
    pub fn final_url(self, headers: &HeaderMap) -> Option<&str> {
        self.profile().answer.final_url.as_ref()?.text_in(headers)
    }

    /// Turns a request into one for the provider's structured extraction, in this mode.
    #[doc(hidden)]
    pub fn extract(self, request: &mut Request, mode: &str) -> Result<(), RequestError> {
        let missing =
            || RequestError::Params(format!("{self} has no Extract; fetch the page instead"));
        let extract = self.profile().extract.as_ref().ok_or_else(missing)?;
        request.set_param(&extract.param, mode);
        if !extract.tier_chosen.matches(self.params(request)) {
            request.set_param(&extract.choose_tier.0, &extract.choose_tier.1);
        }
        Ok(())
    }

    /// The request to make as a call of its own, if this one ended in a way that has a fallback.
    #[doc(hidden)]
    pub fn fallback(self, request: &Request, report: &Report) -> Option<Request> {
        let fallback = &self.profile().extract.as_ref()?.fallback;
        let code = report.verdict()?.code.as_ref()?;
        let applies = report.reason() == Reason::Permanent
            && fallback.codes.contains(code)
            && fallback.from.matches(self.params(request));
        applies.then(|| {
            let mut request = request.clone();
            fallback.remove.iter().for_each(|name| request.remove_param(name));
            request.set_param(&fallback.add.0, &fallback.add.1);
            request
        })
    }

    pub(crate) fn timeout(self) -> Duration {
        self.profile().timeout.0
    }

    pub(crate) fn profile(self) -> &'static Profile {
        match self.0 {
            Origin::BuiltIn(at) => BUILT_IN[at].profile(),
            Origin::File(file) => file.profile,
        }
    }

    fn api(self) -> Option<&'static Api> {
        self.profile().api.as_ref()
    }

    fn file(self) -> Option<&'static ProviderFile> {
        match self.0 {
            Origin::BuiltIn(_) => None,
            Origin::File(file) => Some(file),
        }
    }

    /// The scope that keeps a provider file's cached pages apart from every other provider's.
    pub(crate) fn cache_scope(self) -> Option<Identity> {
        self.file()?.scope
    }

    /// Whether this is a user's provider file, and the user has not yet been told where it sends
    /// the key.
    pub(crate) fn is_unannounced(self) -> bool {
        self.is_api() && self.file().is_some_and(|file| !file.is_announced.load(Relaxed))
    }

    pub(crate) fn set_announced(self) {
        self.file().inspect(|file| file.is_announced.store(true, Relaxed));
    }
}

impl PartialEq for Provider {
    fn eq(&self, other: &Self) -> bool {
        self.speaks_like(*other) && ptr::eq(self.profile(), other.profile())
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

/// A name that is no built-in provider's.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "there is no provider {0:?}; choose one of {all:?}, or a provider file such as mine.toml",
    all = Provider::ALL
)]
pub struct UnknownProvider(String);

impl FromStr for Provider {
    type Err = UnknownProvider;

    fn from_str(name: &str) -> Result<Self, UnknownProvider> {
        let found = Self::ALL.iter().find(|provider| provider.name().eq_ignore_ascii_case(name));
        found.copied().ok_or_else(|| UnknownProvider(name.to_owned()))
    }
}
