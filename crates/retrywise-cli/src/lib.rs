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

use std::ffi::OsString;
use std::sync::OnceLock;

use clap::{CommandFactory, FromArgMatches, Parser};
use tokio::runtime::Builder;

use self::commands::Command;
use self::exit::{Exit, OrExit, Result};

/// The command's words for how a job stands, which the Python and Node packages repeat.
pub mod words {
    pub use crate::args::lost_count;
    pub use crate::job::progress::line as progress;
    pub use crate::job::stopped::why as why_it_stopped;
    pub use crate::job::warnings::{
        WhileRunning, about_the_input, about_the_settings, at_the_end, at_the_start,
    };

    /// A message without secrets, and with nothing that would steer a terminal.
    pub fn safe(message: &str) -> String {
        crate::show::plain(&crate::secrets::blank(message))
    }
}

/// Fetch web pages through a paid scraping API or a per-GB proxy, and keep the bill low
#[derive(Parser)]
#[command(name = "retrywise", version, max_term_width = 100, after_help = Exit::help())]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

/// The words after the command's name. An interpreter's own come before them in the process's.
static ARGUMENTS: OnceLock<Vec<OsString>> = OnceLock::new();

fn arguments() -> &'static [OsString] {
    ARGUMENTS.get().map_or(&[], Vec::as_slice)
}

/// Runs the command with the words after its name, and gives its exit code. It takes the process's
/// signals and standard streams for its own, so call it once, and then exit.
pub fn main(arguments: Vec<OsString>) -> u8 {
    let words = ["retrywise".into()].into_iter().chain(ARGUMENTS.get_or_init(|| arguments).clone());
    let matches = help::arrange(Cli::command()).try_get_matches_from(words);
    let exit = match matches.and_then(|matches| Cli::from_arg_matches(&matches)) {
        Ok(cli) => run(cli.command).unwrap_or_else(exit::Error::report),
        Err(error) => args::explain(error),
    };
    exit as u8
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
