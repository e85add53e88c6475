//! What the fetches of one client share.

use std::borrow::Cow;
use std::cell::RefCell;
use std::fs::File;
use std::rc::Rc;
use std::time::{Instant, SystemTime, UNIX_EPOCH};

use napi::Result;
use napi::bindgen_prelude::{Buffer, Uint8Array};
use napi_derive::napi;
use retrywise_cache::Cache;
use retrywise_core::{Cookies, Endpoint, Money, Policy, Provider, Rules, Scope, Time};

use crate::accounts::{self, Access, Address};
use crate::fetch::Fetch;
use crate::input::{Layer, RequestParts};
use crate::invalid;

pub(crate) struct Shared {
    pub(crate) rules: Rules,
    /// In the order of the rules' accounts.
    pub(crate) endpoints: Vec<Endpoint>,
    pub(crate) cache: Option<(Cache, Scope)>,
    /// A waiting fetch is woken by the id that JavaScript gave it.
    pub(crate) engine: RefCell<retrywise_core::Engine<u32>>,
    start: Instant,
    time_at_start: Time,
}

impl Shared {
    /// Never steps back when the system's clock is set.
    pub(crate) fn now(&self) -> Time {
        self.time_at_start + self.start.elapsed()
    }
}

/// What a client has spent, and what it is doing now.
#[napi(object, use_nullable = true)]
pub struct Usage {
    /// Credits charged.
    pub credits: f64,
    /// Credits that may have been charged, on top of those.
    #[napi(js_name = "credits_uncertain")]
    pub credits_uncertain: f64,
    /// Bytes on the wire, both ways.
    pub bytes: f64,
    /// What all that comes to in money, if there is a price.
    pub cost: Option<String>,
    /// Slots held.
    #[napi(js_name = "in_flight")]
    pub in_flight: u32,
    /// Slots that may be held now.
    pub slots: u32,
    /// Fetches that wait for a slot.
    pub waiting: f64,
}

fn find(name_or_path: &str) -> Result<Provider> {
    Provider::find(name_or_path, |path| File::open(path)).map_err(invalid)
}

/// The environment variable for the key of the scraping API with this name, or in this file.
#[napi(catch_unwind)]
pub fn key_variable(name: String) -> Result<String> {
    let provider = find(&name)?;
    let variable = provider.key_variable().map(String::from);
    variable.ok_or_else(|| invalid(format!("{provider} is not a scraping API; use wrapFetch")))
}

/// A provider, a policy, and the state that its fetches share.
#[napi]
pub struct Engine(pub(crate) Rc<Shared>);

#[napi]
impl Engine {
    /// Checks the settings. A later layer wins over an earlier one.
    #[napi(constructor, catch_unwind)]
    pub fn new(provider: String, layers: Vec<Layer>, access: Option<Access>) -> Result<Self> {
        let provider = find(&provider)?;
        let mut policy = Policy::default();
        for layer in &layers {
            policy = layer.policy()?.over(policy);
        }
        let rules = Rules::new(provider, &policy).map_err(invalid)?;
        let since_epoch = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        let cookies = if access.is_some() { Cookies::Given } else { Cookies::Hidden };
        let endpoints = accounts::endpoints(&rules, access)?;
        Ok(Self(Rc::new(Shared {
            cache: Cache::of(&rules)
                .map(|cache| (cache, Scope::of(&endpoints).with_cookies(cookies))),
            endpoints,
            engine: RefCell::new(retrywise_core::Engine::new(&rules)),
            rules,
            start: Instant::now(),
            time_at_start: Time::at(since_epoch),
        })))
    }

    /// Checks a request and starts its fetch.
    #[napi(catch_unwind)]
    pub fn fetch(&self, id: u32, parts: RequestParts) -> Result<Fetch> {
        Ok(Fetch::new(Rc::clone(&self.0), id, parts.fetch(&self.0.rules)?))
    }

    /// The accounts at APIs, in the policy's order.
    #[napi(catch_unwind)]
    pub fn addresses(&self) -> Vec<Address> {
        self.0.endpoints.iter().filter(|it| it.provider().is_api()).map(Address::from).collect()
    }

    /// Where the key of each provider file goes, the first time that this process uses it.
    #[napi(catch_unwind)]
    pub fn announcements(&self, has_its_own_key: bool) -> Vec<String> {
        self.0.rules.announcements(&self.0.endpoints, has_its_own_key)
    }

    /// The accounts at a glance.
    #[napi(catch_unwind)]
    pub fn usage(&self) -> Usage {
        let mut engine = self.0.engine.borrow_mut();
        let usage = engine.usage(self.0.now());
        Usage {
            credits: usage.spent.credits as f64,
            credits_uncertain: usage.spent.credits_uncertain as f64,
            bytes: usage.spent.bytes as f64,
            cost: usage.money.map(Money::exact),
            in_flight: usage.in_flight,
            slots: usage.slots,
            waiting: engine.queue().waiting() as f64,
        }
    }

    /// The largest answer after decompression.
    #[napi(getter)]
    pub fn max_answer_bytes(&self) -> f64 {
        self.0.rules.max_answer_bytes() as f64
    }

    /// Whether the policy names a cache.
    #[napi(getter)]
    pub fn has_cache(&self) -> bool {
        self.0.cache.is_some()
    }

    /// Whether nothing may be sent.
    #[napi(getter)]
    pub fn is_offline(&self) -> bool {
        self.0.rules.is_offline()
    }

    /// A warning, once the cache has failed, and only once.
    #[napi(catch_unwind)]
    pub fn cache_problem(&self) -> Option<String> {
        self.0.cache.as_ref()?.0.take_problem()
    }

    /// The text with every key blanked out, if it holds one.
    #[napi]
    pub fn redact(&self, text: Uint8Array) -> Option<Buffer> {
        let mut blanked: Option<Vec<u8>> = None;
        for endpoint in &self.0.endpoints {
            if let Cow::Owned(changed) = endpoint.redact(blanked.as_deref().unwrap_or(&text[..])) {
                blanked = Some(changed);
            }
        }
        blanked.map(Buffer::from)
    }

    /// A message without the keys, and without the secrets of any URL in it.
    #[napi]
    pub fn blank(&self, message: String) -> String {
        self.0.endpoints.iter().fold(message, |message, it| it.secrets().blank(&message))
    }
}
