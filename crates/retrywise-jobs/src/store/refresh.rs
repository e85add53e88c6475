//! Fetches old pages again.
//!
//! While it is refreshed, a request is pending like any other, and its old page is on record in
//! `previous`. The new page is written beside the old one. When the run ends, or the next one
//! starts after a crash, each such request is `done` again, with the one page or the other.

use std::path::Path;
use std::time::Duration;

use retrywise_core::{Rules, Validators};
use rusqlite::{Connection, OptionalExtension, params};
use serde::Serialize;

use super::loader::Seen;
use super::status::IS_MISSING;
use super::{charges, moves, now_millis};
use crate::state::State;

/// The columns that say how a request came by its page, and those that describe the page.
const TRY: &str = "account, route, fell_back, cached, page_credits, page_bytes, ended, fetched";
const PAGE: &str = "status, file, checksum, size, content_type, final_url, etag, last_modified";

/// What became of the pages that a run set out to refresh.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Refreshed {
    /// They came with other bytes.
    pub changed: u64,
    /// They came as they were.
    pub unchanged: u64,
    /// They could not be had, and keep their old pages.
    pub failed: u64,
    /// The same, for a 404 or a 410 that was taken for an answer.
    pub missing: u64,
    /// The run stopped before it came to them.
    pub left: u64,
}

/// Makes pending those of the input's requests whose pages are too old, and counts them.
pub(super) fn begin_pages(
    db: &Connection,
    folder: &Path,
    rules: &Rules,
    input: &Seen,
) -> rusqlite::Result<u64> {
    let mut begun = 0;
    if rules.has_a_max_age() {
        for id in input.iter() {
            begun += u64::from(begin(db, folder, rules, id, false)?);
        }
    }
    Ok(begun)
}

/// Makes a page's or a sitemap's request pending if it is too old, and says whether it was.
pub(super) fn begin(
    db: &Connection,
    folder: &Path,
    rules: &Rules,
    id: i64,
    is_sitemap: bool,
) -> rusqlite::Result<bool> {
    // A refresh that may have been paid for is not repeated until it is itself too old.
    let mut select = db.prepare_cached(
        "SELECT host, file, size, coalesce(
             iif(refresh_failure ->> 'state' IN ('rejected', 'uncertain'), ended, fetched), 0)
         FROM requests JOIN lanes ON lanes.id = lane
         WHERE requests.id = ? AND state = 'done' AND is_sitemap = ?",
    )?;
    let found = select.query_row(params![id, is_sitemap], |row| row.try_into()).optional()?;
    let Some::<(String, String, Option<u64>, i64)>((host, file, size, since)) = found else {
        return Ok(false);
    };
    let age = Duration::from_millis(now_millis().saturating_sub(since).try_into().unwrap_or(0));
    if rules.max_age(&host).is_none_or(|most| age <= most) {
        return Ok(false);
    }
    let is_intact = folder.join(file).metadata().is_ok_and(|it| Some(it.len()) == size);
    let mut keep = db.prepare_cached(&format!(
        "INSERT INTO previous (request, is_intact, {TRY}, {PAGE})
         SELECT id, ?, {TRY}, {PAGE} FROM requests WHERE id = ?"
    ))?;
    keep.execute(params![is_intact, id])?;
    let mut update = db.prepare_cached(
        "UPDATE requests SET state = 'pending', passes = 0, reached = 0, reason = NULL, status = NULL,
             recent_tries = 0, stale_since = coalesce(fetched, 1), file = NULL WHERE id = ?",
    )?;
    update.execute([id]).map(|_| true)
}

/// None unless the request is being refreshed.
pub(super) fn validators(db: &Connection, request: i64) -> rusqlite::Result<Option<Validators>> {
    let mut select = db.prepare_cached(
        "SELECT iif(is_intact, etag, NULL), iif(is_intact, last_modified, NULL)
         FROM previous WHERE request = ?",
    )?;
    let found = select.query_row([request], |row| row.try_into()).optional()?;
    Ok(found.map(|(etag, last_modified)| Validators { etag, last_modified }))
}

/// Ends every refresh, once no try is open. The files follow after the caller's commit.
pub(crate) fn settle(db: &Connection) -> rusqlite::Result<Refreshed> {
    let (mut refreshed, mut after) = (Refreshed::default(), 0);
    while let Some(refresh) = Refresh::next(db, after)? {
        after = refresh.id;
        *refresh.settle(db, &mut refreshed)? += 1;
        db.prepare_cached("DELETE FROM previous WHERE request = ?")?.execute([refresh.id])?;
    }
    Ok(refreshed)
}

struct Refresh {
    id: i64,
    state: State,
    is_not_modified: bool,
    is_the_same: bool,
    is_missing: bool,
    new_file: Option<String>,
    old_file: String,
}

impl Refresh {
    /// One whose body still waits for its file is left to a later run.
    fn next(db: &Connection, after: i64) -> rusqlite::Result<Option<Self>> {
        let mut select = db.prepare_cached(&format!(
            "SELECT id, state, new.status IS 304, new.checksum IS old.checksum,
                 (SELECT {IS_MISSING} FROM requests WHERE id = new.id), new.file, old.file
             FROM previous AS old JOIN requests AS new ON id = request
             WHERE request > ? AND state != 'written' AND id NOT IN (SELECT request FROM stranded)
             ORDER BY request LIMIT 1"
        ))?;
        let found = select.query_row([after], |row| row.try_into()).optional()?;
        Ok(found.map(
            |(id, state, is_not_modified, is_the_same, is_missing, new_file, old_file)| Self {
                id,
                state,
                is_not_modified,
                is_the_same,
                is_missing,
                new_file,
                old_file,
            },
        ))
    }

    /// Returns the count that it belongs in.
    fn settle<'a>(&self, db: &Connection, all: &'a mut Refreshed) -> rusqlite::Result<&'a mut u64> {
        match (self.state, &self.new_file) {
            (State::Done, Some(new_file)) => {
                let changed = !(self.is_not_modified || self.is_the_same);
                self.take_the_new_page(db, new_file, changed)?;
                Ok(if changed { &mut all.changed } else { &mut all.unchanged })
            }
            (State::Pending, _) => {
                self.restore(db, &format!("{TRY}, {PAGE}"))?;
                Ok(&mut all.left)
            }
            _ => {
                self.note_the_failure(db)?;
                Ok(if self.is_missing { &mut all.missing } else { &mut all.failed })
            }
        }
    }

    fn take_the_new_page(
        &self,
        db: &Connection,
        file: &str,
        changed: bool,
    ) -> rusqlite::Result<()> {
        const PAST: &str =
            "past_pages = past_pages + 1, past_credits = past_credits + old.page_credits,
                            past_bytes = past_bytes + old.page_bytes";
        let extension = Path::new(file).extension().unwrap_or_default();
        let target = Path::new(&self.old_file).with_extension(extension).display().to_string();
        db.prepare_cached(&format!(
            "UPDATE charges SET {PAST} FROM previous AS old WHERE old.request = ?1
                 AND (charges.request, charges.account, charges.route) = (?1, old.account, old.route)"
        ))?
        .execute([self.id])?;
        db.prepare_cached(&format!(
            "UPDATE requests SET {PAST}, file = ?2, changed = ?3, refresh_failure = NULL
             FROM previous AS old WHERE old.request = ?1 AND id = ?1"
        ))?
        .execute(params![self.id, target, changed])?;
        if self.is_not_modified {
            self.restore(db, PAGE)?;
            return moves::list(db, file, None);
        }
        moves::list(db, file, Some(&target))?;
        // Its type has changed, and so its extension.
        if target == self.old_file { Ok(()) } else { moves::list(db, &self.old_file, None) }
    }

    fn note_the_failure(&self, db: &Connection) -> rusqlite::Result<()> {
        let mut update = db.prepare_cached(
            "UPDATE requests SET changed = NULL, refresh_failure =
                 json_object('state', state, 'reason', reason, 'status', status, 'code', code)
             WHERE id = ? RETURNING ended",
        )?;
        let ended: Option<i64> = update.query_row([self.id], |row| row.get(0))?;
        self.restore(db, &format!("{TRY}, {PAGE}"))?;
        db.prepare_cached("UPDATE requests SET ended = ? WHERE id = ?")?
            .execute(params![ended, self.id])?;
        if self.state == State::Exhausted { Ok(()) } else { charges::start_afresh(db, self.id) }
    }

    /// Makes it `done` again, with these columns as they were.
    fn restore(&self, db: &Connection, columns: &str) -> rusqlite::Result<()> {
        let mut update = db.prepare_cached(&format!(
            "UPDATE requests SET state = 'done', reason = 'success', code = NULL, maybe_bought = 0,
                 ({columns}) = (SELECT {columns} FROM previous WHERE request = ?1)
             WHERE id = ?1"
        ))?;
        update.execute([self.id]).map(drop)
    }
}
