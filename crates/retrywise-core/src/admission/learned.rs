//! How well each route has worked for one host. `route` reads it, and makes the choice.

use serde::{Deserialize, Serialize};

use super::{BadPages, is_default};

/// The newest result has at least this weight, so a change in a host's defences is soon noticed.
const LEAST_WEIGHT: f32 = 0.25;
/// The weight of the starting guess that a route works, as a fraction of one result. With more
/// weight, a host with few URLs would pay again for the middle tiers that have failed it.
const GUESS_WEIGHT: f32 = 0.2;
/// The most sections of one host that are tracked. The least recently used is dropped first.
const SECTIONS: usize = 12;
/// A route's share of a host's pages is averaged over about this many recent pages.
const RECENT_PAGES: f32 = 64.0;
/// The most routes tracked, so that renamed or removed routes do not pile up.
const ROUTES: usize = 64;

/// The sections of a host that a fetch is in, the narrower first.
pub(crate) type Sections = [Option<u32>; 2];

/// What is known of one host's routes: for the whole host, and for its latest sections.
///
/// Jobs and fleets store it, so a new field needs a default.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Learned {
    whole: Vec<RouteRecord>,
    sections: Vec<(u32, Vec<RouteRecord>)>,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) bad_pages: BadPages,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct RouteRecord {
    /// A hash of the route's name.
    route: u32,
    /// The share of recent fetches on this route that got their page.
    pub(crate) success: f32,
    /// How many results `success` rests on, counting the starting guess.
    results: u8,
    /// Whether the route's last failure was charged.
    pub(crate) bills_failures: bool,
    /// How often the route has been skipped since it last failed or was tried.
    pub(crate) passed_over: u16,
    /// The route's share of the host's recent pages. Only the whole-host records keep this.
    #[serde(default, skip_serializing_if = "is_default")]
    share: f32,
}

impl RouteRecord {
    fn new(route: u32) -> Self {
        Self { route, success: 1.0, results: 1, bills_failures: false, passed_over: 0, share: 0.0 }
    }

    pub(crate) fn worked(&mut self) {
        self.add(1.0);
        // If one success is not enough for the route to be chosen, retest it at once.
        self.passed_over = u16::MAX;
    }

    pub(crate) fn failed(&mut self, was_billed: bool) {
        self.add(0.0);
        (self.bills_failures, self.passed_over) = (was_billed, 0);
    }

    fn add(&mut self, result: f32) {
        let weight = (f32::from(self.results) + GUESS_WEIGHT).recip().max(LEAST_WEIGHT);
        self.success += (result - self.success) * weight;
        self.results = self.results.saturating_add(1);
    }
}

impl Learned {
    /// The route's record in the first of these sections that has records, or else for the whole
    /// host.
    pub(crate) fn get(&self, sections: Sections, route: u32) -> RouteRecord {
        let found = self.records(sections).iter().find(|record| record.route == route);
        found.copied().unwrap_or(RouteRecord::new(route))
    }

    /// The route's share of the host's recent pages.
    pub(crate) fn share(&self, route: u32) -> f32 {
        let all: f32 = self.whole.iter().map(|record| record.share).sum();
        self.get([None; 2], route).share / all.max(f32::MIN_POSITIVE)
    }

    pub(crate) fn add_page(&mut self, route: u32) {
        self.whole.iter_mut().for_each(|record| record.share *= 1.0 - RECENT_PAGES.recip());
        entry(&mut self.whole, route).share += RECENT_PAGES.recip();
    }

    /// Changes a route's record for the whole host, and for each of these sections.
    pub(crate) fn update(
        &mut self,
        sections: Sections,
        route: u32,
        change: impl Fn(&mut RouteRecord),
    ) {
        for section in sections.into_iter().flatten() {
            let at = self.sections.iter().position(|(known, _)| *known == section);
            let mut records = match at {
                Some(at) => self.sections.remove(at).1,
                None => self.records([sections[1], None]).to_vec(),
            };
            change(entry(&mut records, route));
            self.sections.truncate(SECTIONS - 1);
            insert_first(&mut self.sections, (section, records));
        }
        change(entry(&mut self.whole, route));
    }

    fn records(&self, sections: Sections) -> &[RouteRecord] {
        let own = |section| self.sections.iter().find(|(known, _)| *known == section);
        sections.into_iter().flatten().find_map(own).map_or(&self.whole, |(_, records)| records)
    }
}

/// Inserts without leaving spare capacity: there may be 100,000 hosts, and most have one section
/// and one route.
fn insert_first<T>(list: &mut Vec<T>, item: T) {
    list.reserve_exact(1);
    list.insert(0, item);
}

fn entry(records: &mut Vec<RouteRecord>, route: u32) -> &mut RouteRecord {
    let at = records.iter().position(|record| record.route == route).unwrap_or_else(|| {
        records.truncate(ROUTES - 1);
        insert_first(records, RouteRecord::new(route));
        0
    });
    &mut records[at]
}
