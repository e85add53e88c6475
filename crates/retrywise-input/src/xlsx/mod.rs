//! Streams the rows of a workbook's first visible sheet that has URLs.

mod limits;
mod links;
mod rows;

use std::fs::File;
use std::io::{BufReader, Seek};

use calamine::{Reader, SheetType, SheetVisible, Xlsx};

pub use self::limits::Limit;
use self::limits::Survey;
use self::rows::Sheets;
use super::columns::{self, Layout};
use super::{InputError, Note, Options, Sink, table};

pub(super) fn read(file: File, options: &Options, sink: &mut Sink<'_>) -> Result<(), InputError> {
    let mut file = BufReader::new(file);
    let survey = Survey::of(&mut file)?;
    file.rewind()?;
    let workbook = Xlsx::new(file).map_err(damaged)?;
    let names = (workbook.sheets_metadata().iter())
        .filter(|sheet| sheet.typ == SheetType::WorkSheet && sheet.visible == SheetVisible::Visible)
        .map(|sheet| sheet.name.clone())
        .collect();
    let mut sheets = Sheets::new(workbook, survey.has_links, options.max_line_bytes);
    let (name, layout, unread) = choose_sheet(&mut sheets, names, options)?;
    let rows = sheets.rows(&name)?;
    sink.notes.push(Note::Sheet { name, unread });
    table::read(rows, &layout, None, sink)
}

fn damaged(error: impl std::error::Error) -> InputError {
    InputError::Workbook(error.to_string())
}

/// The sheet to read, its layout, and the other sheets that have URLs.
///
/// A cover sheet may mention a URL, so a sheet whose header announces URLs goes first, and then
/// one with more than a single URL.
fn choose_sheet(
    sheets: &mut Sheets,
    names: Vec<String>,
    options: &Options,
) -> Result<(String, Layout, Vec<String>), InputError> {
    let mut best = None;
    let mut with_urls = Vec::new();
    for name in names {
        let sample = sheets.rows(&name)?.sample()?;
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
