//! Keeps each page's links, so that every run can find the job's rows again without parsing.

use std::collections::{BTreeMap, HashSet};

use retrywise_core::Links;
use retrywise_core::secrets::blank_url;
use rusqlite::{Connection, params};

use super::Setup;
use super::fields::{PAGES_IN_A_STEP, on_every_core};
use super::json::Json;
use super::pages::PageRow;
use super::parts::PartsColumn;
use crate::error::Error;
use crate::events::Followed;

/// The links of a good page, and the digest of the selectors that found them.
pub(crate) struct PageLinks {
    pub(crate) links: Links,
    pub(crate) read_with: Option<i64>,
}

impl PageLinks {
    pub(super) fn save(&self, db: &Connection, page: &PageRow) -> rusqlite::Result<()> {
        let Self { links, read_with } = self;
        let urls = (!links.is_empty()).then_some(Json(&*links.by_selector));
        let values = params![page.request, page.checksum, read_with, urls, links.is_spared];
        let upsert = "INSERT OR REPLACE INTO links VALUES (?, ?, ?, ?, ?)";
        db.prepare_cached(upsert)?.execute(values).map(drop)
    }
}

/// Whether the last run followed links, and this run does not.
pub(super) fn are_dropped(db: &Connection, setup: &Setup) -> Result<bool, Error> {
    let did_follow = db.query_row("SELECT follows IS NOT NULL FROM job", [], |row| row.get(0))?;
    match did_follow && !setup.follows_links() {
        true if setup.resumes_last_command() => Err(Error::LinksLeftOut),
        are_dropped => Ok(are_dropped),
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
        // A request found by the old selectors stays listed only if the new selectors find it too.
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
            Ok((PageRow::from_row(row)?, row.get(url)?, row.get(url + 1)?))
        })?;
        let unread: Vec<(PageRow, String, PartsColumn)> = unread.collect::<Result<_, _>>()?;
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
            if let Some(links) = links?.flatten() {
                PageLinks { links, read_with: digest }.save(db, &page)?;
            }
        }
    }
}

/// Whether most pages have links to follow, as when each product names related ones.
pub(super) fn are_on_most_pages(db: &Connection) -> rusqlite::Result<bool> {
    db.query_row("SELECT 2 * count(urls) > count(*) FROM links", [], |row| row.get(0))
}

/// Looks for signs that the selectors match too little, or too much.
pub(crate) fn review(
    db: &Connection,
    setup: &Setup,
    followed: &mut Followed,
) -> rusqlite::Result<()> {
    let mut select = db.prepare(
        "SELECT host, value ->> 0 AS selector, max(requests.parent IS NULL)
         FROM links CROSS JOIN requests ON requests.id = request CROSS JOIN lanes ON lanes.id = lane
             LEFT JOIN json_each(urls)
         WHERE read_with = ? AND is_listed AND page IS NOT NULL GROUP BY host, selector",
    )?;
    let mut hosts = BTreeMap::<String, (HashSet<String>, bool)>::new();
    let mut rows = select.query([setup.links_digest])?;
    while let Some(row) = rows.next()? {
        let (matched, is_in_the_input) = hosts.entry(row.get(0)?).or_default();
        matched.extend(row.get::<_, Option<String>>(1)?);
        *is_in_the_input |= row.get::<_, bool>(2)?;
    }
    for (host, (matched, _)) in hosts.iter().filter(|(_, (_, is_in_the_input))| *is_in_the_input) {
        for selector in setup.rules.follows(host).filter(|&css| !matched.contains(css)) {
            followed.unmatched.entry(selector.to_owned()).or_default().push(host.clone());
        }
    }
    if db.prepare("SELECT 1 FROM links WHERE is_spared")?.exists([])? {
        let select = "SELECT count(*), min(url) FROM page_roles WHERE is_spared AND is_among_rows";
        let (count, url): (_, Option<String>) = db.query_row(select, [], |row| row.try_into())?;
        followed.doubtful = url.map(|url| (count, blank_url(&url)));
    }
    Ok(())
}
