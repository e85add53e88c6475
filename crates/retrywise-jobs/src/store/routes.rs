//! A job's pages and bill by route, and what it has learned about each host's routes.

use std::collections::HashMap;

use retrywise_core::{LearnedRoute, Money};
use rusqlite::{Connection, params};
use serde::Serialize;

use super::Tally;
use super::bill::Amount;

/// A host did not need a route that brought at most one of its pages in this many.
const STRAY: u64 = 50;

/// One route's part of a job.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[allow(missing_docs, reason = "the counts are those of a tally")]
pub struct RouteTally {
    /// None where an earlier release did not record it.
    pub route: Option<String>,
    pub account: Option<String>,
    /// The pages that came by this route, including those that a refresh has since replaced.
    pub done: u64,
    pub tries: u64,
    pub credits: u64,
    pub credits_uncertain: u64,
    pub bytes: u64,
    pub cost: Option<Money>,
    /// The credits and the money spent on the tries that brought pages, without the failures.
    #[serde(skip)]
    pub(crate) on_pages: (u64, Option<Money>),
}

/// How much less a job cost, waste included, than if each host's pages had all come by the dearest
/// route that the host needed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Saving {
    /// The dearest route that any host needed.
    pub against: String,
    /// The saving in credits, if all the routes are on one account.
    pub credits: Option<u64>,
    /// The saving in money, if there is a price.
    pub cost: Option<Money>,
}

/// The routes that have been tried, the cheapest page first.
pub(super) fn tallies(db: &Connection) -> rusqlite::Result<Vec<RouteTally>> {
    let mut select = db.prepare(
        "SELECT nullif(name, ''), nullif(account, ''),
             sum(count * (verdict = 'page' AND id NOT IN (
                 SELECT try FROM pages, job WHERE try IS NOT NULL AND id > synced
                 UNION SELECT try FROM stranded JOIN pages ON id = page WHERE try IS NOT NULL
             ))) AS pages,
             sum(count), sum(credits), sum(credits_uncertain), sum(bytes),
             cost(per_1000, per_gb, spent, bytes), sum(spent * is_fruitful) AS on_pages,
             cost(per_1000, per_gb, spent * is_fruitful, bytes * is_fruitful) AS page_cost
         FROM bill WHERE lane IS NOT NULL GROUP BY account, name
         ORDER BY pages = 0, CAST(page_cost AS REAL) / pages, on_pages / pages, name",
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
    /// None if nothing was saved. `routes` are the job's routes, the cheapest page first.
    pub(super) fn of(
        db: &Connection,
        routes: &[RouteTally],
        total: &Tally,
    ) -> rusqlite::Result<Option<Self>> {
        let used: Vec<_> =
            routes.iter().filter(|route| route.done > 0 && route.route.is_some()).collect();
        if used.len() < 2 {
            return Ok(None);
        }
        let pages = pages_by_needed_route(db, &used)?;
        let needed = || used.iter().zip(&pages).filter(|&(_, &pages)| pages > 0);
        let Some((dearest, _)) = needed().next_back() else { return Ok(None) };
        let credits =
            needed().map(|(route, &pages)| (route.on_pages.0 / route.done).saturating_mul(pages));
        let credits = credits.fold(0, u64::saturating_add);
        let credits = credits.saturating_sub(total.credits + total.credits_uncertain);
        let cost =
            needed().map(|(route, &pages)| Some(route.on_pages.1?.scaled(pages, route.done)));
        let cost = cost.sum::<Option<Money>>().zip(total.cost);
        let is_one_account =
            routes.iter().all(|route| route.account.is_none() || route.account == dearest.account);
        let saving = Self {
            against: dearest.route.clone().unwrap_or_default(),
            credits: Some(credits).filter(|&credits| credits > 0 && is_one_account),
            cost: cost
                .map(|(all, bill)| all.saturating_sub(bill))
                .filter(|&route| route > Money::default()),
        };
        Ok((saving.credits.is_some() || saving.cost.is_some()).then_some(saving))
    }
}

/// For each of these routes, the total pages of the hosts whose dearest needed route it is.
fn pages_by_needed_route(db: &Connection, routes: &[&RouteTally]) -> rusqlite::Result<Vec<u64>> {
    let mut select = db.prepare(
        "SELECT json_group_object(name, pages), max(has_failed) FROM (
             SELECT host, name, sum(count * (verdict = 'page')) AS pages,
                 max(verdict IN ('bad_page', 'failure')) AS has_failed
             FROM bill JOIN lanes ON lanes.id = lane
             WHERE lane IS NOT NULL GROUP BY host, name
         ) GROUP BY host",
    )?;
    let mut by_route = vec![0; routes.len()];
    for host in select.query_map([], |row| <(String, bool)>::try_from(row))? {
        let (pages, has_failed) = host?;
        let mut pages: HashMap<String, u64> = serde_json::from_str(&pages).unwrap_or_default();
        pages.retain(|_, &mut pages| pages > 0);
        let of = |route: &&RouteTally| route.route.as_ref().and_then(|name| pages.get(name));
        let all: u64 = routes.iter().filter_map(of).sum();
        // A test of a climb may bring a page or two by a dearer route than the host needs.
        let is_needed = |route| of(route).is_some_and(|&own| own > 1 && own * STRAY > all);
        let cheapest = || routes.iter().position(|route| of(route).is_some());
        // With no failure, a dearer route was taken only because an account was spent.
        if let Some(at) =
            routes.iter().rposition(is_needed).filter(|_| has_failed).or_else(cheapest)
        {
            by_route[at] += all;
        }
    }
    Ok(by_route)
}

pub(super) fn learn(
    db: &Connection,
    host: &str,
    learned_route: &LearnedRoute,
) -> rusqlite::Result<()> {
    let record = serde_json::to_string(&learned_route.learned)
        .map_err(|error| rusqlite::Error::ToSqlConversionFailure(error.into()))?;
    let mut insert = db.prepare_cached("INSERT OR REPLACE INTO learned VALUES (?, ?, ?, ?)")?;
    insert.execute(params![host, record, learned_route.route, learned_route.settings]).map(drop)
}

/// A policy file that starts each host at the route that the job has learned for it.
pub(super) fn as_policy(db: &Connection) -> rusqlite::Result<String> {
    let mut select =
        db.prepare("SELECT host, settings FROM learned WHERE settings != '' ORDER BY host")?;
    let sections = select.query_map([], |row| {
        let (host, settings): (String, String) = row.try_into()?;
        Ok(format!("[hosts.{host:?}]\n{settings}"))
    })?;
    Ok(sections.collect::<Result<Vec<_>, _>>()?.join("\n"))
}
