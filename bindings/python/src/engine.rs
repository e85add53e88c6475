//! What one client's fetches share.

use std::borrow::Cow;
use std::process;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Instant, SystemTime, UNIX_EPOCH};

use pyo3::prelude::*;
use retrywise_cache::Cache;
use retrywise_core::{
    Cost, Fetch as CoreFetch, Patience, Request, RequestError, Rules, Scope, Time, parse_duration,
};

use crate::accounts::Accounts;
use crate::fetch::Fetch;
use crate::policy::Policy;
use crate::{bad_policy, bad_request};

/// A Python callable that wakes one waiting fetch.
pub(crate) type Waker = Arc<Py<PyAny>>;

#[pyclass(frozen, module = "retrywise._core")]
pub(crate) struct Engine {
    pub(crate) rules: Rules,
    /// For what is no page, such as a robots.txt.
    unchecked: Rules,
    pub(crate) accounts: Accounts,
    pub(crate) scope: Scope,
    started: (Instant, Time),
    pub(crate) patience: Patience,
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
        patience: Option<&str>,
    ) -> PyResult<Self> {
        let rules = policy.rules(provider)?;
        if !rules.provider().is_api() {
            rules.require_no_routes().map_err(bad_policy)?;
        }
        let unchecked = policy.unchecked().rules(provider)?;
        let accounts = Accounts::new(&rules, key, base_url)?;
        let now = Time::at(SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default());
        let length = patience.map_or(Ok(Patience::DEFAULT), parse_duration);
        let length = length.map_err(|error| bad_policy(format!("patience: {error}")))?;
        let patience = Patience::new(length, now);
        let shared = Mutex::new(Shared {
            engine: retrywise_core::Engine::new(&rules),
            cache: Cache::of(&rules),
            process: process::id(),
        });
        let scope = Scope::of(accounts.connections.iter().map(|(endpoint, _)| endpoint));
        Ok(Self {
            rules,
            unchecked,
            accounts,
            scope,
            started: (Instant::now(), now),
            patience,
            shared,
        })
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

    fn redact<'a>(&self, text: &'a [u8]) -> Cow<'a, [u8]> {
        self.accounts.redact(text)
    }

    fn blank(&self, message: String) -> String {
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
    fn usage(&self) -> (u64, u64, u64, u32, u32, usize, Option<String>) {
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

    /// `bought` names the routes that an earlier run has paid for this request.
    #[expect(clippy::too_many_arguments, reason = "they are the keywords of `Executor.fetch`")]
    fn fetch(
        this: Py<Self>,
        target: Target,
        retries: Option<u32>,
        fallback: bool,
        strict: bool,
        patient: bool,
        is_a_page: bool,
        way: Way,
    ) -> PyResult<Fetch> {
        let rules = if is_a_page { &this.get().rules } else { &this.get().unchecked };
        let request = target.into_request(rules, strict).map_err(bad_request)?;
        let start = if strict { CoreFetch::new } else { CoreFetch::relayed };
        let fetch = start(rules, request.clone()).map_err(bad_request)?;
        let Way(bought, first_url, follows_refreshes) = way;
        let fetch = retries.into_iter().fold(fetch, CoreFetch::with_retries);
        let fetch = if follows_refreshes { fetch.following_refreshes() } else { fetch };
        let fetch = first_url.as_deref().into_iter().fold(fetch, CoreFetch::redirected_from);
        let fetch = if patient { fetch.with_patience(this.get().patience) } else { fetch };
        let fetch = fetch.resumed(|route| bought.iter().any(|it| it == route), None);
        Ok(Fetch::new(this, fetch.with_fallback(fallback), request))
    }
}

/// The routes that an earlier run paid for, the URL whose redirects led to this request, and whether
/// the caller follows a `<meta>` refresh.
#[derive(FromPyObject)]
struct Way(Vec<String>, Option<String>, bool);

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
