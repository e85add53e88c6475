//! What the calls of one client share.

use std::borrow::Cow;
use std::cell::RefCell;
use std::rc::Rc;
use std::time::{Instant, SystemTime, UNIX_EPOCH};

use napi::Result;
use napi::bindgen_prelude::{Buffer, Uint8Array};
use napi_derive::napi;
use retrywise_core::{Endpoint, Engine, Fetch, Policy, Provider, Rules, Time};

use crate::call::Call;
use crate::input::{Layer, Order};
use crate::invalid;

pub(crate) struct Shared {
    pub(crate) rules: Rules,
    pub(crate) endpoint: Endpoint,
    /// A waiting call is woken by the id that JavaScript gave it.
    pub(crate) engine: RefCell<Engine<u32>>,
    start: Instant,
    time_at_start: Time,
}

impl Shared {
    /// Never steps back when the system's clock is set.
    pub(crate) fn now(&self) -> Time {
        self.time_at_start + self.start.elapsed()
    }
}

/// A provider, a policy, and the state that its calls share.
#[napi]
pub struct Gate(Rc<Shared>);

#[napi]
impl Gate {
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
            engine: RefCell::new(Engine::new(&rules)),
            rules,
            start: Instant::now(),
            time_at_start: Time::at(since_epoch),
        })))
    }

    /// Checks a request and starts its call.
    #[napi(catch_unwind)]
    pub fn call(&self, id: u32, order: Order, fallback: bool) -> Result<Call> {
        let streamed = order.streamed;
        let request = order.request(self.0.rules.provider())?;
        self.0.rules.check(&request).map_err(invalid)?;
        let call = self.0.rules.call(&request);
        let call = if streamed { call.with_retries(0) } else { call };
        Ok(Call::new(Rc::clone(&self.0), id, Fetch::new(call, request).with_fallback(fallback)))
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
}
