//! Checks a store for damage, before anything is sent on the strength of it.

use std::collections::BTreeSet;

use rusqlite::Connection;
use rusqlite::types::ValueRef;

use super::migrate::FORMATS;
use super::parts::PartsColumn;
use crate::error::Error;
use crate::state::State;

/// Rows that SQLite finds sound, and that we never write.
const IMPOSSIBLE: &str = "
    SELECT requests.id FROM requests LEFT JOIN pages ON pages.id = page AND request = requests.id
    WHERE min(requests.id, line, freed) < 0
       OR state != 'invalid' AND (identity IS NULL OR lane IS NULL OR lane NOT IN (SELECT id FROM lanes))
       OR (state = 'done' OR page IS NOT NULL)
           AND coalesce(replace(file, 'sitemaps/', 'pages/') NOT LIKE 'pages/%/' || request || '%', 1)
    UNION ALL SELECT coalesce(request, 0) FROM tries
        WHERE min(count, credits, credits_uncertain, bytes) < 0 OR route NOT IN (SELECT id FROM routes)
    UNION ALL SELECT request FROM ids WHERE request NOT IN (SELECT id FROM requests)";

/// Runs SQLite's own integrity check, which works on a store of any format.
pub(super) fn structure(db: &Connection) -> Result<(), Error> {
    // `quick_check` would pass an index that has lost a row, and that row's page would be bought
    // again.
    let verdict: String = db.query_row("PRAGMA integrity_check(1)", [], |row| row.get(0))?;
    if verdict == "ok" { Ok(()) } else { Err(Error::Damaged(verdict.replace('\n', " "))) }
}

/// Checks the columns and values of a store in the latest format.
pub(super) fn values(db: &Connection) -> Result<(), Error> {
    let sound = super::temporary()?;
    FORMATS.upgrade(&sound)?;
    if let Some((table, column)) = columns(&sound)?.difference(&columns(db)?).next() {
        return Err(Error::Damaged(format!("the table {table} has no column {column}")));
    }
    if let Some(row) = db.prepare(IMPOSSIBLE)?.query([])?.next()? {
        let id: i64 = row.get(0)?;
        return Err(Error::Damaged(format!("request {id} has impossible values")));
    }
    let mut select = db.prepare("SELECT state, parts FROM requests")?;
    select
        .query_map([], |row| <(State, PartsColumn)>::try_from(row))?
        .try_for_each(|row| row.map(drop))?;
    ["job", "lanes", "requests", "pages", "ids"]
        .into_iter()
        .try_for_each(|table| verify_text(db, table))
}

fn columns(db: &Connection) -> rusqlite::Result<BTreeSet<(String, String)>> {
    let select = "SELECT tables.name, columns.name
                  FROM sqlite_schema AS tables, pragma_table_info(tables.name) AS columns
                  WHERE tables.type = 'table'";
    db.prepare(select)?.query_map([], |row| row.try_into())?.collect()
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
