//! The choices that the readers made, for the user to check.

use std::fmt;

/// One choice; it displays as one line.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the fields appear in each variant's message")]
pub enum Note {
    /// The sheet that was read, and the others that hold URLs.
    Sheet { name: String, unread: Vec<String> },
    /// The columns that were taken.
    Columns { url: String, id: Option<String> },
    /// Rows up to this one were taken for a title or a header.
    Heading { last_line: u64 },
    /// Every URL holds this delimiter, so the list might have been meant as a table.
    KeptWhole(char),
    /// A table's comments that might have been meant as rows.
    CommentedRows { count: u64, first_line: u64 },
    /// URLs that had no scheme.
    SchemesAdded { count: u64, first_line: u64 },
    /// URLs that hold a space, after which may come a label.
    SpacesKept { count: u64, first_line: u64 },
    /// The words after each URL of a list were left out.
    LabelsLeftOut,
    /// The first line that was not UTF-8.
    Windows1252 { line: u64 },
    /// The columns that were taken as parameters.
    ParamColumns(Vec<String>),
    /// Columns that are named like options, and were not taken as parameters.
    UnusedOptions(Vec<String>),
    /// One of several inputs has no rows.
    Empty,
    /// A sitemap could not be fetched, or not again.
    SitemapFailed { has_a_copy: bool },
}

pub(super) fn count_scheme_added(notes: &mut Vec<Note>, line: u64) {
    match notes.iter_mut().find(|note| matches!(note, Note::SchemesAdded { .. })) {
        Some(Note::SchemesAdded { count, .. }) => *count += 1,
        _ => notes.push(Note::SchemesAdded { count: 1, first_line: line }),
    }
}

pub(super) fn count_space_kept(notes: &mut Vec<Note>, line: u64) {
    match notes.iter_mut().find(|note| matches!(note, Note::SpacesKept { .. })) {
        Some(Note::SpacesKept { count, .. }) => *count += 1,
        _ => notes.push(Note::SpacesKept { count: 1, first_line: line }),
    }
}

impl Note {
    /// Whether the choice may buy the wrong pages, so that even a quiet run should tell of it.
    pub fn is_warning(&self) -> bool {
        matches!(
            self,
            Self::KeptWhole(_) | Self::SpacesKept { .. } | Self::Empty | Self::SitemapFailed { .. }
        )
    }
}

impl fmt::Display for Note {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Sheet { name, unread } if unread.is_empty() => write!(f, "read sheet {name:?}"),
            Self::Sheet { name, unread } => write!(
                f,
                "read only sheet {name:?}; to fetch the URLs in {unread:?}, \
                 save each sheet as a file of its own"
            ),
            Self::Columns { url, id: None } => write!(f, "took URLs from column {url}"),
            Self::Columns { url, id: Some(id) } => {
                write!(f, "took URLs from column {url} and ids from column {id}")
            }
            Self::Heading { last_line: 1 } => write!(f, "took line 1 for a header"),
            Self::Heading { last_line } => {
                write!(f, "took lines 1 to {last_line} for a title and a header")
            }
            Self::KeptWhole(delimiter) => write!(
                f,
                "kept {delimiter:?} as part of each URL; if it separates columns, \
                 add --url-column 1, and if not, --format list"
            ),
            Self::CommentedRows { count, first_line } => write!(
                f,
                "left out lines that hold a URL but start with #: {count}, the first on line \
                 {first_line}; if they are rows, put their first cells in quotes"
            ),
            Self::SchemesAdded { count: 1, first_line } => {
                write!(f, "put https:// before the URL on line {first_line}")
            }
            Self::SchemesAdded { count, first_line } => {
                write!(f, "put https:// before {count} URLs, the first on line {first_line}")
            }
            Self::SpacesKept { count, first_line } => write!(
                f,
                "URLs that hold a space are fetched whole: {count}, the first on line \
                 {first_line}; if the rest is a label, put a tab before it, or in a list add \
                 --url-column 1"
            ),
            Self::LabelsLeftOut => write!(
                f,
                "left out what follows the first space of each line; if it is part of the URL, \
                 write the space as %20"
            ),
            Self::Windows1252 { line } => {
                write!(f, "read text that is not UTF-8 as Windows-1252, first on line {line}")
            }
            Self::Empty => write!(f, "it has no URLs"),
            Self::SitemapFailed { has_a_copy: true } => {
                write!(f, "this sitemap could not be fetched again, so its old copy was read")
            }
            Self::SitemapFailed { has_a_copy: false } => {
                write!(f, "this sitemap could not be fetched, so the job lacks its pages")
            }
            Self::ParamColumns(names) => write!(f, "took parameters from {}", names.join(", ")),
            Self::UnusedOptions(names) => write!(
                f,
                "did not send {} with the requests; to do so, add --param-columns {}",
                names.join(" or "),
                names.join(",")
            ),
        }
    }
}
