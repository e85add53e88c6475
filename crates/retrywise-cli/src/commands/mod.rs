//! The commands, one to a file.

mod account;
mod cache;
mod completions;
mod demo;
mod export;
mod extract;
mod ledger;
mod mcp;
mod policy;
mod provider;
mod report;
mod run;
mod sandbox;
mod serve;
mod simulate;
mod spend;
mod status;

use crate::call::CallArgs;
use crate::exit::{Exit, Result};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Watch a run beside a plain retry loop, and a month of nightly refreshes. It needs no key or
    /// network
    Demo,
    /// Fetch one page, and print its exact bytes
    Fetch(CallArgs),
    /// Fetch a list of URLs into a folder. The same command again resumes it
    Run(Box<run::Run>),
    /// Show a job's state and its bill by host, also while it runs
    Status(status::Status),
    /// Write a job's table of fields, or what has changed in it, as CSV, JSON Lines or a workbook
    Export(export::Export),
    /// Write a job's outcomes and bill as one HTML page, also while it runs
    Report(report::Report),
    /// Sum what jobs and ledgers have spent, by host, route, account, day or month
    Spend(spend::Spend),
    /// Show or correct the spending that a ledger counts against your caps
    Ledger(ledger::LedgerCommand),
    /// Ask the vendor what is left of your plan and how long it will last, or check the bill
    Account(Box<account::Account>),
    /// Serve the gateway: any HTTP client gets the policy by changing its base URL
    Serve(serve::Serve),
    /// Serve the tools scrape, extract and spend to an agent, over MCP on stdin and stdout
    Mcp(mcp::Mcp),
    /// Get one page's data as JSON, through ZenRows Extract
    Extract(extract::Extract),
    /// Show what a cache holds and has saved, or drop pages from it
    #[command(subcommand)]
    Cache(cache::Cache),
    /// Show the policy in force, or what it does with an answer. It needs no key
    #[command(subcommand)]
    Policy(policy::Policy),
    /// List the built-in providers, or print one's file. It needs no key
    #[command(subcommand)]
    Provider(provider::Provider),
    /// Serve a local stand-in for a scraping API, with named failures and its own bill
    Sandbox(sandbox::Sandbox),
    /// Compare policies on a sandbox scenario, in virtual time. It needs no key
    Simulate(simulate::Simulate),
    /// Print a shell's completion script
    Completions(completions::Completions),
}

impl Command {
    pub(crate) fn is_a_server(&self) -> bool {
        matches!(self, Self::Serve(_) | Self::Sandbox(_))
    }

    pub(crate) async fn run(self) -> Result<Exit> {
        match self {
            Self::Fetch(call) => call.run(|request| request).await,
            Self::Extract(command) => command.run().await,
            Self::Run(command) => command.run().await,
            Self::Status(command) => command.run(),
            Self::Export(command) => command.run(),
            Self::Report(command) => command.run(),
            Self::Account(command) => command.run().await,
            Self::Spend(command) => command.run(),
            Self::Ledger(command) => command.run(),
            Self::Cache(command) => command.run(),
            Self::Mcp(command) => command.run().await,
            Self::Serve(command) => command.run().await,
            Self::Policy(command) => command.run(),
            Self::Provider(command) => command.run(),
            Self::Demo => demo::run().await,
            Self::Sandbox(command) => command.run().await,
            Self::Simulate(command) => command.run(),
            Self::Completions(command) => command.run(),
        }
    }
}
