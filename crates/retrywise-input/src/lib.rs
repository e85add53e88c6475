//! Lists, tables, workbooks, JSON and sitemaps, as rows.
//!
//! [`read`] takes a job's input as people save it: a list of URLs, CSV, TSV, xlsx, JSON Lines, a
//! JSON array or a sitemap, any of them gzipped. The format and the columns are settled on a sample
//! from the top, and the rest is streamed. Every row becomes one [`Line`], usable or not, except
//! blank rows, comments and the headings that the [`Note`]s name.
//!
//! ```
//! use std::ops::ControlFlow;
//!
//! use retrywise_input::{Options, Source, read};
//!
//! let folder = tempfile::tempdir()?;
//! let file = folder.path().join("products.csv");
//! std::fs::write(&file, "name,url\nKettle,https://shop.example/kettle\n")?;
//!
//! let mut lines = Vec::new();
//! read(&Source::File(file), &Options::default(), |line| {
//!     lines.push(line);
//!     ControlFlow::Continue(())
//! })?;
//!
//! assert_eq!(lines[0].entry.clone()?.url, "https://shop.example/kettle");
//! assert_eq!(lines[0].columns, [("name".into(), "Kettle".into())]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod address;
mod array;
mod cells;
mod columns;
mod delimited;
mod error;
mod format;
mod json;
mod lines;
mod list;
mod notes;
mod options;
mod parts;
mod signature;
mod sitemap;
mod stream;
mod table;
#[cfg(test)]
mod tests;
mod xlsx;

use std::fs::File;
use std::io::{self, Read, Seek};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use retrywise_core::secrets::blank_url;
use url::Url;

pub use error::{BadLine, InputError, Problem, excerpt};
pub use notes::Note;
pub use options::{Delimiter, Format, Options};
pub use parts::{Defaults, Parts, RowParts};
pub use xlsx::Limit;

use cells::Cells;
use format::Shape;
use lines::Lines;
use sitemap::{Prolog, Root};
use stream::Stream;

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
    /// The URL of a sitemap. It reads as an index with that one entry.
    Sitemap(String),
    /// URLs that a program gives.
    Urls(Vec<String>),
    /// Rows that a program gives, each a JSON object as in JSON Lines.
    Objects(Vec<String>),
}

impl Source {
    /// The source that a command-line argument names: `-` is standard input.
    pub fn from_arg(arg: impl Into<PathBuf>) -> Self {
        let path = arg.into();
        if path == Path::new("-") { Self::Stdin } else { Self::File(path) }
    }

    /// What the results and the messages call it.
    pub fn name(&self) -> String {
        match self {
            Self::File(path) => path.display().to_string(),
            Self::Stdin | Self::Urls(_) | Self::Objects(_) => "-".to_owned(),
            Self::Sitemap(url) => blank_url(url),
        }
    }
}

/// One row of the input.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Line {
    /// The physical line on which the row starts, or the sheet's row, from 1.
    pub number: u64,
    /// The ids that the input gave the row.
    pub ids: Vec<String>,
    /// The row's other cells, by their columns' names and without their secrets.
    pub columns: Vec<(String, String)>,
    /// The request, or why the row is not one.
    pub entry: Result<Entry, BadLine>,
}

/// A request as the input wrote it.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Entry {
    /// An http or https URL, trimmed but not normalised.
    pub url: String,
    /// The rest, in the order written, with any method in upper case.
    pub parts: RowParts,
    /// A sitemap lists it as a page, and its name hints that it may be another sitemap.
    pub may_be_sitemap: bool,
}

// Headers, parameters and bodies carry cookies and keys.
impl std::fmt::Debug for Entry {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Entry")
            .field("url", &excerpt(&self.url))
            .field("method", &self.parts.own.method)
            .finish_non_exhaustive()
    }
}

/// Hands each row of `source` to `each`, in order, until the input ends or `each` breaks.
/// Returns what is worth telling the user about how it was read, in the order in which that arose.
///
/// # Errors
///
/// When the input as a whole is unusable. Damage may show only after some rows.
pub fn read(
    source: &Source,
    options: &Options,
    mut each: impl FnMut(Line) -> ControlFlow<()>,
) -> Result<Vec<Note>, InputError> {
    match source {
        Source::Sitemap(url) => {
            let address = address::check(url).map_err(InputError::SitemapUrl)?;
            let _ = each(Line::bare(1, Ok(Entry::sitemap(address.url))));
            Ok(Vec::new())
        }
        Source::Urls(rows) | Source::Objects(rows) => {
            let mut sink = Sink::new(&mut each, options);
            let _ = (1..).zip(rows).try_for_each(|(number, row)| match source {
                Source::Urls(_) => sink.push(Line::bare(number, Ok(Entry::bare(row.trim())))),
                _ => sink.push(json::parse(number, row, options)),
            });
            sink.finish()
        }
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

/// Like [`read`], for what a site sent as its sitemap from `url`. A site may name URLs and nothing
/// else, so no other format is considered.
pub fn read_sitemap(
    body: impl Read,
    url: &str,
    mut each: impl FnMut(Line) -> ControlFlow<()>,
) -> Result<Vec<Note>, InputError> {
    let (options, base) = (Options::default(), Url::parse(url).ok());
    let mut sink = Sink::new(&mut each, &options);
    sitemap::read(Stream::open(body)?, &options, base.as_ref(), &mut sink)?;
    sink.finish()
}

/// Whether what was fetched as a page is a sitemap or an index. A feed is a page in its own right.
pub fn is_sitemap(page: impl Read) -> bool {
    let prolog = Stream::open(page).ok().and_then(|stream| Prolog::of(stream.head()));
    prolog.is_some_and(|prolog| prolog.root != Root::Feed)
}

fn read_stream(
    bytes: impl Read,
    path: Option<&Path>,
    options: &Options,
    each: &mut dyn FnMut(Line) -> ControlFlow<()>,
) -> Result<Vec<Note>, InputError> {
    let mut stream = Stream::open(bytes)?;
    let is_csv = path.is_some_and(format::has_table_extension);
    let mut sink = Sink::new(each, options);

    match options.format.map_or_else(|| signature::format(stream.head(), is_csv), Ok)? {
        Format::Xlsx => {
            let path = path.filter(|_| !stream.is_gzipped);
            xlsx::read(seekable(&mut stream, path)?, options, &mut sink)?;
        }
        Format::Json => array::read(stream, options, &mut sink)?,
        Format::Sitemap => sitemap::read(stream, options, None, &mut sink)?,
        Format::List | Format::Csv | Format::Tsv | Format::Jsonl => {
            let mut lines = Lines::new(stream, options.max_line_bytes);
            match Shape::detect(lines.sample()?, is_csv, options, &mut sink.notes)? {
                Shape::List => list::read(&mut lines, is_csv, options, &mut sink)?,
                Shape::Delimited(delimiter) => {
                    delimited::read(&mut lines, delimiter, options, &mut sink)?;
                }
            }
            sink.notes.extend(lines.first_windows_1252.map(|line| Note::Windows1252 { line }));
        }
    }
    sink.finish()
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
    cells: Cells<'a>,
    notes: Vec<Note>,
    is_empty: bool,
}

impl<'a> Sink<'a> {
    fn new(each: &'a mut dyn FnMut(Line) -> ControlFlow<()>, options: &'a Options) -> Self {
        let cells = Cells::new(&options.param_columns, options.provider);
        Self { each, cells, notes: Vec::new(), is_empty: true }
    }

    fn finish(mut self) -> Result<Vec<Note>, InputError> {
        self.notes.extend(self.cells.notes());
        if self.is_empty { Err(InputError::Empty) } else { Ok(self.notes) }
    }

    /// Checks the row's URL and its cells, so that all formats share the rules, and passes the row on.
    fn push(&mut self, mut line: Line) -> ControlFlow<()> {
        line.entry = line.entry.and_then(|entry| match address::check(&entry.url) {
            Ok(address) => {
                if address.scheme_added {
                    notes::count_scheme_added(&mut self.notes, line.number);
                }
                if address.url.contains(' ') {
                    notes::count_space_kept(&mut self.notes, line.number);
                }
                Ok(Entry { url: address.url.into_owned(), ..entry })
            }
            Err(problem) => Err(BadLine::new(&entry.url, problem)),
        });
        self.cells.apply(&mut line);
        self.is_empty = false;
        (self.each)(line)
    }
}

impl Line {
    fn bare(number: u64, entry: Result<Entry, BadLine>) -> Self {
        Self { number, ids: Vec::new(), columns: Vec::new(), entry }
    }
}

impl Entry {
    fn sitemap(url: impl Into<String>) -> Self {
        Self { parts: RowParts { is_sitemap: true, ..RowParts::default() }, ..Self::bare(url) }
    }

    fn bare(url: impl Into<String>) -> Self {
        Self { url: url.into(), ..Self::default() }
    }
}
