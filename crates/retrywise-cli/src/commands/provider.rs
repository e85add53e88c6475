//! `retrywise provider`

use crate::args::NameOrFile;
use crate::console;
use crate::exit::{Exit, Result};

#[derive(clap::Subcommand)]
pub(crate) enum Provider {
    /// List the built-in providers, each with its key's variable and its address
    List,
    /// Print a provider's file, to read, or to change and load with --provider FILE.toml
    Show {
        /// A built-in provider, or a FILE.toml to check
        #[arg(value_name = "NAME", value_parser = NameOrFile)]
        provider: retrywise::Provider,
    },
}

impl Provider {
    pub(super) fn run(self) -> Result<Exit> {
        console::print(match self {
            Self::List => retrywise::Provider::ALL.iter().copied().map(line).collect(),
            Self::Show { provider } => provider.to_toml().to_owned(),
        })?;
        Ok(Exit::Success)
    }
}

fn line(provider: retrywise::Provider) -> String {
    let variable = provider.key_variable().unwrap_or("-");
    format!("{provider:<13}{variable:<21}{}\n", provider.base_url().unwrap_or("the site itself"))
}
