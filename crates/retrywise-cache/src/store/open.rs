//! Opens the file, makes it if it is new, and brings it to the current format.

use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use rusqlite::{Connection, OpenFlags, TransactionBehavior};

use super::Cause;

/// Each step leads to the next format, starting from an empty file.
const STEPS: [&str; 2] = [include_str!("format1.sql"), include_str!("format2.sql")];
const FORMAT: i32 = STEPS.len() as i32;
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
    if format_of(db)? < FORMAT {
        db.execute_batch("PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL")?;
        let db = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
        // Another process may have taken the steps while this one waited.
        for step in &STEPS[format_of(&db)? as usize..] {
            db.execute_batch(step)?;
        }
        db.pragma_update(None, "application_id", APPLICATION_ID)?;
        db.pragma_update(None, "user_version", FORMAT)?;
        db.commit()?;
    }
    // A power cut may lose the last pages, but cannot damage the file.
    Ok(db.execute_batch("PRAGMA synchronous = NORMAL; PRAGMA journal_size_limit = 8000000")?)
}

/// Gives 0 for a new file. Refuses one that this release cannot read, before writing to it.
fn format_of(db: &Connection) -> Result<i32, Cause> {
    let marks = "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema) \
                 FROM pragma_application_id, pragma_user_version";
    match db.query_row(marks, [], |row| <(i32, i32, i64)>::try_from(row))? {
        (0, 0, 0) => Ok(0),
        (APPLICATION_ID, format @ 1..=FORMAT, _) => Ok(format),
        (APPLICATION_ID, format, _) => Err(Cause::Format(format)),
        _ => Err(Cause::Foreign),
    }
}
