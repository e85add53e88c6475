//! Decides whether text is a list or a table, and which delimiter a table has.
//!
//! Commas and semicolons are legal in URLs, so text is a list until something shows otherwise.

use std::cmp::Reverse;
use std::path::Path;

use super::columns::{self, Name};
use super::delimited::sample_rows;
use super::lines::TextLine;
use super::table::Row;
use super::{Delimiter, Format, InputError, Note, Options, address};

/// The later one wins a tie, being the less likely to occur in a cell.
const DELIMITERS: [char; 4] = ['|', ',', ';', '\t'];

pub(super) enum Shape {
    /// One request on each line: a URL, or JSON.
    List,
    Delimited(char),
}

/// The case for one delimiter. Cases compare field by field.
#[derive(Default, PartialEq, PartialOrd)]
struct Case {
    is_certain: bool,
    /// Splitting at the wrong character leaves quotes in the middle of cells.
    misquoted_rows: Reverse<usize>,
    evidence: Evidence,
    split_rows: usize,
}

/// From the weakest to the strongest.
#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
enum Evidence {
    #[default]
    None,
    /// Most rows split, but no cell is a URL.
    NoUrls,
    /// Every row splits, but at places where URLs have this character.
    InsideUrls,
    /// Every row splits into as many cells, but could also be one URL.
    Even,
    /// The rows make sense only when split.
    Rows,
    /// A header has the delimiter too.
    Header,
}

pub(super) fn has_table_extension(path: &Path) -> bool {
    let name = path.to_string_lossy().to_ascii_lowercase();
    [".csv", ".tsv"].iter().any(|ending| name.trim_end_matches(".gz").ends_with(ending))
}

/// The delimiter that Excel's `sep=;` line declares.
pub(super) fn declared_delimiter(line: &TextLine) -> Option<char> {
    let (key, rest) = line.text.trim_start_matches('"').split_at_checked(4)?;
    let delimiter = rest.chars().next().filter(|c| !c.is_alphanumeric() && *c != '"')?;
    let is_padding = |c: char| c == delimiter || c == '"' || c == ' ';
    (key.eq_ignore_ascii_case("sep=") && rest.chars().all(is_padding)).then_some(delimiter)
}

impl Shape {
    pub(super) fn detect(
        sample: &[TextLine],
        is_csv: bool,
        options: &Options,
        notes: &mut Vec<Note>,
    ) -> Result<Self, InputError> {
        match (options.format, options.delimiter) {
            (Some(Format::List | Format::Jsonl), _) => return Ok(Self::List),
            (Some(_), Some(Delimiter(delimiter))) => return Ok(Self::Delimited(delimiter)),
            (Some(Format::Tsv), None) => return Ok(Self::Delimited('\t')),
            (None, _) if is_json_lines(sample)? => return Ok(Self::List),
            _ => {}
        }
        let declared = || sample.first().and_then(declared_delimiter);
        if let Some(delimiter) = options.delimiter.map(|delimiter| delimiter.0).or_else(declared) {
            return Ok(Self::Delimited(delimiter));
        }

        let mut best = (Case::default(), ',');
        for delimiter in DELIMITERS {
            let case = weigh(&sample_rows(sample, delimiter, options)?, delimiter);
            if case >= best.0 {
                best = (case, delimiter);
            }
        }
        let (Case { evidence, .. }, delimiter) = best;
        let is_said_to_be_csv = options.format == Some(Format::Csv);
        let names_a_column = options.url_column.is_some() || options.id_column.is_some();
        Ok(match evidence {
            Evidence::None if is_said_to_be_csv => Self::Delimited(','),
            Evidence::None => Self::List,
            Evidence::Header | Evidence::Rows => Self::Delimited(delimiter),
            _ if is_said_to_be_csv || names_a_column => Self::Delimited(delimiter),
            Evidence::Even | Evidence::NoUrls if is_csv => Self::Delimited(delimiter),
            Evidence::NoUrls => Self::List,
            Evidence::Even | Evidence::InsideUrls => {
                notes.push(Note::KeptWhole(delimiter));
                Self::List
            }
        })
    }
}

/// Refuses the JSON and the markup that no reader takes.
fn is_json_lines(sample: &[TextLine]) -> Result<bool, InputError> {
    let refuse = |kind: &str, fix| Err(InputError::Unsupported { kind: kind.to_owned(), fix });
    let texts: Vec<_> =
        sample.iter().map(TextLine::trimmed).filter(|text| !text.starts_with('#')).collect();
    if is_json_document(&texts) {
        return refuse(
            "one JSON document, but not an array of requests",
            "give the array alone, as `jq .urls` does for a field named urls",
        );
    }
    if is_markup(&texts) {
        return refuse(
            "XML or HTML, but not a sitemap",
            "put each of its URLs on a line of its own",
        );
    }
    let objects = texts.iter().filter(|text| text.starts_with("{\"") || text.starts_with("{ "));
    Ok(objects.count() * 2 >= texts.len().max(1))
}

fn is_json_document(texts: &[&str]) -> bool {
    let Some(&first) = texts.first() else { return false };
    let is_array = first
        .strip_prefix('[')
        .is_some_and(|rest| rest.is_empty() || rest.trim_start().starts_with(['{', '"']));
    let is_closed = texts.last().is_some_and(|last| matches!(*last, "]" | "}"));
    let is_request =
        |text: &&str| address::has_scheme(text) || (text.starts_with('{') && text.ends_with('}'));
    (is_array || first == "{") && (is_closed || !texts.iter().any(is_request))
}

/// XML needs no declaration, so its first bytes may not tell.
fn is_markup(texts: &[&str]) -> bool {
    let is_tag = |text: &&&str| {
        text.strip_prefix('<').is_some_and(|rest| {
            rest.starts_with(|c: char| c.is_alphabetic() || "/?!".contains(c))
                && !address::has_scheme(rest)
        })
    };
    texts.first().filter(is_tag).is_some() && texts.iter().filter(is_tag).count() * 2 > texts.len()
}

fn weigh(rows: &[Row], delimiter: char) -> Case {
    let splits = |row: &Row| row.cells.len() > 1;
    let data: Vec<_> = rows.iter().filter(|row| row.problem.is_none() && row.has_url()).collect();
    let split: Vec<_> = data.iter().copied().filter(|row| splits(row)).collect();
    let top = || rows.iter().take_while(|row| !row.has_url());

    let most_split = split.len() * 2 > data.len();
    let all_split = !data.is_empty() && split.len() == data.len();
    let is_even = all_split && split.iter().all(|row| row.cells.len() == split[0].cells.len());
    let plainly_split = split.iter().filter(|row| !could_be_one_url(row, delimiter)).count();
    let names_urls = |row: &Row| row.cells.iter().any(|cell| columns::name(cell) == Name::Exact);
    let is_header = |row: &Row| {
        let as_wide = split.iter().filter(|other| other.cells.len() == row.cells.len()).count();
        // `Shops, May` above a list is a title, unless the rows have such spaces too.
        let is_prose = plainly_split == 0 && row.cells.iter().any(|cell| cell.starts_with(' '));
        splits(row) && (names_urls(row) || (!is_prose && as_wide * 2 > data.len()))
    };

    let evidence = if top().any(is_header) {
        Evidence::Header
    } else if plainly_split * 2 > data.len() || (most_split && plainly_split * 4 > data.len()) {
        Evidence::Rows
    } else if top().any(names_urls) {
        Evidence::None
    } else if is_even && plainly_split > 0 {
        Evidence::Rows
    } else if all_split {
        let ends_at_delimiter = |row: &&Row| !address::continues(&row.cells[0], &row.cells[1]);
        let is_table = is_even && split.len() > 1 && split.iter().any(ends_at_delimiter);
        if is_table { Evidence::Even } else { Evidence::InsideUrls }
    } else if data.is_empty() && rows.iter().filter(|row| splits(row)).count() * 2 > rows.len() {
        Evidence::NoUrls
    } else {
        Evidence::None
    };
    let is_certain = evidence >= Evidence::Rows;
    let misquoted = rows.iter().filter(|row| is_certain && row.is_misquoted).count();
    Case { is_certain, misquoted_rows: Reverse(misquoted), evidence, split_rows: split.len() }
}

fn could_be_one_url(row: &Row, delimiter: char) -> bool {
    let whole = row.cells.join(delimiter.encode_utf8(&mut [0; 4]));
    let has_a_query = row.cells[0].contains('?');
    // People leave spaces in a query, as in `?q=Paris, Texas`.
    let whole = if has_a_query && delimiter == ',' { whole.replace(' ', "+") } else { whole };
    let starts_a_second_url = row.cells[1..].iter().any(|cell| address::has_scheme(cell));
    !row.has_quotes
        && row.filled() > 1
        && !address::trim(&whole).contains(char::is_whitespace)
        && (!starts_a_second_url || has_a_query)
        && address::is_url(&whole)
}
