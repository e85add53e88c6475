//! Follows links, from the pages that this run's input leads to.
//!
//! A page's links are stored with it, and every run walks them again from its input. So a crash
//! loses no link, and a new selector, limit or robots.txt applies to the pages on disk too.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::time::Duration;

use retrywise_core::Fields;
use retrywise_core::refresh::CURRENT_FOR;
use retrywise_core::secrets::blank_url;
use retrywise_input::RowParts;
use rusqlite::{Connection, params};
use url::Url;

use super::load::last_request;
use super::loader::Loader;
use super::parts::PartsColumn;
use super::robots::{self, Permission, RobotsFiles};
use super::spellings::Spelling;
use super::{Setup, json, links};
use crate::error::Error;
use crate::events::{Followed, Stopped};

#[derive(Default)]
pub(crate) struct LinkFollower {
    /// Pages whose links are to be matched with the requests that the job already has.
    to_walk: VecDeque<i64>,
    /// Pages whose links may add requests. They wait for `to_walk` to empty, so that a job at
    /// `max_urls` has the same rows in every run.
    to_grow: VecDeque<i64>,
    pub(super) robots: RobotsFiles,
    /// The last request from before this run. A later request has no page, and so no links, when
    /// reached.
    last_old_request: i64,
    most_pages_have_links: bool,
    is_full: bool,
    pub(crate) followed: Followed,
}

/// A page whose links are being followed.
struct Parent {
    id: i64,
    depth: u32,
    /// The method, parameters and headers with which the page's links are fetched.
    parts: RowParts,
    /// Each selector, and the URLs that it gives.
    links: Vec<(String, Vec<String>)>,
    fields: Option<Fields>,
    fetched_at: i64,
}

impl LinkFollower {
    pub(super) fn begin(db: &Connection, setup: &Setup) -> Result<Self, Error> {
        links::adopt(db, setup)?;
        if !setup.follows_links() {
            return Ok(Self::default());
        }
        Ok(Self {
            last_old_request: last_request(db)?,
            most_pages_have_links: links::are_on_most_pages(db)?,
            ..Self::default()
        })
    }

    /// Notes that this run's input leads to this request.
    pub(super) fn reach(&mut self, request: i64) {
        self.to_walk.extend((request <= self.last_old_request).then_some(request));
    }

    /// Queues this request's links to be followed again, as when it has a new page.
    pub(crate) fn revisit(&mut self, request: i64) {
        self.to_grow.push_back(request);
    }

    pub(crate) fn has_work(&self) -> bool {
        !(self.to_walk.is_empty() && self.to_grow.is_empty())
    }

    pub(crate) fn awaits_robots(&self) -> bool {
        self.robots.awaits_any()
    }

    pub(crate) fn crawl_delay(&self, host: &str) -> Option<Duration> {
        self.robots.crawl_delay(host)
    }

    /// Why some links were not followed, if a later run could follow them.
    pub(crate) fn unfinished(&self) -> Option<Stopped> {
        let unknown = self.robots.first_unknown().map(Stopped::NoRobots);
        unknown.or(self.is_full.then_some(Stopped::MaxUrls))
    }

    /// Whether a page is a listing, on which new rows appear. If most pages have links, only the
    /// input's own pages and the pages with no data count as listings.
    fn is_a_list(&self, page: &Parent) -> bool {
        let stands_out = page.depth == 0 || page.fields.as_ref().is_some_and(Fields::are_blank);
        !page.links.is_empty() && (stands_out || !self.most_pages_have_links)
    }
}

/// Follows the links of the next queued page. Returns false if the queue was empty.
pub(super) fn visit_next(loader: &mut Loader<'_>) -> Result<bool, Error> {
    let (db, setup, crawl) = (loader.db, loader.setup, &mut loader.intake.crawl);
    let may_add = crawl.to_walk.is_empty();
    let Some(id) = crawl.to_walk.pop_front().or_else(|| crawl.to_grow.pop_front()) else {
        return Ok(false);
    };
    let parent = Parent::read(db, setup, id)?;
    if setup.rules.max_depth().is_some_and(|most| parent.depth >= most) {
        return Ok(true);
    }
    let is_old = setup.began - parent.fetched_at >= CURRENT_FOR.as_millis() as i64;
    if setup.buys_freshness() && is_old && crawl.is_a_list(&parent) {
        loader.intake.take_again(db, setup, id)?;
    }

    let mut has_new_links = false;
    for (selector, urls) in parent.links.iter().chain(&parent.earlier_finds(loader)?) {
        for link in urls {
            has_new_links |= !parent.follow(loader, link, selector, may_add)?;
        }
    }
    loader.intake.crawl.to_grow.extend(has_new_links.then_some(id));
    Ok(true)
}

impl Parent {
    fn read(db: &Connection, setup: &Setup, id: i64) -> rusqlite::Result<Self> {
        let mut select = db.prepare_cached(
            "SELECT url, parts, depth, iif(links.read_with = ?2 AND page IS NOT NULL, urls, NULL),
                 fields, coalesce(at, 0)
             FROM requests LEFT JOIN pages ON pages.id = page
                 LEFT JOIN links ON links.request = requests.id
             WHERE requests.id = ?1",
        )?;
        select.query_row(params![id, setup.links_digest], |row| {
            let (url, PartsColumn(parts)): (String, _) = (row.get(0)?, row.get(1)?);
            Ok(Self {
                id,
                depth: row.get(2)?,
                parts: parts.for_a_link(&url, &setup.defaults),
                links: json::optional(row, 3)?.unwrap_or_default(),
                fields: json::optional(row, 4)?,
                fetched_at: row.get(5)?,
            })
        })
    }

    /// The pages that this page linked to in earlier runs. A product that has left its listing is
    /// watched until it is missing.
    fn earlier_finds(&self, loader: &Loader<'_>) -> rusqlite::Result<Vec<(String, Vec<String>)>> {
        let mut select = loader.db.prepare_cached(
            "SELECT coalesce(found_by, ''), url FROM requests WHERE parent = ? AND is_listed AND page IS NOT NULL",
        )?;
        select.query_map([self.id], |row| Ok((row.get(0)?, vec![row.get(1)?])))?.collect()
    }

    /// Adds a link's request to this run's input. Returns false if the link needs a new row, and
    /// `may_add` is false.
    fn follow(
        &self,
        loader: &mut Loader<'_>,
        link: &str,
        selector: &str,
        may_add: bool,
    ) -> Result<bool, Error> {
        let (db, Setup { rules, defaults, client, .. }) = (loader.db, loader.setup);
        let (Ok(url), Ok(request)) = (Url::parse(link), self.parts.request(link, defaults)) else {
            return Ok(true);
        };
        let known = Spelling::of(&request, rules).find(db)?;
        if let Some(id) = known.filter(|&id| loader.intake.seen.contains(id)) {
            if self.adopt_if_closer(db, id)? {
                loader.intake.crawl.revisit(id);
            }
            return Ok(true);
        }
        if matches!(client.redact(link.as_bytes()), Cow::Owned(_)) {
            return Ok(true);
        }
        let permission = match rules.ignores_robots(request.host()) {
            true => Permission::Allowed,
            false => robots::ask(loader, &url, &self.parts, self.id)?,
        };
        let crawl = &mut loader.intake.crawl;
        match permission {
            Permission::Unknown => {}
            Permission::Forbidden => {
                crawl.followed.forbidden.get_or_insert_with(|| blank_url(link));
            }
            Permission::Allowed
                if rules.max_urls().is_some_and(|most| crawl.followed.urls >= most) =>
            {
                crawl.is_full = true;
            }
            Permission::Allowed if known.is_none() && !may_add => return Ok(false),
            Permission::Allowed => self.name(loader, link, selector)?,
        }
        Ok(true)
    }

    fn name(&self, loader: &mut Loader<'_>, link: &str, selector: &str) -> rusqlite::Result<()> {
        let Ok(request) = loader.request(link, &self.parts)? else { return Ok(()) };
        let (id, _) = loader.find_or_insert(0, &request, &self.parts)?;
        let select = "SELECT parent, depth, found_by FROM requests WHERE id = ?";
        let (parent, depth, found_by): (Option<i64>, u32, Option<String>) =
            loader.db.prepare_cached(select)?.query_row([id], |row| row.try_into())?;
        // If several pages link to the request, the first stays its parent.
        let is_as_before = depth == self.depth + 1 && found_by.as_deref() == Some(selector);
        if !(is_as_before && parent.is_some_and(|old| loader.intake.seen.contains(old))) {
            let update = "UPDATE requests SET parent = ?, depth = ?, found_by = ? WHERE id = ?";
            let values = params![self.id, self.depth + 1, selector, id];
            loader.db.prepare_cached(update)?.execute(values)?;
        }
        loader.intake.name(id);
        loader.intake.crawl.followed.urls += 1;
        Ok(())
    }

    /// Makes this page the request's parent if that lowers its depth, and returns whether it did.
    /// Pages end in any order, so a request may first be found by a longer path.
    fn adopt_if_closer(&self, db: &Connection, id: i64) -> rusqlite::Result<bool> {
        let update = "UPDATE requests SET parent = ?1, depth = ?2 WHERE id = ?3 AND depth > ?2";
        Ok(db.prepare_cached(update)?.execute(params![self.id, self.depth + 1, id])? > 0)
    }
}
