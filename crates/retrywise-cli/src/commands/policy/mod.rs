//! `retrywise policy`

mod explain;
mod wording;

use retrywise_core::{Request, Rules};

use crate::args::{PolicyArgs, ProviderArgs, RequestArgs, warn_of_short_timeout};
use crate::console;
use crate::exit::{Exit, Result};

/// Stands for a host with no settings of its own.
const ANY_URL: &str = "https://any-host.invalid/";

#[derive(clap::Subcommand)]
pub(crate) enum Policy {
    /// Print the policy in force as a file, with its waits and one call's worst case
    Show(Box<CallFlags>),
    /// Say what the policy does with an answer or a failure, and why
    Explain(Box<explain::Explain>),
}

impl Policy {
    pub(super) fn run(self) -> Result<Exit> {
        match self {
            Self::Show(flags) => {
                let (rules, request) = flags.read(ANY_URL)?;
                warn_of_short_timeout(&rules);
                console::print_text(&rules.to_annotated_toml(&request))?;
            }
            Self::Explain(explain) => explain.run()?,
        }
        Ok(Exit::Success)
    }
}

/// The flags of the call that is asked about.
#[derive(clap::Args)]
pub(crate) struct CallFlags {
    #[command(flatten)]
    request: RequestArgs,

    #[command(flatten)]
    provider: ProviderArgs,

    #[command(flatten)]
    policy: PolicyArgs,
}

impl CallFlags {
    fn read(&self, url: &str) -> Result<(Rules, Request)> {
        let (_, rules) = self.provider.resolve(self.policy.read()?)?;
        let parts = self.request.read(rules.provider(), rules.max_body_bytes())?;
        let request = rules.as_sent(parts.request(url)?)?;
        Ok((rules, request))
    }
}
