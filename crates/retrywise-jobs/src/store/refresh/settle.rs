//! Gives each request that was being refreshed its new page, or its old one back.

use std::fs::File;
use std::ops::{AddAssign, ControlFlow};
use std::path::Path;

use rusqlite::{Connection, OptionalExtension, params};
use serde::Serialize;

use super::{PAGE, TRY};
use crate::pages::{self, Kind};
use crate::state::State;
use crate::store::moves;
use crate::store::status::{IS_EXCUSED, IS_MISSING};

/// What became of the pages that a run set out to refresh.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Refreshed {
    /// They came with other bytes.
    pub changed: u64,
    /// They came as they were.
    pub unchanged: u64,
    /// They could not be had, and keep their old pages.
    pub failed: u64,
    /// The same, for a missing page that was taken for an answer.
    pub missing: u64,
    /// The run stopped before it came to them.
    pub left: u64,
}

impl AddAssign for Refreshed {
    fn add_assign(&mut self, other: Self) {
        self.changed += other.changed;
        self.unchanged += other.unchanged;
        self.failed += other.failed;
        self.missing += other.missing;
        self.left += other.left;
    }
}

/// Ends every refresh, once no try is open. The files follow after the caller's commit.
pub(crate) fn settle(db: &Connection, folder: &Path) -> rusqlite::Result<Refreshed> {
    let (mut refreshed, mut after) = (Refreshed::default(), 0);
    while let Some(mut refresh) = Refresh::next(db, after)? {
        after = refresh.id;
        refresh.reject_unless_a_sitemap(db, folder)?;
        refreshed += refresh.settle(db)?;
    }
    Ok(refreshed)
}

/// Has the body that a failed refresh kept take the old page's place, now that it passes.
pub(crate) fn take_the_kept_page(
    db: &Connection,
    request: i64,
    size: usize,
) -> rusqlite::Result<()> {
    super::remember_the_page(db, request, true)?;
    let mut update = db.prepare_cached(
        "UPDATE requests SET file = kept_file, kept_file = NULL, checksum = kept_checksum, size = ?,
             fetched = ended, cached = 0, etag = NULL, last_modified = NULL,
             page_credits = max(0, min(page_credits, credits - past_credits - page_credits)),
             page_bytes = max(0, min(page_bytes, bytes - past_bytes - page_bytes)) WHERE id = ?",
    )?;
    update.execute(params![size, request])?;
    Refresh::next(db, request - 1)?.map_or(Ok(()), |refresh| refresh.settle(db).map(drop))
}

/// Notes that `results.jsonl` has told of every change so far.
pub(crate) fn mark_listed(db: &Connection) -> rusqlite::Result<()> {
    db.execute_batch("UPDATE requests SET is_unlisted = 0 WHERE is_unlisted")
}

struct Refresh {
    id: i64,
    state: State,
    is_sitemap: bool,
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
            "SELECT id, state, is_sitemap, new.status IS 304, new.checksum IS old.checksum,
                 (SELECT {IS_EXCUSED} FROM requests WHERE id = new.id), new.file, old.file
             FROM previous AS old JOIN requests AS new ON id = request
             WHERE request > ? AND state != 'written' AND id NOT IN (SELECT request FROM stranded)
             ORDER BY request LIMIT 1"
        ))?;
        let refresh = |row: &rusqlite::Row<'_>| {
            let (
                id,
                state,
                is_sitemap,
                is_not_modified,
                is_the_same,
                is_missing,
                new_file,
                old_file,
            ) = row.try_into()?;
            Ok(Self {
                id,
                state,
                is_sitemap,
                is_not_modified,
                is_the_same,
                is_missing,
                new_file,
                old_file,
            })
        };
        select.query_row([after], refresh).optional()
    }

    /// A maintenance page must not take a sitemap's place, and with it all of the site's pages.
    fn reject_unless_a_sitemap(&mut self, db: &Connection, folder: &Path) -> rusqlite::Result<()> {
        let is_new = self.is_sitemap && self.state == State::Done && !self.is_not_modified;
        let Some(file) = self.new_file.as_ref().filter(|_| is_new) else { return Ok(()) };
        let mut has_entries = false;
        let select = "SELECT url FROM requests WHERE id = ?";
        let url: String = db.query_row(select, [self.id], |row| row.get(0))?;
        let read = File::open(folder.join(file)).ok().map(|body| {
            retrywise_input::read_sitemap(body, &url, |line| {
                has_entries |= line.entry.is_ok();
                ControlFlow::Continue(())
            })
        });
        if has_entries && read.is_some_and(|read| read.is_ok()) {
            return Ok(());
        }
        let kept = pages::renamed(file, Kind::Kept);
        moves::list(db, file, Some(&kept))?;
        self.state = State::Rejected;
        let update = "UPDATE requests SET state = 'rejected', reason = 'bad_page',
                          code = 'not_a_sitemap', kept_file = ? WHERE id = ?";
        db.execute(update, params![kept, self.id]).map(drop)
    }

    /// A sitemap counts only if it leaves the run short of pages.
    fn settle(&self, db: &Connection) -> rusqlite::Result<Refreshed> {
        let mut one = Refreshed::default();
        match (self.state, &self.new_file) {
            (State::Done, Some(new_file)) => {
                let changed = !(self.is_not_modified || self.is_the_same);
                self.take_the_new_page(db, new_file, changed)?;
                *if changed { &mut one.changed } else { &mut one.unchanged } =
                    u64::from(!self.is_sitemap);
            }
            (State::Pending, _) => {
                self.restore(db, &format!("{TRY}, {PAGE}"))?;
                one.left = 1;
            }
            _ => {
                self.note_the_failure(db)?;
                *if self.is_missing { &mut one.missing } else { &mut one.failed } = 1;
            }
        }
        db.prepare_cached("DELETE FROM previous WHERE request = ?")?.execute([self.id])?;
        Ok(one)
    }

    fn take_the_new_page(
        &self,
        db: &Connection,
        file: &str,
        changed: bool,
    ) -> rusqlite::Result<()> {
        const PAST: &str = "past_pages = past_pages + ?2,
            past_credits = past_credits + old.page_credits, past_bytes = past_bytes + old.page_bytes";
        let is_a_page = !self.is_sitemap;
        let extension = Path::new(file).extension().unwrap_or_default();
        let target = Path::new(&self.old_file).with_extension(extension).display().to_string();
        db.prepare_cached(&format!(
            "UPDATE charges SET {PAST} FROM previous AS old WHERE old.request = ?1
                 AND (charges.request, charges.account, charges.route) = (?1, old.account, old.route)"
        ))?
        .execute(params![self.id, is_a_page])?;
        // A change that a crash kept out of `results.jsonl` has yet to be told.
        db.prepare_cached(&format!(
            "UPDATE requests SET {PAST}, file = ?3, refresh_failure = NULL,
                 changed = ?4 OR is_unlisted, is_unlisted = ?4 OR is_unlisted
             FROM previous AS old WHERE old.request = ?1 AND id = ?1"
        ))?
        .execute(params![self.id, is_a_page, target, changed])?;
        if self.is_not_modified {
            self.restore(db, PAGE)?;
            return moves::list(db, file, None);
        }
        moves::list(db, file, Some(&target))?;
        // Its type has changed, and so its extension.
        if target == self.old_file { Ok(()) } else { moves::list(db, &self.old_file, None) }
    }

    fn note_the_failure(&self, db: &Connection) -> rusqlite::Result<()> {
        let mut update = db.prepare_cached(&format!(
            "UPDATE requests SET changed = nullif(is_unlisted, 0),
                 kept_checksum = iif((reason = 'bad_page' OR {IS_MISSING})
                     AND status BETWEEN 200 AND 299, checksum, NULL),
                 refresh_failure =
                 json_object('state', state, 'reason', reason, 'status', status, 'code', code)
             WHERE id = ? RETURNING ended",
        ))?;
        let ended: Option<i64> = update.query_row([self.id], |row| row.get(0))?;
        self.restore(db, &format!("{TRY}, {PAGE}"))?;
        let mut update = db.prepare_cached("UPDATE requests SET ended = ? WHERE id = ?")?;
        update.execute(params![ended, self.id]).map(drop)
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
