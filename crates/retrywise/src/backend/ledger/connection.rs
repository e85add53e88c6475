//! The records in a ledger. A read takes SQLite's lock, so its commit is never refused.

use std::path::PathBuf;

use retrywise_core::{Cost, HostKey, Money, Time};
use rusqlite::{OptionalExtension, params};

use super::file::{self, Problem};
use super::{Book, seconds, tidy};
use crate::backend::shared::{self, Bill, Keys, Outage, Read, Snapshot};
use crate::cache::Warn;

pub(super) struct Connection {
    db: rusqlite::Connection,
    path: PathBuf,
    identity: Option<u64>,
    /// When to see whether the file needs tidying.
    next_upkeep: Time,
    on_a_new_account: Option<Warn>,
}

impl Connection {
    /// It takes the lock once, so that a ledger which cannot be written fails here.
    pub(super) fn open(path: PathBuf, on_a_new_account: Option<Warn>) -> Result<Self, Problem> {
        let (db, identity) = (file::open(&path)?, file::identity(&path));
        if db.is_readonly(rusqlite::MAIN_DB)? {
            return Err(Problem::ReadOnly);
        }
        let mut connection =
            Self { db, path, identity, next_upkeep: Time::default(), on_a_new_account };
        connection.begin()?;
        connection.db.execute_batch("COMMIT")?;
        Ok(connection)
    }

    fn begin(&mut self) -> Result<(), Problem> {
        // Others would count in a new file. Members connect again, and put back what they have seen.
        if file::identity(&self.path) != self.identity {
            return Err(Problem::Replaced);
        }
        self.db.prepare_cached("BEGIN IMMEDIATE")?.execute([])?;
        let now = retrywise_cache::now();
        if now >= self.next_upkeep {
            self.next_upkeep = tidy::if_due(&self.db, now)?;
        }
        Ok(())
    }

    fn snapshot(&mut self, keys: &Keys, hosts: &[HostKey]) -> Result<Snapshot, Problem> {
        if self.db.is_autocommit() {
            self.begin()?;
        }
        // Under the lock, so that it is never earlier than a time in the records.
        let now = retrywise_cache::now();
        let get = |sql, key: &str| -> rusqlite::Result<Option<String>> {
            self.db.prepare_cached(sql)?.query_row([key], |row| row.get(0)).optional()
        };
        let json = get("SELECT record FROM accounts WHERE tag = ?", &keys.tag)?;
        if json.is_none() && keys.rules.has_a_cap() {
            self.tell_of_a_new_account(keys)?;
        }
        let mut account: Read<retrywise_core::AccountRecord> =
            Read::parse(keys.tag.clone(), json.as_deref())?;
        account
            .record
            .start_counts(&keys.rules, now, |since| billed(&self.db, &keys.tag, since))?;
        let hosts = hosts.iter().map(|host| {
            let key = format!("{}:{host}", keys.tag);
            let json = get("SELECT record FROM hosts WHERE key = ?", &key)?;
            Ok(Read::parse(key, json.as_deref())?)
        });
        let hosts = hosts.collect::<Result<_, Problem>>()?;
        Ok(Snapshot { provider: keys.rules.provider(), now, account, hosts })
    }

    /// A changed key or address is another account, which its user may not expect.
    fn tell_of_a_new_account(&self, keys: &Keys) -> rusqlite::Result<()> {
        let provider = keys.rules.provider().name();
        let mut others =
            self.db.prepare("SELECT 1 FROM accounts WHERE has_spent AND provider = ?")?;
        if let Some(Warn(warn)) = &self.on_a_new_account
            && others.exists([provider])?
        {
            warn(&format!(
                "the ledger {} has not seen this key, address or proxy, so it counts {} from 0. If \
                 that is an account that has spent already, state how much with `retrywise ledger set`",
                self.path.display(),
                Book::name(provider, &keys.tag)
            ));
        }
        Ok(())
    }

    fn write(&mut self, snapshots: &[Snapshot], bill: &Bill) -> Result<(), Problem> {
        let execute =
            |sql, values: &[&dyn rusqlite::ToSql]| self.db.prepare_cached(sql)?.execute(values);
        for Snapshot { provider, now, account, hosts } in snapshots {
            if let Some(json) = account.changed() {
                let has_spent = account.record.has_spent(*provider);
                execute(
                    "INSERT INTO accounts VALUES (?1, ?2, ?3, ?4, ?5)
                     ON CONFLICT DO UPDATE SET record = ?3, has_spent = ?4, written = ?5",
                    params![account.key, provider.name(), json, has_spent, seconds(*now)],
                )?;
            }
            for (key, json) in hosts.iter().filter_map(|host| Some((&host.key, host.changed()?))) {
                execute(
                    "INSERT INTO hosts VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET record = ?2, written = ?3",
                    params![key, json, seconds(*now)],
                )?;
            }
        }
        for (line, [tries, credits, uncertain, bytes]) in &bill.0 {
            let [per_1000, per_gb] =
                line.prices.map(|price| price.map(Money::exact).unwrap_or_default());
            // A try's reservation may have gone with a deleted ledger, so no amount goes below 0.
            execute(
                "INSERT INTO bill VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, max(?9, 0), max(?10, 0), max(?11, 0), max(?12, 0))
                 ON CONFLICT DO UPDATE SET tries = max(tries + ?9, 0), credits = max(credits + ?10, 0),
                     credits_uncertain = max(credits_uncertain + ?11, 0), bytes = max(bytes + ?12, 0)",
                params![line.day, line.tag, line.account, line.host, line.route, line.job, per_1000, per_gb, tries, credits, uncertain, bytes],
            )?;
        }
        Ok(execute("COMMIT", &[]).map(drop)?)
    }
}

/// What an account has spent from the start of the day that this time lies in.
pub(super) fn billed(db: &rusqlite::Connection, tag: &str, since: Time) -> rusqlite::Result<Cost> {
    let sql = "SELECT total(credits), total(credits_uncertain), total(bytes) FROM bill
               WHERE day >= ? AND tag = ?";
    let (credits, uncertain, bytes): (f64, f64, f64) =
        db.query_row(sql, params![since.day(), tag], |row| row.try_into())?;
    Ok(Cost::new(credits as u64, uncertain as u64, bytes as u64))
}

impl shared::Connection for Connection {
    fn time(&mut self) -> Result<Time, Outage> {
        Ok(retrywise_cache::now())
    }

    fn read(&mut self, keys: &Keys, hosts: &[HostKey]) -> Result<Snapshot, Outage> {
        Ok(self.snapshot(keys, hosts)?)
    }

    fn commit(&mut self, snapshots: &[Snapshot], bill: &Bill) -> Result<bool, Outage> {
        Ok(self.write(snapshots, bill).map(|()| true)?)
    }
}

impl From<Problem> for Outage {
    fn from(problem: Problem) -> Self {
        Self(problem.to_string())
    }
}
