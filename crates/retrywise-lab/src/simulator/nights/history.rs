//! What really happened to some pages, night by night.

use std::collections::HashMap;
use std::hash::Hash;

use crate::simulator::setup::{MAX_PAGE_NIGHTS, SetupError, check_count};

pub(super) const MAX_PAGES: u32 = 1_000_000;
const MAX_NIGHTS: u32 = 3650;

/// Some pages, and the nights on which they changed. Night 0 is the table's first fetch.
#[derive(Clone, Debug)]
pub struct History {
    /// In the order of their first nights.
    pub(super) pages: Vec<Page>,
    /// For each night, the pages that changed before its run.
    pub(super) changes: Vec<Vec<Change>>,
    /// What the sitemaps cost each night.
    pub(super) sitemap_credits: u64,
}

#[derive(Clone, Debug)]
pub(super) struct Page {
    pub(super) url: String,
    pub(super) host: String,
    pub(super) credits: u64,
    /// The night on which it joins the table, at version 0.
    pub(super) first_night: u32,
    pub(super) sitemap: Sitemap,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Change {
    pub(super) page: usize,
    /// A page that returns to an earlier version makes an old row right again.
    pub(super) version: u32,
}

/// What a sitemap says of a page's last change.
#[derive(Clone, Copy, Debug)]
pub(super) enum Sitemap {
    Silent,
    Honest,
    /// Honest until this night, and then never moves.
    FrozenFrom(u32),
    /// Honest until this night, and then always says today.
    TodayFrom(u32),
}

impl History {
    /// With no page yet, if this many pages and nights are within the limits.
    pub(super) fn empty(pages: u32, nights: u32) -> Result<Self, SetupError> {
        check_count("pages", pages, MAX_PAGES)?;
        check_count("nights", nights, MAX_NIGHTS)?;
        let page_nights = u64::from(pages) * u64::from(nights);
        if page_nights > MAX_PAGE_NIGHTS {
            return Err(SetupError::TooManyNights(page_nights));
        }
        let changes = vec![Vec::new(); nights as usize + 1];
        Ok(Self { pages: Vec::new(), changes, sitemap_credits: 0 })
    }

    /// Adds a page, with what it showed on some nights in their order, from its first night on.
    pub(super) fn add<T: Eq + Hash>(&mut self, page: Page, shown: impl Iterator<Item = (u32, T)>) {
        let (mut versions, mut current) = (HashMap::new(), 0);
        for (night, content) in shown {
            let unused = versions.len() as u32;
            let version = *versions.entry(content).or_insert(unused);
            if std::mem::replace(&mut current, version) != version {
                self.changes[night as usize].push(Change { page: self.pages.len(), version });
            }
        }
        self.pages.push(page);
    }

    /// How many pages it has.
    pub fn pages(&self) -> u32 {
        self.pages.len() as u32
    }

    /// How many nights follow the first fetch.
    pub fn nights(&self) -> u32 {
        self.changes.len() as u32 - 1
    }

    /// How many pages change in a night, on average.
    pub fn changes_a_night(&self) -> f64 {
        self.changes.iter().map(Vec::len).sum::<usize>() as f64 / f64::from(self.nights())
    }
}

impl Page {
    /// One that costs a credit, is there from the start and is in no sitemap.
    pub(super) fn new(url: String) -> Self {
        let host = url.split('/').nth(2).unwrap_or_default().to_ascii_lowercase();
        Self { url, host, credits: 1, first_night: 0, sitemap: Sitemap::Silent }
    }
}

impl Sitemap {
    /// Whether it gives the page a new `lastmod` on this night.
    pub(super) fn moves(self, night: u32, has_changed: bool) -> bool {
        match self {
            Self::Silent => false,
            Self::Honest => has_changed,
            Self::FrozenFrom(first) => has_changed && night < first,
            Self::TodayFrom(first) => has_changed || night >= first,
        }
    }
}
