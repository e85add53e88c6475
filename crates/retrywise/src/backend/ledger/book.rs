//! A ledger as its user reads and corrects it.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use retrywise_core::{AccountRecord, BillLine, Cost, DAY, Rules, Tariff, Time};
use rusqlite::{Connection, OptionalExtension, Row, TransactionBehavior, params};

use super::connection::billed;
use super::file::{self, Problem};
use super::seconds;

/// An open ledger.
pub struct Book {
    db: Connection,
    path: PathBuf,
}

/// Why a ledger cannot be read or written.
#[derive(Debug, thiserror::Error)]
#[error("the ledger {} {problem}", path.display())]
pub struct BookError {
    path: PathBuf,
    problem: Problem,
}

/// One account of a ledger.
pub struct Entry {
    /// A hash of its provider, its address and its key or proxy.
    pub tag: String,
    /// Its provider's name.
    pub provider: String,
    /// Its counts and its tries in flight.
    pub record: AccountRecord,
}

impl Book {
    /// The ledger that is in this file already.
    pub fn open(path: &Path) -> Result<Self, BookError> {
        let db = file::open(path).map_err(|problem| BookError { path: path.into(), problem })?;
        Ok(Self { db, path: path.into() })
    }

    /// The same, made if need be.
    pub fn make(path: &Path) -> Result<Self, BookError> {
        file::make(path).map_err(|problem| BookError { path: path.into(), problem })?;
        Self::open(path)
    }

    /// What users call an account, such as `zenrows-7dd2be56`.
    pub fn name(provider: &str, tag: &str) -> String {
        format!("{provider}-{tag:.8}")
    }

    /// Its accounts, the last used first.
    pub fn accounts(&self) -> Result<Vec<Entry>, BookError> {
        let read = || {
            let sql = "SELECT tag, provider, record FROM accounts ORDER BY written DESC";
            let mut select = self.db.prepare(sql)?;
            let entries = select.query_and_then([], |row| {
                let (tag, provider, json): (_, _, String) = row.try_into()?;
                Ok(Entry { tag, provider, record: serde_json::from_str(&json)? })
            });
            entries?.collect()
        };
        self.named(read())
    }

    /// Changes an account's record under the lock, and starts it if there is none. It is given
    /// the counts that any `rules` need.
    pub fn change<T>(
        &mut self,
        (tag, provider): (&str, &str),
        rules: Option<&Rules>,
        change: impl FnOnce(&mut AccountRecord, Time) -> T,
    ) -> Result<T, BookError> {
        let write = || {
            let db = self.db.transaction_with_behavior(TransactionBehavior::Immediate)?;
            let select = "SELECT record FROM accounts WHERE tag = ?";
            let json: Option<String> = db.query_row(select, [tag], |row| row.get(0)).optional()?;
            let mut account: AccountRecord =
                json.as_deref().map(serde_json::from_str).transpose()?.unwrap_or_default();
            let now = retrywise_cache::now();
            if let Some(rules) = rules {
                account.start_counts(rules, now, |since| billed(&db, tag, since))?;
            }
            let changed = change(&mut account, now);
            db.execute(
                "INSERT OR REPLACE INTO accounts VALUES (?, ?, ?, true, ?)",
                params![tag, provider, serde_json::to_string(&account)?, seconds(now)],
            )?;
            db.commit()?;
            Ok(changed)
        };
        let written = write();
        self.named(written)
    }

    /// Gives each line of its bill, with its account's tag, and the mark of any job that has it too.
    pub fn bill(&self, mut take: impl FnMut(BillLine<'_>, &str, i64)) -> Result<(), BookError> {
        let mut read = || {
            let mut select = self.db.prepare(
                "SELECT day, day < (SELECT summed_until FROM upkeep), account, host, route, per_1000,
                     per_gb, tries, credits, credits_uncertain, bytes, job, tag
                 FROM bill WHERE tries > 0",
            )?;
            let mut rows = select.query([])?;
            while let Some(row) = rows.next()? {
                take(line(row)?, &row.get::<_, String>(12)?, row.get(11)?);
            }
            Ok(())
        };
        self.named(read())
    }

    /// The credits that it has counted and has on no bill: those of a lost file, or of a job's past.
    pub fn unbilled(&self) -> Result<u64, BookError> {
        let read = || {
            let mut select = self
                .db
                .prepare("SELECT tag, total(credits + credits_uncertain) FROM bill GROUP BY tag")?;
            select.query_and_then([], |row| Ok(row.try_into()?))?.collect()
        };
        let (billed, mut unbilled): (HashMap<String, f64>, _) = (self.named(read())?, 0);
        for Entry { tag, mut record, .. } in self.accounts()? {
            let mut counts = record.counts(retrywise_cache::now());
            let counted = counts.find(|count| count.period_ends.is_none()).map(|all| all.spent);
            let billed = billed.get(&tag).map_or(0, |&credits| credits as u64);
            unbilled += counted.unwrap_or_default().credits_at_most().saturating_sub(billed);
        }
        Ok(unbilled)
    }

    fn named<T>(&self, result: Result<T, Problem>) -> Result<T, BookError> {
        result.map_err(|problem| BookError { path: self.path.clone(), problem })
    }
}

fn line<'a>(row: &'a Row<'_>) -> rusqlite::Result<BillLine<'a>> {
    let text = |column| Ok::<_, rusqlite::Error>(row.get_ref(column)?.as_str()?);
    let tariff = Tariff { per_1000: text(5)?.parse().ok(), per_gb: text(6)?.parse().ok() };
    let cost = Cost::new(row.get(8)?, row.get(9)?, row.get(10)?);
    Ok(BillLine {
        day: Time::at(DAY * row.get(0)?),
        is_a_month: row.get(1)?,
        account: text(2)?,
        host: text(3)?,
        route: text(4)?,
        tries: row.get(7)?,
        cost,
        money: tariff.of(cost),
    })
}
