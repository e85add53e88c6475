//! Reads a job's input as people save it: a list of URLs, CSV, TSV, xlsx or JSON Lines.
//!
//! The format and the columns are settled on a sample from the top, and the rest is streamed.
//! Every row becomes one [`Line`], usable or not, except blank rows, comments and the headings
//! that the [`Notes`] name.

mod address;
mod columns;
mod delimited;
mod error;
mod format;
mod json;
mod lines;
mod list;
mod notes;
mod signature;
mod table;
#[cfg(test)]
mod tests;
mod xlsx;

use std::fs::File;
use std::io::{self, Read, Seek};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use encoding_rs_io::DecodeReaderBytesBuilder;

pub(crate) use error::excerpt;
pub use error::{BadLine, InputError, Problem};
pub use notes::{Note, Notes};
pub use xlsx::Limit;

use format::Format;
use lines::Lines;
use signature::Signature;

use crate::row::RowFields;

/// How many rows from the top decide the format and the columns.
const SAMPLE_ROWS: usize = 500;
/// Fewer do once they hold this much.
const SAMPLE_BYTES: usize = 4 << 20;

/// Where the input comes from.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Source {
    /// A file, or a named pipe.
    File(PathBuf),
    /// Standard input.
    Stdin,
}

impl Source {
    /// The source that a command-line argument names: `-` is standard input.
    pub fn from_arg(arg: impl Into<PathBuf>) -> Self {
        let path = arg.into();
        if path == Path::new("-") { Self::Stdin } else { Self::File(path) }
    }
}

/// What the user said about the input.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Options {
    /// The column of URLs, by name, number (from 1) or letter; in JSON Lines, the field.
    pub url_column: Option<String>,
    /// The column of ids, named in the same way.
    pub id_column: Option<String>,
    /// A longer line of text is a [`BadLine`], and a longer row of a sheet is an error.
    pub max_line_bytes: usize,
}

impl Default for Options {
    fn default() -> Self {
        Self { url_column: None, id_column: None, max_line_bytes: 1 << 20 }
    }
}

/// One row of the input.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Line {
    /// The physical line on which the row starts, or the sheet's row, from 1.
    pub number: u64,
    /// The ids that the input gave the row.
    pub ids: Vec<String>,
    /// The request, or why the row is not one.
    pub entry: Result<Entry, BadLine>,
}

/// A request as the input wrote it.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Entry {
    /// An http or https URL, trimmed but not normalised.
    pub url: String,
    /// The rest, in the order written, with any method in upper case.
    pub fields: RowFields,
}

// Headers, parameters and bodies carry cookies and keys.
impl std::fmt::Debug for Entry {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Entry")
            .field("url", &excerpt(&self.url))
            .field("method", &self.fields.own.method)
            .finish_non_exhaustive()
    }
}

/// Hands each row of `source` to `each`, in order, until the input ends or `each` breaks.
///
/// # Errors
///
/// When the input as a whole is unusable. Only a failed read or a damaged sheet can come after
/// the first call of `each`.
pub fn read(
    source: &Source,
    options: &Options,
    mut each: impl FnMut(Line) -> ControlFlow<()>,
) -> Result<Notes, InputError> {
    match source {
        Source::Stdin => read_stream(io::stdin().lock(), None, options, &mut each),
        Source::File(path) => {
            let open = |cause| InputError::Open { path: path.clone(), cause };
            if path.is_dir() {
                return Err(open(io::ErrorKind::IsADirectory.into()));
            }
            read_stream(File::open(path).map_err(open)?, Some(path), options, &mut each)
        }
    }
}

fn read_stream(
    stream: impl Read,
    path: Option<&Path>,
    options: &Options,
    each: &mut dyn FnMut(Line) -> ControlFlow<()>,
) -> Result<Notes, InputError> {
    // Text with a UTF-16 byte order mark becomes UTF-8, and anything else passes through.
    let mut stream =
        DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(stream);
    let mut head = Vec::new();
    stream.by_ref().take(signature::HEAD_BYTES).read_to_end(&mut head)?;
    let mut stream = head.as_slice().chain(stream);
    let mut sink = Sink { each, notes: Notes::default(), is_empty: true };

    match Signature::of(&head)? {
        Signature::Zip => xlsx::read(seekable(&mut stream, path)?, options, &mut sink)?,
        Signature::Text => {
            let mut lines = Lines::new(stream, options.max_line_bytes);
            let is_csv = path.is_some_and(format::has_table_extension);
            match Format::detect(lines.sample()?, is_csv, options, &mut sink.notes)? {
                Format::List => list::read(&mut lines, is_csv, options, &mut sink)?,
                Format::Delimited(delimiter) => {
                    delimited::read(&mut lines, delimiter, options, &mut sink)?;
                }
            }
            sink.notes.extend(lines.first_windows_1252().map(|line| Note::Windows1252 { line }));
        }
    }
    if sink.is_empty { Err(InputError::Empty) } else { Ok(sink.notes) }
}

/// A zip archive is read from its end, so one that arrives through a pipe goes to disk first.
fn seekable(stream: &mut impl Read, path: Option<&Path>) -> io::Result<File> {
    if let Some(path) = path.filter(|path| path.is_file()) {
        return File::open(path);
    }
    let mut file = tempfile::tempfile()?;
    io::copy(stream, &mut file)?;
    file.rewind()?;
    Ok(file)
}

/// Where every reader puts its rows and notes.
struct Sink<'a> {
    each: &'a mut dyn FnMut(Line) -> ControlFlow<()>,
    notes: Notes,
    is_empty: bool,
}

impl Sink<'_> {
    /// Checks the row's URL, so that all formats share one rule, and passes the row on.
    fn push(&mut self, mut line: Line) -> ControlFlow<()> {
        line.entry = line.entry.and_then(|entry| match address::check(&entry.url) {
            Ok(address) => {
                if address.scheme_added {
                    self.notes.count_scheme_added(line.number);
                }
                if address.url.contains(' ') {
                    self.notes.count_space_kept(line.number);
                }
                Ok(Entry { url: address.url.into_owned(), ..entry })
            }
            Err(problem) => Err(BadLine::new(&entry.url, problem)),
        });
        self.is_empty = false;
        (self.each)(line)
    }
}

impl Entry {
    fn bare(url: impl Into<String>) -> Self {
        Self { url: url.into(), ..Self::default() }
    }
}
