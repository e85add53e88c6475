//! What one client's fetches share.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Instant, SystemTime, UNIX_EPOCH};
use std::{mem, process};

use retrywise_cache::Cache;
use retrywise_core::secrets::Secrets;
use retrywise_core::{Endpoint, Engine, Rules, Scope, Time, Usage};

use crate::Checked;

/// A provider, a policy, and the state that its fetches share.
pub struct Client<W> {
    /// The policy in force.
    pub rules: Rules,
    /// Each endpoint and its proxy's URL, in the order of [`Rules::accounts`].
    pub connections: Vec<(Endpoint, Option<String>)>,
    /// Those of every account.
    pub secrets: Secrets,
    pub(crate) scope: Scope,
    started: (Instant, Time),
    shared: Mutex<Shared<W>>,
}

pub(crate) struct Shared<W> {
    pub(crate) engine: Engine<W>,
    cache: Option<Cache>,
    process: u32,
}

impl<W: Clone> Client<W> {
    /// `key` and `base_url` are for the rules' own provider. `read` reads an environment variable.
    pub fn new(
        rules: Rules,
        key: Option<&str>,
        base_url: Option<&str>,
        read: impl Fn(&str) -> Option<String>,
    ) -> Checked<Self> {
        let provider = rules.provider();
        if !provider.is_api() {
            rules.require_no_routes()?;
        }
        let connections = if rules.named_accounts().is_empty() {
            let key = key.map(str::to_owned).or_else(|| read(provider.key_variable()?));
            vec![(rules.endpoint(key.as_deref(), base_url)?, None)]
        } else if base_url.is_some() {
            let problem = "the policy has accounts, so each has its own address; give base_url \
                           there, and leave out the base URL here";
            return Err(problem.into());
        } else {
            let given = key.map(|key| (provider, key));
            let named = rules.named_accounts().iter().map(|account| account.connect(&read, given));
            named.collect::<Result<_, _>>()?
        };
        let mut secrets = Secrets::default();
        for (endpoint, proxy) in &connections {
            secrets.extend(endpoint.secrets());
            proxy.iter().for_each(|url| secrets.add_url(url));
        }
        let scope = Scope::of(connections.iter().map(|(endpoint, _)| endpoint));
        let now = Time::at(SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default());
        let shared = Mutex::new(Shared::new(&rules));
        Ok(Self { rules, connections, secrets, scope, started: (Instant::now(), now), shared })
    }

    /// The time of day at the start, advanced by the monotonic clock.
    pub fn now(&self) -> Time {
        self.started.1 + self.started.0.elapsed()
    }

    /// Where the key of each provider file goes, the first time that this process uses it.
    pub fn announcements(&self, has_its_own_key: bool) -> Vec<String> {
        let endpoints = self.connections.iter().map(|(endpoint, _)| endpoint);
        self.rules.announcements(endpoints, has_its_own_key)
    }

    /// The accounts at a glance, and how many fetches wait for a slot.
    pub fn usage(&self) -> (Usage, usize) {
        let engine = &mut self.lock().engine;
        (engine.usage(self.now()), engine.queue().waiting())
    }

    /// Python uses it with the GIL held, so that no fork comes in the middle of a transaction.
    pub fn cache(&self) -> Option<Cache> {
        self.lock().cache.clone()
    }

    /// No Python code runs while this is held, so the GIL keeps a fork from inheriting it locked.
    pub(crate) fn lock(&self) -> MutexGuard<'_, Shared<W>> {
        let mut shared = self.shared.lock().unwrap_or_else(PoisonError::into_inner);
        if shared.process != process::id() {
            // The parent's calls will never end here. Only what it had spent carries over.
            let mut parents = mem::replace(&mut *shared, Shared::new(&self.rules));
            for (account, usage) in parents.engine.usages(self.now()).enumerate() {
                shared.engine.spend(account, usage.spent);
            }
            // Dropping its wakers could run Python code, and its cache may be open.
            mem::forget(parents);
        }
        shared
    }
}

impl<W: Clone> Shared<W> {
    fn new(rules: &Rules) -> Self {
        Self { engine: Engine::new(rules), cache: Cache::of(rules), process: process::id() }
    }
}
