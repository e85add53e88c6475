//! `job.sqlite`: the truth about a job.
//!
//! A request is `claimed`, durably, before its try leaves, so after a crash no one has to guess:
//! what is not claimed was not charged, and what is may have been, unless it is listed as `unsent`.

mod charges;
mod estimate;
mod export;
mod fields;
mod history;
mod load;
mod loader;
mod lost;
mod migrate;
mod moves;
mod ops;
mod options;
mod prices;
mod recheck;
mod record;
mod recover;
mod refresh;
pub(crate) mod report;
mod resend;
mod room;
mod routes;
mod sitemaps;
mod spellings;
mod status;
pub(crate) mod unsent;
mod verify;
mod writer;

use std::path::Path;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use rusqlite::{Connection, OpenFlags};

pub(crate) use self::charges::Route;
pub use self::estimate::{Bound, Estimate};
pub(crate) use self::export::export;
pub(crate) use self::history::ClaimCount;
pub use self::load::Loaded;
pub(crate) use self::load::{load, load_sitemaps, load_suspects};
pub(crate) use self::lost::record_sizes;
use self::migrate::FORMATS;
pub(crate) use self::moves::{has_moves, move_files};
pub(crate) use self::ops::{Claim, Claimed, Op, Reply, Row};
pub(crate) use self::prices::define_cost;
pub use self::recheck::Rechecked;
pub(crate) use self::record::{Mark, Record, Saved};
pub(crate) use self::recover::recover;
pub use self::refresh::Refreshed;
pub(crate) use self::refresh::settle as settle_refreshes;
pub(crate) use self::room::PageSizes;
pub use self::routes::{RouteTally, Saving};
pub(crate) use self::sitemaps::is_a_whole_sitemap;
pub use self::status::{HostTally, SetAside, Snapshot, Status, Tally};
pub(crate) use self::status::{hosts_with_pages, pending_queues, status};
pub(crate) use self::unsent::Unsent;
pub(crate) use self::writer::Writer;
use crate::error::Error;
use crate::folder::{Folder, STORE};

/// Loading looks each request up by its hash, all over the index.
const CACHE_KIB: i64 = 32 * 1024;
/// A run works at the front of its queues, and needs the memory for its hosts.
const RUN_CACHE_KIB: i64 = 4 * 1024;
/// More than a run has, so that none is compiled twice.
const CACHED_STATEMENTS: usize = 64;

/// Opens the folder's store for writing: makes it, or brings it to the latest format.
pub(crate) fn open(folder: &Folder, accept_loss: bool) -> Result<Connection, Error> {
    let db = open_checked(folder, accept_loss)?;
    // The first release left that to the umask.
    folder.make_store_private();
    // On macOS only fullfsync reaches the disk itself.
    db.execute_batch("PRAGMA synchronous = FULL; PRAGMA fullfsync = ON")?;
    FORMATS.upgrade(&db)?;
    db.execute_batch("PRAGMA journal_mode = WAL")?;
    Ok(db)
}

/// Opens the folder's store for changes that will be rolled back. Its format stays as it is.
pub(crate) fn open_to_try(folder: &Folder, accept_loss: bool) -> Result<Connection, Error> {
    FORMATS.view(open_checked(folder, accept_loss)?)
}

/// Opens a job's store to look at it, whether or not a run has it. Its format stays as it is.
pub(crate) fn open_to_read(folder: &Path) -> Result<Connection, Error> {
    let path = folder.join(STORE);
    let db = path.is_file().then(|| connect(&path, OpenFlags::empty())).transpose()?;
    match db {
        Some(db) if FORMATS.of(&db)? > 0 => match history::lacks_claims(&db, folder)? {
            true => Err(Error::Behind),
            false => FORMATS.view(db),
        },
        _ => Err(Error::NoJob(folder.to_owned())),
    }
}

/// An empty store that is gone when it is dropped.
pub(crate) fn scratch() -> Result<Connection, Error> {
    let db = temporary()?;
    FORMATS.upgrade(&db)?;
    Ok(db)
}

/// Gives back the memory that only loading needs.
pub(crate) fn shrink_cache(db: &Connection) -> rusqlite::Result<()> {
    db.pragma_update(None, "cache_size", -RUN_CACHE_KIB)
}

/// Folds the log into the file, so that `job.sqlite` can be copied and read alone.
pub(crate) fn close(db: &Connection) {
    // With a reader attached the log stays, and is just as safe.
    let _ = db.busy_timeout(Duration::ZERO);
    let _ = db.execute_batch("PRAGMA journal_mode = DELETE");
}

/// Lets the log start again from nothing, which gives a store that cannot grow room to commit.
fn empty_log(db: &Connection) {
    let _ = db.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)");
}

/// Refuses a store that is damaged, behind its folder, or missing beside the pages that it listed.
/// It is left as it is, so that a log that was left behind can still be put back.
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
    verify::verify(&db)?;
    let folder = folder.path();
    if !accept_loss && (history::lacks_claims(&db, folder)? || history::lacks_pages(&db, folder)?) {
        return Err(Error::Behind);
    }
    Ok(db)
}

/// The size of the largest body that the job has had. For a lost page of format 1, the nearest
/// thing on record is its size on the wire.
pub(crate) fn largest_body(db: &Connection) -> rusqlite::Result<Option<u64>> {
    let select = "SELECT max(coalesce(size, nullif(page_bytes, 0))) FROM requests";
    db.query_row(select, [], |row| row.get(0))
}

fn temporary() -> Result<Connection, Error> {
    connect(Path::new(""), OpenFlags::SQLITE_OPEN_CREATE)
}

fn connect(path: &Path, flags: OpenFlags) -> Result<Connection, Error> {
    let flags = flags | OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    // SQLite would take a folder named `file:…` for a URI.
    let path = std::path::absolute(path).unwrap_or_default();
    let db = Connection::open_with_flags(path, flags)?;
    db.busy_timeout(Duration::from_secs(10))?;
    db.set_prepared_statement_cache_capacity(CACHED_STATEMENTS);
    db.pragma_update(None, "cache_size", -CACHE_KIB)?;
    Ok(db)
}

fn now_millis() -> i64 {
    millis(SystemTime::now())
}

fn millis(time: SystemTime) -> i64 {
    time.duration_since(UNIX_EPOCH).map_or(0, |since| since.as_millis() as i64)
}
