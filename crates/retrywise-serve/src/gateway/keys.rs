//! The state of each API key, for a bounded number of keys.

use std::collections::HashMap;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use retrywise::Client;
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
        let (rules, usage) = (self.client.executor().rules(), self.client.usage());
        // Even a made-up key costs bytes, and must not hold its place for that.
        let spent_bytes = self.works() && usage.spent.bytes > 0;
        usage.in_flight > 0
            || rules.max_credits().is_some() && usage.spent.credits_at_most() > 0
            || rules.max_bytes().is_some() && spent_bytes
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
