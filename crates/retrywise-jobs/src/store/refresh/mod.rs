//! Fetches old pages again.
//!
//! While it is refreshed, a request is pending like any other, and its old page is on record in
//! `previous`. The new page is written beside the old one. When the run ends, or the next one
//! starts after a crash, each such request is `done` again, with the one page or the other.

mod begin;
mod settle;

use retrywise_core::{OldPage, Validators};
use rusqlite::{Connection, OptionalExtension, params};

pub(super) use self::begin::Due;
pub use self::settle::Refreshed;
pub(crate) use self::settle::settle;
pub(super) use self::settle::{mark_listed, take_the_kept_page};

/// The columns that say how a request came by its page, and those that describe the page.
const TRY: &str = "account, route, fell_back, cached, page_credits, page_bytes, ended, fetched";
const PAGE: &str = "status, file, checksum, size, content_type, final_url, etag, last_modified";

/// None unless the request is being refreshed. Its validators are there only if a 304 would leave
/// the job with a page.
pub(super) fn old_page(db: &Connection, request: i64) -> rusqlite::Result<Option<OldPage>> {
    let mut select = db.prepare_cached(
        "SELECT is_intact AND old.status IS NOT 304, old.etag, old.last_modified,
             coalesce(old.final_url, url), old.route
         FROM previous AS old JOIN requests ON id = request WHERE request = ?",
    )?;
    let found = select.query_row([request], |row| row.try_into()).optional()?;
    Ok(found.map(|(is_a_page, etag, last_modified, url, route)| {
        let validators =
            if is_a_page { Validators { etag, last_modified } } else { Validators::default() };
        OldPage { validators, url, route }
    }))
}

fn remember_the_page(db: &Connection, request: i64, is_intact: bool) -> rusqlite::Result<()> {
    let mut insert = db.prepare_cached(&format!(
        "INSERT INTO previous (request, is_intact, {TRY}, {PAGE})
         SELECT id, ?, {TRY}, {PAGE} FROM requests WHERE id = ?"
    ))?;
    insert.execute(params![is_intact, request]).map(drop)
}
