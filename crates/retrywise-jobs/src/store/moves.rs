//! File moves and deletions that are listed in the store, and made only once that list is durable.
//! So a crash between the two loses nothing.

use std::fs;
use std::path::Path;

use rusqlite::{Connection, params};

use crate::error::Error;
use crate::files;

const AT_ONCE: u32 = 1000;

/// Lists a move for [`move_files`] to make. With no target, the file is deleted.
pub(super) fn list(db: &Connection, source: &str, target: Option<&str>) -> rusqlite::Result<()> {
    if target == Some(source) {
        return Ok(());
    }
    db.prepare_cached("INSERT INTO moves VALUES (?, ?)")?.execute(params![source, target]).map(drop)
}

/// Makes the listed moves and deletions.
pub(super) fn move_files(db: &Connection, folder: &Path) -> Result<(), Error> {
    let mut select =
        db.prepare("SELECT rowid, source, target FROM moves ORDER BY rowid LIMIT ?")?;
    loop {
        let moves = select.query_map([AT_ONCE], |row| row.try_into())?;
        let moves: Vec<(i64, String, Option<String>)> = moves.collect::<Result<_, _>>()?;
        let Some((last, ..)) = moves.last() else { break };
        for (_, source, target) in &moves {
            match target {
                Some(target) => files::rename(&folder.join(source), &folder.join(target))?,
                None => drop(fs::remove_file(folder.join(source))),
            }
        }
        let targets: Vec<_> = moves.iter().filter_map(|(_, _, target)| target.as_deref()).collect();
        files::sync(folder, targets.into_iter())?;
        db.execute("DELETE FROM moves WHERE rowid <= ?", [last])?;
    }
    Ok(())
}
