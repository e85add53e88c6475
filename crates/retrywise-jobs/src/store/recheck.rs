//! Judges the pages on disk again when a run's checks are not the last run's.
//!
//! A body that changes sides changes folders. The store lists that move in the same transaction as
//! the row's new state, and the file follows once that is durable, so a crash loses nothing.

use std::path::Path;
use std::{fs, io};

use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderValue};
use retrywise_core::{Outcome, Reason, Request, Rules, Verdict};
use retrywise_input::{Defaults, RowFields};
use rusqlite::{Connection, params};

use super::fields::FieldsColumn;
use super::status::IS_MISSING;
use super::{charges, moves, refresh};
use crate::error::Error;
use crate::pages::{self, Kind};
use crate::state::State;

/// How many pages changed sides.
#[derive(Clone, Copy, Debug, Default)]
pub struct Rechecked {
    /// They were bad or missing pages, and are now done.
    pub passed: u64,
    /// They were done, and are now bad or missing pages.
    pub failed: u64,
}

struct Stored {
    id: i64,
    url: String,
    fields: RowFields,
    status: u16,
    content_type: Option<String>,
    final_url: Option<String>,
    /// The rule that it broke, if it is a bad or a missing page.
    broke: Option<String>,
    file: String,
    checksum: Option<i64>,
    /// The bad page that its last refresh got: its file, its checksum and the rule that it broke.
    newer: Option<(String, i64, String)>,
}

/// It changes no file. [`moves::move_files`] does, after the caller's commit.
pub(super) fn recheck(
    db: &Connection,
    folder: &Path,
    rules: &Rules,
    defaults: &Defaults,
) -> Result<Rechecked, Error> {
    let (mut rechecked, mut after) = (Rechecked::default(), 0);
    let digest = rules.checks_digest().map(u64::cast_signed);
    if db.execute("UPDATE job SET checks = ?1 WHERE checks IS NOT ?1", [digest])? == 0 {
        return Ok(rechecked);
    }
    while let Some(stored) = next(db, after)? {
        after = stored.id;
        let Ok(request) = stored.fields.request(&stored.url, defaults) else { continue };
        let headers = headers(stored.content_type.as_deref());
        let judge = |body: &[u8], final_url, earlier| {
            let page = Outcome::answer(stored.status, &headers, body).redirected_to(final_url);
            rules.check_again(&request, page, earlier)
        };
        // The final URL on record is the old page's.
        if let Some((file, checksum, broke)) = &stored.newer
            && let Some(body) = read(folder, file)?
            && pages::checksum_of(&body) == *checksum
            && judge(&body, None, Some(broke.as_str())).code.is_none()
        {
            rechecked.passed += 1;
            refresh::take_the_kept_page(db, stored.id, body.len())?;
            continue;
        }
        let Some(body) = read(folder, &stored.file)? else { continue };
        let verdict = judge(&body, stored.final_url.as_deref(), stored.broke.as_deref());
        match &verdict.code {
            breaks if *breaks == stored.broke => {}
            Some(_) => {
                rechecked.failed += u64::from(stored.broke.is_none());
                stored.reject(db, &verdict)?;
            }
            // Only pages are verified after a crash, so a kept body may be cut short.
            None if stored.checksum != Some(pages::checksum_of(&body)) => {}
            None => {
                rechecked.passed += 1;
                stored.accept(db)?;
            }
        }
    }
    Ok(rechecked)
}

/// The body that a request has paid for and that is not its page.
pub(crate) struct Kept {
    file: String,
    content_type: Option<String>,
    final_url: Option<String>,
}

impl Kept {
    pub(super) fn of(db: &Connection, request: i64) -> rusqlite::Result<Option<Self>> {
        let mut select = db.prepare_cached(
            "SELECT kept_file, content_type, final_url FROM requests WHERE id = ?",
        )?;
        let (file, content_type, final_url): (Option<_>, _, _) =
            select.query_row([request], |row| row.try_into())?;
        Ok(file.map(|file| Self { file, content_type, final_url }))
    }

    /// Its verdict today, if it can be read and is a bad page.
    pub(crate) fn bad_page(
        &self,
        folder: &Path,
        rules: &Rules,
        request: &Request,
    ) -> Option<Verdict> {
        let body = fs::read(folder.join(&self.file)).ok()?;
        let headers = headers(self.content_type.as_deref());
        let page = Outcome::answer(200, &headers, &body).redirected_to(self.final_url.as_deref());
        Some(rules.check_again(request, page, None)).filter(Verdict::is_bad_page)
    }
}

fn headers(content_type: Option<&str>) -> HeaderMap {
    let label = content_type.and_then(|label| HeaderValue::try_from(label).ok());
    HeaderMap::from_iter(label.map(|label| (CONTENT_TYPE, label)))
}

/// None if it is gone: the user's own pipeline may have taken it.
fn read(folder: &Path, file: &str) -> Result<Option<Vec<u8>>, Error> {
    let path = folder.join(file);
    match fs::read(&path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        read => read.map(Some).map_err(|cause| Error::Unreadable { path, cause }),
    }
}

/// The next request that has the body of a successful answer.
fn next(db: &Connection, after: i64) -> rusqlite::Result<Option<Stored>> {
    let mut select = db.prepare_cached(&format!(
        "SELECT id, url, fields, status, content_type, iif(file IS NULL, code, NULL),
             coalesce(file, kept_file) AS path, checksum,
             iif(file IS NULL, NULL, kept_file), kept_checksum, refresh_failure ->> 'code', final_url
         FROM requests WHERE id > ? AND status BETWEEN 200 AND 299 AND path IS NOT NULL
             AND NOT is_sitemap AND (state = 'done' OR {IS_MISSING}
                 OR state = 'rejected' AND reason = 'bad_page')
         ORDER BY id LIMIT 1",
    ))?;
    let mut rows = select.query_map([after], |row| {
        let (id, url, FieldsColumn(fields), status, content_type, broke, file, checksum) =
            row.try_into()?;
        let newer = match (row.get(8)?, row.get(9)?, row.get(10)?) {
            (Some(file), Some(checksum), Some(rule)) => Some((file, checksum, rule)),
            _ => None,
        };
        let final_url = row.get(11)?;
        Ok(Stored {
            id,
            url,
            fields,
            status,
            content_type,
            final_url,
            broke,
            file,
            checksum,
            newer,
        })
    })?;
    rows.next().transpose()
}

impl Stored {
    fn reject(&self, db: &Connection, verdict: &Verdict) -> rusqlite::Result<()> {
        let mut update = db.prepare_cached(
            "UPDATE requests SET state = ?, reason = ?, code = ?, kept_file = ?, file = NULL,
                 was_done = was_done OR state = 'done', refresh_failure = NULL WHERE id = ?",
        )?;
        // A run with routes need not buy the same page again before it climbs.
        let mut bought = db.prepare_cached(
            "UPDATE charges SET bought = fetched FROM requests WHERE id = ?1 AND state = 'done'
                 AND (request, charges.account, charges.route) = (?1, requests.account, requests.route)",
        )?;
        bought.execute([self.id])?;
        let file = self.list_move(db, Kind::Kept)?;
        let reason = if verdict.is_missing() { Reason::Permanent } else { Reason::BadPage };
        update
            .execute(params![State::Rejected, reason.name(), verdict.code, file, self.id])
            .map(drop)
    }

    fn accept(&self, db: &Connection) -> rusqlite::Result<()> {
        let mut update = db.prepare_cached(
            "UPDATE requests SET state = ?, reason = ?, code = NULL, file = ?, kept_file = NULL
             WHERE id = ?",
        )?;
        charges::start_afresh(db, self.id)?;
        let file = self.list_move(db, Kind::Page)?;
        update.execute(params![State::Done, Reason::Success.name(), file, self.id]).map(drop)
    }

    /// Returns the file's name on that side.
    fn list_move(&self, db: &Connection, to: Kind) -> rusqlite::Result<String> {
        let target = pages::renamed(&self.file, to);
        if target != self.file {
            moves::list(db, &self.file, Some(&target))?;
        }
        Ok(target)
    }
}
