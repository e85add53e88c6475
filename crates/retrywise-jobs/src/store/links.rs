//! Keeps each page's links, so that every run can find the job's rows again without parsing.

use retrywise_core::Links;
use rusqlite::{Connection, params};

use super::Setup;
use super::fields::{PAGES_IN_A_STEP, on_every_core};
use super::json::Json;
use super::pages::Page;
use super::parts::PartsColumn;
use crate::error::Error;

/// The links of a good page, and the digest of the selectors that found them.
pub(crate) struct PageLinks {
    pub(crate) urls: Links,
    pub(crate) read_with: Option<i64>,
}

impl PageLinks {
    pub(super) fn save(&self, db: &Connection, page: &Page) -> rusqlite::Result<()> {
        let urls = (!self.urls.is_empty()).then_some(Json(&*self.urls));
        let mut upsert = db.prepare_cached("INSERT OR REPLACE INTO links VALUES (?, ?, ?, ?)")?;
        upsert.execute(params![page.request, page.checksum, self.read_with, urls]).map(drop)
    }
}

/// Stores this run's selectors, and reads the pages on disk that were not read with them.
pub(super) fn adopt(db: &Connection, setup: &Setup) -> Result<(), Error> {
    let digest = setup.links_digest;
    let has_changed =
        db.execute("UPDATE job SET follows = ?1 WHERE follows IS NOT ?1", [digest])? > 0;
    if digest.is_none() {
        return Ok(());
    }
    if has_changed {
        // What other selectors found stays in the job only if these find it too.
        db.execute("UPDATE requests SET is_listed = 0 WHERE parent IS NOT NULL", [])?;
    }
    let mut select = db.prepare(&format!(
        "SELECT pages.*, url, parts
         FROM requests CROSS JOIN pages ON pages.id = page LEFT JOIN links ON links.request = requests.id
         WHERE requests.id > ?1 AND NOT is_sitemap
             AND (links.read_with IS NOT ?2 OR links.checksum IS NOT pages.checksum)
         ORDER BY requests.id LIMIT {PAGES_IN_A_STEP}"
    ))?;
    let (url, mut last_request) = (select.column_index("url")?, 0);
    loop {
        let unread = select.query_map(params![last_request, digest], |row| {
            Ok((Page::from_row(row)?, row.get(url)?, row.get(url + 1)?))
        })?;
        let unread: Vec<(Page, String, PartsColumn)> = unread.collect::<Result<_, _>>()?;
        if unread.is_empty() {
            return Ok(());
        }
        let read = on_every_core(&unread, |(page, url, PartsColumn(parts))| {
            let request = parts.request(url, &setup.defaults).ok();
            let links = request.map(|request| page.links(setup, &request)).transpose();
            (page.clone(), links)
        });
        for (page, links) in read {
            last_request = last_request.max(page.request);
            if let Some(urls) = links?.flatten() {
                PageLinks { urls, read_with: digest }.save(db, &page)?;
            }
        }
    }
}

/// Whether most pages have links to follow, as when each product names related ones.
pub(super) fn are_on_most_pages(db: &Connection) -> rusqlite::Result<bool> {
    db.query_row("SELECT 2 * count(urls) > count(*) FROM links", [], |row| row.get(0))
}
