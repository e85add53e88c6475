//! What sitemaps say of their pages: each one's `lastmod`, and which ones they have dropped.
//!
//! Sites write dates in every way and in every zone, so a `lastmod` is never read as a time. It is
//! only compared with what it was when the page was last fetched.

use std::collections::HashSet;

use retrywise_core::refresh::{BAD_PAGE_STANDS, Lastmod};
use rusqlite::{Connection, params};
use xxhash_rust::xxh3::xxh3_64;

use super::loader::RequestSet;
use super::{now_millis, time_of};

/// Stored in place of a `lastmod` digest when the page has left its sitemap.
pub(super) const DROPPED: i64 = 0;
/// Stored in place of a `lastmod` digest when the sitemap lists the page without a date.
const UNDATED: i64 = 1;

/// The copy of a sitemap, or the list with a `lastmod` column, that is being read.
#[derive(Clone, Copy, Debug)]
pub(super) struct LastmodSource {
    /// The sitemap's request, if the job has fetched it.
    pub(super) sitemap: Option<i64>,
    /// When the source was fetched or read.
    pub(super) at: i64,
}

/// The `lastmod` values that this run's input has given.
#[derive(Debug, Default)]
pub(super) struct Lastmods {
    /// For each request id, the second at which its source was current, or 0 if no source names it.
    as_of: Vec<u32>,
    /// The sitemaps that have been read to their ends.
    pub(super) whole: HashSet<i64>,
}

impl Lastmods {
    /// Records a sitemap entry. If several entries name one page, the first counts. A page fetched
    /// since `current_from` is assumed to be the version that the entry dates.
    pub(super) fn note(
        &mut self,
        db: &Connection,
        id: i64,
        lastmod: Option<&str>,
        LastmodSource { sitemap, at }: LastmodSource,
        current_from: i64,
    ) -> rusqlite::Result<()> {
        if lastmod.is_none() && sitemap.is_none() || self.as_of(id).is_some() {
            return Ok(());
        }
        self.as_of.resize(self.as_of.len().max(id as usize + 1), 0);
        self.as_of[id as usize] = u32::try_from(at / 1000).unwrap_or(u32::MAX).max(1);
        let digest = lastmod.map_or(UNDATED, |text| i64::from(xxh3_64(text.as_bytes()) as u32) + 2);
        let mut update = db.prepare_cached(
            "UPDATE requests SET sitemap = ?2, lastmod = ?3,
                 seen_lastmod = iif(seen_lastmod IS NULL AND ended >= ?4, ?3, seen_lastmod)
             WHERE id = ?1 AND (sitemap IS NOT ?2 OR lastmod IS NOT ?3)",
        )?;
        update.execute(params![id, sitemap, digest, current_from.min(at)]).map(drop)
    }

    /// What the planner is told of a page, from its `lastmod` now and at its last fetch.
    pub(super) fn of(
        &self,
        id: i64,
        today: Option<i64>,
        seen: Option<i64>,
        is_missing: bool,
    ) -> Lastmod {
        match (self.as_of(id), today, seen) {
            // The page was dropped from its sitemap but still exists, so that was a mistake.
            (.., Some(DROPPED)) if !is_missing => Lastmod::Unknown,
            (Some(_), Some(today), Some(seen)) if today != seen => Lastmod::Moved,
            (Some(at), Some(today), Some(_)) if today != UNDATED => Lastmod::Same(time_of(at)),
            _ => Lastmod::Unknown,
        }
    }

    /// Treats every source as current, since a dry run cannot fetch them.
    pub(super) fn bring_up_to(&mut self, now: i64) {
        let now = u32::try_from(now / 1000).unwrap_or(u32::MAX);
        self.as_of.iter_mut().filter(|at| **at > 0).for_each(|at| *at = now);
    }

    /// Marks and returns the pages that this run's sitemaps no longer list, and that have not been
    /// fetched since. After a paid failure, a page waits as long as it has been failing. A sitemap
    /// that the input no longer leads to, or that could not be read, drops nothing.
    pub(super) fn take_dropped(
        &mut self,
        db: &Connection,
        named: &RequestSet,
    ) -> rusqlite::Result<Vec<i64>> {
        let mut speaking = std::mem::take(&mut self.whole);
        if speaking.is_empty() {
            return Ok(Vec::new());
        }
        // A sitemap that its index has dropped drops all its pages. Indexes come first in id order.
        let select = "SELECT id, sitemap FROM requests WHERE is_sitemap AND sitemap IS NOT NULL";
        for row in db.prepare(select)?.query_map([], |row| row.try_into())? {
            let (id, index) = row?;
            if speaking.contains(&index) && !named.contains(id) {
                speaking.insert(id);
            }
        }
        let mut select = db.prepare(
            "SELECT id, sitemap FROM requests
             WHERE sitemap IS NOT NULL AND NOT is_sitemap AND page IS NOT NULL
                 AND CASE state WHEN 'done' THEN seen_lastmod IS NOT ?1 WHEN 'exhausted' THEN true
                     ELSE ?2 - ended >= max(?3, coalesce((
                         SELECT ended - min(at) FROM tries WHERE request = requests.id
                             AND at > (SELECT at FROM pages WHERE id = page)), 0)) END",
        )?;
        let mut dropped = Vec::new();
        for row in select
            .query_map([DROPPED, now_millis(), BAD_PAGE_STANDS.as_millis() as i64], |row| {
                row.try_into()
            })?
        {
            let (id, sitemap) = row?;
            dropped.extend((self.as_of(id).is_none() && speaking.contains(&sitemap)).then_some(id));
        }
        let mut update = db.prepare("UPDATE requests SET lastmod = ? WHERE id = ?")?;
        dropped.iter().try_for_each(|&id| update.execute([DROPPED, id]).map(drop))?;
        Ok(dropped)
    }

    fn as_of(&self, id: i64) -> Option<i64> {
        self.as_of.get(id as usize).filter(|&&at| at > 0).map(|&at| i64::from(at) * 1000)
    }
}
