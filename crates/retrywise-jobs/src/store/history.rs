//! Notices a store that has forgotten tries: one that was copied without its log, or put back from
//! an older copy. It is sound in itself, so only what lies beside it can tell.

use std::fs::{self, File};
use std::io::{Seek, Write};
use std::path::Path;

use retrywise_core::Reason;
use rusqlite::{Connection, OptionalExtension, params};

use super::{charges, now_millis};
use crate::error::Error;
use crate::folder::CLAIMS;
use crate::pages;

/// How many claims the job has ever granted, counted both in the store and in a file beside it.
/// The file follows each durable commit, so it is never ahead of a store that is whole.
pub(crate) struct ClaimCount {
    file: File,
    count: u64,
}

impl ClaimCount {
    /// Takes the store's count as the true one.
    pub(crate) fn open(db: &Connection, folder: &Path) -> Result<Self, Error> {
        let path = folder.join(CLAIMS);
        let file = File::create(&path).map_err(Error::writing(&path))?;
        let mut claims = Self { file, count: 0 };
        claims.add_beside_the_store(stored_claims(db)?);
        Ok(claims)
    }

    pub(super) fn get(&self) -> u64 {
        self.count
    }

    pub(super) fn add_in_the_store(db: &Connection, claims: u64) -> rusqlite::Result<()> {
        if claims > 0 {
            db.prepare_cached("UPDATE job SET claims = claims + ?")?.execute([claims])?;
        }
        Ok(())
    }

    pub(super) fn add_beside_the_store(&mut self, claims: u64) {
        if claims > 0 {
            self.count += claims;
            // A count that lags raises no false alarm, so it is no reason to stop.
            let line = format!("{}\n", self.count);
            let _ = self.file.rewind().and_then(|()| self.file.write_all(line.as_bytes()));
        }
    }
}

/// Whether the count beside the store, of any format, is ahead of its own.
pub(super) fn lacks_claims(db: &Connection, folder: &Path) -> rusqlite::Result<bool> {
    // The file first, as a run may be adding to both.
    let text = fs::read_to_string(folder.join(CLAIMS)).unwrap_or_default();
    Ok(text.trim().parse().unwrap_or(0) > stored_claims(db)?)
}

/// Whether there is a page for a request that the store, of any format, has never sent.
pub(super) fn lacks_pages(db: &Connection, folder: &Path) -> rusqlite::Result<bool> {
    let mut was_sent = db.prepare(
        "SELECT 1 FROM requests
         WHERE id = ? AND (tries > 0 OR state != 'pending' OR checksum IS NOT NULL)",
    )?;
    for (id, _) in pages::on_disk(folder) {
        if !was_sent.exists([id])? {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Sets aside each request that has a page of which the store knows nothing, so that it is not
/// bought again unasked. Nothing shows that the file is whole, so it is only a kept body.
/// Returns the files that are no request's.
pub(super) fn adopt_pages(db: &Connection, folder: &Path) -> rusqlite::Result<Vec<String>> {
    let mut strays = Vec::new();
    let mut select =
        db.prepare("SELECT url, tries = 0 AND checksum IS NULL FROM requests WHERE id = ?")?;
    let mut adopt = db.prepare(
        "UPDATE requests SET state = 'uncertain', reason = ?, kept_file = ?, ended = ?,
             status = NULL, code = NULL
         WHERE id = ? AND state = 'pending' AND size IS NULL",
    )?;
    for (id, file) in pages::on_disk(folder) {
        match select.query_row([id], |row| <(String, bool)>::try_from(row)).optional()? {
            Some((url, _)) if pages::is_named_for(&file, id, &url) => {
                if adopt.execute(params![Reason::MaybeCharged.name(), file, now_millis(), id])? > 0
                {
                    charges::add_unknown(db, id)?;
                }
            }
            // The input has changed since, and the number is another request's or no one's.
            None | Some((_, true)) => strays.push(file),
            Some(_) => {}
        }
    }
    Ok(strays)
}

pub(super) fn stored_claims(db: &Connection) -> rusqlite::Result<u64> {
    match db.column_exists(None, "job", "claims")? {
        true => db.query_row("SELECT claims FROM job", [], |row| row.get(0)),
        false => Ok(0),
    }
}
