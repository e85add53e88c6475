//! The server through which processes share their state.

use anyhow::{Result, bail};
use retrywise::{ClientBuilder, Fleet};

use crate::secrets::BLANK;

#[derive(clap::Args)]
#[command(next_help_heading = "Fleet")]
pub(crate) struct FleetArgs {
    /// Share slots, pauses, parked hosts, the budget and the spend cap with other processes,
    /// through this redis:// or rediss:// server. The cap then counts all the account's jobs
    #[arg(long, value_name = "URL", env = "RETRYWISE_FLEET", hide_env_values = true)]
    fleet: Option<String>,
}

impl FleetArgs {
    /// The client, in the fleet if one is named.
    pub(crate) fn join(&self, client: ClientBuilder) -> Result<ClientBuilder> {
        Ok(match self.fleet.as_deref().filter(|url| !url.is_empty()) {
            Some(url) if url.contains(&format!("://{BLANK}@")) => {
                bail!(
                    "{BLANK} stands for the fleet's login, which is not stored; put yours in its place"
                )
            }
            Some(url) => client.fleet(Fleet::connect(url)?),
            None => client,
        })
    }
}
