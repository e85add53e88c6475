//! `retrywise completions`

use clap::CommandFactory;
use clap_complete::Shell;

use crate::exit::{Exit, Result};
use crate::{Cli, console};

#[derive(clap::Args)]
pub(crate) struct Completions {
    /// The shell to complete for
    shell: Shell,
}

impl Completions {
    pub(super) fn run(self) -> Result<Exit> {
        // The generator panics if a write fails, so it is kept away from stdout.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Cli::command(), "retrywise", &mut script);
        console::print(script)?;
        Ok(Exit::Success)
    }
}
