//! Opens the file, and makes it if it is new.

use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use rusqlite::{Connection, OpenFlags, TransactionBehavior};

use super::Cause;

const FORMAT: i32 = 1;
/// `rwch`, which tells the file from any other database.
const APPLICATION_ID: i32 = 0x7277_6368;

/// Waits up to `patience` for other processes.
pub(super) fn open(file: &Path, patience: Duration) -> Result<Connection, Cause> {
    file.parent().map(std::fs::create_dir_all).transpose()?;
    let flags = OpenFlags::default().difference(OpenFlags::SQLITE_OPEN_URI);
    let mut db = Connection::open_with_flags(file, flags)?;
    db.busy_timeout(patience)?;
    let start = Instant::now();
    // SQLite does not wait when two processes change the journal mode at once.
    while let Err(cause) = prepare(&mut db) {
        if !cause.is_busy() || start.elapsed() >= patience {
            return Err(cause);
        }
        thread::sleep(Duration::from_millis(5));
    }
    Ok(db)
}

fn prepare(db: &mut Connection) -> Result<(), Cause> {
    if is_new(db)? {
        db.execute_batch("PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL")?;
        let db = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
        if is_new(&db)? {
            db.execute_batch(include_str!("format1.sql"))?;
            db.pragma_update(None, "application_id", APPLICATION_ID)?;
            db.pragma_update(None, "user_version", FORMAT)?;
        }
        db.commit()?;
    }
    // A power cut may lose the last pages, but cannot damage the file.
    Ok(db.execute_batch("PRAGMA synchronous = NORMAL; PRAGMA journal_size_limit = 8000000")?)
}

/// Refuses a file that this release cannot read, before anything is written to it.
fn is_new(db: &Connection) -> Result<bool, Cause> {
    let marks = "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema) \
                 FROM pragma_application_id, pragma_user_version";
    match db.query_row(marks, [], |row| <(i32, i32, i64)>::try_from(row))? {
        (0, 0, 0) => Ok(true),
        (APPLICATION_ID, FORMAT, _) => Ok(false),
        (APPLICATION_ID, format, _) => Err(Cause::Format(format)),
        _ => Err(Cause::Foreign),
    }
}
