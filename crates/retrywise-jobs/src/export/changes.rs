//! Exports the job's history: a row for each changed field, or one row for a change with no fields.

use std::io;
use std::time::SystemTime;

use retrywise_core::secrets::blank_url;
use rusqlite::Connection;

use super::{Cell, Table};
use crate::error::Error;
use crate::store::{self, Difference, json};

const CHANGES: &str = "
    SELECT url, strftime('%FT%H:%M:%fZ', at / 1000.0, 'unixepoch'), kind, fields
    FROM changes CROSS JOIN requests ON requests.id = request
    WHERE at >= ? AND request NOT IN lists ORDER BY at, changes.id";

pub(super) struct Changes<'a> {
    pub(super) db: &'a Connection,
    pub(super) since: Option<SystemTime>,
}

impl Table for Changes<'_> {
    fn header(&self) -> Vec<&str> {
        vec!["url", "at", "change", "field", "old", "new"]
    }

    fn each_row(&self, each: &mut dyn FnMut(&[Cell<'_>]) -> io::Result<()>) -> Result<u64, Error> {
        let mut select = self.db.prepare(CHANGES)?;
        let (mut rows, mut count) = (select.query([self.since.map_or(0, store::millis)])?, 0);
        while let Some(row) = rows.next()? {
            let url = blank_url(&row.get::<_, String>(0)?);
            let (at, kind): (String, String) = (row.get(1)?, row.get(2)?);
            let mut write = |field, old, new| {
                count += 1;
                each(&[Cell::Text(&url), Cell::Text(&at), Cell::Text(&kind), field, old, new])
                    .map_err(Error::Export)
            };
            let differences: Vec<Difference> = json::optional(row, 3)?.unwrap_or_default();
            if differences.is_empty() {
                write(Cell::Empty, Cell::Empty, Cell::Empty)?;
            }
            for Difference(name, old, new) in &differences {
                write(Cell::Text(name), old.into(), new.into())?;
            }
        }
        Ok(count)
    }
}
