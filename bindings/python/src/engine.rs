//! What one client's fetches share.

use std::borrow::Cow;
use std::process;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Instant, SystemTime, UNIX_EPOCH};

use pyo3::prelude::*;
use retrywise_cache::Cache;
use retrywise_core::{Cost, Request, RequestError, Rules, Scope, Time};

use crate::accounts::Accounts;
use crate::policy::Policy;
use crate::{bad_policy, bad_request};

/// A Python callable that wakes one waiting fetch.
pub(crate) type Waker = Arc<Py<PyAny>>;

/// Python's `Executor` extends it.
#[pyclass(frozen, subclass, module = "retrywise._core")]
pub(crate) struct Engine {
    pub(crate) rules: Rules,
    /// For what is no page, such as a robots.txt.
    pub(crate) unchecked: Rules,
    pub(crate) accounts: Accounts,
    pub(crate) scope: Scope,
    started: (Instant, Time),
    shared: Mutex<Shared>,
}

pub(crate) struct Shared {
    pub(crate) engine: retrywise_core::Engine<Waker>,
    /// It is used with the GIL held, so that no fork comes in the middle of a transaction.
    pub(crate) cache: Option<Cache>,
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
            let usages: Vec<_> = shared.engine.usages(self.now()).collect();
            let parents =
                std::mem::replace(&mut shared.engine, retrywise_core::Engine::new(&self.rules));
            // Dropping its wakers could run Python code.
            std::mem::forget(parents);
            // Another thread may have opened it again after `close_cache`.
            std::mem::forget(std::mem::replace(&mut shared.cache, Cache::of(&self.rules)));
            for (account, usage) in usages.iter().enumerate() {
                shared.engine.spend(account, usage.spent);
            }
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
        key: Option<&str>,
        base_url: Option<&str>,
    ) -> PyResult<Self> {
        let rules = policy.rules(provider)?;
        if !rules.provider().is_api() {
            rules.require_no_routes().map_err(bad_policy)?;
        }
        let unchecked = policy.unchecked().rules(provider)?;
        let accounts = Accounts::new(&rules, key, base_url)?;
        let now = Time::at(SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default());
        let shared = Mutex::new(Shared {
            engine: retrywise_core::Engine::new(&rules),
            cache: Cache::of(&rules),
            process: process::id(),
        });
        let scope = Scope::of(accounts.connections.iter().map(|(endpoint, _)| endpoint));
        Ok(Self { rules, unchecked, accounts, scope, started: (Instant::now(), now), shared })
    }

    /// Where the key of each provider file goes, the first time that this process uses it.
    fn announcements(&self, has_its_own_key: bool) -> Vec<String> {
        let endpoints = self.accounts.connections.iter().map(|(endpoint, _)| endpoint);
        self.rules.announcements(endpoints, has_its_own_key)
    }

    #[getter]
    fn is_api(&self) -> bool {
        self.rules.provider().is_api()
    }

    #[getter]
    fn has_accounts(&self) -> bool {
        !self.rules.named_accounts().is_empty()
    }

    #[getter]
    fn has_a_cache(&self) -> bool {
        self.rules.cache_dir().is_some()
    }

    #[getter]
    fn is_offline(&self) -> bool {
        self.rules.is_offline()
    }

    /// Until its next use.
    fn close_cache(&self) {
        self.lock().cache.iter().for_each(Cache::close);
    }

    #[getter]
    fn has_a_direct_account(&self) -> bool {
        self.rules.named_accounts().iter().any(|it| !it.rules().provider().is_api())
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

    fn redact_bytes<'a>(&self, text: &'a [u8]) -> Cow<'a, [u8]> {
        self.accounts.redact(text)
    }

    fn blank_text(&self, message: String) -> String {
        self.accounts.blank(message)
    }

    /// Whether a parameter is secret, and can be left out of a request that is stored.
    fn is_credential(&self, param: &str) -> bool {
        self.rules.provider().is_credential(param)
    }

    #[getter]
    fn key_param(&self) -> Option<&'static str> {
        self.rules.provider().key_param()
    }

    /// Credits, uncertain credits, bytes, slots held, slots allowed, fetches in the queue, and money.
    fn counts(&self) -> (u64, u64, u64, u32, u32, usize, Option<String>) {
        let engine = &mut self.lock().engine;
        let usage = engine.usage(self.now());
        let Cost { credits, credits_uncertain, bytes, .. } = usage.spent;
        let (waiting, money) = (engine.queue().waiting(), usage.money.map(|it| it.exact()));
        (credits, credits_uncertain, bytes, usage.in_flight, usage.slots, waiting, money)
    }

    /// The target's parameters with those that its Extract mode implies, before any route's.
    fn params(&self, target: Target) -> PyResult<Vec<(String, String)>> {
        Ok(target.into_request(&self.rules, false).map_err(bad_request)?.params().to_vec())
    }
}

/// The method, URL, parameters, headers and Extract mode.
#[derive(FromPyObject)]
pub(crate) struct Target(
    String,
    String,
    Vec<(String, String)>,
    Vec<(String, Vec<u8>)>,
    Option<String>,
);

impl Target {
    pub(crate) fn into_request(self, rules: &Rules, strict: bool) -> Result<Request, RequestError> {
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
