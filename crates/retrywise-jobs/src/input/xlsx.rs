//! Streams the rows of a workbook's first visible sheet that has URLs.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufReader, Seek};

use calamine::{
    Data, DataRef, Hyperlink, Reader, SheetType, SheetVisible, Xlsx, XlsxCellReader, XlsxError,
};
use zip::ZipArchive;
use zip::result::ZipResult;

use super::columns::{self, Layout};
use super::delimited::MAX_COLUMNS;
use super::table::{self, Row};
use super::{InputError, Note, Options, SAMPLE_ROWS, Sink, address};

type Workbook = Xlsx<BufReader<File>>;

pub(super) fn read(file: File, options: &Options, sink: &mut Sink<'_>) -> Result<(), InputError> {
    let mut file = BufReader::new(file);
    verify_checksums(&mut file).map_err(damaged)?;
    let mut workbook = Xlsx::new(file).map_err(damaged)?;
    let (name, layout, unread) = choose_sheet(&mut workbook, options)?;
    let rows = Rows::new(&mut workbook, &name)?;
    sink.notes.push(Note::Sheet { name, unread });
    table::read(rows, &layout, None, sink)
}

/// calamine stops short of each part's checksum, so a damaged file could give altered URLs.
fn verify_checksums(file: &mut BufReader<File>) -> ZipResult<()> {
    let mut archive = ZipArchive::new(&mut *file)?;
    for part in 0..archive.len() {
        io::copy(&mut archive.by_index(part)?, &mut io::sink())?;
    }
    Ok(file.rewind()?)
}

fn damaged(error: impl std::error::Error) -> InputError {
    InputError::Workbook(error.to_string())
}

/// The sheet to read, its layout, and the other sheets that have URLs.
///
/// A cover sheet may mention a URL, so a sheet whose header announces URLs goes first, and then
/// one with more than a single URL.
fn choose_sheet(
    workbook: &mut Workbook,
    options: &Options,
) -> Result<(String, Layout, Vec<String>), InputError> {
    let names: Vec<_> = (workbook.sheets_metadata().iter())
        .filter(|sheet| sheet.typ == SheetType::WorkSheet && sheet.visible == SheetVisible::Visible)
        .map(|sheet| sheet.name.clone())
        .collect();
    let mut best = None;
    let mut with_urls = Vec::new();
    for name in names {
        let sample =
            Rows::new(workbook, &name)?.take(SAMPLE_ROWS).collect::<Result<Vec<_>, _>>()?;
        let layout = columns::find(&sample, options);
        let urls = sample.iter().filter(|row| row.has_url()).count();
        let fits = matches!(layout, Ok(_) | Err(InputError::AmbiguousUrlColumn { .. }));
        let is_named = layout.as_ref().map_or(fits, Layout::names_its_urls);
        let rank = (urls > 0, fits, is_named, urls > 1, !sample.is_empty());
        if urls > 0 {
            with_urls.push(name.clone());
        }
        if best.as_ref().is_none_or(|(best, _, _)| rank > *best) {
            best = Some((rank, name, layout));
        }
    }
    let (_, name, layout) = best.ok_or(InputError::Empty)?;
    with_urls.retain(|other| *other != name);
    Ok((name, layout?, with_urls))
}

/// The rows of a sheet that are not empty.
struct Rows<'a> {
    cells: XlsxCellReader<'a, BufReader<File>>,
    links: Links,
    row: Row,
    at_end: bool,
}

impl<'a> Rows<'a> {
    fn new(workbook: &'a mut Workbook, sheet: &str) -> Result<Self, InputError> {
        let links = Links::new(workbook.hyperlinks_by_sheet_name(sheet).map_err(damaged)?);
        let cells = workbook.worksheet_cells_reader(sheet).map_err(damaged)?;
        Ok(Self { cells, links, row: Row::default(), at_end: false })
    }

    fn next_row(&mut self) -> Result<Option<Row>, XlsxError> {
        while !self.at_end {
            let Some(cell) = self.cells.next_cell_with_formula()? else { break };
            let link = (cell.formula.as_deref().and_then(hyperlink_formula))
                .or_else(|| self.links.target(cell.pos));
            let text = text(cell.value, cell.formula);
            let (number, column) = (u64::from(cell.pos.0) + 1, cell.pos.1 as usize);
            if column >= MAX_COLUMNS || (link.is_none() && address::trim(&text).is_empty()) {
                continue;
            }
            let finished = (number != self.row.number)
                .then(|| std::mem::replace(&mut self.row, Row { number, ..Row::default() }));
            if self.row.cells.len() <= column {
                self.row.cells.resize(column + 1, String::new());
            }
            self.row.cells[column] = text;
            self.row.links.extend(link.map(|target| (column, target)));
            if let Some(row) = finished.filter(|row| !row.cells.is_empty()) {
                return Ok(Some(row));
            }
        }
        self.at_end = true;
        Ok(Some(std::mem::take(&mut self.row)).filter(|row| !row.cells.is_empty()))
    }
}

impl Iterator for Rows<'_> {
    type Item = Result<Row, InputError>;

    fn next(&mut self) -> Option<Self::Item> {
        self.next_row().map_err(damaged).transpose()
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

/// A sheet's links to web pages.
struct Links {
    by_cell: HashMap<(u32, u32), Hyperlink>,
    ranges: Vec<Hyperlink>,
}

impl Links {
    fn new(mut links: Vec<Hyperlink>) -> Self {
        links.retain(|link| link.target.as_deref().is_some_and(address::has_scheme));
        let ranges = links.extract_if(.., |link| link.range.start != link.range.end).collect();
        Self { by_cell: links.into_iter().map(|link| (link.range.start, link)).collect(), ranges }
    }

    fn target(&self, (row, column): (u32, u32)) -> Option<String> {
        let link = (self.by_cell.get(&(row, column)))
            .or_else(|| self.ranges.iter().find(|link| link.contains(row, column)))?;
        let target = link.target.as_ref()?;
        Some(match &link.location {
            Some(fragment) => format!("{target}#{fragment}"),
            None => target.clone(),
        })
    }
}
