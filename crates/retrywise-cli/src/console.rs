//! Data goes to stdout and everything else to stderr. Unlike `println!`, nothing here panics.

use std::fmt::Display;
use std::io::{self, Write};

use anyhow::Context;

use crate::exit::{Exit, OrExit, Result};
use crate::secrets;

/// Writes these exact bytes to stdout.
pub(crate) fn print(data: impl AsRef<[u8]>) -> Result<()> {
    let written = write(io::stdout().lock(), data.as_ref());
    written.context("cannot write to stdout").or_exit(Exit::Failed)
}

/// Writes one line of JSON to stdout.
pub(crate) fn print_json(value: &impl serde::Serialize) -> Result<()> {
    print(serde_json::to_string(value).or_exit(Exit::Failed)? + "\n")
}

/// Writes to a stream. A reader that has left, as `head` does, is not an error.
pub(crate) fn write(mut stream: impl Write, data: &[u8]) -> io::Result<()> {
    match stream.write_all(data).and_then(|()| stream.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written,
    }
}

/// Writes a line to stderr, with secrets blanked.
pub(crate) fn say(message: impl Display) {
    let line = secrets::blank(&format!("{message}\n"));
    // There is nowhere left to report a failure.
    let _ = write(io::stderr().lock(), line.as_bytes());
}

pub(crate) fn warn(message: impl Display) {
    say(format_args!("warning: {message}"));
}

pub(crate) fn error(message: impl Display) {
    say(format_args!("error: {message}"));
}
