//! Writes a job's table, or the history of its changes, for people and for other programs.
//!
//! A [`Table`] hands over one row at a time, and each format writes it at once, so memory does not
//! grow with the job.

mod cell;
mod changes;
mod csv;
mod json_lines;
mod rows;
mod xlsx;

use std::io::{self, BufWriter, Write};
use std::path::Path;
use std::time::SystemTime;

use self::cell::Cell;
use self::changes::Changes;
use self::rows::Rows;
use crate::error::Error;
use crate::store::{self, Snapshot};

const BUFFER_BYTES: usize = 64 * 1024;

/// What to export.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Export {
    /// A row for each request, with its fields as they are now.
    Table,
    /// A row for each change, the oldest first.
    Changes {
        /// Leaves out the changes before this time.
        since: Option<SystemTime>,
    },
}

/// How to write an export.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// CSV in UTF-8.
    Csv,
    /// CSV in UTF-8 with a byte order mark, without which Excel misreads accents.
    CsvWithBom,
    /// A JSON object on each line.
    JsonLines,
    /// An Excel workbook.
    Xlsx,
}

impl Format {
    /// The format for a file whose name ends in `.csv`, `.jsonl`, `.ndjson` or `.xlsx`.
    pub fn of_file(path: &Path) -> Option<Self> {
        match path.extension()?.to_ascii_lowercase().to_str()? {
            "csv" => Some(Self::CsvWithBom),
            "jsonl" | "ndjson" => Some(Self::JsonLines),
            "xlsx" => Some(Self::Xlsx),
            _ => None,
        }
    }
}

/// What an export has written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Exported {
    /// The rows written, without the header.
    pub rows: u64,
    /// How many sheets the rows fill, in a workbook.
    pub sheets: u64,
    /// The texts that were cut to fit a workbook's cells.
    pub cut: u64,
    /// The rows of a table whose pages have not been read again since its fields were changed.
    pub outdated: u64,
}

impl Snapshot {
    /// Writes the job's table, or its changes. It buffers what it writes.
    ///
    /// ```no_run
    /// use retrywise_jobs::{Export, Format, Job};
    ///
    /// # fn example(job: &Job) -> Result<(), Box<dyn std::error::Error>> {
    /// let file = std::fs::File::create("prices.xlsx")?;
    /// job.snapshot()?.export(Export::Table, Format::Xlsx, file)?;
    /// # Ok(())
    /// # }
    /// ```
    ///
    /// # Errors
    ///
    /// [`Error::Export`] if it cannot be written, and others if the store cannot be read.
    pub fn export(
        &self,
        what: Export,
        format: Format,
        mut to: impl Write + Send,
    ) -> Result<Exported, Error> {
        let table: &dyn Table = match what {
            Export::Table => &Rows::of(&self.db)?,
            Export::Changes { since } => &Changes { db: &self.db, since },
        };
        let outdated = if what == Export::Table { store::outdated_rows(&self.db)? } else { 0 };
        Ok(Exported { outdated, ..write(table, format, &mut to)? })
    }
}

type Output<'a> = BufWriter<&'a mut (dyn Write + Send)>;

trait Table {
    /// The columns' names, no two of which are alike.
    fn header(&self) -> Vec<&str>;

    /// Calls `each` with every row, and returns how many there were.
    fn each_row(&self, each: &mut dyn FnMut(&[Cell<'_>]) -> io::Result<()>) -> Result<u64, Error>;
}

fn write(
    table: &dyn Table,
    format: Format,
    to: &mut (dyn Write + Send),
) -> Result<Exported, Error> {
    let mut to: Output<'_> = BufWriter::with_capacity(BUFFER_BYTES, to);
    let of_rows = |rows| Exported { rows, ..Exported::default() };
    let exported = match format {
        Format::Csv => of_rows(csv::write(table, "", &mut to)?),
        Format::CsvWithBom => of_rows(csv::write(table, "\u{feff}", &mut to)?),
        Format::JsonLines => of_rows(json_lines::write(table, &mut to)?),
        Format::Xlsx => xlsx::write(table, &mut to)?,
    };
    to.flush().map(|()| exported).map_err(Error::Export)
}
