//! The SQLite file. Each change is one short transaction, so processes take turns at writing,
//! and in WAL mode no reader waits for them.

mod bodies;
mod open;
mod record;

use std::cmp::Reverse;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io};

use retrywise_core::{Identity, Money, Stored, Time};
use rusqlite::TransactionBehavior::Immediate;
use rusqlite::{Connection, ErrorCode, OptionalExtension, params_from_iter};

use self::bodies::Bodies;
use self::record::{Record, integer, micros, time};

const FILE: &str = "cache.sqlite";
/// How long a page waits for another process to finish writing.
const PATIENCE: Duration = Duration::from_secs(5);
/// The most pages dropped in one transaction, so that others can write meanwhile.
const DROPPED_AT_ONCE: u64 = 500;

/// Why a cache cannot be used.
#[derive(Debug, thiserror::Error)]
#[error("the cache {} {cause}", file.display())]
pub struct Error {
    file: PathBuf,
    cause: Cause,
}

#[derive(Debug, thiserror::Error)]
enum Cause {
    #[error("does not exist; check the folder's name")]
    Missing,
    #[error("has format {0}, from a later release; upgrade retrywise, or name another folder")]
    Format(i32),
    #[error("is another program's database; name another folder")]
    Foreign,
    #[error("is damaged; delete its folder to start afresh")]
    Damaged,
    #[error("cannot be made: {0}; name a folder that can be written")]
    Folder(#[from] io::Error),
    #[error("cannot be used: {0}; check the disk and the folder's permissions")]
    Sqlite(rusqlite::Error),
    #[error("cannot store a page: {0}; check the disk and the folder's permissions")]
    Body(io::Error),
}

impl From<rusqlite::Error> for Cause {
    fn from(error: rusqlite::Error) -> Self {
        match error.sqlite_error_code() {
            Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => Self::Damaged,
            _ => Self::Sqlite(error),
        }
    }
}

impl Cause {
    fn is_busy(&self) -> bool {
        matches!(self, Self::Sqlite(it) if it.sqlite_error_code() == Some(ErrorCode::DatabaseBusy))
    }
}

/// What a cache holds, and what it has saved.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// The pages in it.
    pub pages: u64,
    /// Their size in bytes, as `cache.max_size` counts it.
    pub size: u64,
    /// When the oldest was fetched.
    pub oldest: Option<Time>,
    /// What its hits would have cost.
    pub saved: Saved,
}

/// Some hits, and what their pages cost when they were fetched.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Saved {
    /// How many there were.
    pub hits: u64,
    /// Credits that were charged for certain.
    pub credits: u64,
    /// Bytes on the wire.
    pub bytes: u64,
    /// Money, for those that had a price.
    pub money: Option<Money>,
}

impl Saved {
    fn and(self, other: Self) -> Self {
        Self {
            hits: self.hits.saturating_add(other.hits),
            credits: self.credits.saturating_add(other.credits),
            bytes: self.bytes.saturating_add(other.bytes),
            money: self.money.into_iter().chain(other.money).reduce(|one, other| one + other),
        }
    }

    fn read(db: &Connection) -> rusqlite::Result<Self> {
        db.prepare_cached("SELECT hits, credits, bytes, cost FROM totals")?.query_row([], |row| {
            let (hits, credits, bytes, cost): (_, _, _, Option<String>) = row.try_into()?;
            Ok(Self { hits, credits, bytes, money: cost.and_then(|amount| amount.parse().ok()) })
        })
    }

    fn add_to(self, db: &Connection) -> rusqlite::Result<()> {
        let Self { hits, credits, bytes, money } = self.and(Self::read(db)?);
        let values = (integer(hits), integer(credits), integer(bytes), money.map(Money::exact));
        let sql = "UPDATE totals SET hits = ?, credits = ?, bytes = ?, cost = ?";
        db.prepare_cached(sql)?.execute(values).map(drop)
    }
}

/// A cache's file, which is opened when it is needed.
#[derive(Debug)]
pub struct Store {
    file: PathBuf,
    bodies: Bodies,
    db: Option<Connection>,
    /// Hits that met another process's write. They go with the next of our own.
    uncounted: Saved,
    /// Zero once a wait has been in vain, so that a stuck process does not hold up every page.
    patience: Duration,
}

impl Store {
    pub(crate) fn at(dir: &Path) -> Self {
        Self {
            file: dir.join(FILE),
            bodies: Bodies::in_cache(dir),
            db: None,
            uncounted: Saved::default(),
            patience: PATIENCE,
        }
    }

    /// The cache that is in this folder already.
    pub fn existing(dir: &Path) -> Result<Self, Error> {
        let store = Self::at(dir);
        match fs::exists(&store.file) {
            Ok(false) => Err(Error { file: store.file.clone(), cause: Cause::Missing }),
            _ => Ok(store),
        }
    }

    /// What it holds, and what it has saved.
    pub fn stats(&mut self) -> Result<Stats, Error> {
        self.with(self.patience, |db, _| {
            let sql = "SELECT pages, size, (SELECT min(fetched) FROM pages) FROM totals";
            let (pages, size, oldest): (_, _, Option<_>) =
                db.query_row(sql, [], |row| row.try_into())?;
            Ok(Stats { pages, size, oldest: oldest.map(time), saved: Saved::read(db)? })
        })
    }

    /// Drops the pages fetched before this time, then the oldest beyond this size, and gives their
    /// room back to the disk. Returns how many there were.
    pub fn prune(&mut self, before: Time, max_size: Option<u64>) -> Result<u64, Error> {
        let mut dropped = 0;
        loop {
            let more = self.write(self.patience, |db, bodies| {
                let more = drop_oldest(db, bodies, before, max_size)?;
                db.pragma_query(None, "incremental_vacuum", |_| Ok(()))?;
                Ok(more)
            })?;
            dropped += more;
            if more < DROPPED_AT_ONCE {
                return Ok(dropped);
            }
        }
    }

    /// Those of the keys that have a page, with the time of each, newest first.
    pub(crate) fn list(
        &mut self,
        keys: impl ExactSizeIterator<Item = Identity>,
    ) -> Result<Vec<(Identity, Time)>, Error> {
        let marks = vec!["?"; keys.len()].join(",");
        let sql = format!("SELECT key, fetched FROM pages WHERE key IN ({marks})");
        let mut pages: Vec<_> = self.with(self.patience, |db, _| {
            let mut select = db.prepare_cached(&sql)?;
            let rows = select.query_map(params_from_iter(keys.map(|key| key.0)), |row| {
                // A damaged row is a miss, which `get` finds by its checksum.
                Ok((Identity(row.get(0)?), time(row.get(1).unwrap_or_default())))
            })?;
            Ok(rows.collect::<Result<_, _>>()?)
        })?;
        pages.sort_unstable_by_key(|&(_, fetched_at)| Reverse(fetched_at));
        Ok(pages)
    }

    /// The page under this key, unless it is damaged.
    pub(crate) fn get(&mut self, key: Identity) -> Result<Option<Stored>, Error> {
        self.with(self.patience, |db, bodies| {
            let mut select = db.prepare_cached(record::SELECT)?;
            let row = select.query_row([key.0], |row| Ok(record::read(key, row, bodies)));
            Ok(row.optional()?.flatten())
        })
    }

    pub(crate) fn put(
        &mut self,
        key: Identity,
        page: &Stored,
        max_size: Option<u64>,
    ) -> Result<(), Error> {
        let record = Record::new(key, page);
        // It would push out every other page, and then itself.
        if max_size.is_some_and(|most| record.size() > most) {
            return Ok(());
        }
        self.write(self.patience, |db, bodies| {
            record.insert(db, bodies)?;
            if max_size.is_some() {
                drop_oldest(db, bodies, Time::default(), max_size)?;
            }
            Ok(())
        })
    }

    /// It never waits: a hit is worth more than its count.
    pub(crate) fn count_hit(&mut self, &Stored { cost, money, .. }: &Stored) -> Result<(), Error> {
        let hit = Saved { hits: 1, credits: cost.credits, bytes: cost.bytes, money };
        self.uncounted = self.uncounted.and(hit);
        match self.write(Duration::ZERO, |_, _| Ok(())) {
            Err(error) if error.cause.is_busy() => Ok(()),
            written => written,
        }
    }

    pub(crate) fn close(&mut self) {
        if self.uncounted.hits > 0 {
            let _ = self.write(self.patience, |_, _| Ok(()));
        }
        (self.db, self.uncounted) = Default::default();
    }

    fn write<T>(
        &mut self,
        patience: Duration,
        change: impl FnOnce(&Connection, &Bodies) -> Result<T, Cause>,
    ) -> Result<T, Error> {
        let uncounted = self.uncounted;
        let changed = self.with(patience, |db, bodies| {
            let db = db.transaction_with_behavior(Immediate)?;
            let changed = change(&db, bodies)?;
            if uncounted.hits > 0 {
                uncounted.add_to(&db)?;
            }
            db.commit()?;
            Ok(changed)
        })?;
        (self.uncounted, self.patience) = (Saved::default(), PATIENCE);
        Ok(changed)
    }

    fn with<T>(
        &mut self,
        patience: Duration,
        work: impl FnOnce(&mut Connection, &Bodies) -> Result<T, Cause>,
    ) -> Result<T, Error> {
        let db = self.db.take().map_or_else(|| open::open(&self.file, patience), Ok);
        let done = db.and_then(|db| {
            let db = self.db.insert(db);
            db.busy_timeout(patience)?;
            work(db, &self.bodies)
        });
        if !patience.is_zero() && done.as_ref().is_err_and(Cause::is_busy) {
            self.patience = Duration::ZERO;
        }
        done.map_err(|cause| Error { file: self.file.clone(), cause })
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        self.close();
    }
}

/// Drops some of the oldest pages, while they are from before this time or beyond this size.
fn drop_oldest(
    db: &Connection,
    bodies: &Bodies,
    before: Time,
    max_size: Option<u64>,
) -> rusqlite::Result<u64> {
    let mut delete = db.prepare_cached(
        "DELETE FROM pages WHERE rowid = (SELECT rowid FROM pages ORDER BY fetched LIMIT 1) \
         AND (fetched < ? OR (SELECT size FROM totals) > ?) RETURNING file",
    )?;
    let mut dropped = 0;
    let limits = (micros(before), max_size.map(integer));
    while dropped < DROPPED_AT_ONCE
        && let Some(file) = delete.query_row(limits, |row| row.get(0)).optional()?
    {
        if let Some(file) = file {
            bodies.remove(file);
        }
        dropped += 1;
    }
    Ok(dropped)
}
