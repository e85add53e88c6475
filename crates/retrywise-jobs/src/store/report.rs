//! The queries that the report needs beyond the status. No result grows with the job.

use rusqlite::Connection;

use super::status::{HostOrder, hosts};
use super::{FailureGroup, HostTally, Tally};
use crate::state::State;

/// A bill's unit.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum BillUnit {
    Credits,
    Bytes,
}

impl BillUnit {
    /// What was spent, for certain or not.
    pub(crate) fn spent(self, tally: &Tally) -> u64 {
        match self {
            Self::Credits => tally.credits + tally.credits_uncertain,
            Self::Bytes => tally.bytes,
        }
    }

    pub(crate) fn on_failures(self, tally: &Tally) -> u64 {
        match self {
            Self::Credits => tally.credits_on_failures,
            Self::Bytes => tally.bytes_on_failures,
        }
    }
}

/// A request or an invalid line that the report shows as an example.
#[derive(Clone)]
pub(crate) struct Example {
    pub(crate) line: u64,
    pub(crate) url: String,
    pub(crate) id: Option<String>,
    pub(crate) reason: Option<String>,
}

/// The dearest hosts, and how many hosts there are in all.
pub(crate) fn dearest_hosts(
    db: &Connection,
    unit: BillUnit,
    limit: u32,
) -> rusqlite::Result<(Vec<HostTally>, u64)> {
    let (mut dearest, order) =
        (Vec::new(), if unit == BillUnit::Credits { HostOrder::Credits } else { HostOrder::Bytes });
    hosts(db, order, limit.into(), |host| dearest.push(host))?;
    let count = "SELECT count(DISTINCT host) FROM lanes WHERE id IN (SELECT lane FROM requests)";
    Ok((dearest, db.query_row(count, [], |row| row.get(0))?))
}

/// Visits the requests that have ended, earliest first, with the time in Unix milliseconds.
pub(crate) fn endings(db: &Connection, mut visit: impl FnMut(i64, State)) -> rusqlite::Result<()> {
    let mut select = db.prepare(
        "SELECT ended, counted FROM listing
         WHERE counted IN ('done', 'rejected', 'exhausted', 'uncertain') AND ended IS NOT NULL
         ORDER BY ended",
    )?;
    for ending in select.query_map([], |row| row.try_into())? {
        let (ended, state) = ending?;
        visit(ended, state);
    }
    Ok(())
}

/// The first few requests of each cause, found in one scan.
pub(crate) fn examples(
    db: &Connection,
    causes: &[FailureGroup],
    each: usize,
) -> rusqlite::Result<Vec<Vec<Example>>> {
    let mut select = db.prepare(
        "SELECT id, state, reason, status, code FROM listing
         WHERE counted IN ('rejected', 'exhausted', 'uncertain') ORDER BY id",
    )?;
    let mut found = vec![Vec::new(); causes.len()];
    for request in select.query_map([], |row| row.try_into())? {
        let (id, state, reason, status, code): (_, State, Option<String>, _, Option<String>) =
            request?;
        let cause = causes.iter().position(|cause| {
            cause.state == state
                && cause.status == status
                && cause.code == code
                && cause.reason == reason
        });
        if let Some(cause) = cause.filter(|&cause| found[cause].len() < each) {
            found[cause].push(example(db, id)?);
        }
    }
    Ok(found)
}

/// The first invalid lines.
pub(crate) fn invalid_lines(db: &Connection, limit: u32) -> rusqlite::Result<Vec<Example>> {
    let mut select =
        db.prepare("SELECT id FROM requests WHERE state = 'invalid' ORDER BY line LIMIT ?")?;
    select.query_map([limit], |row| example(db, row.get(0)?))?.collect()
}

fn example(db: &Connection, request: i64) -> rusqlite::Result<Example> {
    let mut select = db.prepare_cached(
        "SELECT line, url, (SELECT ids.id FROM ids WHERE request = ?1 ORDER BY ids.line), reason
         FROM requests WHERE id = ?1",
    )?;
    let (line, url, id, reason) = select.query_row([request], |row| row.try_into())?;
    Ok(Example { line, url, id, reason })
}
