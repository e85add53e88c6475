//! How a command ends.

use crate::console;

/// The exit codes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Exit {
    Success = 0,
    Failed = 1,
    Usage = 2,
    Resumable = 3,
    Interrupted = 130,
}

impl Exit {
    /// The list at the end of `--help`.
    pub(crate) fn help() -> String {
        let meanings = [
            (Self::Success, "all succeeded"),
            (Self::Failed, "finished, and something did not succeed"),
            (Self::Usage, "bad usage or unusable input; nothing was sent"),
            (Self::Resumable, "a run stopped early, and can resume"),
            (Self::Interrupted, "interrupted"),
        ];
        let lines = meanings.map(|(exit, meaning)| format!("  {:<3}  {meaning}", exit as u8));
        format!("Exit codes:\n{}", lines.join("\n"))
    }
}

pub(crate) type Result<T> = std::result::Result<T, Error>;

/// What stops a command. A bare `?` means [`Exit::Usage`], which promises that nothing was sent;
/// from the first try on, name the code with [`OrExit::or_exit`].
#[derive(Debug)]
pub(crate) struct Error {
    exit: Exit,
    cause: anyhow::Error,
}

impl Error {
    pub(crate) fn new(exit: Exit, cause: impl Into<anyhow::Error>) -> Self {
        Self { exit, cause: cause.into() }
    }

    /// Prints the chain of causes on one line.
    pub(crate) fn report(self) -> Exit {
        console::error(format_args!("{:#}", self.cause));
        self.exit
    }
}

impl<E: Into<anyhow::Error>> From<E> for Error {
    fn from(cause: E) -> Self {
        Self::new(Exit::Usage, cause)
    }
}

pub(crate) trait OrExit<T> {
    /// Ends the command with this code on an error.
    fn or_exit(self, exit: Exit) -> Result<T>;
}

impl<T, E: Into<anyhow::Error>> OrExit<T> for std::result::Result<T, E> {
    fn or_exit(self, exit: Exit) -> Result<T> {
        self.map_err(|cause| Error::new(exit, cause))
    }
}
