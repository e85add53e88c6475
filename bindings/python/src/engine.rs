//! What one client's fetches share.

use std::borrow::Cow;
use std::process;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Instant, SystemTime, UNIX_EPOCH};

use pyo3::prelude::*;
use retrywise_core::{
    Call, Endpoint, Patience, Request, RequestError, Rules, Time, parse_duration,
};

use crate::fetch::Fetch;
use crate::policy::Policy;
use crate::{bad_policy, bad_request};

/// A Python callable that wakes one waiting fetch.
pub(crate) type Waker = Arc<Py<PyAny>>;

#[pyclass(frozen, module = "retrywise._core")]
pub(crate) struct Engine {
    pub(crate) rules: Rules,
    pub(crate) endpoint: Endpoint,
    started: (Instant, Time),
    pub(crate) patience: Patience,
    shared: Mutex<Shared>,
}

pub(crate) struct Shared {
    pub(crate) engine: retrywise_core::Engine<Waker>,
    pub(crate) process: u32,
}

impl Engine {
    /// The time of day at the start, advanced by the monotonic clock.
    pub(crate) fn now(&self) -> Time {
        self.started.1 + self.started.0.elapsed()
    }

    /// No Python code runs while this is held, so the GIL keeps a fork from inheriting it locked.
    pub(crate) fn lock(&self) -> MutexGuard<'_, Shared> {
        let mut shared = self.shared.lock().unwrap_or_else(PoisonError::into_inner);
        let process = process::id();
        if shared.process != process {
            // The parent's calls will never end here. Only what it had spent carries over.
            let spent = shared.engine.usage(self.now()).spent;
            let parents =
                std::mem::replace(&mut shared.engine, retrywise_core::Engine::new(&self.rules));
            // Dropping its wakers could run Python code.
            std::mem::forget(parents);
            shared.engine.spend(0, spent);
            shared.process = process;
        }
        shared
    }
}

#[pymethods]
impl Engine {
    #[new]
    fn new(
        provider: &str,
        policy: &Policy,
        key: Option<String>,
        base_url: Option<&str>,
        patience: Option<&str>,
    ) -> PyResult<Self> {
        let rules = policy.rules(provider)?;
        let key = key.or_else(|| std::env::var(rules.provider().key_variable()?).ok());
        let endpoint =
            Endpoint::new(rules.provider(), key.as_deref(), base_url).map_err(bad_policy)?;
        let now = Time::at(SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default());
        let length = patience.map_or(Ok(Patience::DEFAULT), parse_duration);
        let length = length.map_err(|error| bad_policy(format!("patience: {error}")))?;
        let patience = Patience::new(length, now);
        let shared = Mutex::new(Shared {
            engine: retrywise_core::Engine::new(&rules),
            process: process::id(),
        });
        Ok(Self { rules, endpoint, started: (Instant::now(), now), patience, shared })
    }

    #[getter]
    fn is_api(&self) -> bool {
        self.rules.provider().is_api()
    }

    #[getter]
    fn default_base_url(&self) -> Option<&'static str> {
        self.rules.provider().base_url()
    }

    #[getter]
    fn retries(&self) -> u32 {
        self.rules.retries()
    }

    #[getter]
    fn max_answer_bytes(&self) -> u64 {
        self.rules.max_answer_bytes()
    }

    fn redact<'a>(&self, text: &'a [u8]) -> Cow<'a, [u8]> {
        self.endpoint.redact(text)
    }

    fn blank(&self, message: &str) -> String {
        self.endpoint.secrets().blank(message)
    }

    #[getter]
    fn key_param(&self) -> Option<&'static str> {
        self.rules.provider().key_param()
    }

    /// Credits, uncertain credits, bytes, slots held, slots allowed, and fetches in the queue.
    fn usage(&self) -> (u64, u64, u64, u32, u32, usize) {
        let engine = &mut self.lock().engine;
        let usage = engine.usage(self.now());
        let (spent, waiting) = (usage.spent, engine.queue().waiting());
        (spent.credits, spent.credits_uncertain, spent.bytes, usage.in_flight, usage.slots, waiting)
    }

    fn fetch(
        this: Py<Self>,
        target: Target,
        retries: Option<u32>,
        fallback: bool,
        strict: bool,
        patient: bool,
    ) -> PyResult<Fetch> {
        let rules = &this.get().rules;
        let request = target.into_request(rules, strict).map_err(bad_request)?;
        if strict { rules.check(&request) } else { rules.check_size(&request) }
            .map_err(bad_request)?;
        let call = retries.into_iter().fold(rules.call(&request), Call::with_retries);
        let call = if patient { call.with_patience(this.get().patience) } else { call };
        Ok(Fetch::new(this, retrywise_core::Fetch::new(call, request).with_fallback(fallback)))
    }
}

/// The method, URL, parameters, headers and Extract mode.
#[derive(FromPyObject)]
struct Target(String, String, Vec<(String, String)>, Vec<(String, Vec<u8>)>, Option<String>);

impl Target {
    fn into_request(self, rules: &Rules, strict: bool) -> Result<Request, RequestError> {
        let Self(method, url, params, headers, extract) = self;
        let mut request = Request::get(url)?;
        request.set_method(&method)?;
        params.into_iter().for_each(|(name, value)| request.set_param(name, value));
        for (name, value) in headers {
            // An adapter's own library sends the headers, and may take one that we would not.
            request
                .add_header(&name, &value)
                .or_else(|it| if strict { Err(it) } else { Ok(()) })?;
        }
        if let Some(mode) = extract {
            rules.provider().extract(&mut request, &mode)?;
        }
        Ok(request)
    }
}
