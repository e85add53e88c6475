//! Detects a store that has lost tries, because it was copied without its log or restored from an
//! older copy. Such a store is consistent in itself, so only the files beside it can show the loss.

use std::fs::{self, File};
use std::io::{Seek, Write};
use std::path::Path;

use retrywise_core::Reason;
use rusqlite::{Connection, OptionalExtension, params};

use super::{bill, moves, now_millis};
use crate::error::Error;
use crate::files;
use crate::folder::CLAIMS;

/// How many tries the job has ever begun, kept in `job.claims` beside the store. The file is
/// written after each durable commit, so it is never ahead of an intact store.
pub(super) struct ClaimCount {
    file: File,
    /// The count minus the last id in `tries`.
    offset: i64,
    /// The last try whose row is committed, if the file does not count it yet.
    uncounted: Option<i64>,
}

impl ClaimCount {
    /// Takes the store's count as the true one.
    pub(super) fn open(db: &Connection, folder: &Path) -> Result<Self, Error> {
        let path = folder.join(CLAIMS);
        let file = File::create(&path).map_err(Error::writing(&path))?;
        let offset = db.query_row("SELECT claims FROM job", [], |row| row.get(0))?;
        let mut count = Self { file, offset, uncounted: None };
        count.note(Some(stored_claims(db)? - offset), true);
        Ok(count)
    }

    /// Records a commit, and the last try that it began. Only a durable commit updates the file.
    pub(super) fn note(&mut self, last_try: Option<i64>, is_durable: bool) {
        self.uncounted = last_try.or(self.uncounted);
        if let Some(last_try) = self.uncounted.take_if(|_| is_durable) {
            // Ignore a failed write, since a count that lags raises no false alarm.
            let line = format!("{}\n", self.offset + last_try);
            let _ = self.file.rewind().and_then(|()| self.file.write_all(line.as_bytes()));
        }
    }
}

pub(super) fn claims_beside(folder: &Path) -> i64 {
    fs::read_to_string(folder.join(CLAIMS)).unwrap_or_default().trim().parse().unwrap_or(0)
}

pub(super) fn stored_claims(db: &Connection) -> rusqlite::Result<i64> {
    let select = "SELECT claims + (SELECT coalesce(max(id), 0) FROM tries) FROM job";
    db.query_row(select, [], |row| row.get(0))
}

/// Whether the store has lost tries: `job.claims` is ahead of it, or a page is on disk for a
/// request that it shows as never sent.
pub(super) fn is_behind(db: &Connection, folder: &Path) -> rusqlite::Result<bool> {
    let mut was_sent = db.prepare(
        "SELECT 1 FROM requests WHERE id = ?1 AND (state != 'pending' OR route IS NOT NULL
             OR EXISTS (SELECT 1 FROM tries WHERE request = ?1)
             OR EXISTS (SELECT 1 FROM pages WHERE request = ?1))",
    )?;
    for (id, _) in files::on_disk(folder) {
        if !was_sent.exists([id])? {
            return Ok(true);
        }
    }
    Ok(claims_beside(folder) > stored_claims(db)?)
}

/// Marks as uncertain each request that has a page on disk which the store does not know, so that
/// it is not bought again unasked. Nothing shows that the file is whole, so it counts only as a
/// kept body.
pub(super) fn adopt_pages(db: &Connection, folder: &Path, account: &str) -> rusqlite::Result<()> {
    let route = bill::route(db, account, "")?;
    let mut select = db.prepare(
        "SELECT url, state = 'pending' AND NOT EXISTS (SELECT 1 FROM pages WHERE request = ?1)
         FROM requests WHERE id = ?1",
    )?;
    for (id, file) in files::on_disk(folder) {
        match select.query_row([id], |row| <(String, bool)>::try_from(row)).optional()? {
            Some((url, true)) if files::is_named_for(&file, id, &url) => {
                adopt(db, id, route, &file)?
            }
            // The input has changed since, so the file's number belongs to another request or to
            // none.
            None | Some((_, true)) => moves::list(db, &file, Some(&files::unverified(&file)))?,
            Some(_) => {}
        }
    }
    Ok(())
}

fn adopt(db: &Connection, id: i64, route: i64, file: &str) -> rusqlite::Result<()> {
    let reason = Reason::MaybeCharged.name();
    let values = params![id, route, now_millis(), reason, file];
    db.prepare_cached(
        "INSERT INTO tries (request, lane, route, at, verdict, credits_uncertain)
         SELECT ?1, lane, ?2, ?3, 'failure', most FROM requests JOIN lanes ON lanes.id = lane
         WHERE requests.id = ?1",
    )?
    .execute(&values[..3])?;
    db.prepare_cached(
        "UPDATE requests SET state = 'uncertain', route = ?2, ended = ?3, reason = ?4, status = NULL,
             code = NULL WHERE id = ?1",
    )?
    .execute(&values[..4])?;
    db.prepare_cached(
        "INSERT INTO pages (request, route, at, code, is_unusable, file) VALUES (?1, ?2, ?3, ?4, 1, ?5)",
    )?
    .execute(values)
    .map(drop)
}
