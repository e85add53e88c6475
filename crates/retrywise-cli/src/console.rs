//! Data goes to stdout and everything else to stderr. Unlike `println!`, nothing here panics.

use std::fmt::Display;
use std::io::{self, BufWriter, Write};

use anyhow::Context;
use serde_json::ser::{Formatter, Serializer};

use crate::exit::{Exit, OrExit, Result};
use crate::{secrets, show};

/// Writes these exact bytes to stdout.
pub(crate) fn print(data: impl AsRef<[u8]>) -> Result<()> {
    let written = write(io::stdout().lock(), data.as_ref());
    written.context("cannot write to stdout").or_exit(Exit::Failed)
}

/// Writes text for people to stdout, with nothing in it that would steer a terminal.
pub(crate) fn print_text(text: &str) -> Result<()> {
    print(show::plain(text))
}

/// Writes one line of JSON to stdout, as it is made.
pub(crate) fn print_json(value: &impl serde::Serialize) -> Result<()> {
    let mut stdout = BufWriter::new(io::stdout().lock());
    let written = match value.serialize(&mut Serializer::with_formatter(&mut stdout, PlainJson)) {
        Ok(()) => write(stdout, b"\n"),
        Err(error) if error.is_io() => unless_reader_left(error.into()),
        Err(error) => return Err(error).or_exit(Exit::Failed),
    };
    written.context("cannot write to stdout").or_exit(Exit::Failed)
}

/// Compact JSON that also escapes those characters that JSON allows and a terminal acts on.
struct PlainJson;

impl Formatter for PlainJson {
    fn write_string_fragment<W: Write + ?Sized>(
        &mut self,
        to: &mut W,
        text: &str,
    ) -> io::Result<()> {
        for piece in text.split_inclusive(show::steers) {
            let plain = piece.trim_end_matches(show::steers);
            to.write_all(plain.as_bytes())?;
            piece[plain.len()..].chars().try_for_each(|c| write!(to, "\\u{:04x}", u32::from(c)))?;
        }
        Ok(())
    }
}

/// Writes to a stream.
pub(crate) fn write(mut stream: impl Write, data: &[u8]) -> io::Result<()> {
    stream.write_all(data).and_then(|()| stream.flush()).or_else(unless_reader_left)
}

/// A reader that has left, as `head` does, is not an error.
fn unless_reader_left(error: io::Error) -> io::Result<()> {
    if error.kind() == io::ErrorKind::BrokenPipe { Ok(()) } else { Err(error) }
}

/// Writes a line to stderr, with secrets blanked and nothing that would steer a terminal.
pub(crate) fn say(message: impl Display) {
    let line = show::plain(&secrets::blank(&format!("{message}\n")));
    // There is nowhere left to report a failure.
    let _ = write(io::stderr().lock(), line.as_bytes());
}

pub(crate) fn warn(message: impl Display) {
    say(format_args!("warning: {message}"));
}

pub(crate) fn error(message: impl Display) {
    say(format_args!("error: {message}"));
}
