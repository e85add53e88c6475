//! The commands, one to a file.

mod completions;
mod extract;
mod fetch;
mod sandbox;

use crate::exit::{Exit, Result};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Fetch one page, and print its exact bytes
    Fetch(fetch::Fetch),
    /// Get one page's data as JSON, through ZenRows Extract
    Extract(extract::Extract),
    /// Serve a local stand-in for the ZenRows API, with named failures and its own bill
    Sandbox(sandbox::Sandbox),
    /// Print a shell's completion script
    Completions(completions::Completions),
}

impl Command {
    pub(crate) async fn run(self) -> Result<Exit> {
        match self {
            Self::Fetch(command) => command.run().await,
            Self::Extract(command) => command.run().await,
            Self::Sandbox(command) => command.run().await,
            Self::Completions(command) => command.run(),
        }
    }
}
