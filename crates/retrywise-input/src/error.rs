//! What can be wrong with one row, and with the input as a whole.

use std::io;
use std::path::PathBuf;

use retrywise_core::secrets;

use super::Limit;

const EXCERPT_CHARS: usize = 200;

/// A row that is not a usable request.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{problem}")]
pub struct BadLine {
    /// The start of what stood in the URL's place, without anything that looks like a secret.
    pub text: String,
    /// What is wrong with the row.
    pub problem: Problem,
}

impl BadLine {
    /// `text` is what stood in the URL's place.
    pub fn new(text: &str, problem: Problem) -> Self {
        Self { text: excerpt(text), problem }
    }
}

/// Why a row is not a usable request.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message is its variant's documentation")]
pub enum Problem {
    #[error("the row has no URL")]
    NoUrl,
    #[error("not a URL; write it like https://example.com/page")]
    NotAUrl,
    #[error("only http and https URLs can be fetched")]
    Scheme,
    #[error("the URL's host or port is not valid")]
    Host,
    #[error("the URL holds a tab, a line break or an unreadable character; remove it")]
    Character,
    #[error("a comment or another URL follows the URL; give it a line of its own")]
    TrailingText,
    #[error("the line is longer than the limit of {limit} bytes")]
    TooLong { limit: usize },
    #[error("a quote is opened and not closed; close it or remove it")]
    UnclosedQuote,
    #[error("the row has more cells than the table; put quotes around a cell that holds {0:?}")]
    ExtraCells(char),
    #[error("the row is above the header; move it below")]
    AboveHeader,
    #[error("not valid JSON at column {column}; write one whole object on each line")]
    Json { column: usize },
    #[error("`{field}` has more than the limit of {limit} members")]
    TooMany { field: &'static str, limit: usize },
    #[error("`{field}` must be {expected}")]
    Field { field: &'static str, expected: &'static str },
    #[error("an item of the array must be a URL in quotes, or an object with a `url`")]
    Item,
    #[error("the URL holds an entity that XML does not define; write & as &amp;")]
    Entity,
    #[error("a file gives a relative URL no site; fetch the sitemap with --sitemap URL")]
    Relative,
    #[error(
        "a fetched sitemap may not name an address, or take the job's secrets to another site; \
         if you trust it, give its file as an input"
    )]
    OtherSite,
    #[error("sitemap indexes are followed only 5 deep, and for about 100,000 sitemaps")]
    EndlessSitemaps,
}

/// Why the input as a whole cannot be used.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message is its variant's documentation")]
pub enum InputError {
    #[error("cannot open {}: {cause}; name a file of URLs, or - for standard input", path.display())]
    Open { path: PathBuf, cause: io::Error },
    #[error("cannot read the input: {0}")]
    Read(io::Error),
    #[error("the input has no URLs; put one on each line, or give a table with a column of them")]
    Empty,
    #[error("the input is {kind}; {fix}")]
    Unsupported { kind: String, fix: &'static str },
    #[error(
        "the input is a zip archive but not a readable xlsx workbook ({0}); \
         unpack it, or save it again as .xlsx or .csv"
    )]
    Workbook(String),
    #[error("the workbook is over a limit: {0}; save the sheet of URLs as CSV")]
    OverLimit(Limit),
    #[error(
        "the JSON array is not valid on line {line}: {cause}; put that right, or name another --format"
    )]
    Json { line: u64, cause: String },
    #[error("the item on line {line} is over the limit of {limit} bytes; raise --max-line")]
    LongItem { line: u64, limit: usize },
    #[error("the sitemap is damaged on line {line}: {cause}; get a whole copy")]
    Xml { line: u64, cause: String },
    #[error(
        "the sitemap is over the protocol's limit of {0}; split it, or list its URLs in a file"
    )]
    LargeSitemap(&'static str),
    #[error("--sitemap takes a URL, and a file needs no flag: {0}")]
    SitemapUrl(Problem),
    #[error(
        "several columns hold URLs: {}; choose one with --url-column NAME or NUMBER",
        candidates.join(", ")
    )]
    AmbiguousUrlColumn { candidates: Vec<String> },
    #[error(
        "found no URLs at the top of the columns {}; name the right one with --url-column",
        columns.join(", ")
    )]
    NoUrlColumn { columns: Vec<String> },
    #[error("{flag} {wanted:?} matches no column; the columns are {}", columns.join(", "))]
    UnknownColumn { flag: &'static str, wanted: String, columns: Vec<String> },
}

// Not `#[from]`: the message has the cause already, and a printed chain would repeat it.
impl From<io::Error> for InputError {
    fn from(cause: io::Error) -> Self {
        Self::Read(cause)
    }
}

/// The start of `text`, fit to print: on one line, and cut where a secret may begin.
pub fn excerpt(text: &str) -> String {
    let text = text.trim();
    let end = text.char_indices().nth(EXCERPT_CHARS).map_or(text.len(), |(at, _)| at);
    let end = secrets::end_of_safe_text(&text[..end]);

    let mut shown = text[..end].replace(char::is_control, " ");
    if end < text.len() {
        shown.push('…');
    }
    let authority = shown.find("://").map_or(0, |at| at + 3);
    if let Some(at) = shown[authority..].rfind('@')
        && shown[authority..][..at].contains(':')
    {
        shown.replace_range(authority..authority + at, "…");
    }
    shown
}
