//! Settles what a run left open, whether it ended, was killed, or lost its disk or its power.

use std::path::Path;
use std::{fs, io, iter};

use retrywise_core::{Reason, Rules};
use retrywise_input::{Defaults, RowFields};
use rusqlite::{Connection, params};

use super::fields::FieldsColumn;
use super::ops::{mark_done, put};
use super::{charges, now_millis, refresh, unsent};
use crate::error::Error;
use crate::pages::{self, Kind};
use crate::state::State;

struct Open {
    id: i64,
    state: State,
    url: String,
    fields: RowFields,
    file: Option<String>,
    checksum: Option<i64>,
    /// Its last page came from the cache.
    cached: bool,
    tries: u64,
}

pub(crate) struct Recovered {
    /// How many requests have become uncertain.
    pub(crate) uncertain: u64,
    /// Fails if a paid page still waits for a folder that can take it.
    pub(crate) pages: Result<(), Error>,
}

pub(crate) fn recover(
    db: &Connection,
    folder: &Path,
    rules: &Rules,
    defaults: &Defaults,
) -> Result<Recovered, Error> {
    let (mut uncertain, mut pages) = (0, write_unwritten(db, folder)?);
    let was_offline = db.query_row("SELECT offline FROM job", [], |row| row.get(0))?;
    let (unsent, mut whole) = (unsent::find(db, folder)?, Vec::new());
    for open in left_open(db)? {
        if let Some(file) = open.file.as_ref().filter(|_| open.state == State::Written) {
            match is_whole(&folder.join(file), open.checksum) {
                Ok(true) => whole.push((open.id, file.clone())),
                Ok(false) if open.cached => drop_copy(db, folder, open.id, file)?,
                Ok(false) => uncertain += lose(db, folder, &open, rules, defaults)?,
                Err(error) => pages = Err(error),
            }
        } else if open.state == State::Held {
            put(db, open.id, State::Pending)?;
        } else if was_offline || unsent.contains(&open.id) {
            give_back(db, folder, &open)?;
        } else {
            uncertain += lose(db, folder, &open, rules, defaults)?;
        }
    }
    pages::sync(folder, whole.iter().map(|(_, file)| file.as_str()))?;
    for (id, _) in whole {
        mark_done(db, id)?;
    }
    Ok(Recovered { uncertain, pages })
}

/// Gives their files to the bodies that only the store has. The inner error is that of one that
/// must go on waiting.
fn write_unwritten(db: &Connection, folder: &Path) -> rusqlite::Result<Result<(), Error>> {
    let mut select = db.prepare(
        "SELECT id, coalesce(file, kept_file) AS path FROM stranded JOIN requests ON id = request
         WHERE path IS NOT NULL",
    )?;
    let waiting = select.query_map([], |row| <(i64, String)>::try_from(row))?;
    let mut outcome = Ok(());
    for (id, file) in waiting.collect::<Result<Vec<_>, _>>()? {
        let select = "SELECT body FROM stranded WHERE request = ?";
        let body: Vec<u8> = db.query_row(select, [id], |row| row.get(0))?;
        let written = pages::write(&folder.join(&file), &body);
        match written.and_then(|()| pages::sync(folder, iter::once(file.as_str()))) {
            Ok(()) => drop(db.execute("DELETE FROM stranded WHERE request = ?", [id])?),
            Err(error) => outcome = Err(error),
        }
    }
    Ok(outcome)
}

fn left_open(db: &Connection) -> rusqlite::Result<Vec<Open>> {
    let mut select = db.prepare(
        "SELECT id, state, url, fields, file, checksum, cached, tries FROM requests
         WHERE state IN ('held', 'claimed')
            OR state = 'written' AND id NOT IN (SELECT request FROM stranded)",
    )?;
    let rows = select.query_map([], |row| {
        let (id, state, url, FieldsColumn(fields), file, checksum, cached, tries) =
            row.try_into()?;
        Ok(Open { id, state, url, fields, file, checksum, cached, tries })
    })?;
    rows.collect()
}

fn is_whole(path: &Path, checksum: Option<i64>) -> Result<bool, Error> {
    match pages::checksum(path) {
        Ok(found) => Ok(Some(found) == checksum),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
        // A page that cannot be read just now is not lost.
        Err(error) => Err(Error::writing(path)(error)),
    }
}

/// Ends a claim whose try never left. The cache may have answered it, with a page that is not on record.
fn give_back(db: &Connection, folder: &Path, open: &Open) -> rusqlite::Result<()> {
    if refresh::old_page(db, open.id)?.is_some() {
        pages::remove(folder, Kind::Newer, open.id, &open.url);
    } else if open.tries == 0 && open.checksum.is_none() {
        // A page of a request that was never sent would pass for a sign of forgotten tries.
        pages::remove(folder, Kind::Page, open.id, &open.url);
    }
    put(db, open.id, State::Pending)
}

/// Gives up on a page that came from the cache, and so cost nothing.
fn drop_copy(db: &Connection, folder: &Path, id: i64, file: &str) -> rusqlite::Result<()> {
    let _ = fs::remove_file(folder.join(file));
    let update = "UPDATE requests SET state = 'pending', reason = NULL, status = NULL, file = NULL,
                      ended = NULL WHERE id = ?";
    db.execute(update, [id]).map(drop)
}

/// Gives up on a try whose page we do not have. Returns 1 if that leaves the request uncertain.
fn lose(
    db: &Connection,
    folder: &Path,
    open: &Open,
    rules: &Rules,
    defaults: &Defaults,
) -> rusqlite::Result<u64> {
    let kind = if refresh::old_page(db, open.id)?.is_some() { Kind::Newer } else { Kind::Page };
    pages::mark_unverified(folder, kind, open.id, &open.url);
    let request = open.fields.request(&open.url, defaults);
    let resent = request.is_ok_and(|request| rules.resends_uncertain(&request));
    let (state, reason) = match resent {
        true => (State::Pending, None),
        false => (State::Uncertain, Some(Reason::MaybeCharged.name())),
    };
    // A written page's try is on the bill already.
    if open.state == State::Claimed {
        charges::add_unknown(db, open.id)?;
    }
    db.execute(
        "UPDATE requests SET state = ?, reason = ?, status = NULL, code = NULL, page_credits = 0,
         page_bytes = 0, file = NULL, ended = ? WHERE id = ?",
        params![state, reason, now_millis(), open.id],
    )?;
    Ok(u64::from(!resent))
}
