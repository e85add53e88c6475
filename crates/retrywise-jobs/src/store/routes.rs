//! A job's pages and bill by route, and what it has learned about each host's routes.

use retrywise_core::{Learned, Lesson, Money};
use rusqlite::{Connection, OptionalExtension, params};
use serde::Serialize;

use super::Tally;
use super::prices::Amount;

/// One route's part of a job.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[allow(missing_docs, reason = "the counts are those of a tally")]
pub struct RouteTally {
    /// None for tries that a crash left open, and for those of the first release.
    pub route: Option<String>,
    pub account: Option<String>,
    /// Its pages, counting those that a refresh has replaced since.
    pub done: u64,
    pub tries: u64,
    pub credits: u64,
    pub credits_uncertain: u64,
    pub bytes: u64,
    pub cost: Option<Money>,
    /// What the tries that brought its pages cost, without its failures.
    #[serde(skip)]
    pub(crate) on_pages: (u64, Option<Money>),
}

/// How much less a job cost than if every page had come by the dearest route that it used.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Saving {
    /// That route.
    pub against: String,
    /// In credits, if all are one account's.
    pub credits: Option<u64>,
    /// In money, if there is a price.
    pub cost: Option<Money>,
}

/// The routes that have been tried, the cheapest page first.
pub(super) fn tallies(db: &Connection) -> rusqlite::Result<Vec<RouteTally>> {
    let mut select = db.prepare(
        "SELECT nullif(route, ''), nullif(account, ''), sum(past_pages + is_current) AS pages,
             sum(tries), sum(credits), sum(credits_uncertain), sum(bytes),
             cost(account, credits + credits_uncertain, bytes),
             sum(page_credits) AS on_pages, cost(account, page_credits, page_bytes) AS page_cost
         FROM (
             SELECT charges.*, requests.id IS NOT NULL AND NOT is_sitemap AS is_current,
                 charges.past_credits + coalesce(page_credits, 0) AS page_credits,
                 charges.past_bytes + coalesce(page_bytes, 0) AS page_bytes
             FROM charges LEFT JOIN requests ON (id, requests.account, requests.route, state)
                 = (request, charges.account, charges.route, 'done')
         )
         GROUP BY account, route
         ORDER BY pages = 0, CAST(page_cost AS REAL) / pages, on_pages / pages, route",
    )?;
    let routes = select.query_map([], |row| {
        Ok(RouteTally {
            route: row.get(0)?,
            account: row.get(1)?,
            done: row.get(2)?,
            tries: row.get(3)?,
            credits: row.get(4)?,
            credits_uncertain: row.get(5)?,
            bytes: row.get(6)?,
            cost: row.get::<_, Amount>(7)?.0,
            on_pages: (row.get(8)?, row.get::<_, Amount>(9)?.0),
        })
    })?;
    routes.collect()
}

impl Saving {
    /// None unless pages came by several routes, and that was cheaper.
    pub(super) fn of(routes: &[RouteTally], total: &Tally) -> Option<Self> {
        let mut used = routes.iter().filter(|it| it.done > 0 && it.route.is_some());
        let dearest = used.next_back().filter(|_| used.next().is_some())?;
        let is_one_account =
            routes.iter().all(|it| it.account.is_none() || it.account == dearest.account);
        let (credits, cost) = dearest.on_pages;
        let pages = routes.iter().map(|it| it.done).sum();
        let credits = (credits / dearest.done).saturating_mul(pages);
        let credits = credits.saturating_sub(total.credits + total.credits_uncertain);
        let cost = cost.zip(total.cost);
        let cost = cost.map(|(it, bill)| it.scaled(pages, dearest.done).saturating_sub(bill));
        let saving = Self {
            against: dearest.route.clone()?,
            credits: Some(credits).filter(|&it| it > 0 && is_one_account),
            cost: cost.filter(|&it| it > Money::default()),
        };
        (saving.credits.is_some() || saving.cost.is_some()).then_some(saving)
    }
}

pub(super) fn learn(db: &Connection, host: &str, lesson: &Lesson) -> rusqlite::Result<()> {
    let record = serde_json::to_string(&lesson.learned)
        .map_err(|error| rusqlite::Error::ToSqlConversionFailure(error.into()))?;
    let mut insert = db.prepare_cached("INSERT OR REPLACE INTO learned VALUES (?, ?, ?, ?)")?;
    insert.execute(params![host, record, lesson.route, lesson.settings]).map(drop)
}

/// What is known of this queue's host. A record that cannot be read is only learned again.
pub(super) fn learned(db: &Connection, queue: i64) -> rusqlite::Result<Option<Learned>> {
    let mut select =
        db.prepare_cached("SELECT record FROM lanes JOIN learned USING (host) WHERE id = ?")?;
    let record: Option<String> = select.query_row([queue], |row| row.get(0)).optional()?;
    Ok(record.and_then(|json| serde_json::from_str(&json).ok()))
}

/// A policy file that starts each host's pages where the job has learned to.
pub(super) fn as_policy(db: &Connection) -> rusqlite::Result<String> {
    let mut select =
        db.prepare("SELECT host, settings FROM learned WHERE settings != '' ORDER BY host")?;
    let sections = select.query_map([], |row| {
        let (host, settings): (String, String) = row.try_into()?;
        Ok(format!("[hosts.{host:?}]\n{settings}"))
    })?;
    Ok(sections.collect::<Result<Vec<_>, _>>()?.join("\n"))
}
