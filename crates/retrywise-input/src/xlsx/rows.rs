//! Gathers a sheet's cells into rows.

use std::fs::File;
use std::io::BufReader;

use calamine::{Data, DataRef, Xlsx, XlsxCellReader};

use super::damaged;
use super::limits::{Limit, MAX_UNPACKED_BYTES};
use super::links::Links;
use crate::delimited::MAX_COLUMNS;
use crate::table::Row;
use crate::{InputError, SAMPLE_BYTES, SAMPLE_ROWS, address};

/// What each column adds to a row's size, so that a cell far to the right is not free.
const EMPTY_CELL_BYTES: usize = 4;

pub(super) struct Sheets {
    workbook: Xlsx<BufReader<File>>,
    /// Links come after a sheet's cells, so looking for them costs a pass over it.
    has_links: bool,
    max_row_bytes: usize,
    /// The size of all rows read so far. A shared string counts in every cell that shows it.
    bytes: u64,
}

impl Sheets {
    pub(super) fn new(
        workbook: Xlsx<BufReader<File>>,
        has_links: bool,
        max_row_bytes: usize,
    ) -> Self {
        Self { workbook, has_links, max_row_bytes, bytes: 0 }
    }

    pub(super) fn rows(&mut self, sheet: &str) -> Result<Rows<'_>, InputError> {
        let links = self.has_links.then(|| self.workbook.hyperlinks_by_sheet_name(sheet));
        Ok(Rows {
            links: Links::new(links.transpose().map_err(damaged)?.unwrap_or_default()),
            cells: self.workbook.worksheet_cells_reader(sheet).map_err(damaged)?,
            sheet: sheet.to_owned(),
            row: Row::default(),
            row_bytes: 0,
            max_row_bytes: self.max_row_bytes,
            bytes: &mut self.bytes,
            at_end: false,
        })
    }
}

/// The rows of a sheet that are not empty.
pub(super) struct Rows<'a> {
    cells: XlsxCellReader<'a, BufReader<File>>,
    links: Links,
    sheet: String,
    row: Row,
    row_bytes: usize,
    max_row_bytes: usize,
    bytes: &'a mut u64,
    at_end: bool,
}

impl Rows<'_> {
    /// The rows from the top that decide the columns.
    pub(super) fn sample(mut self) -> Result<Vec<Row>, InputError> {
        let full = *self.bytes + SAMPLE_BYTES as u64;
        let mut sample = Vec::new();
        while sample.len() < SAMPLE_ROWS && *self.bytes < full {
            let Some(row) = self.next_row()? else { break };
            sample.push(row);
        }
        Ok(sample)
    }

    fn next_row(&mut self) -> Result<Option<Row>, InputError> {
        while !self.at_end {
            let Some(cell) = self.cells.next_cell_with_formula().map_err(damaged)? else { break };
            self.count(cell.formula.as_ref().map_or(0, String::len))?;
            let link = (cell.formula.as_deref().and_then(hyperlink_formula))
                .or_else(|| self.links.target(cell.pos));
            let text = text(cell.value, cell.formula);
            let bytes = text.len() + link.as_ref().map_or(0, String::len);
            self.count(bytes)?;
            let (number, column) = (u64::from(cell.pos.0) + 1, cell.pos.1 as usize);
            if column >= MAX_COLUMNS || (link.is_none() && address::trim(&text).is_empty()) {
                continue;
            }
            let finished = (number != self.row.number).then(|| self.start_row(number));
            self.row_bytes += bytes;
            if self.row_bytes > self.max_row_bytes {
                let (sheet, limit) = (self.sheet.clone(), self.max_row_bytes as u64);
                return Err(Limit::Row { sheet, number, limit }.into());
            }
            if self.row.cells.len() <= column {
                self.count((column + 1 - self.row.cells.len()) * EMPTY_CELL_BYTES)?;
                self.row.cells.resize(column + 1, String::new());
            }
            self.row.cells[column] = text;
            self.row.links.extend(link.map(|target| (column, target)));
            if let Some(row) = finished.filter(|row| !row.cells.is_empty()) {
                return Ok(Some(row));
            }
        }
        self.at_end = true;
        Ok(Some(self.start_row(0)).filter(|row| !row.cells.is_empty()))
    }

    /// Returns the row before.
    fn start_row(&mut self, number: u64) -> Row {
        self.row_bytes = 0;
        std::mem::replace(&mut self.row, Row { number, ..Row::default() })
    }

    fn count(&mut self, bytes: usize) -> Result<(), Limit> {
        *self.bytes += bytes as u64;
        if *self.bytes > MAX_UNPACKED_BYTES { Err(Limit::Unpacked) } else { Ok(()) }
    }
}

impl Iterator for Rows<'_> {
    type Item = Result<Row, InputError>;

    fn next(&mut self) -> Option<Self::Item> {
        self.next_row().transpose()
    }
}

fn text(value: DataRef<'_>, formula: Option<String>) -> String {
    match (value, formula) {
        // A formula that was never calculated must not pass for an empty row.
        (DataRef::Empty, Some(formula)) => format!("={formula}"),
        (value, _) => Data::from(value).to_string(),
    }
}

/// The target of `HYPERLINK("https://…", …)`. A computed one is not stored in the file, so the
/// formula stands for it: a label such as `shop.test` must not be fetched in its place.
fn hyperlink_formula(formula: &str) -> Option<String> {
    let (function, arguments) = formula.split_once('(')?;
    let quoted = arguments.trim_start().strip_prefix('"').and_then(|rest| rest.split_once('"'));
    let literal = quoted.filter(|(_, rest)| rest.trim_start().starts_with([',', ';', ')']));
    let target = literal.map_or_else(|| format!("={formula}"), |(target, _)| target.to_owned());
    function.trim().eq_ignore_ascii_case("HYPERLINK").then_some(target)
}
