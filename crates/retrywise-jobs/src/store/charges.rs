//! What each request has spent on each route, and what that leaves of the cap.

use std::time::Duration;

use retrywise_core::{Cost, Money, Rules, Tariff, Time};
use rusqlite::{Connection, params};

use super::now_millis;

/// A route and its account, by name. Both are empty for a try of which only a claim is left.
#[derive(Clone, Default)]
pub(crate) struct Route {
    pub(crate) account: String,
    pub(crate) name: String,
}

/// Puts one try on the bill, but for the sums in its request's own row. `bought` says that the
/// request must not take this route again.
pub(super) fn add(
    db: &Connection,
    request: i64,
    Route { account, name }: &Route,
    cost: Cost,
    bought: bool,
) -> rusqlite::Result<()> {
    let Cost { credits, credits_uncertain, bytes, .. } = cost;
    let bought = bought.then(now_millis);
    let values = params![request, account, name, credits, credits_uncertain, bytes, bought];
    db.prepare_cached(
        "INSERT INTO charges VALUES (?1, ?2, ?3, 1, ?4, ?5, ?6, ?7, 0, 0, 0)
         ON CONFLICT DO UPDATE SET tries = tries + 1, credits = credits + ?4,
             credits_uncertain = credits_uncertain + ?5, bytes = bytes + ?6,
             bought = coalesce(?7, bought)",
    )?
    .execute(values)?;
    db.prepare_cached(
        "INSERT INTO spend VALUES (unixepoch(), ?2, ?4, ?5, ?6, 0)
         ON CONFLICT DO UPDATE SET credits = credits + ?4,
             credits_uncertain = credits_uncertain + ?5, bytes = bytes + ?6",
    )?
    .execute(&values[..6])
    .map(drop)
}

/// Puts on the bill a try that may have left by any route, at the most that it can have cost.
pub(super) fn add_unknown(db: &Connection, request: i64) -> rusqlite::Result<()> {
    let mut select = db.prepare_cached(
        "SELECT max(most, dearest_route) FROM job, requests JOIN lanes ON lanes.id = lane
         WHERE requests.id = ?",
    )?;
    let most = select.query_row([request], |row| row.get(0))?;
    db.prepare_cached(
        "UPDATE requests SET account = '', route = '', tries = tries + 1,
             recent_tries = recent_tries + 1, credits_uncertain = credits_uncertain + ? WHERE id = ?",
    )?
    .execute(params![most, request])?;
    add(db, request, &Route::default(), Cost::new(0, most, 0), false)
}

/// Lets a request take any route again.
pub(super) fn start_afresh(db: &Connection, request: i64) -> rusqlite::Result<()> {
    // Most have bought nothing, and even an update of no rows builds a table of their keys.
    if bought(db, request)?.is_empty() {
        return Ok(());
    }
    let mut update = db.prepare_cached("UPDATE charges SET bought = NULL WHERE request = ?")?;
    update.execute([request]).map(drop)
}

/// The routes that this request has paid for already.
pub(super) fn bought(db: &Connection, request: i64) -> rusqlite::Result<Vec<String>> {
    let mut select = db.prepare_cached("SELECT route FROM charges WHERE request = ? AND bought")?;
    select.query_map([request], |row| row.get(0))?.collect()
}

/// What the job has spent of its cap through each of the rules' accounts: all of its bill, or the
/// part in this `spend.period`. What belongs to none of them is put on the dearest.
pub(super) fn spent(db: &Connection, rules: &Rules) -> rusqlite::Result<Vec<Cost>> {
    let now = Time::at(Duration::from_millis(now_millis().unsigned_abs()));
    let start = rules.period_start(now).map_or(0, |start| start.since(Time::default()).as_secs());
    let dearest = |price: fn(Tariff) -> Option<Money>| {
        let prices = rules.accounts().map(|rules| price(rules.tariff())).enumerate();
        prices.max_by_key(|&(_, price)| price).map_or(0, |(account, _)| account)
    };
    let mut spent = vec![Cost::default(); rules.accounts().count()];
    let (mut unowned, mut metered) = (Cost::default(), 0);
    let mut select = db.prepare(
        "SELECT account, sum(credits), sum(credits_uncertain), sum(bytes), sum(metered)
         FROM spend WHERE second >= ? GROUP BY account",
    )?;
    for row in select.query_map([start], |row| <(String, _, _, _, u64)>::try_from(row))? {
        let (name, credits, credits_uncertain, bytes, on_the_wire) = row?;
        let account = rules.account_names().position(|it| it == name);
        *account.map_or(&mut unowned, |at| &mut spent[at]) +=
            Cost::new(credits, credits_uncertain, bytes);
        metered += on_the_wire;
    }
    let owned: u64 = spent.iter().map(|it| it.bytes).sum();
    spent[dearest(|it| it.per_1000)] += Cost::new(unowned.credits, unowned.credits_uncertain, 0);
    spent[dearest(|it| it.per_gb)].bytes += metered.saturating_sub(owned).max(unowned.bytes);
    Ok(spent)
}
