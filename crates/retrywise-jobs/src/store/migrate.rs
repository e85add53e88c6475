//! The formats of `job.sqlite`, and the way from each to the next.

use std::time::Duration;

use rusqlite::backup::Backup;
use rusqlite::config::DbConfig;
use rusqlite::{Connection, Transaction, TransactionBehavior};

use crate::error::Error;

/// "rtws", which tells our file from any other database.
const APPLICATION_ID: i64 = 0x7274_7773;

/// Upgrades a store by one format, inside the caller's transaction. A step may be run on a copy, so
/// it must change nothing but the database.
type Step = fn(&Connection) -> rusqlite::Result<()>;

/// Format N is what the first N steps make of an empty database, so a new store and an old one
/// come out alike. A released step never changes: add another.
pub(super) const FORMATS: Formats = Formats(&[
    |db| db.execute_batch(include_str!("formats/1.sql")),
    |db| db.execute_batch(include_str!("formats/2.sql")),
    |db| {
        db.execute_batch("DROP TRIGGER meter; DROP INDEX waiting")?;
        for table in ["job", "requests", "stranded"] {
            db.execute_batch(&format!("ALTER TABLE {table} RENAME TO old_{table}"))?;
        }
        db.execute_batch(include_str!("formats/3.sql"))?;
        db.execute_batch(include_str!("formats/3_from_2.sql"))
    },
]);

#[derive(Clone, Copy)]
pub(super) struct Formats(&'static [Step]);

impl Formats {
    /// The store's format, which is 0 if it is empty. A newer or a foreign one is refused.
    pub(super) fn of(self, db: &Connection) -> Result<usize, Error> {
        // Read only pragmas, since our SQLite may be unable to parse a newer release's schema.
        let pragma = |name| db.pragma_query_value(None, name, |row| row.get::<_, i64>(0));
        let refusal = match (pragma("application_id")?, pragma("user_version")?) {
            (APPLICATION_ID, format) if format > self.0.len() as i64 => Error::Newer(format),
            (APPLICATION_ID, format @ 1..) => return Ok(format as usize),
            (0, 0) if pragma("schema_version")? == 0 => return Ok(0),
            _ => Error::Foreign,
        };
        // Closing would otherwise checkpoint the log into a file that we must not change.
        db.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
        Err(refusal)
    }

    /// Takes the steps that the store lacks. Each commits together with its format's number, so a
    /// crash leaves a whole store of some format, and the next call goes on from there.
    pub(super) fn upgrade(self, db: &Connection) -> Result<(), Error> {
        for (format, step) in (1..).zip(self.0).skip(self.of(db)?) {
            let transaction = Transaction::new_unchecked(db, TransactionBehavior::Immediate)?;
            step(db)?;
            db.pragma_update(None, "application_id", APPLICATION_ID)?;
            db.pragma_update(None, "user_version", format)?;
            transaction.commit()?;
        }
        Ok(())
    }

    /// A temporary copy in the latest format, if the store is in an older one. It is for a command
    /// that must not change the store, as the release that made it may still be running it.
    pub(super) fn upgraded_copy(self, db: &Connection) -> Result<Option<Connection>, Error> {
        let format = self.of(db)?;
        if format == self.0.len() {
            return Ok(None);
        }
        let mut copy = super::temporary()?;
        if format > 0 {
            // Copy all pages in one step, so that the copy is a consistent snapshot.
            Backup::new(db, &mut copy)?.run_to_completion(i32::MAX, Duration::ZERO, None)?;
        }
        self.upgrade(&copy)?;
        Ok(Some(copy))
    }
}

#[cfg(test)]
mod tests {
    use std::io::{self, BufRead, BufReader};
    use std::path::{Path, PathBuf};
    use std::process::{Command, Stdio};
    use std::{env, fs};

    use tempfile::TempDir;

    use super::*;

    const ROWS: u64 = 5000;
    const JOURNAL_MODES: [&str; 2] = ["DELETE", "WAL"];

    // None of these can be taken twice, or out of order, unnoticed.
    const CREATE: Step = FORMATS.0[0];
    const ADD: Step = |db| db.execute_batch("ALTER TABLE requests ADD COLUMN cost INT DEFAULT 1");
    const SCALE: Step = |db| db.execute_batch("UPDATE requests SET cost = cost * 1000");

    const OLD: Formats = Formats(&[CREATE]);
    const NEW: Formats = Formats(&[CREATE, ADD, SCALE]);

    fn old_store(journal_mode: &str) -> (TempDir, PathBuf) {
        let folder = TempDir::new().unwrap();
        let path = folder.path().join("job.sqlite");
        let db = open(&path);
        OLD.upgrade(&db).unwrap();
        db.pragma_update(None, "journal_mode", journal_mode).unwrap();
        let fill = "WITH n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT ?)
                    INSERT INTO requests (line, url, state) SELECT i, 'shop.test', 'done' FROM n";
        db.execute(fill, [ROWS]).unwrap();
        (folder, path)
    }

    fn open(path: &Path) -> Connection {
        Connection::open(path).unwrap()
    }

    fn format_and_cost(db: &Connection) -> (usize, u64) {
        let cost = db.query_row("SELECT sum(cost) FROM requests", [], |row| row.get(0));
        (NEW.of(db).unwrap(), cost.unwrap())
    }

    #[test]
    fn each_step_is_taken_once_and_in_order() {
        let (_folder, path) = old_store("DELETE");
        for _ in 0..2 {
            NEW.upgrade(&open(&path)).unwrap();
            assert_eq!(format_and_cost(&open(&path)), (3, 1000 * ROWS));
        }
    }

    #[test]
    fn a_step_that_fails_leaves_the_format_before_it() {
        const FAIL: Step = |db| SCALE(db).and_then(|()| db.execute_batch("DROP TABLE missing"));
        let (_folder, path) = old_store("DELETE");
        let db = open(&path);
        assert!(Formats(&[CREATE, ADD, FAIL]).upgrade(&db).is_err());
        assert_eq!(format_and_cost(&db), (2, ROWS));
    }

    #[test]
    fn a_kill_in_the_middle_of_a_step_loses_only_that_step() {
        const STORE: &str = "RETRYWISE_TEST_STORE";
        const STALL: Step = |db| {
            SCALE(db)?;
            db.cache_flush()?;
            eprintln!("on disk, and not committed");
            io::stdin().read_line(&mut String::new()).unwrap();
            panic!("the test ended without killing this process");
        };
        if let Some(path) = env::var_os(STORE) {
            return Formats(&[CREATE, ADD, STALL]).upgrade(&open(path.as_ref())).unwrap();
        }

        for journal_mode in JOURNAL_MODES {
            let (_folder, path) = old_store(journal_mode);
            let mut child = Command::new(env::current_exe().unwrap());
            child.args(["a_kill_in_the_middle_of_a_step", "--nocapture"]).env(STORE, &path);
            child.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped());
            let mut child = child.spawn().unwrap();
            let said = BufReader::new(child.stderr.take().unwrap()).lines().next();
            child.kill().unwrap();
            child.wait().unwrap();
            assert_eq!(said.unwrap().unwrap(), "on disk, and not committed");

            let db = open(&path);
            assert_eq!(format_and_cost(&db), (2, ROWS), "{journal_mode}");
            NEW.upgrade(&db).unwrap();
            assert_eq!(format_and_cost(&db), (3, 1000 * ROWS), "{journal_mode}");
        }
    }

    #[test]
    fn a_view_of_an_older_store_leaves_it_to_the_release_that_is_writing_it() {
        for journal_mode in JOURNAL_MODES {
            let (_folder, path) = old_store(journal_mode);
            let writer = open(&path);
            writer.execute_batch("DELETE FROM requests WHERE id = 1").unwrap();
            writer.execute_batch("BEGIN; DELETE FROM requests").unwrap();

            let view = NEW.upgraded_copy(&open(&path)).unwrap().unwrap();
            assert_eq!(format_and_cost(&view), (3, 1000 * (ROWS - 1)), "{journal_mode}");
            writer.execute_batch("COMMIT").unwrap();
            assert_eq!(OLD.of(&writer).unwrap(), 1);
        }
    }

    #[test]
    fn a_newer_store_is_refused_and_left_alone() {
        let (_folder, path) = old_store("WAL");
        NEW.upgrade(&open(&path)).unwrap();
        let before = fs::read(&path).unwrap();
        assert!(matches!(OLD.upgrade(&open(&path)), Err(Error::Newer(3))));
        assert!(matches!(OLD.upgraded_copy(&open(&path)), Err(Error::Newer(3))));
        assert!(fs::read(&path).unwrap() == before);
    }
}
