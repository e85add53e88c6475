//! Turns the rows of a CSV file or a sheet into lines, once the columns are known.

use std::collections::BTreeMap;

use super::columns::Layout;
use super::{BadLine, Entry, InputError, Line, Problem, Sink, address};

#[derive(Default)]
pub(super) struct Row {
    pub(super) number: u64,
    pub(super) cells: Vec<String>,
    /// The targets of a sheet's hyperlinks, by column.
    pub(super) links: BTreeMap<usize, String>,
    /// Some cell was in quotes.
    pub(super) has_quotes: bool,
    /// Some quote is unclosed, or in the middle of a cell.
    pub(super) is_misquoted: bool,
    pub(super) problem: Option<Problem>,
}

impl Row {
    pub(super) fn text(&self, column: usize) -> &str {
        self.cells.get(column).map_or("", |cell| address::trim(cell))
    }

    /// The cell as a URL: a hyperlink's target, unless a whole URL is shown.
    pub(super) fn url(&self, column: usize) -> &str {
        let text = self.text(column);
        let is_whole =
            || address::has_scheme(text) && !text.ends_with('…') && !text.ends_with("...");
        match self.links.get(&column) {
            Some(target) if !is_whole() => target,
            _ => text,
        }
    }

    pub(super) fn urls(&self) -> impl Iterator<Item = &str> {
        (0..self.cells.len()).map(|column| self.url(column))
    }

    pub(super) fn has_url(&self) -> bool {
        self.urls().any(address::is_url)
    }

    /// How many cells are not empty.
    pub(super) fn filled(&self) -> usize {
        self.urls().filter(|cell| !cell.is_empty()).count()
    }
}

/// `delimiter` is that of a text file; a sheet has none.
pub(super) fn read(
    rows: impl Iterator<Item = Result<Row, InputError>>,
    layout: &Layout,
    delimiter: Option<char>,
    sink: &mut Sink<'_>,
) -> Result<(), InputError> {
    sink.notes.extend(layout.notes());
    layout.header.iter().flat_map(|header| &header.names).for_each(|name| sink.cells.declare(name));
    for row in rows {
        if let Some(line) = line_from(row?, layout, delimiter)
            && sink.push(line).is_break()
        {
            break;
        }
    }
    Ok(())
}

/// `None` for a title or a header.
fn line_from(mut row: Row, layout: &Layout, delimiter: Option<char>) -> Option<Line> {
    if let Some(header) = &layout.header {
        if row.number < header.line && row.urls().any(address::has_scheme) {
            row.problem = Some(Problem::AboveHeader);
        } else if row.number <= header.line || header.is_repeated_by(&row) {
            return None;
        }
    }
    let id = layout.id.map(|column| row.text(column)).filter(|id| !id.is_empty());
    let (id, url) = match (&row.problem, delimiter) {
        (Some(problem), _) => (None, Err(problem.clone())),
        (None, Some(delimiter)) => (id, url_with_overflow(&row, layout, delimiter)),
        (None, None) => (id, Ok(row.url(layout.url).to_owned())),
    };
    let columns = url.as_ref().map(|url| other_cells(&row, layout, url)).unwrap_or_default();
    let entry = url.map(Entry::bare).map_err(|problem| {
        // A broken cell runs on into its neighbours, which may be private.
        let shown = row.url(layout.url).split(|c| Some(c) == delimiter).next();
        BadLine::new(shown.unwrap_or_default(), problem)
    });
    let ids = id.into_iter().map(str::to_owned).collect();
    Some(Line { number: row.number, ids, columns, entry })
}

/// A column that has no heading goes by its number, where it is not empty.
fn other_cells(row: &Row, layout: &Layout, url: &str) -> Vec<(String, String)> {
    let was_joined = url != row.url(layout.url);
    let width = if was_joined { layout.url } else { row.cells.len() };
    let cell = |column: usize| match (layout.heading(column), row.text(column)) {
        ("", "") => None,
        ("", text) => Some(((column + 1).to_string(), text.to_owned())),
        (name, text) => Some((name.to_owned(), text.to_owned())),
    };
    (0..width).filter(|&at| at != layout.url && Some(at) != layout.id).filter_map(cell).collect()
}

/// A row wider than the table may hold a URL that was cut at an unquoted delimiter, and
/// fetching the first piece would buy the wrong page.
fn url_with_overflow(row: &Row, layout: &Layout, delimiter: char) -> Result<String, Problem> {
    let url = row.url(layout.url);
    let width = layout.header.as_ref().map_or(layout.narrowest_row, |header| header.names.len());
    let overflows = (width..row.cells.len()).any(|column| !row.text(column).is_empty());
    if !overflows || delimiter == '\t' || !address::is_url(url) {
        return Ok(url.to_owned());
    }
    let rest = &row.cells[layout.url + 1..];
    let is_prose = rest.first().is_none_or(|next| next.contains(' '))
        || rest.iter().any(|cell| cell.starts_with(' '));
    let ends_the_row = layout.url + 1 == width && !row.has_quotes;
    // If every row is this wide, it is the header that lacks a name.
    let is_usual = row.cells.len() <= layout.narrowest_row;
    if is_prose {
        let may_be_a_query = ends_the_row && !is_usual && url.contains('?');
        if may_be_a_query { Err(Problem::ExtraCells(delimiter)) } else { Ok(url.to_owned()) }
    } else if ends_the_row && address::continues(url, &rest[0]) {
        // With no header, it may as well be the narrow rows that lack a cell.
        let whole = row.cells[layout.url..].join(delimiter.encode_utf8(&mut [0; 4]));
        layout.header.as_ref().map(|_| whole).ok_or(Problem::ExtraCells(delimiter))
    } else if layout.header.is_none() || is_usual && !address::continues(url, &rest[0]) {
        Ok(url.to_owned())
    } else {
        Err(Problem::ExtraCells(delimiter))
    }
}
