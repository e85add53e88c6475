//! `job.sqlite`: the truth about a job.
//!
//! A request is `claimed`, durably, before its try leaves, so after a crash no one has to guess:
//! what is claimed may have been charged, and what is not was not.

mod export;
mod load;
mod ops;
mod options;
mod recover;
pub(crate) mod report;
mod status;
mod writer;

use std::path::Path;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use rusqlite::config::DbConfig;
use rusqlite::{Connection, OpenFlags};

pub(crate) use self::export::export;
pub use self::load::Loaded;
pub(crate) use self::load::load;
pub(crate) use self::ops::{Claim, Claimed, Mark, Op, Record, Reply};
pub(crate) use self::recover::recover;
pub use self::status::{HostTally, SetAside, Status, Tally};
pub(crate) use self::status::{pending_lanes, status};
pub(crate) use self::writer::Writer;
use crate::error::Error;
use crate::folder::{Folder, STORE};

const FORMAT: i64 = 1;
/// "rtws", which tells our file from any other database.
const APPLICATION_ID: i64 = 0x7274_7773;
const CACHE_KIB: i64 = 32 * 1024;

/// Opens the folder's store for writing, or makes it.
pub(crate) fn open(folder: &Folder) -> Result<Connection, Error> {
    let path = folder.path().join(STORE);
    let orphaned = || Error::Orphaned(folder.path().to_owned());
    if !path.exists() && folder.has_output() {
        return Err(orphaned());
    }
    let db = connect(&path, OpenFlags::SQLITE_OPEN_CREATE)?;
    if has_job(&db)? {
        let verdict: String = db.query_row("PRAGMA quick_check(1)", [], |row| row.get(0))?;
        if verdict != "ok" {
            return Err(Error::Damaged(verdict.replace('\n', " ")));
        }
    } else if folder.has_output() {
        return Err(orphaned());
    } else {
        create(&db)?;
    }
    // On macOS only fullfsync reaches the disk itself.
    db.execute_batch(
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON",
    )?;
    Ok(db)
}

/// Opens a job's store to look at it, whether or not a run has it.
pub(crate) fn open_to_read(folder: &Path) -> Result<Connection, Error> {
    let path = folder.join(STORE);
    let db = path.is_file().then(|| connect(&path, OpenFlags::empty())).transpose()?;
    match db {
        Some(db) if has_job(&db)? => Ok(db),
        _ => Err(Error::NoJob(folder.to_owned())),
    }
}

/// An empty store that is gone when it is dropped.
pub(crate) fn scratch() -> Result<Connection, Error> {
    let db = connect(Path::new(""), OpenFlags::SQLITE_OPEN_CREATE)?;
    create(&db)?;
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

fn connect(path: &Path, flags: OpenFlags) -> Result<Connection, Error> {
    let flags = flags | OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    // SQLite would take a folder named `file:…` for a URI.
    let path = std::path::absolute(path).unwrap_or_default();
    let db = Connection::open_with_flags(path, flags)?;
    db.busy_timeout(Duration::from_secs(10))?;
    db.pragma_update(None, "cache_size", -CACHE_KIB)?;
    Ok(db)
}

/// Whether the database holds a job that we can read, as opposed to nothing yet.
fn has_job(db: &Connection) -> Result<bool, Error> {
    let pragma = |name| db.pragma_query_value(None, name, |row| row.get::<_, i64>(0));
    let refusal = match (pragma("application_id")?, pragma("user_version")?) {
        (APPLICATION_ID, FORMAT) => return Ok(true),
        (APPLICATION_ID, newer) if newer > FORMAT => Error::Newer(newer),
        (0, 0) if pragma("schema_version")? == 0 => return Ok(false),
        _ => Error::Foreign,
    };
    // Closing would otherwise fold its log into a file that is not ours to change.
    db.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
    Err(refusal)
}

fn create(db: &Connection) -> rusqlite::Result<()> {
    let transaction = db.unchecked_transaction()?;
    db.execute_batch(include_str!("schema.sql"))?;
    db.pragma_update(None, "application_id", APPLICATION_ID)?;
    db.pragma_update(None, "user_version", FORMAT)?;
    transaction.commit()
}

fn now_millis() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_millis() as i64)
}
