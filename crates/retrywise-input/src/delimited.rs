//! Splits lines into the rows of a CSV or TSV file.
//!
//! The `csv` crate reads an unclosed quote to the end of the file, and holds a record of any
//! length. Here both spoil one line only.

use std::io;

use super::lines::{Lines, TextLine};
use super::table::{self, Row};
use super::{InputError, Note, Options, Problem, Sink, address, columns, format};

/// A quote that is still open after this many lines was never meant to span them.
const MAX_LINES_IN_ROW: usize = 1000;
/// The width of a spreadsheet. The rest of a wider line stays in its last cell.
pub(super) const MAX_COLUMNS: usize = 16_384;

pub(super) fn read(
    lines: &mut Lines<'_>,
    delimiter: char,
    options: &Options,
    sink: &mut Sink<'_>,
) -> Result<(), InputError> {
    let layout = columns::find(&sample_rows(lines.sample()?, delimiter, options)?, options)?;
    let mut rows = Records::new(lines, delimiter);
    table::read(rows.by_ref().map(|row| Ok(row?)), &layout, Some(delimiter), sink)?;
    let note = |(first_line, count)| Note::CommentedRows { count, first_line };
    sink.notes.extend(rows.commented_rows.map(note));
    Ok(())
}

pub(super) fn sample_rows(
    sample: &[TextLine],
    delimiter: char,
    options: &Options,
) -> io::Result<Vec<Row>> {
    Records::new(&mut Lines::of_sample(sample, options.max_line_bytes), delimiter).collect()
}

/// The rows that are neither empty nor comments.
struct Records<'a, 'input> {
    lines: &'a mut Lines<'input>,
    delimiter: char,
    last_width: usize,
    /// The last line that a search for a closing quote passed in vain. No search repeats it.
    open_until: u64,
    /// The first comment that could have been a row with a URL, and how many there are.
    commented_rows: Option<(u64, u64)>,
}

impl<'a, 'input> Records<'a, 'input> {
    fn new(lines: &'a mut Lines<'input>, delimiter: char) -> Self {
        Self { lines, delimiter, last_width: usize::MAX, open_until: 0, commented_rows: None }
    }

    fn next_row(&mut self) -> io::Result<Option<Row>> {
        while let Some(line) = self.lines.next()? {
            if self.is_comment(&line) {
                if line.text.split(self.delimiter).skip(1).any(|cell| cell.contains("://")) {
                    self.commented_rows.get_or_insert((line.number, 0)).1 += 1;
                }
                continue;
            }
            if line.is_fence() || format::declared_delimiter(&line).is_some() {
                continue;
            }
            let row = self.row_from(line)?;
            if row.problem.is_some() || row.filled() > 0 {
                self.last_width = row.cells.len();
                return Ok(Some(row));
            }
        }
        Ok(None)
    }

    /// In a table, `#` also starts a header such as `#,url` and an id such as `#1001`.
    fn is_comment(&self, line: &TextLine) -> bool {
        line.trimmed().strip_prefix('#').is_some_and(|rest| {
            rest.starts_with([' ', '#'])
                || address::has_scheme(rest)
                || !rest.contains(self.delimiter)
        })
    }

    fn row_from(&mut self, line: TextLine) -> io::Result<Row> {
        let mut cells = Cells { delimiter: self.delimiter, ..Cells::default() };
        cells.feed(line.text.trim_start_matches('\u{feff}'));
        let mut problem = line.problem;
        if problem.is_none() && cells.is_open() {
            let is_known_open = line.number < self.open_until;
            let closed = if is_known_open {
                None
            } else {
                self.close_quote(cells.clone(), line.text.len())?
            };
            match closed {
                Some(closed) => cells = closed,
                None => problem = Some(Problem::UnclosedQuote),
            }
        }
        let (has_quotes, is_misquoted) =
            (cells.has_quotes, cells.has_stray_quote || cells.is_open());
        Ok(Row {
            number: line.number,
            cells: cells.finish(),
            has_quotes,
            is_misquoted,
            problem,
            ..Row::default()
        })
    }

    /// Continues a quoted cell over the next lines, and consumes them only if it ends properly.
    fn close_quote(&mut self, mut cells: Cells, mut bytes: usize) -> io::Result<Option<Cells>> {
        let limit = self.lines.limit;
        cells.has_stray_quote = false;
        for taken in 0..MAX_LINES_IN_ROW {
            let Some(line) = self.lines.peek(taken)? else { break };
            bytes += line.text.len();
            if line.problem.is_some()
                || bytes > limit
                || cells.would_swallow(&line.text, self.last_width)
            {
                break;
            }
            cells.feed("\n");
            cells.feed(&line.text);
            if cells.has_stray_quote {
                break;
            }
            if cells.is_open() {
                self.open_until = line.number;
            } else {
                for _ in 0..=taken {
                    self.lines.next()?;
                }
                return Ok(Some(cells));
            }
        }
        Ok(None)
    }
}

impl Iterator for Records<'_, '_> {
    type Item = io::Result<Row>;

    fn next(&mut self) -> Option<Self::Item> {
        self.next_row().transpose()
    }
}

/// The cells of one row, as far as it has been fed.
#[derive(Clone, Default)]
struct Cells {
    delimiter: char,
    done: Vec<String>,
    cell: String,
    state: State,
    has_quotes: bool,
    has_stray_quote: bool,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum State {
    #[default]
    Start,
    Bare,
    Quoted,
    /// After a quote that ends the cell, unless another follows.
    Closed,
}

impl Cells {
    fn feed(&mut self, text: &str) {
        for c in text.chars() {
            self.state = match (self.state, c) {
                (State::Quoted, '"') => State::Closed,
                (State::Quoted, _) | (State::Closed, '"') => self.keep(c, State::Quoted),
                _ if c == self.delimiter && self.done.len() < MAX_COLUMNS => {
                    self.done.push(std::mem::take(&mut self.cell));
                    State::Start
                }
                (State::Start, '"') => {
                    self.has_quotes = true;
                    self.cell.clear();
                    State::Quoted
                }
                (State::Start | State::Closed, ' ') => self.keep(c, self.state),
                (State::Closed, _) | (State::Bare, '"') => {
                    self.has_stray_quote = true;
                    self.keep(c, State::Bare)
                }
                (State::Start | State::Bare, _) => self.keep(c, State::Bare),
            };
        }
    }

    fn keep(&mut self, c: char, next: State) -> State {
        self.cell.push(c);
        next
    }

    fn is_open(&self) -> bool {
        self.state == State::Quoted
    }

    /// Whether the part of `line` that would fall inside the open quote is a row with a URL.
    /// Two stray quotes would otherwise hide every row between them.
    fn would_swallow(&self, line: &str, table_width: usize) -> bool {
        let inside = || line.split('"').next().unwrap_or(line).split(self.delimiter);
        let row_width = table_width.min(self.done.len() + 1).max(2);
        // Nothing but URLs is more likely one cell's list, of images for example.
        let is_other = |piece: &str| !piece.trim().is_empty() && !address::has_scheme(piece.trim());
        inside().count() >= row_width && inside().any(address::has_scheme) && inside().any(is_other)
    }

    fn finish(mut self) -> Vec<String> {
        self.done.push(self.cell);
        self.done.shrink_to_fit();
        self.done
    }
}
