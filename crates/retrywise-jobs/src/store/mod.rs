//! `job.sqlite`: the truth about a job.
//!
//! A request is `claimed`, durably, before its try leaves, so after a crash no one has to guess:
//! what is claimed may have been charged, and what is not was not.

mod export;
mod load;
mod migrate;
mod ops;
mod options;
mod recheck;
mod recover;
pub(crate) mod report;
mod resend;
mod status;
mod writer;

use std::path::Path;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use rusqlite::{Connection, OpenFlags};

pub(crate) use self::export::export;
pub use self::load::Loaded;
pub(crate) use self::load::load;
use self::migrate::FORMATS;
pub(crate) use self::ops::{Claim, Claimed, Mark, Op, Record, Reply, Saved};
pub use self::recheck::Rechecked;
pub(crate) use self::recheck::move_files;
pub(crate) use self::recover::recover;
pub use self::status::{HostTally, SetAside, Snapshot, Status, Tally};
pub(crate) use self::status::{hosts_with_pages, pending_queues, status};
pub(crate) use self::writer::Writer;
use crate::error::Error;
use crate::folder::{Folder, STORE};

const CACHE_KIB: i64 = 32 * 1024;

/// Opens the folder's store for writing: makes it, or brings it to the latest format.
pub(crate) fn open(folder: &Folder) -> Result<Connection, Error> {
    let db = open_checked(folder)?;
    // The first release left that to the umask.
    folder.make_store_private();
    // On macOS only fullfsync reaches the disk itself.
    db.execute_batch("PRAGMA synchronous = FULL; PRAGMA fullfsync = ON")?;
    FORMATS.upgrade(&db)?;
    db.execute_batch("PRAGMA journal_mode = WAL")?;
    Ok(db)
}

/// Opens the folder's store for changes that will be rolled back. Its format stays as it is.
pub(crate) fn open_to_try(folder: &Folder) -> Result<Connection, Error> {
    FORMATS.view(open_checked(folder)?)
}

/// Opens a job's store to look at it, whether or not a run has it. Its format stays as it is.
pub(crate) fn open_to_read(folder: &Path) -> Result<Connection, Error> {
    let path = folder.join(STORE);
    let db = path.is_file().then(|| connect(&path, OpenFlags::empty())).transpose()?;
    match db {
        Some(db) if FORMATS.of(&db)? > 0 => FORMATS.view(db),
        _ => Err(Error::NoJob(folder.to_owned())),
    }
}

/// An empty store that is gone when it is dropped.
pub(crate) fn scratch() -> Result<Connection, Error> {
    let db = temporary()?;
    FORMATS.upgrade(&db)?;
    Ok(db)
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

/// Refuses a store that is damaged, or that is missing beside the pages that it listed.
fn open_checked(folder: &Folder) -> Result<Connection, Error> {
    let path = folder.path().join(STORE);
    let orphaned = || Error::Orphaned(folder.path().to_owned());
    if !path.exists() {
        if folder.has_output() {
            return Err(orphaned());
        }
        folder.make_store_private();
    }
    let db = connect(&path, OpenFlags::SQLITE_OPEN_CREATE)?;
    if FORMATS.of(&db)? == 0 && folder.has_output() {
        return Err(orphaned());
    }
    let verdict: String = db.query_row("PRAGMA quick_check(1)", [], |row| row.get(0))?;
    if verdict != "ok" {
        return Err(Error::Damaged(verdict.replace('\n', " ")));
    }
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
    db.busy_timeout(Duration::from_secs(10))?;
    db.pragma_update(None, "cache_size", -CACHE_KIB)?;
    Ok(db)
}

fn now_millis() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_millis() as i64)
}
