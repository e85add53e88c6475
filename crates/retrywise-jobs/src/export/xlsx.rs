//! A workbook. Its rows wait in temporary files, and none of its cells is a formula.

use std::{env, io};

use rust_xlsxwriter::{Format, Workbook, Worksheet, XlsxError};

use super::{Cell, Exported, Output, Table};
use crate::error::Error;
use crate::folder;

/// Excel's limits: the rows under a sheet's header, and a cell's length in UTF-16.
const ROWS_IN_A_SHEET: u64 = 1_048_575;
const LONGEST_TEXT: usize = 32_767;
/// The most that a plain zip file holds. Not every spreadsheet opens the larger kind.
const PLAIN_ZIP_BYTES: u64 = u32::MAX as u64;
/// The most XML that a cell has around its text.
const CELL_BYTES: u64 = 80;
/// The most that one byte of text takes, once it is escaped.
const ESCAPED_BYTES: u64 = 7;

pub(super) fn write(table: &dyn Table, to: &mut Output<'_>) -> Result<Exported, Error> {
    let (header, mut xml_bytes) = (table.header(), 0);
    // A column has one type, or a reader that goes by its first rows would fail on a later one.
    let mut is_numeric = vec![true; header.len()];
    table.each_row(&mut |cells| {
        for (cell, is_numeric) in cells.iter().zip(&mut is_numeric) {
            let text = cell.text();
            *is_numeric = *is_numeric && (text.is_empty() || cell.number().is_some());
            xml_bytes += most_xml_bytes(&text);
        }
        Ok(())
    })?;
    check_room(xml_bytes).map_err(Error::Export)?;

    let mut book =
        Book { workbook: Workbook::new(), header, is_numeric, written: Exported::default() };
    book.workbook.use_zip_large_file(xml_bytes > PLAIN_ZIP_BYTES);
    book.add_sheet().map_err(|error| Error::Export(io_error(error)))?;
    table.each_row(&mut |cells| book.add_row(cells, ROWS_IN_A_SHEET).map_err(io_error))?;
    book.workbook.save_to_writer(to).map_err(|error| Error::Export(io_error(error)))?;
    Ok(book.written)
}

fn most_xml_bytes(text: &str) -> u64 {
    let escaped = text.bytes().filter(|byte| matches!(byte, b'&' | b'<' | b'>' | b'_' | ..b' '));
    let around = if text.is_empty() { 0 } else { CELL_BYTES };
    around + text.len() as u64 + escaped.count() as u64 * ESCAPED_BYTES
}

/// The library panics if it cannot write a row to its temporary file.
fn check_room(bytes: u64) -> io::Result<()> {
    let temporary = env::temp_dir();
    if bytes <= folder::free_bytes(&temporary) {
        return Ok(());
    }
    let (megabytes, temporary) = (bytes.div_ceil(1_000_000), temporary.display());
    let advice =
        format!("it needs {megabytes} MB in {temporary}; set TMPDIR to a folder with room");
    Err(io::Error::new(io::ErrorKind::StorageFull, advice))
}

struct Book<'a> {
    workbook: Workbook,
    header: Vec<&'a str>,
    is_numeric: Vec<bool>,
    written: Exported,
}

impl Book<'_> {
    fn add_sheet(&mut self) -> Result<(), XlsxError> {
        let sheet = self.workbook.add_worksheet_with_constant_memory()?;
        sheet.set_freeze_panes(1, 0)?;
        sheet.write_row_with_format(
            0,
            0,
            self.header.iter().copied(),
            &Format::new().set_bold(),
        )?;
        self.written.sheets += 1;
        Ok(())
    }

    fn add_row(&mut self, cells: &[Cell<'_>], rows_in_a_sheet: u64) -> Result<(), XlsxError> {
        if self.written.rows == self.written.sheets * rows_in_a_sheet {
            self.add_sheet()?;
        }
        let sheet = self.workbook.worksheet_from_index(self.written.sheets as usize - 1)?;
        let row = 1 + (self.written.rows % rows_in_a_sheet) as u32;
        for ((column, &cell), &is_numeric) in (0..).zip(cells).zip(&self.is_numeric) {
            match (cell, is_numeric.then(|| cell.number()).flatten()) {
                (_, Some(number)) => drop(sheet.write_number(row, column, number)?),
                (Cell::Flag(flag), _) => drop(sheet.write_boolean(row, column, flag)?),
                _ => self.written.cut += u64::from(write_text(sheet, row, column, &cell.text())?),
            }
        }
        self.written.rows += 1;
        Ok(())
    }
}

/// Writes a text cell, and returns whether the text had to be cut.
fn write_text(sheet: &mut Worksheet, row: u32, column: u16, text: &str) -> Result<bool, XlsxError> {
    let mut length = 0;
    let end = text.find(|letter: char| {
        length += letter.len_utf16();
        length > LONGEST_TEXT
    });
    sheet.write_string(row, column, &text[..end.unwrap_or(text.len())])?;
    Ok(end.is_some())
}

fn io_error(error: XlsxError) -> io::Error {
    match error {
        XlsxError::IoError(error) => error,
        other => io::Error::other(other),
    }
}

#[cfg(test)]
mod tests {
    use std::io::Cursor;

    use calamine::{Reader, Xlsx};

    use super::*;

    #[test]
    fn rows_go_on_in_another_sheet_and_a_long_text_is_cut() {
        let mut book = Book {
            workbook: Workbook::new(),
            header: vec!["text"],
            is_numeric: vec![false],
            written: Exported::default(),
        };
        for text in ["a", "b", &"😀".repeat(20_000)] {
            book.add_row(&[Cell::Text(text)], 2).unwrap();
        }
        assert_eq!(book.written, Exported { rows: 3, sheets: 2, cut: 1, outdated: 0 });
        let saved = Cursor::new(book.workbook.save_to_buffer().unwrap());
        let sheets = Xlsx::new(saved).unwrap().worksheets().into_iter();
        let texts = sheets.map(|(_, sheet)| sheet.rows().map(|row| row[0].to_string()).collect());
        let longest = "😀".repeat(LONGEST_TEXT / 2);
        assert_eq!(
            texts.collect::<Vec<Vec<_>>>(),
            [vec!["text", "a", "b"], vec!["text", &longest]]
        );
    }
}
