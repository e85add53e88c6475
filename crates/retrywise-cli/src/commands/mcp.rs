//! `retrywise mcp`

use std::num::NonZeroUsize;

use retrywise_serve::mcp::{Server, default_policy};

use crate::args::{PolicyArgs, ProviderArgs};
use crate::exit::{Exit, OrExit, Result};

#[derive(clap::Args)]
pub(crate) struct Mcp {
    /// Cut a page's text after this many characters, to spare the agent's context
    #[arg(long, value_name = "N", default_value = "80000")]
    max_chars: NonZeroUsize,

    #[command(flatten)]
    provider: ProviderArgs,

    #[command(flatten)]
    policy: PolicyArgs,
}

impl Mcp {
    pub(super) async fn run(self) -> Result<Exit> {
        let policy = self.policy.read()?.over(default_policy()?);
        let client = self.provider.client(policy)?.build()?;
        Server::new(client, self.max_chars)?.run().await.or_exit(Exit::Failed)?;
        Ok(Exit::Success)
    }
}
