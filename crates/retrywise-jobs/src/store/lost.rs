//! Finds the `done` requests whose pages are no longer in the folder as they were saved.

use std::path::Path;
use std::{fs, io};

use rusqlite::{Connection, params};

use crate::pages;

/// What the store knows of a page's file.
struct Listed {
    id: i64,
    file: String,
    size: Option<u64>,
    checksum: Option<i64>,
}

impl Listed {
    fn from_row(row: &rusqlite::Row<'_>) -> rusqlite::Result<Self> {
        let (id, file, size, checksum) = row.try_into()?;
        Ok(Self { id, file, size, checksum })
    }

    /// Its size, if it is as it was saved. Only a page of format 1 has to be read for that.
    fn size_if_intact(&self, folder: &Path) -> io::Result<Option<u64>> {
        let path = folder.join(&self.file);
        let size = fs::metadata(&path)?.len();
        let is_intact = match self.size {
            Some(saved) => size == saved,
            None => Some(pages::checksum(&path)?) == self.checksum,
        };
        Ok(is_intact.then_some(size))
    }

    /// A page that cannot be read just now is not lost.
    fn is_lost(&self, folder: &Path) -> bool {
        let is_gone = |error: io::Error| error.kind() == io::ErrorKind::NotFound;
        self.size_if_intact(folder).map_or_else(is_gone, |size| size.is_none())
    }
}

const DONE: &str = "SELECT id, file, size, checksum FROM requests WHERE state = 'done'";

/// The requests whose pages are lost.
pub(super) fn find(db: &Connection, folder: &Path) -> rusqlite::Result<Vec<i64>> {
    let mut lost = Vec::new();
    for page in db.prepare(DONE)?.query_map([], Listed::from_row)? {
        let page = page?;
        lost.extend(page.is_lost(folder).then_some(page.id));
    }
    Ok(lost)
}

/// Makes those requests pending, and counts them.
pub(super) fn resend(db: &Connection, folder: &Path) -> rusqlite::Result<u64> {
    let mut update = db.prepare(
        "UPDATE requests SET state = 'pending', passes = 0, reached = 0, reason = NULL,
             ended = NULL, file = NULL, page_credits = 0, page_bytes = 0 WHERE id = ?",
    )?;
    find(db, folder)?.into_iter().map(|id| update.execute([id]).map(|rows| rows as u64)).sum()
}

/// Records the sizes of the pages of format 1, so that each is read only once.
pub(crate) fn record_sizes(db: &Connection, folder: &Path) -> rusqlite::Result<()> {
    let mut update = db.prepare("UPDATE requests SET size = ? WHERE id = ?")?;
    for page in db.prepare(&format!("{DONE} AND size IS NULL"))?.query_map([], Listed::from_row)? {
        let page = page?;
        if let Ok(Some(size)) = page.size_if_intact(folder) {
            update.execute(params![size, page.id])?;
        }
    }
    Ok(())
}
