//! Keeps a folder in proportion to its pages and their changes, however often it is refreshed.

use std::collections::BTreeSet;
use std::path::Path;

use rusqlite::Connection;

use super::pages::PageRow;
use super::{DAY_MILLIS, Setup, bill, changes, now_millis, recheck};
use crate::error::Error;

/// A try keeps its own row for this many days, and is then merged by day.
const DAYS_IN_FULL: i64 = 7;
/// Daily rows are merged by month after this many days, which covers a plan's whole previous month.
const DAYS_APART: i64 = 63;

/// Demotes the pages of these requests, which a refresh has found missing, to kept bodies.
pub(crate) fn withdraw(db: &Connection, folder: &Path, requests: &[i64]) -> Result<(), Error> {
    super::transact(db, folder, || {
        let mut select = db.prepare("SELECT page, url FROM requests WHERE id = ?")?;
        for &id in requests {
            if let (Some(page), url) = select.query_row([id], |row| <(_, String)>::try_from(row))? {
                let page = PageRow::get(db, page)?;
                recheck::demote(db, &page, &url, "missing")?;
                changes::went_missing(db, &page)?;
            }
        }
        Ok(())
    })
}

/// Deletes replaced bodies and merges old tries. No try may be open, and every page must be
/// durable.
pub(crate) fn tidy(db: &Connection, Setup { folder, rules, .. }: &Setup) -> Result<(), Error> {
    super::transact(db, folder, || {
        drop_replaced_bodies(db)?;
        Ok(sum_up_old_tries(db, &bill::period_starts(rules))?)
    })
}

/// Deletes replaced bodies. A good page replaces all older bodies. A bad page replaces the older
/// bad bodies from the same route that were never the request's page.
fn drop_replaced_bodies(db: &Connection) -> rusqlite::Result<()> {
    db.execute_batch(
        "CREATE TEMP TABLE replaced AS
             SELECT old.id, old.file,
                 EXISTS (SELECT 1 FROM pages AS new WHERE new.request = old.request
                         AND new.id > old.id AND new.file = old.file) AS is_overwritten
             FROM pages AS old JOIN requests ON requests.id = old.request
             WHERE old.id IS NOT page AND NOT EXISTS (SELECT 1 FROM stranded)
                 AND (old.id < page OR EXISTS (
                     SELECT 1 FROM pages AS new WHERE new.request = old.request AND new.id > old.id
                         AND (new.code IS NULL
                             OR old.code IS NOT NULL AND old.unseated IS NULL AND new.route IS old.route)));
         INSERT INTO moves SELECT file, NULL FROM replaced WHERE file IS NOT NULL AND NOT is_overwritten;
         DELETE FROM pages WHERE id IN (SELECT id FROM replaced);
         DROP TABLE replaced",
    )
}

/// Merges old tries into one row for each day or month, host, route and verdict, never across the
/// start of a cap's period. The tries of bodies on disk stay, since new checks may change their
/// verdicts. So does the last paid try on each route, which stops that route being bought again,
/// and the last try that found a page missing, which a failed refresh must not make the job forget.
fn sum_up_old_tries(db: &Connection, period_starts: &BTreeSet<i64>) -> rusqlite::Result<()> {
    let periods: String = period_starts.iter().map(|start| format!("at < {start}, ")).collect();
    let days_ago = |days| (now_millis() / DAY_MILLIS - days) * DAY_MILLIS;
    let (by_day, by_month) = (days_ago(DAYS_IN_FULL), days_ago(DAYS_APART));
    db.execute_batch(&format!(
        "CREATE TEMP TABLE old AS SELECT * FROM tries
             WHERE at < iif(request IS NULL, {by_month}, {by_day})
                 AND id NOT IN (SELECT try FROM pages WHERE try IS NOT NULL)
                 AND id NOT IN (SELECT max(id) FROM tries WHERE verdict = 'missing'
                     AND request IN (SELECT id FROM requests WHERE page IS NULL) GROUP BY request)
                 AND NOT (is_bought AND id > coalesce((SELECT freed FROM requests WHERE id = request), id)
                     AND NOT EXISTS (SELECT 1 FROM tries AS later WHERE later.request = tries.request
                         AND later.route = tries.route AND later.is_bought AND later.id > tries.id));
         DELETE FROM tries WHERE id IN (SELECT id FROM old);
         INSERT INTO tries
             SELECT max(id), NULL, lane, route, max(at), verdict, 0, sum(count), sum(credits),
                 sum(credits_uncertain), sum(bytes)
             FROM old GROUP BY lane, route, verdict, {periods}
                 strftime(iif(at < {by_month}, '%Y-%m', '%F'), at / 1000, 'unixepoch');
         INSERT INTO past_tries
             SELECT request, route, sum(count), sum(credits), sum(credits_uncertain), sum(bytes)
             FROM old WHERE request IS NOT NULL GROUP BY request, route
             ON CONFLICT DO UPDATE SET count = count + excluded.count,
                 credits = credits + excluded.credits, bytes = bytes + excluded.bytes,
                 credits_uncertain = credits_uncertain + excluded.credits_uncertain;
         UPDATE job SET summed_until = max(summed_until, {by_month});
         DROP TABLE old"
    ))
}
