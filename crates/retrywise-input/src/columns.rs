//! Finds a table's header, its column of URLs and its column of ids, in a sample of its rows.

use std::cmp::Reverse;

use super::error::excerpt;
use super::table::Row;
use super::{InputError, Note, Options, address};

/// A header is looked for this far down, even below a title that holds a URL.
const MAX_TITLE_ROWS: usize = 10;
const MAX_COLUMNS_LISTED: usize = 30;

const URL_NAMES: &[&str] = &["url", "urls", "uri", "uris", "link", "links", "href"];
const LOOSE_URL_NAMES: &[&str] = &[
    "address",
    "addresses",
    "domain",
    "domains",
    "page",
    "pages",
    "site",
    "sites",
    "website",
    "websites",
];
const PICTURE_NAMES: &[&str] = &["image", "img", "logo", "photo", "picture", "thumbnail"];
/// Words that make a column's URL a fact about the row's page, as crawlers export them.
const RELATED_NAMES: &[&str] = &[
    "alternate",
    "amp",
    "canonical",
    "encoded",
    "final",
    "hreflang",
    "parent",
    "redirect",
    "referer",
    "referrer",
];
/// In order of preference.
const ID_NAMES: &[&str] = &["id", "ids", "identifier", "sku"];

pub(super) struct Layout {
    pub(super) header: Option<Header>,
    pub(super) url: usize,
    pub(super) id: Option<usize>,
    /// The fewest cells of any sampled row that has a URL.
    pub(super) narrowest_row: usize,
}

pub(super) struct Header {
    pub(super) line: u64,
    pub(super) names: Vec<String>,
}

/// How clearly a heading announces URLs.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Name {
    Other,
    /// `Website`, `product_url`
    Suggestive,
    /// `URL`, `link`
    Exact,
}

pub(super) fn name(heading: &str) -> Name {
    if heading.contains([':', '/']) {
        return Name::Other;
    }
    let is_hint =
        |word: &String| URL_NAMES.contains(&&**word) || LOOSE_URL_NAMES.contains(&&**word);
    match words(heading).as_slice() {
        [word] if URL_NAMES.contains(&&**word) => Name::Exact,
        words @ ([_] | [_, _]) if words.iter().any(is_hint) => Name::Suggestive,
        _ => Name::Other,
    }
}

/// The words of `Product URL`, `product_url` or `productUrl`, in lower case.
pub(super) fn words(heading: &str) -> Vec<String> {
    let mut spaced = String::new();
    let mut after_lower = false;
    for c in heading.chars().take(100) {
        if after_lower && c.is_uppercase() {
            spaced.push(' ');
        }
        after_lower = c.is_lowercase();
        spaced.extend(c.to_lowercase());
    }
    spaced.split(|c: char| !c.is_alphanumeric()).filter(|w| !w.is_empty()).map(Into::into).collect()
}

pub(super) fn find(sample: &[Row], options: &Options) -> Result<Layout, InputError> {
    let header_at = find_header(sample, options);
    let header = header_at.map(|at| Header::from_row(&sample[at]));
    let data = &sample[header_at.map_or(0, |at| at + 1)..];
    if data.is_empty() {
        return Err(InputError::Empty);
    }
    let width = sample.iter().map(|row| row.cells.len()).max().unwrap_or(0);
    let columns = Columns { header: header.as_ref(), width };

    let url = match &options.url_column {
        Some(wanted) => columns.resolve("--url-column", wanted)?,
        None => columns.find_urls(data)?,
    };
    let id = match &options.id_column {
        Some(wanted) => Some(columns.resolve("--id-column", wanted)?),
        None => columns.find_ids().filter(|id| *id != url),
    };
    let widths = data.iter().filter(|row| row.has_url()).map(|row| row.cells.len());
    Ok(Layout { header, url, id, narrowest_row: widths.min().unwrap_or(0) })
}

/// The header is the likeliest row above the data. Of equals the first wins, so that a bad first
/// row of data is reported rather than skipped.
fn find_header(sample: &[Row], options: &Options) -> Option<usize> {
    let first_data = sample.iter().position(Row::has_url).unwrap_or(sample.len());
    let is_wanted = |cell: &str| {
        [&options.url_column, &options.id_column]
            .into_iter()
            .flatten()
            .any(|wanted| wanted.parse::<usize>().is_err() && same_name(cell, wanted))
    };
    let holds_urls = |column| sample.iter().any(|row| address::is_url(row.url(column)));
    let rank = |(at, row): (usize, &Row)| {
        if row.problem.is_some() || row.urls().any(|cell| cell.contains("://")) {
            return None;
        }
        let url_name = (row.urls().enumerate().map(|(column, cell)| (column, name(cell))))
            .filter(|&(column, name)| name > Name::Other && (at < first_data || holds_urls(column)))
            .map(|(_, name)| name)
            .max();
        let wanted = row.urls().any(is_wanted);
        let has_id = row.urls().any(|cell| id_rank(cell).is_some());
        let is_candidate = match url_name {
            Some(Name::Exact) => true,
            Some(_) => at < first_data || !row.has_url() || has_id,
            None => wanted || (at < first_data && row.urls().all(could_be_heading)),
        };
        let is_wide = row.filled() > 1;
        is_candidate.then_some((wanted, is_wide, url_name, has_id, row.filled(), Reverse(at)))
    };
    let rows = sample.iter().enumerate().take(first_data.max(MAX_TITLE_ROWS));
    let best = rows.filter_map(rank).max()?;
    let Reverse(at) = best.5;
    Some(at)
}

/// Tells a heading of any name from a number, a broken URL or a sentence such as `not a url`.
pub(super) fn could_be_heading(cell: &str) -> bool {
    let is_sentence = cell.starts_with(char::is_lowercase) && cell.split(' ').count() > 2;
    cell.is_empty() || (cell.parse::<f64>().is_err() && !cell.contains(":/") && !is_sentence)
}

fn same_name(heading: &str, wanted: &str) -> bool {
    heading.to_lowercase() == wanted.trim().to_lowercase()
}

/// Lower is better; a name such as `product_id` comes last.
fn id_rank(heading: &str) -> Option<usize> {
    match words(heading).as_slice() {
        [word] => ID_NAMES.iter().position(|name| name == word),
        [_, .., last] if last == "id" => Some(ID_NAMES.len()),
        _ => None,
    }
}

impl Header {
    fn from_row(row: &Row) -> Self {
        let names = (0..row.cells.len()).map(|column| row.text(column).to_owned()).collect();
        Self { line: row.number, names }
    }

    /// Files that were joined repeat their header.
    pub(super) fn is_repeated_by(&self, row: &Row) -> bool {
        row.problem.is_none() && row.urls().eq(self.names.iter().map(String::as_str))
    }
}

impl Layout {
    pub(super) fn names_its_urls(&self) -> bool {
        name(self.heading(self.url)) > Name::Other
    }

    pub(super) fn heading(&self, column: usize) -> &str {
        heading(self.header.as_ref(), column)
    }

    pub(super) fn notes(&self) -> impl Iterator<Item = Note> {
        let label = |column| label(self.header.as_ref(), column);
        let columns = Note::Columns { url: label(self.url), id: self.id.map(label) };
        let heading = self.header.as_ref().map(|header| Note::Heading { last_line: header.line });
        heading.into_iter().chain([columns])
    }
}

fn heading(header: Option<&Header>, column: usize) -> &str {
    header.and_then(|header| header.names.get(column)).map_or("", String::as_str)
}

fn label(header: Option<&Header>, column: usize) -> String {
    match heading(header, column) {
        "" => (column + 1).to_string(),
        name => format!("{} ({:?})", column + 1, excerpt(name)),
    }
}

struct Columns<'a> {
    header: Option<&'a Header>,
    width: usize,
}

/// What the sample has in one column.
struct Tally {
    column: usize,
    name: Name,
    urls: usize,
    has_schemes: bool,
}

impl Columns<'_> {
    fn labels(&self, columns: impl Iterator<Item = usize>) -> Vec<String> {
        columns.take(MAX_COLUMNS_LISTED).map(|column| label(self.header, column)).collect()
    }

    /// The column that the user gave by name, number or letter.
    fn resolve(&self, flag: &'static str, wanted: &str) -> Result<usize, InputError> {
        let by_name = (0..self.width).find(|&at| same_name(heading(self.header, at), wanted));
        let by_position = || match wanted.as_bytes() {
            [letter @ b'A'..=b'Z'] => Some(usize::from(letter - b'A')),
            _ => wanted.parse::<usize>().ok()?.checked_sub(1),
        };
        by_name.or_else(by_position).filter(|at| *at < self.width).ok_or_else(|| {
            let columns = self.labels(0..self.width);
            InputError::UnknownColumn { flag, wanted: wanted.to_owned(), columns }
        })
    }

    fn find_urls(&self, data: &[Row]) -> Result<usize, InputError> {
        let mut candidates: Vec<_> = (0..self.width).map(|at| self.tally(at, data)).collect();
        let most = candidates.iter().map(|tally| tally.urls).max().unwrap_or(0);
        candidates.retain(|tally| tally.urls > 0 || (most == 0 && tally.name == Name::Exact));

        let words = |tally: &Tally| words(heading(self.header, tally.column));
        let mentions = |tally: &Tally, names: &[&str]| {
            words(tally).iter().any(|word| names.contains(&&**word))
        };
        let is_of_pictures = |tally: &Tally| mentions(tally, PICTURE_NAMES);
        let is_related = |tally: &Tally| mentions(tally, RELATED_NAMES);
        let has_own_urls = candidates.iter().any(|column| {
            column.name > Name::Other
                && column.has_schemes
                && !is_related(column)
                && !is_of_pictures(column)
        });
        let pages_lack_schemes =
            candidates.iter().filter(|column| column.has_schemes).all(is_of_pictures);
        // Each test narrows the field, unless it would leave no one.
        let tests: [&dyn Fn(&Tally) -> bool; 5] = [
            &|tally| tally.name == Name::Exact,
            &|tally| tally.has_schemes && tally.urls == most && words(tally) == ["address"],
            &|tally| !(has_own_urls && is_related(tally)),
            &|tally| tally.name > Name::Other || tally.urls * 2 > most,
            &|tally| tally.has_schemes || pages_lack_schemes && tally.name > Name::Other,
        ];
        for test in tests {
            if candidates.iter().any(test) {
                candidates.retain(test);
            }
        }
        match candidates.as_slice() {
            [only] => Ok(only.column),
            [] => Err(InputError::NoUrlColumn { columns: self.labels(0..self.width) }),
            several => Err(InputError::AmbiguousUrlColumn {
                candidates: self.labels(several.iter().map(|tally| tally.column)),
            }),
        }
    }

    fn tally(&self, column: usize, data: &[Row]) -> Tally {
        let urls = || data.iter().map(|row| row.url(column)).filter(|cell| address::is_url(cell));
        Tally {
            column,
            name: name(heading(self.header, column)),
            urls: urls().count(),
            has_schemes: urls().any(address::has_scheme),
        }
    }

    fn find_ids(&self) -> Option<usize> {
        let ranked = |at| Some((id_rank(heading(self.header, at))?, at));
        (0..self.width).filter_map(ranked).min().map(|(_, at)| at)
    }
}
