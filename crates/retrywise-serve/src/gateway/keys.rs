//! The state of each API key, for a bounded number of keys.

use std::collections::HashMap;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use retrywise::Client;
use retrywise::internal::Sharing;
use sha2::{Digest as _, Sha256};

use super::problem::{Code, Problem};
use super::{Digest, lock};

/// One key's slots, budget, breakers and spend.
pub(super) struct Tenant {
    pub(super) digest: Digest,
    pub(super) client: Client,
    works: AtomicBool,
    /// The other routes pass no gate, so until the key works they go through here one at a time.
    pub(super) turnstile: tokio::sync::Mutex<()>,
}

impl Tenant {
    /// Whether the provider has been seen to accept the key.
    pub(super) fn works(&self) -> bool {
        self.works.load(Relaxed)
    }

    pub(super) fn worked(&self) {
        self.works.store(true, Relaxed);
    }

    /// Whether forgetting it would reset a spend cap, or free slots that the provider still holds.
    fn must_be_remembered(&self) -> bool {
        let (executor, usage) = (self.client.executor(), self.client.usage());
        let (rules, is_counted_here) = (
            executor.rules(),
            executor.sharing() != Sharing::Shared || executor.ledger().is_none(),
        );
        // Even a made-up key costs bytes, and must not hold its place for that.
        let spent_bytes = self.works() && usage.spent.bytes > 0;
        let has_spent =
            usage.spent.credits_at_most() > 0 || rules.max_bytes().is_some() && spent_bytes;
        usage.in_flight > 0 || is_counted_here && rules.has_a_cap() && has_spent
    }
}

pub(super) struct Keys {
    limit: u64,
    table: Mutex<Table>,
}

#[derive(Default)]
struct Table {
    /// Each with the value of `uses` when it was last asked for.
    accounts: HashMap<Digest, (Arc<Tenant>, u64)>,
    uses: u64,
}

impl Keys {
    pub(super) fn new(limit: u64) -> Self {
        Self { limit, table: Mutex::default() }
    }

    pub(super) fn count(&self) -> u64 {
        lock(&self.table).accounts.len() as u64
    }

    /// The clients of the keys that the provider has accepted or charged.
    pub(super) fn in_use(&self) -> Vec<Client> {
        let table = lock(&self.table);
        let tenants = table.accounts.values().map(|(tenant, _)| tenant);
        let is_in_use = |tenant: &&Arc<Tenant>| {
            tenant.works() || tenant.client.usage().spent.credits_at_most() > 0
        };
        tenants.filter(is_in_use).map(|tenant| tenant.client.clone()).collect()
    }

    /// The key's account, which cannot be evicted while it is held.
    pub(super) fn account(&self, upstream: &Client, key: &str) -> Result<Arc<Tenant>, Problem> {
        // With keys of its own, the gateway has one account for all its callers.
        let holds_keys = super::settings::holds_keys(upstream);
        let digest = Sha256::digest(if holds_keys { "" } else { key }).into();
        let table = &mut *lock(&self.table);
        table.uses += 1;
        if let Some((account, last_use)) = table.accounts.get_mut(&digest) {
            *last_use = table.uses;
            return Ok(account.clone());
        }
        let unusable = |_| Code::BAD_REQUEST.because("the key has a character that HTTP forbids");
        let client =
            if holds_keys { upstream.clone() } else { upstream.for_key(key).map_err(unusable)? };
        if table.accounts.len() as u64 >= self.limit {
            let evicted = table.least_needed().ok_or(Code::TOO_MANY_KEYS)?;
            table.accounts.remove(&evicted);
        }
        let account =
            Arc::new(Tenant { digest, client, works: false.into(), turnstile: ().into() });
        table.accounts.insert(digest, (account.clone(), table.uses));
        Ok(account)
    }
}

impl Table {
    /// Keys that never worked go first, so that made-up ones cannot push real ones out.
    fn least_needed(&self) -> Option<Digest> {
        let accounts = self.accounts.values();
        accounts
            .filter(|(account, _)| Arc::strong_count(account) == 1 && !account.must_be_remembered())
            .min_by_key(|(account, last_use)| (account.works(), *last_use))
            .map(|(account, _)| account.digest)
    }
}
