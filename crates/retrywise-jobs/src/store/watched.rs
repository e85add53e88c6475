//! Tells the core's planner what the store knows of each page, and turns prices into one unit.

use std::collections::HashMap;

use retrywise_core::refresh::{HISTORY, Memory, Planner, Point, Watched};
use retrywise_core::{Cost, Money, Rules, Tariff, Time};
use rusqlite::{Connection, params_from_iter};
use serde::{Deserialize, Serialize};

use super::due::too_old_before;
use super::json::Json;
use super::{DAY_MILLIS, Intake, Setup, now_millis, time_of};
use crate::state::State;

/// The targets whose costs are always worked out, beside the job's own.
const TARGETS: [f64; 4] = [0.9, 0.95, 0.99, 1.0];

/// Selects each row that has had an answer, with its last try that cost anything.
const ROWS: &str = "
    SELECT listing.id, host, url, state, is_missing AND page IS NULL, first_seen, ended, pages.at,
        lastmod, seen_lastmod, coalesce(tries.credits + credits_uncertain, least),
        coalesce(tries.bytes, size, 0), tries.route
    FROM listing CROSS JOIN lanes ON lanes.id = listing.lane LEFT JOIN pages ON pages.id = page
        LEFT JOIN tries ON tries.id = coalesce(pages.try, (
            SELECT max(id) FROM tries WHERE request = listing.id AND verdict != 'failure'))
    WHERE NOT is_sitemap AND state NOT IN ('pending', 'invalid')
        AND (page IS NOT NULL OR state != 'exhausted')
    ORDER BY listing.id";

/// How right a job's table is thought to be, and what it costs to keep it so.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Freshness {
    /// The share of the rows that are to be right.
    pub target: f64,
    /// The estimated share of the rows that are right.
    pub share: f64,
    /// The rows that the shares refer to: all that have had an answer.
    pub pages: u64,
    /// The pages that the input no longer names, and that are therefore not kept fresh.
    pub left_out: u64,
    /// The rows that are older than `max_age` and have not been fetched, as at a cap.
    pub overdue: u64,
    /// For how long the job has watched its oldest row. The first days' figures are guesses.
    pub days_watched: u64,
    /// The unit of the prices in this struct.
    pub unit: Unit,
    /// How many more fetches it would take to meet the target.
    pub fetches_to_target: u64,
    /// The price of those fetches.
    pub price_to_target: f64,
    /// What 90%, 95%, 99%, 100% and the target would each take a night, the lowest first.
    pub curve: Vec<Point>,
}

impl Freshness {
    /// Whether the job is too young to have shown much of how its pages change.
    pub fn is_rough(&self) -> bool {
        self.days_watched < 7
    }
}

/// The unit in which a job's fetches are compared.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Unit {
    /// An API's credits.
    Credits,
    /// Bytes on the wire, with no API.
    Bytes,
    /// Money, where there are several accounts and all have prices.
    Money,
}

impl Unit {
    fn of(rules: &Rules) -> Self {
        let are_all_priced = rules.accounts().all(|rules| rules.tariff() != Tariff::default());
        match rules.accounts().count() {
            2.. if are_all_priced => Self::Money,
            _ if rules.accounts().any(|rules| rules.provider().is_api()) => Self::Credits,
            _ => Self::Bytes,
        }
    }
}

/// An amount in each [`Unit`].
type InEachUnit = [f64; 3];

fn amounts(cost: Cost, money: Option<Money>) -> InEachUnit {
    [cost.credits_at_most() as f64, cost.bytes as f64, money.map_or(0.0, Money::roughly)]
}

/// Tonight's planner, with all of the job's pages in it.
pub(crate) struct RefreshPlan {
    pub(crate) planner: Planner,
    target: f64,
    unit: Unit,
    /// What it would cost to fetch every page.
    sweep: InEachUnit,
    days_watched: u64,
    overdue: u64,
    left_out: u64,
}

/// A change of one row.
struct Found {
    request: i64,
    between: (Time, Time),
    /// The page went missing or came back.
    is_a_move: bool,
}

impl RefreshPlan {
    /// Makes a planner for the rows that this run's input names.
    pub(crate) fn read(
        db: &Connection,
        setup: &Setup,
        intake: &Intake,
        target: f64,
    ) -> rusqlite::Result<Self> {
        let (now, unit, tariffs) = (now_millis(), Unit::of(&setup.rules), tariffs(db, setup)?);
        let planner = Planner::new(target, memory(db)?, time_of(setup.began), time_of(now));
        let mut plan = Self {
            planner,
            target,
            unit,
            sweep: InEachUnit::default(),
            days_watched: 0,
            overdue: 0,
            left_out: 0,
        };

        let names = setup.rules.field_names();
        let mut select_changes = db.prepare(&changes_of_fields(names.len(), now))?;
        let marks = names.iter().map(|name| format!("[{},", serde_json::json!(name)));
        let found = select_changes.query_map(params_from_iter(marks), |row| {
            let between = (time_of(row.get(1)?), time_of(row.get(2)?));
            Ok(Found { request: row.get(0)?, between, is_a_move: row.get(3)? })
        })?;
        let (mut found, mut changes) = (found.peekable(), Vec::new());

        let mut first_failure = db.prepare(
            "SELECT coalesce(min(at), ?3) FROM tries
             WHERE request = ?1 AND at > ?2 AND verdict NOT IN ('page', 'missing')",
        )?;
        let mut select = db.prepare(ROWS)?;
        let mut rows = select.query([])?;
        while let Some(row) = rows.next()? {
            let id = row.get(0)?;
            if !intake.seen.contains(id) {
                plan.left_out += u64::from(row.get::<_, Option<i64>>(7)?.is_some());
                continue;
            }
            let (state, is_missing): (State, bool) = (row.get(3)?, row.get(4)?);
            let [first_seen, ended, page_at] = [row.get(5)?, row.get(6)?, row.get(7)?];
            let ended: i64 = Option::unwrap_or(ended, 0);
            let last_seen =
                if is_missing { ended } else { page_at.or(first_seen).unwrap_or(ended) };
            let since = first_seen.unwrap_or(last_seen);
            plan.days_watched = plan.days_watched.max(days_between(since, now));

            changes.clear();
            let mut first_seen = time_of(since);
            let is_up_to_it = |next: &rusqlite::Result<Found>| {
                next.as_ref().ok().is_none_or(|next| next.request <= id)
            };
            while let Some(change) = found.next_if(is_up_to_it).transpose()? {
                let counts = change.between.1 > first_seen && (change.is_a_move || !is_missing);
                changes.extend((change.request == id && counts).then_some(change.between));
            }
            // For a missing page, all that matters is whether it has come back before.
            if is_missing && !changes.is_empty() {
                first_seen = changes.remove(0).1;
            }

            let failed = match state {
                State::Done => None,
                _ if is_missing => None,
                // A failure that was free is no reason to wait, once this run is over.
                State::Exhausted if ended < setup.began => Some((0, 0)),
                _ => Some((
                    first_failure.query_row([id, last_seen, ended], |row| row.get(0))?,
                    ended,
                )),
            };
            let host = row.get_ref(1)?.as_str()?;
            let too_old = too_old_before(&setup.rules, host, setup.began);
            plan.overdue += u64::from(last_seen < too_old && failed.is_none());
            let cost = Cost::new(row.get(10)?, 0, row.get(11)?);
            let tariff = row.get::<_, Option<i64>>(12)?.and_then(|route| tariffs.get(&route));
            let price = amounts(cost, tariff.copied().unwrap_or(setup.rules.tariff()).of(cost));
            plan.sweep = std::array::from_fn(|unit| plan.sweep[unit] + price[unit]);
            plan.planner.add(&Watched {
                id: id as u32,
                host,
                url: row.get_ref(2)?.as_str()?,
                price: price[unit as usize] as f32,
                is_missing,
                first_seen,
                last_seen: time_of(last_seen),
                failed: failed.map(|(first, last)| (time_of(first), time_of(last))),
                changes: &changes,
                lastmod: intake.lastmods.of(id, row.get(8)?, row.get(9)?, is_missing),
            });
        }
        Ok(plan)
    }

    /// What the caps leave, in the planner's unit. A cap in another unit is converted at the
    /// table's average rate. This is only a plan: the gate enforces the caps.
    pub(crate) fn budget(&self, rules: &Rules, spent: Cost, money: Option<Money>) -> f64 {
        let whole = |cap: Option<u64>| cap.map(|cap| cap as f64);
        let max_cost = rules.max_cost().map(Money::roughly);
        let caps = [whole(rules.max_credits()), whole(rules.max_bytes()), max_cost];
        let left = caps.into_iter().zip(amounts(spent, money)).zip(self.sweep);
        let left = left.filter(|&(_, sweep)| sweep > 0.0).filter_map(|((cap, spent), sweep)| {
            Some((cap? - spent).max(0.0) * (self.sweep[self.unit as usize] / sweep))
        });
        left.fold(f64::INFINITY, f64::min)
    }

    pub(crate) fn freshness(&mut self) -> Freshness {
        let mut targets = [&TARGETS[..], &[self.target]].concat();
        targets.sort_by(f64::total_cmp);
        targets.dedup();
        let now = self.planner.freshness();
        Freshness {
            target: self.target,
            share: now.share,
            pages: now.pages,
            left_out: self.left_out,
            overdue: self.overdue,
            days_watched: self.days_watched,
            unit: self.unit,
            fetches_to_target: now.fetches_to_target,
            price_to_target: now.price_to_target,
            curve: self.planner.curve(&targets),
        }
    }

    /// Stores what tonight has taught the planner.
    pub(crate) fn remember(self, db: &Connection) -> rusqlite::Result<()> {
        let memory = self.planner.memory(time_of(now_millis()));
        db.execute("UPDATE job SET planner = ?", [Json(memory)]).map(drop)
    }
}

/// The planner's stored memory. If it cannot be parsed, the planner starts afresh.
fn memory(db: &Connection) -> rusqlite::Result<Memory> {
    let json: Option<String> = db.query_row("SELECT planner FROM job", [], |row| row.get(0))?;
    Ok(json.and_then(|json| serde_json::from_str(&json).ok()).unwrap_or_default())
}

/// Today's prices, for each of the job's routes whose account is still in use.
fn tariffs(db: &Connection, Setup { rules, .. }: &Setup) -> rusqlite::Result<HashMap<i64, Tariff>> {
    let accounts: HashMap<_, _> = rules.account_names().zip(rules.accounts()).collect();
    let mut tariffs = HashMap::new();
    for route in
        db.prepare("SELECT id, account FROM routes")?.query_map([], |row| row.try_into())?
    {
        let (id, account): (_, String) = route?;
        tariffs.extend(accounts.get(account.as_str()).map(|rules| (id, rules.tariff())));
    }
    Ok(tariffs)
}

/// SQL that selects the changes that still count, ordered by request. A change in a field that the
/// job has dropped does not count, so the statement takes each field's prefix in `changes.fields`.
fn changes_of_fields(fields: usize, now: i64) -> String {
    let is_of_a_field =
        if fields == 0 { " OR true".into() } else { " OR instr(fields, ?)".repeat(fields) };
    format!(
        "SELECT request, since, at, kind != 'changed' FROM changes
         WHERE since IS NOT NULL AND at > {} AND (kind != 'changed' {is_of_a_field})
         ORDER BY +request, id",
        now - HISTORY.as_millis() as i64
    )
}

/// The days between two times, rounded to the nearest day.
fn days_between(earlier: i64, later: i64) -> u64 {
    ((later - earlier + DAY_MILLIS / 2) / DAY_MILLIS).max(0).unsigned_abs()
}
