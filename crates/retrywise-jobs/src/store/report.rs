//! What the report needs beyond the status. No answer grows with the job.

use retrywise_core::Money;
use rusqlite::Connection;

use super::SetAside;
use super::prices::Amount;
use super::status::HOST_COSTS;
use crate::state::State;

/// A bill's unit.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Unit {
    Credits,
    Bytes,
}

/// One host's requests, and what they cost in one unit, certain or not.
#[derive(Default)]
pub(crate) struct HostBill {
    pub(crate) host: String,
    pub(crate) requests: u64,
    pub(crate) done: u64,
    pub(crate) tries: u64,
    pub(crate) spent: u64,
    pub(crate) on_failures: u64,
    pub(crate) refreshes: u64,
    pub(crate) cost: Option<Money>,
    /// The route at which its pages now start.
    pub(crate) route: Option<String>,
}

/// A request or an invalid line that stands for others like it.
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
    unit: Unit,
    limit: u32,
) -> rusqlite::Result<(Vec<HostBill>, u64)> {
    let (spent, on_page) = match unit {
        Unit::Credits => {
            ("credits + credits_uncertain", "past_credits - iif(file IS NULL, 0, page_credits)")
        }
        Unit::Bytes => ("bytes", "past_bytes - iif(file IS NULL, 0, page_bytes)"),
    };
    let mut select = db.prepare(&format!(
        "SELECT host, sum(NOT (state = 'done' AND is_sitemap)),
             sum(state = 'done' AND NOT is_sitemap), sum(tries), sum({spent}) AS spent,
             sum({spent} - {on_page}), sum(past_pages), cost, learned.route,
             count(*) OVER ()
         FROM requests JOIN lanes ON lanes.id = lane
             JOIN ({HOST_COSTS}) USING (host) LEFT JOIN learned USING (host)
         GROUP BY host
         ORDER BY CAST(cost AS REAL) DESC, spent DESC, count(*) DESC, host LIMIT ?"
    ))?;
    let mut all = 0;
    let hosts = select.query_map([limit], |row| {
        let (
            host,
            requests,
            done,
            tries,
            spent,
            on_failures,
            refreshes,
            Amount(cost),
            route,
            count,
        ) = row.try_into()?;
        all = count;
        Ok(HostBill { host, requests, done, tries, spent, on_failures, refreshes, cost, route })
    })?;
    Ok((hosts.collect::<Result<_, _>>()?, all))
}

/// Visits the requests that have ended, earliest first, with the time in Unix milliseconds.
pub(crate) fn endings(db: &Connection, mut visit: impl FnMut(i64, State)) -> rusqlite::Result<()> {
    let mut select = db.prepare(
        "SELECT ended, state FROM requests
         WHERE state IN ('done', 'rejected', 'exhausted', 'uncertain') AND ended IS NOT NULL
             AND NOT (state = 'done' AND is_sitemap)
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
    causes: &[SetAside],
    each: usize,
) -> rusqlite::Result<Vec<Vec<Example>>> {
    let mut select = db.prepare(
        "SELECT id, state, reason, status, code FROM requests
         WHERE state IN ('rejected', 'exhausted', 'uncertain') ORDER BY id",
    )?;
    let mut found = vec![Vec::new(); causes.len()];
    for request in select.query_map([], |row| row.try_into())? {
        let (id, state, reason, status, code): (_, State, Option<String>, _, Option<String>) =
            request?;
        let cause = causes.iter().position(|it| {
            it.state == state && it.status == status && it.code == code && it.reason == reason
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
