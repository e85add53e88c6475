//! Turns credits and bytes into money, as the SQL aggregate `cost(account, credits, bytes)`.
//!
//! SQLite has no exact decimals, so the store holds no money: only counts, and the latest prices.

use std::collections::HashMap;
use std::ops::Add;

use retrywise_core::{Cost, Money, Rules, Tariff};
use rusqlite::functions::{Aggregate, Context, FunctionFlags};
use rusqlite::types::{FromSql, FromSqlError, FromSqlResult, ValueRef};
use rusqlite::{Connection, params};

/// Stores the prices that these rules have. An account that they leave unpriced keeps its last.
pub(super) fn adopt(db: &Connection, rules: &Rules) -> rusqlite::Result<()> {
    let mut upsert = db.prepare(
        "INSERT INTO prices VALUES (?1, ?2, ?3)
         ON CONFLICT DO UPDATE SET per_1000 = coalesce(?2, per_1000), per_gb = coalesce(?3, per_gb)",
    )?;
    for (name, rules) in rules.account_names().zip(rules.accounts()) {
        let Tariff { per_1000, per_gb } = rules.tariff();
        upsert.execute(params![name, per_1000.map(Money::exact), per_gb.map(Money::exact)])?;
    }
    define_cost(db, Tariff::default())
}

/// Defines `cost` on this connection, with any prices that are given in place of the stored ones.
pub(crate) fn define_cost(db: &Connection, given: Tariff) -> rusqlite::Result<()> {
    let mut select = db.prepare(
        "SELECT account, per_1000, per_gb FROM prices
         UNION ALL SELECT options ->> 'provider', NULL, NULL FROM job
         WHERE options IS NOT NULL AND NOT EXISTS (SELECT 1 FROM prices)",
    )?;
    let tariffs = select.query_map([], |row| {
        let (account, Amount(per_1000), Amount(per_gb)) = row.try_into()?;
        let (per_1000, per_gb) = (given.per_1000.or(per_1000), given.per_gb.or(per_gb));
        Ok((account, Tariff { per_1000, per_gb }))
    })?;
    let tariffs: HashMap<String, Tariff> = tariffs.collect::<Result<_, _>>()?;
    let dearest = Tariff {
        per_1000: tariffs.values().filter_map(|it| it.per_1000).max(),
        per_gb: tariffs.values().filter_map(|it| it.per_gb).max(),
    };
    let flags = FunctionFlags::SQLITE_UTF8 | FunctionFlags::SQLITE_DIRECTONLY;
    db.create_aggregate_function("cost", 3, flags, Prices { tariffs, dearest })
}

/// What `cost` gives: null if none of the accounts has a price.
pub(super) struct Amount(pub(super) Option<Money>);

impl FromSql for Amount {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        let money = value.as_str_or_null()?.map(str::parse).transpose();
        money.map(Self).map_err(FromSqlError::other)
    }
}

struct Prices {
    tariffs: HashMap<String, Tariff>,
    /// For what was spent through an account that is not known.
    dearest: Tariff,
}

impl Aggregate<Option<Money>, Option<String>> for Prices {
    fn init(&self, _: &mut Context<'_>) -> rusqlite::Result<Option<Money>> {
        Ok(None)
    }

    fn step(&self, row: &mut Context<'_>, sum: &mut Option<Money>) -> rusqlite::Result<()> {
        let tariff = row.get_raw(0).as_str().ok().and_then(|account| self.tariffs.get(account));
        let count = |column| row.get::<Option<u64>>(column).map(Option::unwrap_or_default);
        let money = tariff.unwrap_or(&self.dearest).of(Cost::new(count(1)?, 0, count(2)?));
        *sum = sum.iter().copied().chain(money).reduce(Add::add);
        Ok(())
    }

    fn finalize(
        &self,
        _: &mut Context<'_>,
        sum: Option<Option<Money>>,
    ) -> rusqlite::Result<Option<String>> {
        // With prices, nothing spent costs nothing.
        let money = sum.unwrap_or_else(|| self.dearest.of(Cost::default()));
        Ok(money.map(Money::exact))
    }
}
