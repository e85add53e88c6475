//! One page tonight: its chance of being stale, and what a fetch of it is worth.

use std::array;
use std::ops::Range;

use xxhash_rust::xxh3::xxh3_64;

use super::clock::{self, PACES, Paces};
use super::lastmod::{Lastmod, Trust};
use super::rates::{Belief, Evidence, RATES, Span, chance, dot, from_logs, posterior};
use super::{HISTORY, SiteMemory, Watched, days};
use crate::types::Time;

/// A change announced by the sitemap or by the section is assumed to stay right for this many
/// nights.
const ANNOUNCED_LASTS: f32 = 10.0;
/// A penalty on the worth of each change, which slightly favours pages that stay right for long.
const LEANING: f32 = 0.3;
/// Free pages rank as if they cost this, which keeps them in order among themselves.
const LEAST_PRICE: f32 = 1e-6;

/// One page's state, kept small because there may be millions.
pub(super) struct PageModel {
    pub(super) id: u32,
    /// The page's site, and hashes of the first two folders of its path.
    pub(super) place: [u32; 3],
    pub(super) price: f32,
    /// The likelihood of each rate until the section has been fitted, and then each rate's
    /// probability.
    pub(super) rates: Belief,
    /// The site's days and shocks from when the page was last seen until the start of this night.
    unseen: Span,
    /// The share of this night that came after the page was last seen.
    unseen_tonight: f32,
    /// The share of the time since the page was seen for which its `lastmod` is known not to have
    /// moved.
    vouched: f32,
    pub(super) has_moved: bool,
    /// The chance that the page has changed tonight along with its section.
    pub(super) with_its_section: f32,
    pub(super) state: PageState,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum PageState {
    Open,
    /// The page failed and has waited long enough, so it is fetched whatever it is worth.
    Due,
    /// The page is being fetched, or was fetched just now.
    Fresh,
    Seen {
        has_changed: bool,
    },
    /// The page cannot be fetched tonight, and so does not count towards the target.
    Failed,
}

/// A site, and what is believed of it so far tonight.
pub(super) struct SiteModel {
    pub(super) memory: SiteMemory,
    pub(super) pages: u32,
    pub(super) moved: u32,
    pub(super) paces: Paces,
    pub(super) trust: Trust,
    /// For each rate, the hazard of tonight's stretch.
    hazard: Belief,
    shock: f32,
}

/// A row's chance of being stale, and the value of fetching it.
#[derive(Clone, Copy)]
pub(super) struct Prospect {
    /// The chance that the row is stale.
    pub(super) stale: f32,
    /// The nights of a wrong row that a fetch would save, for each unit of its price.
    pub(super) worth: f32,
    /// The share of `stale` that is due to shocks.
    by_shocks: f32,
}

impl Prospect {
    /// The chance of being stale, scaled by the samples' correction. The samples measure errors in
    /// the rates, so the part due to shocks is not scaled.
    pub(super) fn corrected(self, correction: f64) -> f64 {
        let correction = correction + (1.0 - correction) * f64::from(self.by_shocks);
        f64::from(self.stale) * correction
    }
}

impl PageModel {
    /// `night` is the time from the last run to this run. `set_back_to` is the time to which the
    /// system clock last stepped back.
    pub(super) fn new(
        page: &Watched<'_>,
        site: u32,
        memory: &SiteMemory,
        night: &Range<Time>,
        set_back_to: Option<Time>,
    ) -> Self {
        let (SiteMemory { clock, trust, .. }, now) = (memory, night.end);
        let age = |moment: Time| clock.between(moment.max(now.earlier_by(HISTORY)), now).days;
        // After the system clock has stepped back, a time in the future counts as equally far in
        // the past.
        let seen = page.last_seen.min(now.earlier_by(page.last_seen.since(now)));
        // A page first seen "in the future" counts as watched since the clock stepped back.
        let first = set_back_to.filter(|_| page.first_seen > seen).unwrap_or(page.first_seen);
        let vouched_until = match page.lastmod {
            Lastmod::Same(until) => until.clamp(seen, now),
            Lastmod::Unknown | Lastmod::Moved => seen,
        };

        let mut evidence = Evidence::default();
        evidence.add_quiet(age(first.min(seen)), age(seen), 1.0);
        evidence.add_quiet(age(seen), age(vouched_until), 1.0 - trust.share_hidden());
        let (dated, one_night) = (trust.share_announced(), days(now.since(night.start)));
        let watched = first.max(now.earlier_by(HISTORY))..=now;
        let counts =
            |&&(before, after): &&(Time, Time)| before <= after && watched.contains(&after);
        for &(before, after) in page.changes.iter().filter(counts) {
            let (from, to) = (age(before), age(after));
            evidence.add_change(
                from - dated * (from - to - one_night).max(0.0),
                to,
                clock.between(before, after).shock,
            );
        }

        let share = |part: Range<Time>, whole: Range<Time>| {
            days(part.end.since(part.start)) / days(whole.end.since(whole.start)).max(1e-9)
        };
        let path = page.url.split(['?', '#']).next().unwrap_or_default();
        let folders =
            path.trim_end_matches('/').rsplit_once('/').map_or("", |(folders, _)| folders);
        let folder =
            |depth: usize| xxh3_64(folders.split('/').nth(2 + depth).unwrap_or("").as_bytes());
        Self {
            id: page.id,
            place: if page.is_missing {
                [site, 0, 0]
            } else {
                [site, folder(1) as u32, folder(2) as u32]
            },
            price: page.price,
            rates: evidence.likelihood(),
            unseen: clock.between(seen, night.start),
            unseen_tonight: share(seen.max(night.start)..now, night.clone()),
            vouched: share(seen..vouched_until, seen..now),
            has_moved: page.lastmod == Lastmod::Moved,
            with_its_section: 0.0,
            state: PageState::Open,
        }
    }

    pub(super) fn site(&self) -> usize {
        self.place[0] as usize
    }

    pub(super) fn is_vouched_for(&self) -> bool {
        self.vouched > 0.5
    }

    pub(super) fn prospect(&self, site: &SiteModel, night: &NightLength) -> Prospect {
        let before = self.unseen.hazard();
        let hazard: Belief = array::from_fn(|k| before[k] + site.hazard[k] * self.unseen_tonight);
        let changed = hazard.map(chance);
        let shocked = chance(self.unseen.shock + site.shock * self.unseen_tonight);
        let (chance, worth) = self.chance_and_worth(&hazard, &changed, night);
        let stale = self.told_by_its_sitemap(chance, site);
        let is_announced = self.has_moved && site.trust.believes_moves(site.share_moved());
        let worth = worth * stale / chance.max(1e-12)
            + if is_announced { (stale - chance) * ANNOUNCED_LASTS } else { 0.0 };
        let by_shocks = (shocked / chance.max(1e-12)).min(1.0);
        let more = (1.0 - stale) * self.with_its_section * self.unseen_tonight;
        Prospect {
            stale: stale + more,
            worth: self.for_its_price(worth + more * ANNOUNCED_LASTS),
            by_shocks: (stale * by_shocks + more) / (stale + more).max(1e-12),
        }
    }

    pub(super) fn for_its_price(&self, worth: f32) -> f32 {
        worth / self.price.max(LEAST_PRICE)
    }

    /// The page's chance of being stale and the worth of a fetch, given each rate's hazard and
    /// chance of a change since the page was seen.
    ///
    /// The worth is the page's Whittle index: a fetch now is set against one a night later, so a page
    /// that will soon change again is worth little, however surely it is stale.
    pub(super) fn chance_and_worth(
        &self,
        hazard: &Belief,
        changed: &Belief,
        night: &NightLength,
    ) -> (f32, f32) {
        let (mut chance, mut worth) = (0.0, 0.0);
        for (k, belief) in self.rates.into_iter().enumerate() {
            let nights = hazard[k] / (RATES[k] * night.days);
            let index = changed[k] * night.lifetimes[k] - nights * (1.0 - changed[k]);
            (chance, worth) =
                (chance + belief * changed[k], worth + belief * (index - LEANING * changed[k]));
        }
        (chance, worth)
    }

    /// The page's chance of having changed, ignoring its sitemap, at each pace that tonight may
    /// have had.
    fn chances(&self, night: &NightLength) -> Paces {
        let before = self.unseen.changed();
        let still_right: Belief = array::from_fn(|k| self.rates[k] * (1.0 - before[k]));
        let before = dot(&self.rates, &before);
        night.changed.map(|changed| before + self.unseen_tonight * dot(&still_right, &changed))
    }

    fn told_by_its_sitemap(&self, chance: f32, site: &SiteModel) -> f32 {
        if self.has_moved {
            let odds = site.trust.odds_if_moved(site.share_moved());
            return odds * chance / (1.0 + (odds - 1.0) * chance);
        }
        chance * (1.0 - self.vouched * (1.0 - site.trust.share_hidden()))
    }
}

/// The time from the last run to this one, which is also the guess for the time to the next.
pub(super) struct NightLength {
    pub(super) days: f32,
    /// For each rate, how many nights a fetched page stays right.
    lifetimes: Belief,
    /// For each pace, each rate's chance of a change within the night.
    changed: [Belief; PACES.len()],
}

impl NightLength {
    pub(super) fn new(days: f32) -> Self {
        let changed = |(pace, shock): (f32, f32)| Span { days: pace * days, shock }.changed();
        Self { days, lifetimes: changed((1.0, 0.0)).map(f32::recip), changed: PACES.map(changed) }
    }
}

impl SiteModel {
    /// This many fetches show a site's pace well enough, and more would only cost time.
    const ENOUGH_LOOKS: usize = 2000;

    pub(super) fn new(memory: SiteMemory) -> Self {
        let (paces, trust, hazard) = (Paces::default(), memory.trust, Belief::default());
        Self { memory, pages: 0, moved: 0, paces, trust, hazard, shock: 0.0 }
    }

    pub(super) fn share_moved(&self) -> f32 {
        self.moved as f32 / self.pages.max(1) as f32
    }

    /// Estimates the site's pace tonight, and its sitemap's trust, from the rows fetched so far.
    pub(super) fn learn(&mut self, rows: &[PageModel], night: &NightLength, now: Time) {
        let looks = rows.iter().filter_map(|row| match row.state {
            PageState::Seen { has_changed } => Some((row, has_changed)),
            _ => None,
        });
        let step = looks.clone().count().div_ceil(Self::ENOUGH_LOOKS).max(1);
        let looks: Vec<_> = looks
            .step_by(step)
            .map(|(row, has_changed)| (row, has_changed, row.chances(night)))
            .collect();
        let expected = self.memory.clock.expected(now);

        // Blame a surprise on the sitemap first, and only the remainder on the pace.
        let mut tonight = Trust::default();
        for (row, has_changed, chances) in &looks {
            let chance = dot(chances, &expected);
            if row.has_moved {
                tonight.add_moved(chance, *has_changed);
            } else if row.is_vouched_for() {
                tonight.add_same(chance, *has_changed);
            }
        }
        self.trust = self.memory.trust.and(tonight, self.share_moved());

        let mut log_likelihood = Paces::default();
        for (row, has_changed, chances) in &looks {
            for (sum, &chance) in log_likelihood.iter_mut().zip(chances) {
                let stale = row.told_by_its_sitemap(chance, self);
                *sum += if *has_changed { stale } else { 1.0 - stale }.max(1e-6).ln();
            }
        }
        self.paces = posterior(&expected, &from_logs(log_likelihood));
        (_, self.shock) = clock::typical(&self.paces);
        self.hazard = array::from_fn(|k| {
            let changed = dot(&self.paces, &night.changed.map(|changed| changed[k]));
            -(-changed.min(0.999_999)).ln_1p()
        });
    }
}
