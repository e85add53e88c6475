//! Judges the bodies on disk again when a run's checks are not the last run's.
//!
//! A request's page is then its newest body that passes. A body whose verdict changes moves between
//! `pages/` and `kept/`.

use retrywise_core::{Reason, Request, Verdict};
use rusqlite::{Connection, params};

use super::changes::{self, Comparison, LastShown};
use super::pages::PageRow;
use super::parts::PartsColumn;
use super::{Setup, moves};
use crate::error::Error;
use crate::files;

/// How many requests the new checks judge differently.
#[derive(Clone, Copy, Debug, Default)]
pub struct Rechecked {
    /// Requests whose rejected body now passes, and has become their page.
    pub passed: u64,
    /// Requests that were done, and whose pages are now bad or missing.
    pub failed: u64,
}

pub(super) fn recheck(db: &Connection, setup: &Setup) -> Result<Rechecked, Error> {
    let mut rechecked = Rechecked::default();
    let has_checks = setup.rules.has_own_checks();
    let had_checks: bool = db.query_row("SELECT has_checks FROM job", [], |row| row.get(0))?;
    if had_checks && !has_checks && setup.resumes_last_command() {
        return Err(Error::ChecksLeftOut);
    }
    db.execute("UPDATE job SET has_checks = ?", [has_checks])?;
    let digest = setup.rules.checks_digest().map(u64::cast_signed);
    if db.execute("UPDATE job SET checks = ?1 WHERE checks IS NOT ?1", [digest])? == 0 {
        return Ok(rechecked);
    }
    // Whether a page passes because of its links depends on the checks, so read the links again.
    db.execute("UPDATE links SET checksum = NULL WHERE urls IS NOT NULL", [])?;
    // No check brings back a page that its site has said is not there.
    let mut select = db.prepare(
        "SELECT id, url, parts, page FROM requests
         WHERE NOT is_sitemap AND (page IS NOT NULL OR coalesce(status, 0) NOT IN (404, 410))
             AND EXISTS (SELECT 1 FROM pages WHERE request = requests.id)",
    )?;
    for row in select.query_map([], |row| row.try_into())? {
        let (id, url, PartsColumn(parts), page): (_, String, _, _) = row?;
        if let Ok(request) = parts.request(&url, &setup.defaults) {
            Judged { db, setup, request, page }.recheck(id, &mut rechecked)?;
        }
    }
    Ok(rechecked)
}

struct Judged<'a> {
    db: &'a Connection,
    setup: &'a Setup,
    request: Request,
    /// The id of the request's good page, by the last run's checks.
    page: Option<i64>,
}

impl Judged<'_> {
    fn recheck(&self, id: i64, rechecked: &mut Rechecked) -> Result<(), Error> {
        let mut bodies = PageRow::on_disk(self.db, id)?;
        let select = "SELECT max(id) FROM pages WHERE request = ? AND unseated = 'missing'";
        let withdrawn: Option<i64> =
            self.db.prepare_cached(select)?.query_row([id], |row| row.get(0))?;
        bodies.retain(|body| Some(body.id) > withdrawn);
        let mut has_its_page = bodies.iter().any(|body| Some(body.id) == self.page);
        for (place, body) in bodies.iter().enumerate() {
            let is_its_page = Some(body.id) == self.page;
            let judged = body.judge(&self.setup.folder, &self.setup.rules, &self.request)?;
            let Some((verdict, is_whole)) = judged else {
                if is_its_page { break } else { continue }
            };
            match (&verdict.code, is_its_page) {
                (None, true) => break,
                // Only pages are verified after a crash, so a kept body may be cut short.
                (None, false) if !is_whole => {}
                (None, false) => {
                    rechecked.passed += 1;
                    return self.accept(body.clone());
                }
                (Some(_), true) => {
                    (rechecked.failed, has_its_page) = (rechecked.failed + 1, false);
                    self.reject(body, &verdict)?;
                }
                (Some(_), false) if place == 0 && !has_its_page => {
                    self.update_failed_check(body, &verdict)?
                }
                (Some(_), false) => {}
            }
            // An older body does not bring back a page that has gone missing since.
            if verdict.is_missing() && !has_its_page {
                break;
            }
        }
        Ok(())
    }

    fn accept(&self, mut body: PageRow) -> Result<(), Error> {
        let changed = self.compare(&mut body)?;
        let file = files::page_name(body.request, &self.request, files::extension_of(&body.file));
        moves::list(self.db, &body.file, Some(&file))?;
        let update = "UPDATE pages SET code = NULL, unseated = NULL, file = ? WHERE id = ?";
        self.db.prepare_cached(update)?.execute(params![file, body.id])?;
        let update = "UPDATE tries SET verdict = 'page' WHERE id = ?";
        self.db.prepare_cached(update)?.execute([body.try_id])?;
        let mut update = self.db.prepare_cached(
            "UPDATE requests SET state = 'done', reason = 'success', status = ?, code = NULL,
                 may_be_paid = 0, page = ?, freed = (SELECT coalesce(max(id), 0) FROM tries),
                 changed = coalesce(?, changed), handed = NULL
             WHERE id = ?",
        )?;
        Ok(update.execute(params![body.status, body.id, changed, body.request]).map(drop)?)
    }

    /// Reads the fields of a body that is to be the page, and records any change that it shows.
    fn compare(&self, body: &mut PageRow) -> Result<Option<bool>, Error> {
        body.read_again(self.setup, &self.request)?;
        body.update_fields(self.db)?;
        changes::take_back(self.db, body, "kind = 'missing'")?;
        let mut shown = LastShown::of(self.db, body.request)?;
        match &mut shown {
            // The history already records this page, or a later page.
            Some(shown) if shown.page.id >= body.id => return Ok(None),
            Some(shown) => shown.page.read_again(self.setup, &self.request)?,
            None => {}
        }
        let comparison = Comparison::of(shown.as_ref(), body);
        comparison.record(self.db, body)?;
        Ok(comparison.changed)
    }

    /// Rejects a page. Its route stays marked as paid for, so a run with routes starts above it.
    fn reject(&self, page: &PageRow, verdict: &Verdict) -> rusqlite::Result<()> {
        demote(self.db, page, self.request.url(), "check")?;
        changes::rejected(self.db, page, verdict.is_missing())?;
        let update = "UPDATE tries SET verdict = 'bad_page', is_bought = 1 WHERE id = ?";
        self.db.prepare_cached(update)?.execute([page.try_id])?;
        let mut update = self.db.prepare_cached(
            "UPDATE requests SET state = 'rejected', reason = 'bad_page', status = ?, route = ?,
                 ended = ?, freed = min(freed, coalesce(? - 1, freed)), handed = NULL WHERE id = ?",
        )?;
        update.execute(params![page.status, page.route, page.at, page.try_id, page.request])?;
        self.update_failed_check(page, verdict)
    }

    fn update_failed_check(&self, body: &PageRow, verdict: &Verdict) -> rusqlite::Result<()> {
        let update = "UPDATE pages SET code = ? WHERE id = ?";
        self.db.prepare_cached(update)?.execute(params![verdict.code, body.id])?;
        let reason = if verdict.is_missing() { Reason::Permanent } else { Reason::BadPage };
        let mut update = self.db.prepare_cached(
            "UPDATE requests SET reason = ?, code = ?
             WHERE id = ? AND state = 'rejected' AND status BETWEEN 200 AND 299",
        )?;
        update.execute(params![reason.name(), verdict.code, body.request]).map(drop)
    }
}

/// Demotes a request's page to a kept body, and moves its file out of `pages/`.
pub(super) fn demote(
    db: &Connection,
    page: &PageRow,
    url: &str,
    why: &str,
) -> rusqlite::Result<()> {
    let file = files::kept_name(page.request, page.id, url, files::extension_of(&page.file));
    moves::list(db, &page.file, Some(&file))?;
    db.prepare_cached("UPDATE pages SET file = ?, unseated = ? WHERE id = ?")?
        .execute(params![file, why, page.id])?;
    db.prepare_cached("UPDATE requests SET page = NULL WHERE id = ?")?
        .execute([page.request])
        .map(drop)
}
