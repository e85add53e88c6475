//! `retrywise mcp`

use std::num::NonZeroUsize;

use retrywise::{Client, ClientBuilder, Provider};
use retrywise_serve::mcp::{Server, default_policy};

use crate::args::{NameOrFile, PolicyArgs, warn_of_short_timeout};
use crate::console;
use crate::exit::{Exit, OrExit, Result};

#[derive(clap::Args)]
pub(crate) struct Mcp {
    /// Give a page's text in parts of this many characters, to spare the agent's context
    #[arg(long, value_name = "N", default_value = "80000")]
    max_chars: NonZeroUsize,

    /// The API: a name, or a FILE.toml. Its key comes from its variable, such as ZENROWS_API_KEY
    #[arg(long, value_name = "NAME", default_value = "zenrows", value_parser = NameOrFile)]
    #[arg(hide_possible_values = true)]
    provider: Provider,

    /// Another address for the API, such as a sandbox's
    #[arg(long, value_name = "URL")]
    base_url: Option<String>,

    #[command(flatten)]
    policy: PolicyArgs,
}

impl Mcp {
    pub(super) async fn run(self) -> Result<Exit> {
        let policy = self.policy.read()?.over(default_policy()?);
        let provider = policy.dialect(self.provider);
        let client =
            self.base_url.into_iter().fold(Client::builder(provider), ClientBuilder::base_url);
        let client = client.policy(policy).on_warning(|it| console::warn(it)).build()?;
        client.executor().check_store()?;
        warn_of_short_timeout(client.executor().rules());
        Server::new(client, self.max_chars)?.run().await.or_exit(Exit::Failed)?;
        Ok(Exit::Success)
    }
}
