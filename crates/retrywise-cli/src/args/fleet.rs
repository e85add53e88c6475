//! The server through which processes share their state.

use std::path::Path;

use anyhow::{Result, anyhow};
use retrywise::internal::ResumeError;
use retrywise::{Client, ClientBuilder, Fleet};
use retrywise_core::{Cost, LostSpend};

use crate::exit::{self, Exit};
use crate::job::command::Secret;
use crate::show;

/// In a job's folder: the account's count, as the job last saw it.
const CHECKPOINT_FILE: &str = "fleet.json";

#[derive(clap::Args)]
#[command(next_help_heading = "Fleet")]
pub(crate) struct FleetArgs {
    /// Share the concurrency limit, the hosts' health, the retry budget and the spend cap with
    /// other processes, through this redis://, rediss://, valkey:// or valkeys:// server; also
    /// redis+sentinel://HOST,…/NAME and redis+cluster://HOST,…. The cap then counts all the
    /// account's jobs
    #[arg(long, value_name = "URL", env = "RETRYWISE_FLEET", hide_env_values = true)]
    fleet: Option<String>,
}

impl FleetArgs {
    /// The argument that may hold a login.
    pub(crate) fn secret(&self) -> Option<Secret<'_>> {
        self.url().map(Secret::address)
    }

    /// The client, in the fleet if one is named.
    pub(crate) fn join(&self, client: ClientBuilder) -> Result<(Client, Option<Fleet>)> {
        let fleet = self.url().map(Fleet::connect).transpose()?;
        let client = match &fleet {
            Some(fleet) => client.fleet(fleet.clone()),
            None => client,
        };
        Ok((client.build()?, fleet))
    }

    fn url(&self) -> Option<&str> {
        self.fleet.as_deref().filter(|url| !url.is_empty())
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "Fleet")]
pub(crate) struct RecoveryArgs {
    /// If the fleet's server has lost its data, raise its count to what the account has really
    /// spent: credits, or a size with --provider direct
    #[arg(long, value_name = "AMOUNT", requires = "fleet", value_parser = retrywise_core::parse_size)]
    fleet_spent: Option<u64>,
}

impl RecoveryArgs {
    /// Checks that the fleet's count still holds what the job in this folder saw of it.
    pub(crate) fn resume(
        &self,
        fleet: &Fleet,
        client: &Client,
        folder: &Path,
        own_bill: Option<Cost>,
    ) -> exit::Result<()> {
        let refusal = lost_count(fleet, client, folder, own_bill, self.fleet_spent);
        refusal.map_or(Ok(()), |why| Err(exit::Error::new(Exit::Resumable, anyhow!(why))))
    }
}

/// Why a job may not resume in its fleet, if the count has lost what the job saw of it. `stated`
/// raises the count: in credits, or with no API in bytes.
pub fn lost_count(
    fleet: &Fleet,
    client: &Client,
    folder: &Path,
    own_bill: Option<Cost>,
    stated: Option<u64>,
) -> Option<String> {
    let is_api = client.provider().is_api();
    let cost = |amount| if is_api { Cost::new(amount, 0, 0) } else { Cost::new(0, 0, amount) };
    let words = |cost: Cost| if is_api { show::credits(cost) } else { show::bytes(cost.bytes) };
    let error = fleet.resume(&folder.join(CHECKPOINT_FILE), own_bill, stated.map(cost)).err()?;
    let advice = "Nothing was sent. Look up what the account has spent, and run this again with \
                  --fleet-spent AMOUNT; 0 starts the count afresh.";
    Some(match error {
        ResumeError::Lost(LostSpend { seen, shown }) => format!(
            "{error}, so the cap cannot be kept. This job last saw {}, others may have spent more \
             since, and the server has {}. {advice}",
            words(seen),
            words(shown),
        ),
        ResumeError::File(..) => format!("{error}. {advice}"),
        ResumeError::Server(_) => format!("{:#}", anyhow!(error)),
    })
}
