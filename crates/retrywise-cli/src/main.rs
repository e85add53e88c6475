//! The `retrywise` command: arguments and printing. Every decision is made in the libraries.

mod args;
mod call;
mod commands;
mod console;
mod exit;
mod help;
mod interrupt;
mod job;
mod open_files;
mod output;
mod price;
#[cfg(test)]
mod reference;
mod secrets;
mod show;

use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser};
use tokio::runtime::Builder;

use self::commands::Command;
use self::exit::{Exit, OrExit, Result};

/// Retries that know what you pay for
#[derive(Parser)]
#[command(name = "retrywise", version, max_term_width = 100, after_help = Exit::help())]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

fn main() -> ExitCode {
    let matches = help::arrange(Cli::command()).try_get_matches();
    let exit = match matches.and_then(|matches| Cli::from_arg_matches(&matches)) {
        Ok(cli) => run(cli.command).unwrap_or_else(exit::Error::report),
        Err(error) => args::explain(error),
    };
    exit.into()
}

fn run(command: Command) -> Result<Exit> {
    // Handing each answer from thread to thread costs more than a client gains by it.
    let mut runtime = if command.is_a_server() {
        Builder::new_multi_thread()
    } else {
        Builder::new_current_thread()
    };
    let runtime = runtime.enable_all().build().or_exit(Exit::Failed)?;
    open_files::raise_limit();
    let ended = runtime.block_on(async {
        interrupt::survive_file_size_limit()?;
        command.run().await
    });
    // A name look-up or a write to a full pipe must not keep an interrupted command alive.
    runtime.shutdown_background();
    ended
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    #[test]
    fn the_arguments_are_defined_consistently() {
        super::help::arrange(super::Cli::command()).debug_assert();
    }
}
