//! What the fetches of one client share.

use std::borrow::Cow;
use std::cell::RefCell;
use std::rc::Rc;
use std::time::{Instant, SystemTime, UNIX_EPOCH};

use napi::Result;
use napi::bindgen_prelude::{Buffer, Uint8Array};
use napi_derive::napi;
use retrywise_core::{Endpoint, Policy, Provider, Rules, Time};

use crate::fetch::Fetch;
use crate::input::{Layer, RequestParts};
use crate::invalid;

pub(crate) struct Shared {
    pub(crate) rules: Rules,
    pub(crate) endpoint: Endpoint,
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
#[napi(object)]
pub struct Usage {
    /// Credits charged.
    pub credits: f64,
    /// Credits that may have been charged, on top of those.
    #[napi(js_name = "credits_uncertain")]
    pub credits_uncertain: f64,
    /// Bytes on the wire, both ways.
    pub bytes: f64,
    /// Slots held.
    #[napi(js_name = "in_flight")]
    pub in_flight: u32,
    /// Slots that may be held now.
    pub slots: u32,
    /// Fetches that wait for a slot.
    pub waiting: f64,
}

/// Where a provider is, and where its key usually comes from.
#[napi(object)]
pub struct Api {
    /// Its own address.
    pub base_url: String,
    /// The environment variable for its key.
    pub key_variable: String,
}

/// The scraping API with this name.
#[napi(catch_unwind)]
pub fn api(name: String) -> Result<Api> {
    let provider: Provider = name.parse().map_err(invalid)?;
    let (base_url, key_variable) = provider
        .base_url()
        .zip(provider.key_variable())
        .ok_or_else(|| invalid(format!("{provider} is not a scraping API; use wrapFetch")))?;
    Ok(Api { base_url: base_url.into(), key_variable: key_variable.into() })
}

/// A provider, a policy, and the state that its fetches share.
#[napi]
pub struct Engine(Rc<Shared>);

#[napi]
impl Engine {
    /// Checks the settings. A later layer wins over an earlier one.
    #[napi(constructor, catch_unwind)]
    pub fn new(
        provider: String,
        layers: Vec<Layer>,
        key: Option<String>,
        base_url: Option<String>,
    ) -> Result<Self> {
        let provider: Provider = provider.parse().map_err(invalid)?;
        let mut policy = Policy::default();
        for layer in &layers {
            policy = layer.policy()?.over(policy);
        }
        let rules = Rules::new(provider, &policy).map_err(invalid)?;
        let since_epoch = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        Ok(Self(Rc::new(Shared {
            endpoint: Endpoint::new(provider, key.as_deref(), base_url.as_deref())
                .map_err(invalid)?,
            engine: RefCell::new(retrywise_core::Engine::new(&rules)),
            rules,
            start: Instant::now(),
            time_at_start: Time::at(since_epoch),
        })))
    }

    /// Checks a request and starts its fetch.
    #[napi(catch_unwind)]
    pub fn fetch(&self, id: u32, parts: RequestParts) -> Result<Fetch> {
        let (streamed, fallback) = (parts.streamed, parts.fallback.unwrap_or(false));
        let request = parts.request(&self.0.rules)?;
        let call = self.0.rules.call(&request);
        let call = if streamed { call.with_retries(0) } else { call };
        let fetch = retrywise_core::Fetch::new(call, request).with_fallback(fallback);
        Ok(Fetch::new(Rc::clone(&self.0), id, fetch))
    }

    /// The account at a glance.
    #[napi(catch_unwind)]
    pub fn usage(&self) -> Usage {
        let mut engine = self.0.engine.borrow_mut();
        let usage = engine.usage(self.0.now());
        Usage {
            credits: usage.spent.credits as f64,
            credits_uncertain: usage.spent.credits_uncertain as f64,
            bytes: usage.spent.bytes as f64,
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

    /// The text with the key blanked out, if it holds the key.
    #[napi]
    pub fn redact(&self, text: Uint8Array) -> Option<Buffer> {
        match self.0.endpoint.redact(&text) {
            Cow::Owned(blanked) => Some(blanked.into()),
            Cow::Borrowed(_) => None,
        }
    }

    /// A message without the key, and without the secrets of any URL in it.
    #[napi]
    pub fn blank(&self, message: String) -> String {
        self.0.endpoint.secrets().blank(&message)
    }
}
