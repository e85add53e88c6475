//! Keeps the stored fields in step with their definitions.
//!
//! Each page has a digest of the definitions that it was read with. So rereading can stop anywhere,
//! and two pages are compared only if they were read with the same definitions.

use std::num::NonZero;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};
use std::{panic, thread};

use rusqlite::{Connection, params};

use super::Setup;
use super::json::{self, Json};
use super::pages::PageRow;
use super::parts::PartsColumn;
use crate::error::Error;

/// The pages after ?1 that a row shows or last showed, and that were not read with the digest ?2.
const OUTDATED: &str = "
    FROM pages CROSS JOIN requests ON requests.id = request
    WHERE pages.id > ?1 AND read_with IS NOT ?2 AND file IS NOT NULL AND NOT is_sitemap
        AND (pages.code IS NULL OR unseated IS NOT NULL)";
pub(super) const PAGES_IN_A_STEP: u32 = 1000;
/// A step begins no more pages after this long, so that an interrupt is noticed soon.
const STEP: Duration = Duration::from_millis(500);

/// Stores the names of this run's fields, and returns those that it no longer has.
pub(super) fn adopt(db: &Connection, setup: &Setup) -> Result<Vec<String>, Error> {
    let names: Vec<String> = setup.rules.field_names().into_iter().map(Into::into).collect();
    let mut dropped = self::names(db)?;
    // The history of the old fields says nothing about how often a wholly new set of fields
    // changes.
    if dropped != names && !dropped.iter().any(|old| names.contains(old)) {
        db.execute("UPDATE requests SET first_seen = NULL WHERE first_seen IS NOT NULL", [])?;
    }
    dropped.retain(|old| !names.contains(old));
    let has_pages = db.prepare("SELECT 1 FROM pages WHERE fields IS NOT NULL")?.exists([])?;
    if has_pages && names.is_empty() && !setup.is_a_dry_run {
        return Err(Error::FieldsLeftOut(dropped.join(", ")));
    }
    db.execute(
        "UPDATE job SET fields = ?, read_with = ?",
        params![Json(&names), setup.fields_digest],
    )?;
    Ok(if has_pages { dropped } else { Vec::new() })
}

/// The names of the last run's fields.
pub(crate) fn names(db: &Connection) -> rusqlite::Result<Vec<String>> {
    db.query_row("SELECT fields FROM job", [], |row| json::optional(row, 0))
        .map(Option::unwrap_or_default)
}

/// How many rows show values that were not read with the last run's definitions.
pub(crate) fn outdated_rows(db: &Connection) -> rusqlite::Result<u64> {
    let count = "SELECT count(*) FROM requests CROSS JOIN pages ON pages.id = page
         WHERE NOT is_sitemap AND pages.read_with IS NOT (SELECT read_with FROM job)";
    db.query_row(count, [], |row| row.get(0))
}

/// How far a run has come in reading its pages again, since the fields' definitions have changed.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Rereading {
    /// The pages that were read with other definitions.
    pub pages: u64,
    /// The pages that have been read again.
    pub read: u64,
    /// The pages whose files are gone or altered. They keep their old values.
    pub lost: u64,
    last_page: i64,
}

impl Rereading {
    pub(crate) fn begin(db: &Connection, setup: &Setup) -> Result<Self, Error> {
        let count = format!("SELECT count(*) {OUTDATED}");
        let pages = db.query_row(&count, params![0, setup.fields_digest], |row| row.get(0))?;
        Ok(Self { pages, ..Self::default() })
    }

    /// Whether every page has been dealt with.
    pub fn is_over(&self) -> bool {
        self.read + self.lost >= self.pages
    }

    /// Reads the next few pages on every core, and commits their fields.
    pub(crate) fn step(&mut self, db: &Connection, setup: &Setup) -> Result<(), Error> {
        let mut select = db.prepare_cached(&format!(
            "SELECT pages.*, url, parts {OUTDATED} ORDER BY pages.id LIMIT {PAGES_IN_A_STEP}"
        ))?;
        let url = select.column_index("url")?;
        let outdated = select.query_map(params![self.last_page, setup.fields_digest], |row| {
            Ok((PageRow::from_row(row)?, row.get(url)?, row.get(url + 1)?))
        })?;
        let outdated: Vec<(PageRow, String, PartsColumn)> = outdated.collect::<Result<_, _>>()?;
        let pages = on_every_core(&outdated, |(page, url, PartsColumn(parts))| {
            let mut page = page.clone();
            if let Ok(request) = parts.request(url, &setup.defaults) {
                page.read_again(setup, &request)?;
            }
            Ok::<_, Error>(page)
        });
        if pages.is_empty() {
            self.pages = self.read + self.lost;
        }

        let transaction = super::begin(db, false)?;
        for page in pages {
            let page = page?;
            self.last_page = self.last_page.max(page.id);
            if page.read_with == setup.fields_digest {
                page.update_fields(db)?;
                self.read += 1;
            } else {
                self.lost += 1;
            }
        }
        Ok(transaction.commit()?)
    }
}

/// Runs `work` in parallel on as many of the first items as fit in one `STEP`. The results are
/// unordered.
pub(super) fn on_every_core<T: Sync, R: Send>(
    items: &[T],
    work: impl Fn(&T) -> R + Sync,
) -> Vec<R> {
    let (next, began) = (AtomicUsize::new(0), Instant::now());
    let work_until_the_end = || {
        let mut results = Vec::new();
        while let Some(item) = items.get(next.fetch_add(1, Ordering::Relaxed)) {
            results.push(work(item));
            if began.elapsed() >= STEP {
                break;
            }
        }
        results
    };
    thread::scope(|scope| {
        let cores = thread::available_parallelism().map_or(1, NonZero::get);
        let workers: Vec<_> = (0..cores).map(|_| scope.spawn(work_until_the_end)).collect();
        let results = workers.into_iter().map(|worker| worker.join());
        results
            .flat_map(|ended| ended.unwrap_or_else(|cause| panic::resume_unwind(cause)))
            .collect()
    })
}
