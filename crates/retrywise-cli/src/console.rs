//! Data goes to stdout and everything else to stderr. Unlike `println!`, nothing here panics.

use std::fmt::Display;
use std::io::{self, BufWriter, Write};

use anyhow::Context;

use crate::exit::{Exit, OrExit, Result};
use crate::secrets;

/// Writes these exact bytes to stdout.
pub(crate) fn print(data: impl AsRef<[u8]>) -> Result<()> {
    let written = write(io::stdout().lock(), data.as_ref());
    written.context("cannot write to stdout").or_exit(Exit::Failed)
}

/// Writes one line of JSON to stdout, as it is made.
pub(crate) fn print_json(value: &impl serde::Serialize) -> Result<()> {
    let mut stdout = BufWriter::new(io::stdout().lock());
    let written = match serde_json::to_writer(&mut stdout, value) {
        Ok(()) => write(stdout, b"\n"),
        Err(error) if error.is_io() => unless_reader_left(error.into()),
        Err(error) => return Err(error).or_exit(Exit::Failed),
    };
    written.context("cannot write to stdout").or_exit(Exit::Failed)
}

/// Writes to a stream.
pub(crate) fn write(mut stream: impl Write, data: &[u8]) -> io::Result<()> {
    stream.write_all(data).and_then(|()| stream.flush()).or_else(unless_reader_left)
}

/// A reader that has left, as `head` does, is not an error.
fn unless_reader_left(error: io::Error) -> io::Result<()> {
    if error.kind() == io::ErrorKind::BrokenPipe { Ok(()) } else { Err(error) }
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
