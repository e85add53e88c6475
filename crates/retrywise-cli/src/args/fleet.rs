//! The server through which processes share their state.

use anyhow::Result;
use retrywise::{ClientBuilder, Fleet};

use crate::job::command::Secret;

#[derive(clap::Args)]
#[command(next_help_heading = "Fleet")]
pub(crate) struct FleetArgs {
    /// Share slots, pauses, parked hosts, the budget and the spend cap with other processes,
    /// through this redis://, rediss://, valkey:// or valkeys:// server. The cap then counts all
    /// the account's jobs
    #[arg(long, value_name = "URL", env = "RETRYWISE_FLEET", hide_env_values = true)]
    fleet: Option<String>,
}

impl FleetArgs {
    /// The argument that may hold a login.
    pub(crate) fn secret(&self) -> Option<Secret<'_>> {
        self.url().map(Secret::address)
    }

    /// The client, in the fleet if one is named.
    pub(crate) fn join(&self, client: ClientBuilder) -> Result<ClientBuilder> {
        Ok(match self.url() {
            Some(url) => client.fleet(Fleet::connect(url)?),
            None => client,
        })
    }

    fn url(&self) -> Option<&str> {
        self.fleet.as_deref().filter(|url| !url.is_empty())
    }
}
