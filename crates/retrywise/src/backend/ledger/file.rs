//! Makes and opens a ledger's file. Whatever is at its path and is not a whole ledger is refused,
//! so that a cap never counts from 0 by accident.

use std::ffi::OsString;
use std::fs::{self, DirBuilder, File};
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{io, thread};

use rusqlite::{Connection, ErrorCode, OpenFlags};
use tempfile::NamedTempFile;

const FORMAT: i32 = 1;
/// `rwld`, which tells the file from any other database.
const APPLICATION_ID: i32 = 0x7277_6c64;
/// A write waits for other processes this often, for a millisecond on average.
const WAITS: i32 = 5000;

/// Why a ledger cannot be used, as words to follow its name.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Problem {
    #[error(
        "is damaged. Restore it, or delete it and state the count with `retrywise ledger set AMOUNT` and the cap's own flags"
    )]
    Damaged,
    #[error("is another program's database. Name another file")]
    Foreign,
    #[error("has format {0}, from a later release. Upgrade retrywise, or name another file")]
    Format(i32),
    #[error("is locked by another process. End that process, or wake it if it is suspended")]
    Locked,
    #[error(
        "cannot be written. Let this user write to it, its folder and its -wal and -shm files, or name another file"
    )]
    ReadOnly,
    #[error("is on a full disk. Free some room there")]
    Full,
    #[error("cannot be made: {0}. Name a file in a folder that can be written")]
    Unmade(#[from] io::Error),
    #[error("has no place, as this user has no home folder. Name a file")]
    Homeless,
    #[error("has been deleted or replaced, and its bill with it. The counts in use are put back")]
    Replaced,
    #[error("does not exist. Check its name")]
    Missing,
    #[error("cannot be used: {0}. Check that its disk has room and can be written")]
    Sqlite(rusqlite::Error),
}

impl From<rusqlite::Error> for Problem {
    fn from(error: rusqlite::Error) -> Self {
        match error.sqlite_error_code() {
            None | Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => Self::Damaged,
            Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked) => Self::Locked,
            Some(ErrorCode::ReadOnly | ErrorCode::CannotOpen | ErrorCode::PermissionDenied) => {
                Self::ReadOnly
            }
            Some(ErrorCode::DiskFull) => Self::Full,
            Some(_) => Self::Sqlite(error),
        }
    }
}

impl From<serde_json::Error> for Problem {
    fn from(_: serde_json::Error) -> Self {
        Self::Damaged
    }
}

/// Makes the file unless it exists, and says whether it has. The file appears whole or not at all,
/// and only its owner can read it.
pub(super) fn make(path: &Path) -> Result<bool, Problem> {
    let folder = path.parent().ok_or(Problem::Homeless)?;
    if fs::exists(path)? {
        return Ok(false);
    }
    let mut folders = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut folders, 0o700);
    folders.recursive(true).create(folder)?;
    let turn = File::create(beside(path, "-new"))?;
    turn.lock()?;
    let is_ours_to_make = !fs::exists(path)?;
    if is_ours_to_make {
        // SQLite would play the log of a deleted ledger into the new one.
        for ending in ["-wal", "-shm"] {
            let _ = fs::remove_file(beside(path, ending));
        }
        let new = NamedTempFile::new_in(folder)?;
        let db = Connection::open(new.path())?;
        db.execute_batch(&format!(
            "BEGIN; {} PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {FORMAT};
             COMMIT; PRAGMA journal_mode = WAL",
            include_str!("format1.sql")
        ))?;
        db.close().map_err(|(_, error)| error)?;
        new.persist_noclobber(path).map_err(io::Error::from)?;
    }
    let _ = fs::remove_file(beside(path, "-new"));
    Ok(is_ours_to_make)
}

pub(super) fn open(path: &Path) -> Result<Connection, Problem> {
    if !fs::exists(path)? {
        return Err(Problem::Missing);
    }
    let mut db = Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
    db.busy_handler(Some(wait))?;
    let marks = "SELECT * FROM pragma_application_id, pragma_user_version, pragma_page_count";
    match db.query_row(marks, [], |row| <(i32, i32, i64)>::try_from(row))? {
        (APPLICATION_ID, FORMAT, _) => {}
        (APPLICATION_ID, format, _) => return Err(Problem::Format(format)),
        (.., 0) => return Err(Problem::Damaged),
        _ => return Err(Problem::Foreign),
    }
    // A try leaves only once its reservation would outlive a power cut.
    db.execute_batch("PRAGMA synchronous = FULL; PRAGMA journal_size_limit = 8000000")?;
    Ok(db)
}

/// SQLite's own waits grow to 100 ms, in which busier processes would take every turn.
fn wait(waits: i32) -> bool {
    thread::sleep(Duration::from_millis(2).mul_f32(rand::random()));
    waits < WAITS
}

/// What tells this file from another that is later put at its path. Windows keeps an open file.
pub(super) fn identity(path: &Path) -> Option<u64> {
    #[cfg(unix)]
    return fs::metadata(path).ok().as_ref().map(std::os::unix::fs::MetadataExt::ino);
    #[cfg(not(unix))]
    return path.exists().then_some(0);
}

fn beside(path: &Path, ending: &str) -> PathBuf {
    let mut name = OsString::from(path);
    name.push(ending);
    name.into()
}
