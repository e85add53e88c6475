//! Learns, for each kind of bad page on one host, whether climbing to a dearer route helps.
//!
//! A dearer route can get past a block, but cannot put a price on a sold-out product. So each kind
//! has a trust score. A rescue (a climb that gets a good page) raises it, and a vain climb lowers
//! it. At zero, fetches stop climbing from that kind.
//!
//! A kind is a route, the check that failed and the page's shape. Pages that repeat one title, such
//! as a wall or "no longer sold", are a kind of their own. The others share an untitled kind.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::is_default;
use crate::types::{Product, Shape, Time};

/// The trust that a kind starts with, if a user's check found it.
const FIRST_TRUST: u8 = 3;
/// The trust that a kind starts with, if a built-in check found a known block or shell.
const FIRST_TRUST_IF_KNOWN: u8 = 6;
/// One rescue pays for this many vain climbs.
const RESCUE: u8 = 6;
const MOST_TRUST: u8 = 24;
/// A kind that has stopped climbing is tested again after this many of its pages.
const RETEST_AFTER_PAGES: u16 = 100;
/// `RETEST_AFTER_PAGES` doubles with each vain test, up to this many times.
const MOST_DOUBLINGS: u8 = 4;
/// This many bad pages in a row also earn one test, as the site may have begun to need a browser.
const RETEST_AFTER_STREAK: u8 = 5;
/// A known block is also tested again after this long, as a vendor may soon get past it.
const RETEST_KNOWN_AFTER: Duration = Duration::from_secs(60);
/// A kind is rare if its host has given this many good pages for each page of the kind.
const RARE: u32 = 4;
/// After this many bad pages in a row, a new fetch would most likely buy another bad page.
const FAILING: u8 = 3;
const MOST_KINDS: usize = 12;

/// A bad page that a fetch has paid for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct BadPage {
    /// A hash of the route's name.
    pub(crate) route: u32,
    /// A hash of the name of the check that the page failed.
    pub(crate) rule: u32,
    /// A built-in check found the page to be a known block, a shell or the like.
    pub(crate) is_known: bool,
    pub(crate) shape: Shape,
}

impl BadPage {
    /// The hash of the page's title, if the title may define a kind.
    fn title(&self) -> Option<u32> {
        self.shape.title.filter(|_| !(self.is_known || self.shape.product.is_some()))
    }

    /// Whether two routes have brought the same bad page.
    pub(crate) fn is_the_same_as(&self, other: &Self) -> bool {
        (self.rule, self.shape.title, self.shape.product)
            == (other.rule, other.shape.title, other.shape.product)
    }
}

/// What a fetch should do about its bad page.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Advice {
    /// Take the next route: climbs rescue this kind.
    Climb,
    /// Climb as the kind's single test, while other fetches wait. With `leaps`, a rescue is so
    /// unlikely that it is cheaper to skip to the dearest tier than to buy each tier on the way.
    Test { leaps: bool },
    /// Wait for another fetch's test, which began at `since`.
    Wait { since: Time },
    /// End with the bad page.
    Stay,
}

/// What came of a climb.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum ClimbResult {
    /// The climb got past the bad page.
    Rescued { leapt: bool },
    /// The dearest route brought the very same page.
    SamePage,
    /// The climb ended in another bad page, or in the site's refusals.
    Failed,
    /// The climb shows nothing: transient failures, the cap or the caller ended it.
    Nothing,
}

/// One host's kinds of bad page, most recently seen first.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct BadPages {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    kinds: Vec<BadPageKind>,
    /// How many good pages the host has given.
    pages: u32,
    /// The usual size of the host's good pages.
    page_size: u32,
    #[serde(skip_serializing_if = "is_default")]
    bad_in_a_row: u8,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct BadPageKind {
    route: u32,
    rule: u32,
    title: Option<u32>,
    product: Option<Product>,
    size: u32,
    seen: u32,
    trust: u8,
    rescue: Rescue,
    /// How many pages of this kind have come since the last climb.
    stayed: u16,
    /// How many vain tests there have been since the kind lost all trust.
    retests: u8,
    last_failed: Time,
    #[serde(skip_serializing_if = "is_default")]
    test: Option<ClimbTest>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Rescue {
    #[default]
    Never,
    /// The dearest tier works, and the tiers between have not been tried.
    ByALeap,
    StepByStep,
}

/// The one climb that a kind's other fetches wait for.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct ClimbTest {
    since: Time,
    /// After this time the testing fetch is assumed to have been abandoned.
    until: Time,
}

impl BadPages {
    pub(crate) fn add_page(&mut self, shape: Shape) {
        self.pages = self.pages.saturating_add(1);
        let weight = self.pages.min(8);
        self.page_size = self.page_size - self.page_size / weight + shape.size / weight;
        self.bad_in_a_row = 0;
    }

    /// Counts a fetch whose first answer was a bad page.
    pub(crate) fn add_to_streak(&mut self) {
        self.bad_in_a_row = self.bad_in_a_row.saturating_add(1);
    }

    /// Counts a bad page. A new kind starts with no trust if climbing from the same kind on one of
    /// the `cheaper` routes has proved vain.
    pub(crate) fn add(&mut self, page: &BadPage, cheaper: &[u32]) {
        self.count(page, None, cheaper);
        if page.title().is_some() {
            self.count(page, page.title(), cheaper);
            // This title's first page was credited to the untitled kind, so take that credit back.
            let own = self.kinds[0];
            if own.seen == 2
                && own.rescue != Rescue::Never
                && let Some(untitled) = self.find_mut(page, None)
                && untitled.trust <= FIRST_TRUST + RESCUE
            {
                (untitled.trust, untitled.rescue) = (FIRST_TRUST, Rescue::Never);
            }
        }
    }

    /// Decides whether to climb from this page. `forces_climb` tests even a kind that has stopped
    /// climbing, unless the page is plainly sold out.
    pub(crate) fn advise(&mut self, page: &BadPage, forces_climb: bool, now: Time) -> Advice {
        let (looks_good, streak) = (self.looks_good(page), self.bad_in_a_row);
        let Some(kind) = self.find_mut(page, self.deciding_title(page)) else {
            return Advice::Climb;
        };
        let test = kind.test.filter(|test| now < test.until);
        if kind.rescue == Rescue::StepByStep && kind.trust > FIRST_TRUST {
            Advice::Climb
        } else if kind.trust == 0 && !kind.is_due(page, forces_climb, streak, now) {
            kind.stayed = kind.stayed.saturating_add(1);
            Advice::Stay
        } else if let Some(ClimbTest { since, .. }) = test {
            Advice::Wait { since }
        } else {
            let is_unlikely = looks_good || kind.trust < FIRST_TRUST;
            Advice::Test { leaps: is_unlikely && !page.is_known && kind.rescue == Rescue::Never }
        }
    }

    /// Makes the fetches that get this kind of page wait for a test, until `until` at the latest.
    pub(crate) fn extend_climb_test(&mut self, page: &BadPage, until: Time, now: Time) {
        self.change_its_kinds(page, |kind| {
            let since = kind.test.filter(|test| now < test.until).map_or(now, |test| test.since);
            kind.test = Some(ClimbTest { since, until });
        });
    }

    pub(crate) fn end_test(&mut self, page: &BadPage) {
        for title in [None, page.title()] {
            if let Some(kind) = self.find_mut(page, title) {
                kind.test = None;
            }
        }
    }

    /// Records the result of a climb from this page.
    pub(crate) fn learn(&mut self, page: &BadPage, finding: ClimbResult, now: Time) {
        let (pages, looks_good) = (self.pages, self.looks_good(page));
        self.change_its_kinds(page, |kind| match finding {
            ClimbResult::Rescued { leapt } => kind.rescued(leapt),
            ClimbResult::SamePage => kind.failed(kind.doubt(page, looks_good, pages), now),
            ClimbResult::Failed => kind.failed(1, now),
            ClimbResult::Nothing => {}
        });
    }

    /// Whether the page is as full as the host's good ones.
    pub(crate) fn looks_good(&self, page: &BadPage) -> bool {
        page.shape.looks_like_pages_of(self.page_size)
    }

    /// When the test began that a new fetch should wait for, because the host is failing.
    pub(crate) fn awaited_test(&self, now: Time) -> Option<Time> {
        let tests = self.kinds.iter().filter_map(|kind| kind.test).filter(|test| now < test.until);
        tests.map(|test| test.since).min().filter(|_| self.bad_in_a_row >= FAILING)
    }

    /// Whether the host is giving bad pages that no dearer route rescues.
    pub(crate) fn is_failing_on_every_route(&self) -> bool {
        let latest = self.kinds.iter().find(|kind| kind.title.is_none() || kind.seen > 1);
        self.bad_in_a_row >= FAILING && latest.is_some_and(|kind| kind.trust == 0)
    }

    /// Drops the running tests and the streak, which must not be stored for a later run.
    pub(crate) fn clear_transient_state(&mut self) {
        self.kinds.iter_mut().for_each(|kind| kind.test = None);
        self.bad_in_a_row = 0;
    }

    fn count(&mut self, page: &BadPage, title: Option<u32>, cheaper: &[u32]) {
        let mut kind = match self.kinds.iter().position(|kind| kind.has(page, title)) {
            Some(at) => self.kinds.remove(at),
            None => {
                let below = cheaper.iter().map(|&route| BadPage { route, ..*page });
                let vain = below.filter_map(|page| self.find(&page, title));
                BadPageKind::new(page, title, vain.into_iter().find(|kind| kind.trust == 0))
            }
        };
        kind.seen = kind.seen.saturating_add(1);
        if self.kinds.len() >= MOST_KINDS {
            // Most titles never come again.
            let one_off =
                self.kinds.iter().rposition(|kind| kind.title.is_some() && kind.seen == 1);
            self.kinds.remove(one_off.unwrap_or(MOST_KINDS - 1));
        }
        self.kinds.insert(0, kind);
    }

    /// The page's title, if it has come at least twice and so defines the page's kind.
    fn deciding_title(&self, page: &BadPage) -> Option<u32> {
        page.title().filter(|_| self.find(page, page.title()).is_some_and(|kind| kind.seen > 1))
    }

    /// Changes the kind that decides for this page, and the kind of the page's title.
    fn change_its_kinds(&mut self, page: &BadPage, change: impl Fn(&mut BadPageKind)) {
        let titles = [self.deciding_title(page), page.title()];
        let is_its_own =
            |kind: &&mut BadPageKind| titles.iter().any(|&title| kind.has(page, title));
        self.kinds.iter_mut().filter(is_its_own).for_each(change);
    }

    fn find(&self, page: &BadPage, title: Option<u32>) -> Option<&BadPageKind> {
        self.kinds.iter().find(|kind| kind.has(page, title))
    }

    fn find_mut(&mut self, page: &BadPage, title: Option<u32>) -> Option<&mut BadPageKind> {
        self.kinds.iter_mut().find(|kind| kind.has(page, title))
    }
}

impl BadPageKind {
    /// `vain` is the same kind on a cheaper route, if that has stopped climbing.
    fn new(page: &BadPage, title: Option<u32>, vain: Option<&Self>) -> Self {
        let BadPage { route, rule, is_known, shape: Shape { size, product, .. } } = *page;
        let first_trust = if is_known { FIRST_TRUST_IF_KNOWN } else { FIRST_TRUST };
        let (trust, last_failed) =
            vain.map_or((first_trust, Time::default()), |vain| (0, vain.last_failed));
        Self { route, rule, title, product, size, trust, last_failed, ..Self::default() }
    }

    fn has(&self, page: &BadPage, title: Option<u32>) -> bool {
        let Shape { size, product, .. } = page.shape;
        let has_its_size = size / 2 <= self.size && self.size / 2 <= size;
        (self.route, self.rule, self.title) == (page.route, page.rule, title)
            && (page.is_known || self.product == product && (product.is_some() || has_its_size))
    }

    fn is_due(&self, page: &BadPage, forces_climb: bool, streak: u8, now: Time) -> bool {
        let is_a_new_streak = self.retests == 0 && self.stayed > 0 && streak >= RETEST_AFTER_STREAK;
        self.stayed >= RETEST_AFTER_PAGES << self.retests
            || (forces_climb || is_a_new_streak) && !page.shape.is_sold_out()
            || page.is_known && now.since(self.last_failed) >= RETEST_KNOWN_AFTER
    }

    /// The trust that the kind loses when the dearest route brings this same page.
    fn doubt(&self, page: &BadPage, looks_good: bool, good_pages: u32) -> u8 {
        // A common kind may be a mixture, say of sold-out products and prices that need a browser.
        let may_be_mixed = self.seen.saturating_mul(RARE) > good_pages && !page.shape.is_sold_out();
        // One titled page says little about the other titles that share the untitled kind.
        let speaks_for_all = self.title == page.title();
        if page.is_known || self.rescue != Rescue::Never || may_be_mixed {
            1
        } else if looks_good && speaks_for_all {
            FIRST_TRUST
        } else {
            FIRST_TRUST - 1
        }
    }

    fn rescued(&mut self, leapt: bool) {
        self.trust = (self.trust.max(FIRST_TRUST) + RESCUE).min(MOST_TRUST);
        (self.stayed, self.retests) = (0, 0);
        if self.rescue != Rescue::StepByStep {
            self.rescue = if leapt { Rescue::ByALeap } else { Rescue::StepByStep };
        }
    }

    fn failed(&mut self, doubt: u8, now: Time) {
        if self.trust == 0 && self.stayed > 0 {
            self.retests = (self.retests + 1).min(MOST_DOUBLINGS);
        }
        (self.trust, self.stayed, self.last_failed) = (self.trust.saturating_sub(doubt), 0, now);
    }
}
