//! Settles what a run left open, whether it ended, was killed, or lost its disk or its power.

use std::path::Path;
use std::{fs, io};

use retrywise_core::{Reason, Rules};
use rusqlite::{Connection, OptionalExtension, params};

use super::now_millis;
use super::ops::mark_done;
use crate::error::Error;
use crate::pages::{self, Page};
use crate::row::{Defaults, RowFields};
use crate::state::State;

struct Open {
    id: i64,
    state: State,
    url: String,
    fields: RowFields,
    file: Option<String>,
    checksum: Option<i64>,
    most_credits: u64,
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
    let (mut uncertain, mut pages) = (0, Ok(()));
    let mut whole = Vec::new();
    for open in left_open(db)? {
        if let Some(file) = open.file.as_ref().filter(|_| open.state == State::Written) {
            match has_page(db, folder, &open, file) {
                Ok(true) => whole.push((open.id, file.clone())),
                Ok(false) => uncertain += lose(db, folder, &open, rules, defaults)?,
                Err(error @ (Error::Write { .. } | Error::DiskFull)) => pages = Err(error),
                Err(other) => return Err(other),
            }
        } else if open.state == State::Held {
            db.execute("UPDATE requests SET state = 'pending' WHERE id = ?", [open.id])?;
        } else {
            uncertain += lose(db, folder, &open, rules, defaults)?;
        }
    }
    pages::sync(folder, whole.iter().map(|(_, file)| file.as_str()))?;
    for (id, _) in whole {
        mark_done(db, id)?;
    }
    let still_stranded = "SELECT 1 FROM requests WHERE id = request AND state = 'written'";
    db.execute(&format!("DELETE FROM stranded WHERE NOT EXISTS ({still_stranded})"), [])?;
    Ok(Recovered { uncertain, pages })
}

fn left_open(db: &Connection) -> rusqlite::Result<Vec<Open>> {
    let mut select = db.prepare(
        "SELECT requests.id, state, url, fields, file, checksum, most
         FROM requests JOIN lanes ON lanes.id = lane WHERE state IN ('held', 'claimed', 'written')",
    )?;
    let rows = select.query_map([], |row| {
        let (id, state, url, fields, file, checksum, most_credits) = row.try_into()?;
        Ok(Open { id, state, url, fields, file, checksum, most_credits })
    })?;
    rows.collect()
}

/// Whether the page's file is whole, once any copy stranded in the store has been written out.
fn has_page(db: &Connection, folder: &Path, open: &Open, file: &str) -> Result<bool, Error> {
    let mut select = db.prepare_cached("SELECT body FROM stranded WHERE request = ?")?;
    if let Some(body) = select.query_row([open.id], |row| row.get::<_, Vec<u8>>(0)).optional()? {
        Page { file: file.to_owned(), body: body.into() }.write(folder)?;
    }
    let path = folder.join(file);
    match fs::read(&path) {
        Ok(body) => Ok(Some(pages::checksum(&body)) == open.checksum),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
        // A page that cannot be read just now is not lost.
        Err(error) => Err(Error::writing(&path)(error)),
    }
}

/// Gives up on a try whose page we do not have. Returns 1 if that leaves the request uncertain.
fn lose(
    db: &Connection,
    folder: &Path,
    open: &Open,
    rules: &Rules,
    defaults: &Defaults,
) -> rusqlite::Result<u64> {
    pages::mark_unverified(folder, open.id, &open.url);
    let request = open.fields.request(&open.url, defaults);
    let resent = request.is_ok_and(|request| rules.call(&request).resends_uncertain());
    let (state, reason) = match resent {
        true => (State::Pending, None),
        false => (State::Uncertain, Some(Reason::MaybeCharged.name())),
    };
    // A written page's try is on the bill already.
    let unbilled = u64::from(open.state == State::Claimed);
    db.execute(
        "UPDATE requests SET state = ?, reason = ?, status = NULL, code = NULL, tries = tries + ?,
         credits_uncertain = credits_uncertain + ?, page_credits = 0, page_bytes = 0, file = NULL,
         checksum = NULL, ended = ? WHERE id = ?",
        params![state, reason, unbilled, unbilled * open.most_credits, now_millis(), open.id],
    )?;
    Ok(u64::from(!resent))
}
