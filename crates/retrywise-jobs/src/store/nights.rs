//! What each run has cost and found. This has its own table because old tries are merged by month.

use rusqlite::{Connection, OptionalExtension, params};
use serde::Serialize;

use super::json::Json;
use super::{Freshness, Setup};
use crate::error::Error;

/// A run that bought something.
pub(crate) struct Night {
    pub(crate) at: i64,
    pub(crate) credits: u64,
    pub(crate) bytes: u64,
    pub(crate) fetched: u64,
    pub(crate) changes: u64,
    pub(crate) fresh: Option<f64>,
}

/// The latest runs that bought something, the newest first.
pub(crate) fn last_nights(db: &Connection, limit: u32) -> rusqlite::Result<Vec<Night>> {
    let mut select = db.prepare(
        "SELECT at, credits, bytes, fetched, changes, fresh FROM nights ORDER BY id DESC LIMIT ?",
    )?;
    let nights = select.query_map([limit], |row| {
        let (at, credits, bytes, fetched, changes, fresh) = row.try_into()?;
        Ok(Night { at, credits, bytes, fetched, changes, fresh })
    })?;
    nights.collect()
}

/// What a run has bought. A killed run's spend counts towards the run that resumes it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct RunBill {
    /// The credits spent, including uncertain ones.
    pub credits: u64,
    /// The bytes on the wire.
    pub bytes: u64,
}

/// Adds a row of `nights` for everything bought since the last row, if anything has been.
pub(crate) fn end_the_night(
    db: &Connection,
    setup: &Setup,
    freshness: Option<&Freshness>,
) -> Result<RunBill, Error> {
    super::transact(db, &setup.folder, || {
        let bill = db.query_row(
            "INSERT INTO nights (at, credits, bytes, fetched, changes, fresh)
             SELECT ?, sum(spent), sum(bytes), sum(count * (verdict IN ('page', 'missing'))),
                 (SELECT count(*) FROM changes
                  WHERE id > (SELECT night_change FROM job) AND kind != 'new'), ?
             FROM bill WHERE id > (SELECT night_try FROM job) HAVING sum(count) > 0
             RETURNING credits, bytes",
            params![setup.began, freshness.map(|freshness| freshness.share)],
            |row| Ok(RunBill { credits: row.get(0)?, bytes: row.get(1)? }),
        );
        let bill = bill.optional()?.unwrap_or_default();
        db.execute(
            "UPDATE job SET freshness = ?, night_try = (SELECT coalesce(max(id), 0) FROM tries),
                 night_change = (SELECT coalesce(max(id), 0) FROM changes)",
            [freshness.map(Json)],
        )?;
        Ok(bill)
    })
}
