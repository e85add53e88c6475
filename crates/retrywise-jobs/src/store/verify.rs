//! Looks for damage in a store of any format, before anything is sent on its word.

use rusqlite::Connection;
use rusqlite::types::ValueRef;

use super::fields::FieldsColumn;
use crate::error::Error;
use crate::state::State;

/// Rows that SQLite finds sound, and that we never write.
const IMPOSSIBLE: &str = "
    SELECT id FROM requests
    WHERE min(id, line, passes, tries, page_credits, page_bytes, credits, credits_uncertain) < 0
       OR page_credits > credits + credits_uncertain OR page_bytes > bytes
       OR state != 'invalid' AND (identity IS NULL OR lane IS NULL OR lane NOT IN (SELECT id FROM lanes))
       OR state = 'done' AND coalesce(replace(file, 'sitemaps/', 'pages/') NOT LIKE 'pages/%/' || id || '%', 1)
    UNION ALL SELECT request FROM ids WHERE request NOT IN (SELECT id FROM requests)";

pub(super) fn verify(db: &Connection) -> Result<(), Error> {
    // `quick_check` passes an index that has lost a row, whose page would be bought again.
    let verdict: String = db.query_row("PRAGMA integrity_check(1)", [], |row| row.get(0))?;
    if verdict != "ok" {
        return Err(Error::Damaged(verdict.replace('\n', " ")));
    }
    if let Some(row) = db.prepare(IMPOSSIBLE)?.query([])?.next()? {
        let id: i64 = row.get(0)?;
        return Err(Error::Damaged(format!("request {id} has impossible values")));
    }
    let mut select = db.prepare("SELECT state, fields FROM requests")?;
    select
        .query_map([], |row| <(State, FieldsColumn)>::try_from(row))?
        .try_for_each(|it| it.map(drop))?;
    ["job", "lanes", "requests", "ids"].into_iter().try_for_each(|table| verify_text(db, table))
}

fn verify_text(db: &Connection, table: &str) -> Result<(), Error> {
    let mut select = db.prepare(&format!("SELECT * FROM {table}"))?;
    let columns = select.column_count();
    let mut rows = select.query([])?;
    while let Some(row) = rows.next()? {
        let is_broken = |column| matches!(row.get_ref(column), Ok(ValueRef::Text(text)) if str::from_utf8(text).is_err());
        if (0..columns).any(is_broken) {
            return Err(Error::Damaged(format!("the table {table} has text that is not UTF-8")));
        }
    }
    Ok(())
}
