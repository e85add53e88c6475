//! CSV that is safe to open in a spreadsheet.
//!
//! Quotes are how a spreadsheet can tell the id `"007"` from the price `7.50`. The `csv` crate cannot
//! choose them cell by cell.

use std::io::{self, Write};

use super::{Cell, Output, Table};
use crate::error::Error;

/// What a formula starts with. Some East Asian spreadsheets also take the full-width forms.
const FORMULA_SIGNS: [char; 8] = ['=', '+', '-', '@', '＝', '＋', '－', '＠'];

pub(super) fn write(table: &dyn Table, mark: &str, to: &mut Output<'_>) -> Result<u64, Error> {
    let header: Vec<_> = table.header().into_iter().map(Cell::Text).collect();
    to.write_all(mark.as_bytes()).and_then(|()| write_row(&header, to)).map_err(Error::Export)?;
    table.each_row(&mut |cells| write_row(cells, to))
}

fn write_row(cells: &[Cell<'_>], to: &mut impl Write) -> io::Result<()> {
    for (column, &cell) in cells.iter().enumerate() {
        if column > 0 {
            to.write_all(b",")?;
        }
        let text = cell.text();
        if text.is_empty() || cell.number().is_some() || is_only_words(&text) {
            to.write_all(text.as_bytes())?;
        } else {
            let guard = if is_a_formula(&text) { "'" } else { "" };
            write!(to, "\"{guard}{}\"", text.replace('"', "\"\""))?;
        }
    }
    to.write_all(b"\n")
}

/// Whether text is safe without quotes. A spreadsheet may end a cell at a semicolon or a tab, and
/// reads `Jan 5` as a date.
fn is_only_words(text: &str) -> bool {
    text.starts_with(char::is_alphabetic)
        && (text.contains("://") || !text.contains(char::is_numeric))
        && !text.bytes().any(|byte| matches!(byte, b'"' | b',' | b';' | ..b' '))
}

fn is_a_formula(text: &str) -> bool {
    let is_a_number = || text.parse().is_ok_and(f64::is_finite);
    text.starts_with(['\t', '\r']) || text.trim_start().starts_with(FORMULA_SIGNS) && !is_a_number()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_stays_text_and_a_number_stays_a_number() {
        let cases = [
            ("Café au lait", "Café au lait"),
            ("-5.50", "-5.50"),
            ("Jan 5", r#""Jan 5""#),
            ("007", r#""007""#),
            ("+4930123", r#""+4930123""#),
            ("a \"b\"\nc", "\"a \"\"b\"\"\nc\""),
            ("a;=1+1", r#""a;=1+1""#),
            ("=1+1", r#""'=1+1""#),
            (" @SUM(A1)", r#""' @SUM(A1)""#),
            ("-2+3", r#""'-2+3""#),
            ("-inf", r#""'-inf""#),
            ("\tx", "\"'\tx\""),
        ];
        for (text, written) in cases {
            let mut line = Vec::new();
            write_row(&[Cell::Text(text), Cell::Empty], &mut line).unwrap();
            assert_eq!(String::from_utf8(line).unwrap(), format!("{written},\n"));
        }
    }
}
