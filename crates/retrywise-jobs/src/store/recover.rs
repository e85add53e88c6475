//! Settles what a run left open, whether it ended, was killed, or lost its disk or its power.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::{fs, io};

use retrywise_core::Reason;
use rusqlite::{Connection, params};

use super::pages::PageRow;
use super::parts::PartsColumn;
use super::{Setup, changes, moves, now_millis, unsent};
use crate::error::Error;
use crate::files;

/// How many requests have become uncertain.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Recovered {
    pub(crate) uncertain: u64,
    /// How many of the uncertain requests keep an older page.
    pub(crate) stale: u64,
}

/// Settles the open tries and the unsynced pages. The inner error means that a paid page is still
/// only in the store, because its file cannot be written.
pub(crate) fn recover(
    db: &Connection,
    setup: &Setup,
) -> Result<(Recovered, Result<(), Error>), Error> {
    let (folder, mut recovered) = (&setup.folder, Recovered::default());
    let written = super::transact(db, folder, || {
        let written = write_the_stranded(db, folder)?;
        let mut lost = Vec::new();
        let mut whole = HashSet::new();
        PageRow::each_current(db, "id > (SELECT synced FROM job)", |page| {
            match find_whole(&page, folder)? {
                Some(file) if file == page.file => drop(whole.insert(file)),
                Some(staged) => {
                    moves::list(db, &staged, Some(&page.file))?;
                    whole.insert(staged);
                }
                None => lost.push(page),
            }
            Ok(())
        })?;
        files::sync(folder, whole.iter().map(String::as_str))?;
        for file in files::staged_files(folder).filter(|file| !whole.contains(file)) {
            let is_empty = fs::metadata(folder.join(&file)).is_ok_and(|file| file.len() == 0);
            moves::list(db, &file, (!is_empty).then(|| files::unverified(&file)).as_deref())?;
        }
        for page in &lost {
            give_up(db, page, setup, &mut recovered)?;
        }
        end_open_tries(db, setup, &mut recovered)?;
        db.execute("UPDATE job SET synced = (SELECT coalesce(max(id), 0) FROM pages)", [])?;
        Ok(written)
    })?;
    let _ = fs::remove_file(folder.join(unsent::FILE));
    Ok((recovered, written))
}

/// Writes out the bodies that were kept in the store because their files could not be written.
fn write_the_stranded(db: &Connection, folder: &Path) -> rusqlite::Result<Result<(), Error>> {
    let mut select = db.prepare("SELECT id, file FROM stranded JOIN pages ON id = page")?;
    let waiting = select.query_map([], |row| <(i64, String)>::try_from(row))?;
    let mut outcome = Ok(());
    for (id, file) in waiting.collect::<Result<Vec<_>, _>>()? {
        let select = "SELECT body FROM stranded WHERE page = ?";
        let body: Vec<u8> = db.query_row(select, [id], |row| row.get(0))?;
        let staged = files::staged(&file);
        let written = files::write(&folder.join(&staged), &body);
        match written.and_then(|()| files::put_in_place(folder, &[(staged, file)])) {
            Ok(()) => drop(db.execute("DELETE FROM stranded WHERE page = ?", [id])?),
            Err(error) => outcome = Err(error),
        }
    }
    Ok(outcome)
}

/// The file that holds a page intact: its staged file or its final file.
fn find_whole(page: &PageRow, folder: &Path) -> Result<Option<String>, Error> {
    for file in [files::staged(&page.file), page.file.clone()] {
        let path = folder.join(&file);
        match files::checksum(&path) {
            Ok(checksum) if Some(checksum) == page.checksum => return Ok(Some(file)),
            Ok(_) => {}
            Err(error)
                if matches!(
                    error.kind(),
                    io::ErrorKind::NotFound | io::ErrorKind::NotADirectory
                ) => {}
            // A page that cannot be read just now is not lost.
            Err(error) => return Err(Error::writing(&path)(error)),
        }
    }
    Ok(None)
}

/// Drops a page that did not reach the disk whole. Its request falls back to its older page.
fn give_up(
    db: &Connection,
    page: &PageRow,
    setup: &Setup,
    recovered: &mut Recovered,
) -> rusqlite::Result<()> {
    let bodies = PageRow::on_disk(db, page.request)?;
    let older = bodies.iter().find(|older| {
        older.id < page.id && files::is_in_place(&older.file) && older.code.is_none()
    });
    if older.is_none_or(|older| older.file != page.file) {
        moves::list(db, &page.file, Some(&files::unverified(&page.file)))?;
    }
    db.execute("DELETE FROM pages WHERE id = ?", [page.id])?;
    changes::take_back(db, page, "true")?;
    db.execute("UPDATE tries SET verdict = 'failure' WHERE id = ?", [page.try_id])?;
    let update = "UPDATE requests SET page = ?1, state = iif(?1 IS NULL, 'pending', 'done'),
                      reason = NULL, status = NULL, changed = NULL WHERE id = ?2";
    db.execute(update, params![older.map(|older| older.id), page.request])?;
    // A page from the cache has no route and cost nothing, so its request is not uncertain.
    page.route.map_or(Ok(()), |route| mark_uncertain(db, page.request, route, setup, recovered))
}

/// Puts on the bill each try that never came back, at the most that it can have cost.
pub(super) fn end_open_tries(
    db: &Connection,
    setup: &Setup,
    recovered: &mut Recovered,
) -> rusqlite::Result<()> {
    unsent::void_their_tries(db, &setup.folder)?;
    let mut update = db.prepare(
        "UPDATE tries SET verdict = 'failure' WHERE verdict IS NULL RETURNING request, route",
    )?;
    let open: Vec<(i64, i64)> =
        update.query_map([], |row| row.try_into())?.collect::<Result<_, _>>()?;
    let mut on_record = HashMap::new();
    for &(request, route) in &open {
        mark_uncertain(db, request, route, setup, recovered)?;
        on_record.insert(request, PageRow::on_disk(db, request)?);
    }
    // A file with no row in `pages` may have been cut short.
    let files = files::on_disk(&setup.folder).take_while(|_| !open.is_empty());
    let mut cut_short = files.filter(|(request, file)| {
        on_record.get(request).is_some_and(|bodies| bodies.iter().all(|body| body.file != *file))
    });
    cut_short.try_for_each(|(_, file)| moves::list(db, &file, Some(&files::unverified(&file))))
}

/// Makes a request uncertain, unless the policy would send it again anyway.
fn mark_uncertain(
    db: &Connection,
    id: i64,
    route: i64,
    setup: &Setup,
    recovered: &mut Recovered,
) -> rusqlite::Result<()> {
    let update =
        "UPDATE requests SET route = ? WHERE id = ? RETURNING url, parts, page IS NOT NULL";
    let (url, PartsColumn(parts), has_a_page): (String, _, bool) =
        db.query_row(update, [route, id], |row| row.try_into())?;
    let request = parts.request(&url, &setup.defaults);
    if request.is_ok_and(|request| setup.rules.resends_uncertain(&request)) {
        return Ok(());
    }
    recovered.uncertain += 1;
    recovered.stale += u64::from(has_a_page);
    let update = "UPDATE requests SET state = 'uncertain', reason = ?, status = NULL, code = NULL,
                      ended = ? WHERE id = ?";
    db.execute(update, params![Reason::MaybeCharged.name(), now_millis(), id]).map(drop)
}
