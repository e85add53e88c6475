//! The core and the cache, for a driver in another language. Such a driver calls in once for each
//! step, and does the sending and the waiting itself. `W` is whatever wakes one of its fetches.
//!
//! A durable [`job`] and the [`command`] do their own sending.

mod client;
mod fetch;
pub mod job;
mod judge;
mod records;

use std::fs::File;
use std::path::Path;

use retrywise_core::{Policy, Provider, Rules};

pub use retrywise_cli::main as command;
pub use retrywise_jobs::{Options, Source};

pub use self::client::Client;
pub use self::fetch::Fetch;
pub use self::judge::Seen;

/// The error is the caller's mistake, in words for them.
pub type Checked<T> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// The host that it is for, if not for all, and its name and value as a policy file has them.
pub type Setting = (Option<String>, String, String);

/// A policy file with settings on top. The provider files that it names are read from `folder` on.
pub fn policy(toml: &[u8], folder: &Path, settings: Vec<Setting>) -> Checked<Policy> {
    let file = Policy::from_bytes(toml)?.with_provider_files(folder, |path| File::open(path))?;
    Ok(settings.into_iter().try_fold(file, |policy, (host, key, value)| match host {
        Some(host) => policy.set_for_host(&host, &key, value),
        None => policy.set(&key, value),
    })?)
}

/// Resolves a policy for the provider with this name, or in this file.
pub fn rules(provider: &str, policy: &Policy) -> Checked<Rules> {
    Ok(Rules::new(Provider::find(provider, |path| File::open(path))?, policy)?)
}
