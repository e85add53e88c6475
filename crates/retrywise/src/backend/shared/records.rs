//! What a store must do: give the records with its time, and take them back.

use std::fmt::Write;
use std::path::Path;

use retrywise_core::{AccountRecord, HostKey, HostRecord, Provider, Rules, Time};
use serde::Serialize;
use serde::de::DeserializeOwned;
use sha2::{Digest, Sha256};

use super::Bill;

/// Why a store cannot be used now, in words that hold no password.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct Outage(pub(crate) String);

/// A connection, and the store's time.
pub(crate) type Connected = Result<(Box<dyn Connection>, Time), Outage>;

/// Where a store is.
pub(crate) trait Place: Send + Sync {
    fn connect(&self) -> Connected;

    /// An outage as a clause that names the store.
    fn describe(&self, outage: &Outage) -> String;

    /// Whether it has a replica to take its place, which is slower than a restart.
    fn fails_over(&self) -> bool {
        false
    }

    /// Its file, if it is a ledger. Only a ledger keeps a bill.
    fn ledger(&self) -> Option<&Path> {
        None
    }

    /// What the log calls it.
    fn name(&self) -> &'static str {
        if self.ledger().is_some() { "ledger" } else { "fleet's server" }
    }
}

/// One connection to a store. After any error it is dropped.
pub(crate) trait Connection: Send {
    fn time(&mut self) -> Result<Time, Outage>;

    /// One account and some of its hosts. A commit follows.
    fn read(&mut self, keys: &Keys, hosts: &[HostKey]) -> Result<Snapshot, Outage>;

    /// Writes what has changed. Returns false, having written nothing, if someone else has first.
    fn commit(&mut self, snapshots: &[Snapshot], bill: &Bill) -> Result<bool, Outage>;
}

/// What tells one account's records from all others.
pub(crate) struct Keys {
    /// A hash of its provider and its secret.
    pub(crate) tag: String,
    pub(crate) rules: Rules,
    /// Its name in the policy.
    pub(crate) name: String,
}

impl Keys {
    /// Each of the rules' accounts, given their secrets.
    pub(crate) fn of(rules: &Rules, secrets: &[String]) -> Vec<Self> {
        let accounts = rules.accounts().zip(rules.account_names()).zip(secrets);
        let keys = accounts.map(|((rules, name), secret)| Self {
            tag: Self::tag(rules.provider(), secret),
            rules: rules.clone(),
            name: name.to_owned(),
        });
        keys.collect()
    }

    pub(crate) fn tag(provider: Provider, secret: &str) -> String {
        let hash = Sha256::digest(format!("{provider}\n{secret}"));
        hash[..16].iter().fold(String::new(), |mut tag, byte| {
            let _ = write!(tag, "{byte:02x}");
            tag
        })
    }
}

/// A record to change, and what it was when it was read.
pub(crate) struct Read<T> {
    pub(crate) record: T,
    pub(crate) key: String,
    /// Of a store that takes no lock.
    #[cfg(feature = "fleet")]
    pub(crate) revision: String,
    original: T,
}

impl<T: Clone + Default + PartialEq + Serialize + DeserializeOwned> Read<T> {
    /// With no JSON, the record is new.
    pub(crate) fn parse(key: String, json: Option<&str>) -> serde_json::Result<Self> {
        let original: T = json.map(serde_json::from_str).transpose()?.unwrap_or_default();
        Ok(Self {
            record: original.clone(),
            key,
            #[cfg(feature = "fleet")]
            revision: String::new(),
            original,
        })
    }

    /// Its JSON, if it has changed.
    pub(crate) fn changed(&self) -> Option<String> {
        (self.record != self.original).then(|| serde_json::to_string(&self.record).ok()).flatten()
    }
}

/// One account and some of its hosts, as they were at one moment.
pub(crate) struct Snapshot {
    pub(crate) provider: Provider,
    pub(crate) now: Time,
    pub(crate) account: Read<AccountRecord>,
    pub(crate) hosts: Vec<Read<HostRecord>>,
}
