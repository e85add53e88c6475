//! What a target would cost a night in the long run, if the pages go on as they have.
//!
//! This replays the planner's rule on a sample of the rows for many nights, at the paces that their
//! sites have had. Nothing is drawn at random: each row is modelled by its chance of being stale.

use std::array;

use serde::{Deserialize, Serialize};

use super::rates::Belief;
use super::row::{NightLength, PageModel, SiteModel};
use super::sample;
use crate::types::Time;

/// The most rows that are replayed.
const ENOUGH_ROWS: usize = 600;
/// The rows start out fresh, so the first nights are cheaper than the rest and are not counted.
const FIRST_NIGHTS: usize = 42;
const COUNTED_NIGHTS: usize = 98;

/// What one target would take each night.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Point {
    /// The share of the rows that are to be right.
    pub target: f64,
    /// The fetches in an average night.
    pub fetches: f64,
    /// The price of those fetches.
    pub price: f64,
}

#[derive(Clone)]
struct Replayed<'a> {
    row: &'a PageModel,
    /// The share of the page's changes that move its `lastmod`.
    announced: f32,
    /// The chance that `lastmod` stays the same on a night with no change.
    stands: f32,
    /// The chance that the sitemap still vouches for the page if it is unchanged, which saves a
    /// fetch.
    vouched: f32,
    /// For each of the site's past nights: each rate's hazard, and each rate's chance of a change.
    nights: &'a [(Belief, Belief)],
    /// Each rate's hazard since the page was last fetched. `changed` is the matching chance.
    hazard: Belief,
    changed: Belief,
    stale: f32,
    worth: f32,
    /// The expected number of fetches needed to make the row fresh. A sitemap can make this below
    /// 1.
    fetches: f32,
}

pub(super) struct Curve<'a> {
    pub(super) rows: &'a [PageModel],
    pub(super) sites: &'a [SiteModel],
    pub(super) night: NightLength,
    pub(super) now: Time,
    pub(super) correction: f64,
}

impl Curve<'_> {
    pub(super) fn points(&self, targets: &[f64]) -> Vec<Point> {
        let step = self.rows.len().div_ceil(ENOUGH_ROWS).max(1);
        let chosen: Vec<_> = self.rows.iter().step_by(step).collect();
        let by_site = chosen.chunk_by(|one, other| one.site() == other.site());
        let nights: Vec<_> = by_site.clone().map(|rows| self.nights_of(rows[0])).collect();
        let replayed = by_site.zip(&nights).flat_map(|(rows, nights)| {
            let site = &self.sites[rows[0].site()];
            let stands = 1.0 - site.memory.strays.chance_in(self.night.days);
            let announced = 1.0 - site.trust.share_hidden();
            rows.iter().map(move |&row| Replayed {
                row,
                announced: if row.has_moved || row.is_vouched_for() { announced } else { 0.0 },
                stands,
                vouched: 1.0,
                nights,
                hazard: Belief::default(),
                changed: Belief::default(),
                stale: 0.0,
                worth: 0.0,
                fetches: 0.0,
            })
        });
        let replayed: Vec<_> = replayed.collect();
        targets.iter().map(|&target| self.replay(replayed.clone(), target)).collect()
    }

    fn nights_of(&self, row: &PageModel) -> Vec<(Belief, Belief)> {
        let clock = &self.sites[row.site()].memory.clock;
        let nights = clock.past_nights(self.night.days, self.now).take(COUNTED_NIGHTS);
        nights.map(|night| (night.hazard(), night.changed())).collect()
    }

    fn replay(&self, mut rows: Vec<Replayed<'_>>, target: f64) -> Point {
        let pages = self.rows.len();
        if target >= 1.0 {
            let price = self.rows.iter().map(|row| f64::from(row.price)).sum();
            return Point { target, fetches: pages as f64, price };
        }
        let sampled = sample::size(pages, self.night.days) as f64 / pages.max(1) as f64;
        let (mut fetches, mut price) = (0.0, 0.0);
        for night in 0..FIRST_NIGHTS + COUNTED_NIGHTS {
            rows.iter_mut().for_each(|row| row.age(night, &self.night));
            rows.sort_by(|one, other| one.worth.total_cmp(&other.worth));
            let mut allowed = (1.0 - target) * rows.len() as f64 / self.correction;
            for row in &mut rows {
                allowed -= f64::from(row.stale);
                let is_bought = allowed <= 0.0;
                let chosen = if is_bought { f64::from(row.fetches) } else { 0.0 };
                let share = chosen + (1.0 - chosen) * sampled;
                if night >= FIRST_NIGHTS {
                    (fetches, price) = (fetches + share, price + share * f64::from(row.row.price));
                }
                if is_bought {
                    row.hazard = Belief::default();
                    row.changed = Belief::default();
                    row.vouched = 1.0;
                }
            }
        }
        let scale = pages as f64 / (rows.len().max(1) * COUNTED_NIGHTS) as f64;
        Point { target, fetches: fetches * scale, price: price * scale }
    }
}

impl Replayed<'_> {
    fn age(&mut self, night: usize, length: &NightLength) {
        let (hazard, changed) = &self.nights[night % self.nights.len()];
        self.hazard = array::from_fn(|k| self.hazard[k] + hazard[k]);
        self.changed = array::from_fn(|k| self.changed[k] + (1.0 - self.changed[k]) * changed[k]);
        let (chance, worth) = self.row.chance_and_worth(&self.hazard, &self.changed, length);
        self.vouched *= self.stands;
        self.fetches = 1.0 - (1.0 - chance) * self.announced * self.vouched;
        (self.stale, self.worth) = (chance, self.row.for_its_price(worth / self.fetches));
    }
}
