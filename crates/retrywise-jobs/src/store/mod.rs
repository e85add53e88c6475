//! `job.sqlite`: the truth about a job. Its tables are in `formats/3.sql`.
//!
//! A try's row is durable before the try leaves, so after a crash no one has to guess: a request
//! with no open try was not charged, and one with an open try may have been, at that try's price.

mod bill;
mod change;
mod changes;
mod crawl;
mod due;
mod estimate;
mod fields;
mod handed;
mod history;
pub(crate) mod json;
mod lastmod;
mod links;
mod load;
mod loader;
mod migrate;
mod moves;
mod nights;
mod options;
mod pages;
mod parts;
mod recheck;
mod recover;
pub(crate) mod report;
mod request;
mod results;
mod robots;
mod room;
mod routes;
mod sameness;
mod sitemaps;
mod spellings;
mod status;
mod tidy;
mod unsent;
mod vanished;
mod verify;
mod watched;
mod writer;

use std::path::Path;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use retrywise_core::{Tariff, Time};
use rusqlite::{Connection, OpenFlags, Transaction};

pub(crate) use self::change::{Change, Ended, TaskResult, code_of};
pub(crate) use self::changes::{Comparison, Difference};
pub(crate) use self::due::Due;
pub use self::estimate::{Bound, Estimate};
pub use self::fields::Rereading;
pub(crate) use self::fields::{names as field_names, outdated_rows};
pub(crate) use self::handed::{Receipt, Receipts, take_in_receipts};
pub(crate) use self::links::{PageLinks, review as review_links};
pub use self::load::Loaded;
pub(crate) use self::load::{Intake, Setup};
use self::migrate::FORMATS;
pub use self::nights::RunBill;
pub(crate) use self::nights::{Night, end_the_night, last_nights};
pub(crate) use self::pages::PageRow;
pub use self::recheck::Rechecked;
pub(crate) use self::recover::recover;
pub(crate) use self::request::{StoredRequest, has_ended, hosts_with_pages, lane};
pub(crate) use self::results::{each_row, write_results};
pub use self::routes::{RouteTally, Saving};
pub(crate) use self::sitemaps::{has_entries, is_a_whole_sitemap};
pub use self::status::{FailureGroup, HostTally, Snapshot, Status, Tally};
pub(crate) use self::status::{status, tally};
pub(crate) use self::tidy::{tidy, withdraw};
pub use self::vanished::{FieldlessHost, VanishedField};
pub(crate) use self::vanished::{fieldless_hosts, unfound_fields, vanished_fields};
pub(crate) use self::watched::RefreshPlan;
pub use self::watched::{Freshness, Unit};
pub(crate) use self::writer::Writer;
use crate::error::Error;
use crate::folder::{Folder, STORE};

/// SQLite's page cache while loading, which looks each request up by hash all over the index.
const CACHE_KIB: i64 = 32 * 1024;
/// SQLite's page cache during a run, which needs the memory for its hosts instead.
const RUN_CACHE_KIB: i64 = 4 * 1024;
const DAY_MILLIS: i64 = 24 * 3600 * 1000;
const BUSY_TIMEOUT: Duration = Duration::from_secs(10);
/// The size of the prepared-statement cache. It exceeds the number of statements that a run uses,
/// so no statement is compiled twice.
const CACHED_STATEMENTS: usize = 64;

/// Opens the folder's store for writing: makes it, or brings it to the latest format.
pub(crate) fn open(folder: &Folder, accept_loss: bool) -> Result<Connection, Error> {
    let db = open_checked(folder, accept_loss)?;
    // The first release left the store's permissions to the umask.
    folder.make_store_private();
    // On macOS only fullfsync reaches the disk itself.
    db.execute_batch("PRAGMA synchronous = FULL; PRAGMA fullfsync = ON")?;
    FORMATS.upgrade(&db)?;
    db.execute_batch("PRAGMA journal_mode = WAL")?;
    with_views(db, Tariff::default())
}

/// Opens a job's store, or an empty one, for changes that will be rolled back.
pub(crate) fn open_for_dry_run(
    folder: Option<&Folder>,
    accept_loss: bool,
) -> Result<Connection, Error> {
    let db = folder.map_or_else(temporary, |folder| open_checked(folder, accept_loss))?;
    with_views(FORMATS.upgraded_copy(&db)?.unwrap_or(db), Tariff::default())
}

/// Opens a job's store for reading, even while a run holds it. `prices` override the stored prices.
/// The file's format is not upgraded.
pub(crate) fn open_to_read(folder: &Path, prices: Tariff) -> Result<Connection, Error> {
    let path = folder.join(STORE);
    let db = match path.is_file().then(|| connect(&path, OpenFlags::empty())).transpose()? {
        Some(db) if FORMATS.of(&db)? > 0 => db,
        _ => return Err(Error::NoJob(folder.to_owned())),
    };
    // Read `job.claims` before the store, since a running job may be adding to both.
    let claims = history::claims_beside(folder);
    let db = FORMATS.upgraded_copy(&db)?.unwrap_or(db);
    if claims > history::stored_claims(&db)? { Err(Error::Behind) } else { with_views(db, prices) }
}

/// Runs `change` in a durable transaction, and then makes the file moves that it listed.
pub(crate) fn transact<T>(
    db: &Connection,
    folder: &Path,
    change: impl FnOnce() -> Result<T, Error>,
) -> Result<T, Error> {
    let transaction = begin(db, true)?;
    let result = change()?;
    transaction.commit()?;
    moves::move_files(db, folder).map(|()| result)
}

/// Runs `change` in a transaction that a power cut may lose. Use this for changes that the next run
/// would make again.
fn transact_lightly(
    db: &Connection,
    change: impl FnOnce() -> Result<(), Error>,
) -> Result<(), Error> {
    let transaction = begin(db, false)?;
    change()?;
    Ok(transaction.commit()?)
}

/// A transaction that outlives a kill and, if it is to be durable, a power cut.
fn begin(db: &Connection, is_durable: bool) -> rusqlite::Result<Transaction<'_>> {
    db.execute_batch(if is_durable {
        "PRAGMA synchronous = FULL"
    } else {
        "PRAGMA synchronous = NORMAL"
    })?;
    db.unchecked_transaction()
}

/// Gives back the memory that only loading needs.
fn shrink_cache(db: &Connection) -> rusqlite::Result<()> {
    db.pragma_update(None, "cache_size", -RUN_CACHE_KIB)
}

/// Truncates the write-ahead log, which gives a store on a full disk room to commit. This does not
/// wait for readers.
pub(crate) fn empty_the_log(db: &Connection) {
    let _ = db.busy_timeout(Duration::ZERO);
    let _ = db.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)");
    let _ = db.busy_timeout(BUSY_TIMEOUT);
}

/// Folds the log into the file, so that `job.sqlite` can be copied and read alone.
pub(crate) fn close(db: &Connection) {
    // This fails if a reader is attached. The log then stays, which is just as safe.
    let _ = db.busy_timeout(Duration::ZERO);
    let _ = db.execute_batch("PRAGMA journal_mode = DELETE");
}

/// Opens the store, but refuses one that is damaged, has lost tries, or is missing although pages
/// exist. A refused store is left unchanged, so that a lost log can still be put back.
fn open_checked(folder: &Folder, accept_loss: bool) -> Result<Connection, Error> {
    let path = folder.path().join(STORE);
    let orphaned = || Error::Orphaned(folder.path().to_owned());
    if !path.exists() {
        if folder.has_output() {
            return Err(orphaned());
        }
        folder.make_store_private();
    }
    let db = connect(&path, OpenFlags::SQLITE_OPEN_CREATE)?;
    if FORMATS.of(&db)? == 0 {
        return if folder.has_output() { Err(orphaned()) } else { Ok(db) };
    }
    verify::structure(&db)?;
    let copy = FORMATS.upgraded_copy(&db)?;
    let latest = copy.as_ref().unwrap_or(&db);
    verify::values(latest)?;
    // One transaction avoids locking the store once for each page on disk.
    if !accept_loss && history::is_behind(&*latest.unchecked_transaction()?, folder.path())? {
        return Err(Error::Behind);
    }
    Ok(db)
}

fn with_views(db: Connection, prices: Tariff) -> Result<Connection, Error> {
    db.execute_batch(include_str!("views.sql"))?;
    bill::define_cost(&db, prices)?;
    Ok(db)
}

fn temporary() -> Result<Connection, Error> {
    connect(Path::new(""), OpenFlags::SQLITE_OPEN_CREATE)
}

fn connect(path: &Path, flags: OpenFlags) -> Result<Connection, Error> {
    let flags = flags | OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    // SQLite would take a folder named `file:…` for a URI.
    let path = std::path::absolute(path).unwrap_or_default();
    let db = Connection::open_with_flags(path, flags)?;
    db.busy_timeout(BUSY_TIMEOUT)?;
    db.set_prepared_statement_cache_capacity(CACHED_STATEMENTS);
    db.pragma_update(None, "cache_size", -CACHE_KIB)?;
    Ok(db)
}

pub(crate) fn now_millis() -> i64 {
    millis(SystemTime::now())
}

/// Converts a stored time, in Unix milliseconds, to the core's type.
fn time_of(millis: i64) -> Time {
    Time::at(Duration::from_millis(millis.try_into().unwrap_or(0)))
}

pub(crate) fn millis(time: SystemTime) -> i64 {
    time.duration_since(UNIX_EPOCH).map_or(0, |since| since.as_millis() as i64)
}
