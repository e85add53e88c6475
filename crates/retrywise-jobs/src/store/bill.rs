//! Money: the price that each route had, and what the job has spent of its cap.
//!
//! SQLite has no exact decimals, so the store holds counts and prices, and the SQL aggregate
//! `cost(per_1000, per_gb, credits, bytes)` multiplies them.

use std::collections::BTreeSet;
use std::ops::Add;

use retrywise_core::{BillLine, Cost, Money, Rules, Spent, Tariff, Time};
use rusqlite::functions::{Aggregate, Context, FunctionFlags};
use rusqlite::types::{FromSql, FromSqlError, FromSqlResult, ValueRef};
use rusqlite::{Connection, OptionalExtension, Row, params};

use super::{DAY_MILLIS, Setup, now_millis, time_of};
use crate::error::Error;

/// Records whether this run has a cap. A run that only resumes the last run may not drop the cap.
pub(super) fn adopt_cap(db: &Connection, setup: &Setup) -> Result<(), Error> {
    // Offline, nothing can be spent.
    if setup.rules.is_offline() {
        return Ok(());
    }
    let had_a_cap = db.query_row("SELECT has_a_cap FROM job", [], |row| row.get(0))?;
    if had_a_cap && !setup.rules.has_a_cap() && setup.resumes_last_command() {
        return Err(Error::CapLeftOut);
    }
    Ok(db.execute("UPDATE job SET has_a_cap = ?", [setup.rules.has_a_cap()]).map(drop)?)
}

/// Stores this run's prices. They apply to new tries, and to earlier tries that had no price. An
/// account with no price in these rules keeps its last price.
pub(super) fn adopt_prices(db: &Connection, rules: &Rules) -> rusqlite::Result<()> {
    let mut fill = db.prepare(
        "UPDATE routes SET per_1000 = coalesce(per_1000, ?2), per_gb = coalesce(per_gb, ?3)
         WHERE account IN (?1, '')",
    )?;
    let mut add = db.prepare(
        "WITH last AS (
             SELECT per_1000, per_gb FROM routes WHERE account = ?1 ORDER BY id DESC LIMIT 1
         ), new AS (
             SELECT coalesce(?2, (SELECT per_1000 FROM last)), coalesce(?3, (SELECT per_gb FROM last))
         )
         INSERT INTO routes SELECT NULL, ?1, '', * FROM (SELECT * FROM new EXCEPT SELECT * FROM last)",
    )?;
    for (name, rules) in rules.account_names().zip(rules.accounts()) {
        let Tariff { per_1000, per_gb } = rules.tariff();
        let values = params![name, per_1000.map(Money::exact), per_gb.map(Money::exact)];
        fill.execute(values)?;
        add.execute(values)?;
    }
    define_cost(db, Tariff::default())
}

/// The id of the `routes` row for a route at its account's latest prices. Inserts it if need be.
pub(super) fn route(db: &Connection, account: &str, name: &str) -> rusqlite::Result<i64> {
    const LAST: &str =
        "SELECT per_1000, per_gb FROM routes WHERE account = ?1 ORDER BY id DESC LIMIT 1";
    let find = format!(
        "SELECT id FROM routes WHERE account = ?1 AND name = ?2 AND (per_1000, per_gb) IS ({LAST})"
    );
    match db.query_row(&find, [account, name], |row| row.get(0)).optional()? {
        Some(id) => Ok(id),
        None => db
            .prepare(&format!("INSERT INTO routes SELECT NULL, ?1, ?2, * FROM ({LAST})"))?
            .insert([account, name]),
    }
}

/// The index of the account with the highest `price`.
pub(super) fn dearest(rules: &Rules, price: fn(Tariff) -> Option<Money>) -> usize {
    let prices = rules.accounts().map(|rules| price(rules.tariff())).enumerate();
    prices.max_by_key(|&(_, price)| price).map_or(0, |(account, _)| account)
}

/// The start of each period that a cap counts over.
pub(super) fn period_starts(rules: &Rules) -> BTreeSet<i64> {
    let now = time_of(now_millis());
    rules.accounts().flat_map(|account| account.counted_from(now)).map(millis_of).collect()
}

/// What the job has spent through each account: in the overall caps' period, and in that of the
/// account's own caps. Spend through an account that is no longer in the rules goes to the dearest.
pub(super) fn spent(db: &Connection, rules: &Rules) -> rusqlite::Result<Vec<[Spent; 2]>> {
    let (now, accounts) = (time_of(now_millis()), rules.accounts().collect::<Vec<_>>());
    let latest = "SELECT max(bytes / count) FROM (
                      SELECT * FROM tries WHERE verdict = 'page' ORDER BY id DESC LIMIT 8)";
    let page_bytes = db.query_row(latest, [], |row| row.get(0))?;
    let mut spent = vec![[Spent { page_bytes, ..Spent::default() }; 2]; accounts.len()];
    let mut select = db.prepare(
        "SELECT account, per_1000, per_gb, sum(credits), sum(credits_uncertain), sum(bytes)
         FROM tries JOIN routes ON routes.id = route WHERE at >= ? GROUP BY route",
    )?;
    for since in period_starts(rules) {
        let mut rows = select.query([since])?;
        while let Some(row) = rows.next()? {
            let (name, (tariff, cost)) = (row.get::<_, String>(0)?, priced(row, 1)?);
            let price: fn(Tariff) -> _ =
                if cost.credits_at_most() > 0 { |all| all.per_1000 } else { |all| all.per_gb };
            let known = rules.account_names().position(|known| known == name);
            let account = known.unwrap_or_else(|| dearest(rules, price));
            let today = accounts[account].tariff();
            let then = Tariff {
                per_1000: tariff.per_1000.or(today.per_1000),
                per_gb: tariff.per_gb.or(today.per_gb),
            };
            let counts = spent[account].iter_mut().zip(accounts[account].counted_from(now));
            for (sum, _) in counts.filter(|&(_, from)| millis_of(from) == since) {
                sum.cost += cost;
                sum.money = sum.money + then.of(cost).unwrap_or_default();
            }
        }
    }
    Ok(spent)
}

/// Calls `take` with each line of the bill. Tries in flight count at the most that they can cost.
pub(super) fn each_line(
    db: &Connection,
    mut take: impl FnMut(BillLine<'_>),
) -> rusqlite::Result<()> {
    let mut select = db.prepare(&format!(
        "SELECT at, is_a_month, account, coalesce(host, ''), name, count, per_1000, per_gb,
             credits, credits_uncertain, bytes
         FROM (SELECT at, lane, route, sum(count) AS count, sum(credits) AS credits,
                   sum(credits_uncertain) AS credits_uncertain, sum(bytes) AS bytes,
                   request IS NULL AND count > 0 AND at < (SELECT summed_until FROM job) AS is_a_month
               FROM tries GROUP BY at / {DAY_MILLIS}, lane, route, is_a_month)
             JOIN routes ON routes.id = route LEFT JOIN lanes ON lanes.id = lane"
    ))?;
    let mut rows = select.query([])?;
    while let Some(row) = rows.next()? {
        let text = |column| Ok::<_, rusqlite::Error>(row.get_ref(column)?.as_str()?);
        let (tariff, cost) = priced(row, 6)?;
        take(BillLine {
            day: time_of(row.get(0)?),
            is_a_month: row.get(1)?,
            account: text(2)?,
            host: text(3)?,
            route: text(4)?,
            tries: row.get(5)?,
            cost,
            money: tariff.of(cost),
        });
    }
    Ok(())
}

/// Reads two prices and the three parts of a cost, starting at the column `first`.
fn priced(row: &Row<'_>, first: usize) -> rusqlite::Result<(Tariff, Cost)> {
    let (Amount(per_1000), Amount(per_gb)) = (row.get(first)?, row.get(first + 1)?);
    let cost = Cost::new(row.get(first + 2)?, row.get(first + 3)?, row.get(first + 4)?);
    Ok((Tariff { per_1000, per_gb }, cost))
}

fn millis_of(time: Time) -> i64 {
    time.since(Time::default()).as_millis() as i64
}

/// Defines the SQL function `cost` on this connection. Prices in `given` override the stored
/// prices.
pub(super) fn define_cost(db: &Connection, given: Tariff) -> rusqlite::Result<()> {
    let mut priced =
        db.prepare("SELECT 1 FROM routes WHERE coalesce(per_1000, per_gb) IS NOT NULL")?;
    let is_priced = given != Tariff::default() || priced.exists([])?;
    let flags = FunctionFlags::SQLITE_UTF8 | FunctionFlags::SQLITE_DIRECTONLY;
    db.create_aggregate_function("cost", 4, flags, CostSum { given, is_priced })
}

/// A stored price, or a result of the SQL function `cost`. It is null if the job has no price.
pub(super) struct Amount(pub(super) Option<Money>);

impl FromSql for Amount {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        let money = value.as_str_or_null()?.map(str::parse).transpose();
        money.map(Self).map_err(FromSqlError::other)
    }
}

struct CostSum {
    given: Tariff,
    is_priced: bool,
}

impl Aggregate<Money, Option<String>> for CostSum {
    fn init(&self, _: &mut Context<'_>) -> rusqlite::Result<Money> {
        Ok(Money::default())
    }

    fn step(&self, row: &mut Context<'_>, sum: &mut Money) -> rusqlite::Result<()> {
        let (Amount(per_1000), Amount(per_gb)) = (row.get(0)?, row.get(1)?);
        let tariff = Tariff {
            per_1000: self.given.per_1000.or(per_1000),
            per_gb: self.given.per_gb.or(per_gb),
        };
        let count = |column| row.get::<Option<u64>>(column).map(Option::unwrap_or_default);
        *sum = sum.add(tariff.of(Cost::new(count(2)?, 0, count(3)?)).unwrap_or_default());
        Ok(())
    }

    fn finalize(
        &self,
        _: &mut Context<'_>,
        sum: Option<Money>,
    ) -> rusqlite::Result<Option<String>> {
        Ok(self.is_priced.then(|| sum.unwrap_or_default().exact()))
    }
}
