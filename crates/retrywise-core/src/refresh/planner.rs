//! Plans a night's fetches in batches, called waves. Each wave is chosen with what the earlier
//! waves have shown, so a quiet day costs little, and a day on which a whole site changes is
//! noticed at once.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

use hashbrown::HashMap;

use super::curve::{Curve, Point};
use super::rates::{self, Belief};
use super::row::{NightLength, PageModel, PageState, Prospect, SiteModel};
use super::sample::OF_THE_BUDGET;
use super::{Freshness, LastNight, Memory, SiteMemory, Watched, days, section};
use crate::types::Time;

const HOUR: Duration = Duration::from_secs(3600);
/// A page seen this recently is not bought again, and a target met this recently still counts as
/// met.
const JUST_NOW: Duration = Duration::from_secs(30 * 60);
/// After a paid failure, a page waits as long as it has been failing, clamped to this range.
const AFTER_A_FAILURE: Range<Duration> = HOUR.saturating_mul(20)..HOUR.saturating_mul(7 * 24 - 4);
/// A wave is as large as all before it together, and at least this large.
const SMALLEST_WAVE: usize = 20;
/// A site's clock is stored only if the site has this many pages. The bar rises in a large table,
/// so that at most `MOST_CLOCKS` are stored.
const LEAST_FOR_A_CLOCK: u32 = 20;
const MOST_CLOCKS: usize = 2000;

/// Plans one night. A driver:
///
/// 1. [`add`](Self::add)s every page that has had an answer;
/// 2. fetches each [wave](Self::next_wave), and says what it [`saw`](Self::saw), until one is empty;
/// 3. reads the table's [`freshness`](Self::freshness), and keeps the [`memory`](Self::memory).
pub struct Planner {
    target: f64,
    /// From the start of the last run to the start of this one.
    night: Range<Time>,
    length: NightLength,
    now: Time,
    memory: Memory,
    hosts: BTreeMap<String, u32>,
    sites: Vec<SiteModel>,
    /// The pages. Once `is_fitted`, they are sorted by site and section.
    rows: Vec<PageModel>,
    is_fitted: bool,
    /// For each page that is being fetched, its id and its index in `rows`.
    out: HashMap<u32, u32>,
    /// The indexes of tonight's random sample. None until the first wave.
    sample: Option<Vec<usize>>,
    bought: usize,
}

/// What the fetch of one page has shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Observation {
    /// The site gave the page, or said that it is missing.
    Fetched {
        /// Whether the page's row differs from what it was.
        has_changed: bool,
    },
    /// The page could not be fetched.
    Failed,
}

/// A row that may be fetched, with the figures that rank it.
struct RankedRow {
    at: u32,
    stale: f32,
    worth: f32,
}

impl Planner {
    /// A planner for a run that started at `began`, and must leave the share `target` of the pages
    /// right. Pages fetched between `began` and `now` count as fresh.
    pub fn new(target: f64, mut memory: Memory, began: Time, now: Time) -> Self {
        if memory.last_night.is_some_and(|night| night.began > began + JUST_NOW) {
            memory.set_back_to = Some(began);
        }
        let last = memory.last_night.map(|night| night.began).filter(|&last| last < began);
        let night =
            last.unwrap_or(began.earlier_by(24 * HOUR)).min(began.earlier_by(JUST_NOW))..began;
        Self {
            target,
            length: NightLength::new(days(night.end.since(night.start).max(JUST_NOW))),
            night,
            now,
            memory,
            hosts: BTreeMap::new(),
            sites: Vec::new(),
            rows: Vec::new(),
            is_fitted: false,
            out: HashMap::new(),
            sample: None,
            bought: 0,
        }
    }

    /// Adds a page. Add every page before asking for the first wave.
    pub fn add(&mut self, page: &Watched<'_>) {
        let site = self.hosts.get(page.host).copied().unwrap_or_else(|| {
            let mut memory = self.memory.sites.remove(page.host).unwrap_or_default();
            memory.clock.keep_up_to(self.night.end);
            self.hosts.insert(page.host.to_owned(), self.sites.len() as u32);
            self.sites.push(SiteModel::new(memory));
            self.sites.len() as u32 - 1
        });
        let memory = &self.sites[site as usize].memory;
        let mut row = PageModel::new(page, site, memory, &self.night, self.memory.set_back_to);
        let has_rested = |(first, failed): (Time, Time)| {
            let Range { start, end } = AFTER_A_FAILURE;
            let rest = failed.since(first).clamp(start, end);
            self.night.end.since(failed).max(failed.since(self.now)) >= rest
        };
        row.state = match page.failed {
            Some(failed) if has_rested(failed) => PageState::Due,
            Some(_) => PageState::Failed,
            None if self.is_just_now(page.last_seen) => PageState::Fresh,
            None => PageState::Open,
        };
        self.sites[site as usize].pages += 1;
        self.sites[site as usize].moved += u32::from(row.has_moved);
        self.rows.push(row);
    }

    /// The ids of the pages to fetch next, the most worthwhile first, whose prices come to no more
    /// than `budget`. The night is over when there are none, and none is still being fetched.
    pub fn next_wave(&mut self, budget: f64) -> Vec<u32> {
        self.learn();
        let mut left = budget - self.out.values().map(|&at| self.price(at as usize)).sum::<f64>();
        let mut wave = Vec::new();
        if self.sample.is_none() {
            let days = self.length.days;
            let sample = match self.was_met_just_now() {
                true => Vec::new(),
                false => self.memory.samples.draw(&self.rows, days, left),
            };
            for &at in &sample {
                self.rows[at].state = PageState::Fresh;
                left -= self.price(at);
            }
            // Pages that keep failing get only part of the budget here. The others are fetched
            // last.
            let mut share = OF_THE_BUDGET * left;
            let due = self.due().filter(|&at| self.try_spend(at, &mut share));
            wave.extend(sample.iter().copied().chain(due));
            self.sample = Some(sample);
        }
        if wave.is_empty() {
            let wanted = self.wanted().into_iter().chain(self.due());
            let wanted = wanted.filter(|&at| self.try_spend(at, &mut left));
            wave.extend(wanted.take(self.bought.max(SMALLEST_WAVE)));
        }
        self.bought += wave.len();
        for &at in &wave {
            self.rows[at].state = PageState::Fresh;
            self.out.insert(self.rows[at].id, at as u32);
        }
        wave.into_iter().map(|at| self.rows[at].id).collect()
    }

    /// Records what the fetch of one page of a wave has shown.
    pub fn saw(&mut self, id: u32, observation: Observation) {
        if let Some(at) = self.out.remove(&id) {
            self.rows[at as usize].state = match observation {
                Observation::Fetched { has_changed } => PageState::Seen { has_changed },
                Observation::Failed => PageState::Failed,
            };
        }
    }

    /// Whether a page of a wave is in a section that has changed tonight, unlike the rest of its
    /// site. A change in such a page says nothing about its host.
    pub fn has_its_section_changed(&self, id: u32) -> bool {
        self.out.get(&id).is_some_and(|&at| self.rows[at as usize].with_its_section > 0.5)
    }

    /// Takes back the pages that were handed out but never fetched, as when a run is stopped.
    pub fn recall(&mut self) {
        self.out.drain().for_each(|(_, at)| self.rows[at as usize].state = PageState::Open);
    }

    /// How right the table is now. The pages that could not be had count too.
    pub fn freshness(&mut self) -> Freshness {
        self.learn();
        let unseen = self
            .rows
            .iter()
            .filter(|row| !matches!(row.state, PageState::Fresh | PageState::Seen { .. }));
        let correction = self.memory.samples.correction();
        let stale: f64 = unseen.map(|row| self.prospect(row).corrected(correction)).sum();
        let wanted = self.wanted();
        Freshness {
            pages: self.rows.len() as u64,
            share: (1.0 - stale / self.rows.len().max(1) as f64).max(0.0),
            fetches_to_target: wanted.len() as u64,
            price_to_target: wanted.into_iter().map(|at| self.price(at)).sum(),
        }
    }

    /// What each of these targets would cost a night in the long run, with runs as far apart as the
    /// last two, or a day apart if those were close together.
    pub fn curve(&mut self, targets: &[f64]) -> Vec<Point> {
        self.learn();
        let night = NightLength::new(
            Some(self.length.days).filter(|&own| own >= days(HOUR)).unwrap_or(1.0),
        );
        let (rows, sites, correction) = (&self.rows, &self.sites, self.memory.samples.correction());
        Curve { rows, sites, night, now: self.night.start, correction }.points(targets)
    }

    /// The state to store for the next night's planner, given when this run `ended`.
    pub fn memory(mut self, ended: Time) -> Memory {
        self.learn();
        let (is_a_repeat, met) =
            (self.was_met_just_now(), self.wanted().is_empty().then_some(self.target));
        if !is_a_repeat {
            self.check_against_the_sample();
            self.learn();
            self.memory.last_night = Some(LastNight { began: self.night.end, ended, met });
            for rows in self.rows.chunk_by(|one, other| one.site() == other.site()) {
                if rows.iter().any(|row| row.has_moved || row.is_vouched_for()) {
                    self.sites[rows[0].site()].memory.strays.add_night(rows, self.length.days);
                }
            }
        }
        let least = LEAST_FOR_A_CLOCK.max((self.rows.len() / MOST_CLOCKS) as u32);
        // Hosts that have left the table are forgotten.
        self.memory.sites.clear();
        for (host, site) in self.hosts {
            let SiteModel { memory, paces, trust, pages, .. } = &mut self.sites[site as usize];
            if !is_a_repeat {
                memory.trust = *trust;
                if *pages >= least {
                    memory.clock.add_night(self.night.start, self.night.end, paces);
                }
            }
            if *memory != SiteMemory::default() {
                self.memory.sites.insert(host, std::mem::take(memory));
            }
        }
        self.memory
    }

    /// Brings the beliefs up to date with what has been seen.
    fn learn(&mut self) {
        if !std::mem::replace(&mut self.is_fitted, true) {
            self.rows.sort_unstable_by_key(|row| (row.place, row.id));
            fit_section(&mut self.rows, &rates::UNKNOWN, 0);
        }
        for rows in self.rows.chunk_by_mut(|one, other| one.site() == other.site()) {
            let site = &mut self.sites[rows[0].site()];
            site.learn(rows, &self.length, self.night.end);
            section::learn(rows, site, &self.length);
        }
    }

    /// The open rows, the most worthwhile first.
    fn ranked(&self) -> Vec<RankedRow> {
        let open = self.rows.iter().enumerate().filter(|(_, row)| row.state == PageState::Open);
        let correction = self.memory.samples.correction();
        let ranked = open.map(|(at, row)| {
            let prospect = self.prospect(row);
            RankedRow {
                at: at as u32,
                stale: prospect.corrected(correction) as f32,
                worth: prospect.worth,
            }
        });
        let mut ranked: Vec<_> = ranked.collect();
        ranked.sort_unstable_by(|one, other| other.worth.total_cmp(&one.worth));
        ranked
    }

    /// The indexes of the rows to fetch in order to meet the target, by the present beliefs.
    fn wanted(&self) -> Vec<usize> {
        if self.was_met_just_now() {
            return Vec::new();
        }
        let mut ranked = self.ranked();
        let mut allowed = (1.0 - self.target) * self.rows.len() as f64;
        while let Some(least) = ranked.pop_if(|least| f64::from(least.stale) < allowed) {
            allowed -= f64::from(least.stale);
        }
        ranked.into_iter().map(|row| row.at as usize).collect()
    }

    /// The indexes of the rows that have failed, and have waited long enough to be tried again.
    fn due(&self) -> impl Iterator<Item = usize> {
        (0..self.rows.len()).filter(|&at| self.rows[at].state == PageState::Due)
    }

    fn check_against_the_sample(&mut self) {
        let best_left = self.ranked().first().map_or(0.0, |best| best.worth);
        // Hide the sample's results, so that the prediction for the sample does not rest on them.
        let sample = self.sample.take().unwrap_or_default().into_iter();
        let sample: Vec<_> = sample
            .map(|at| (at, std::mem::replace(&mut self.rows[at].state, PageState::Fresh)))
            .collect();
        self.learn();
        let (mut expected, mut found) = (0.0, 0.0);
        for (at, state) in sample {
            let prospect = self.prospect(&self.rows[at]);
            self.rows[at].state = state;
            if let PageState::Seen { has_changed } = state
                && prospect.worth <= best_left
            {
                (expected, found) = (expected + prospect.stale, found + f32::from(has_changed));
            }
        }
        self.memory.samples.add_night(expected, found);
    }

    fn was_met_just_now(&self) -> bool {
        let last = self.memory.last_night;
        last.is_some_and(|night| night.met >= Some(self.target) && self.is_just_now(night.ended))
    }

    fn is_just_now(&self, moment: Time) -> bool {
        (self.night.end.earlier_by(JUST_NOW)..=self.now + JUST_NOW).contains(&moment)
    }

    fn prospect(&self, row: &PageModel) -> Prospect {
        row.prospect(&self.sites[row.site()], &self.length)
    }

    fn price(&self, at: usize) -> f64 {
        self.rows[at].price.into()
    }

    fn try_spend(&self, at: usize, left: &mut f64) -> bool {
        let try_spend = self.price(at) <= *left;
        *left -= if try_spend { self.price(at) } else { 0.0 };
        try_spend
    }
}

/// Turns these rows' likelihoods into beliefs, using their section's mix of rates as the prior. The
/// rows share the first `depth` parts of their `place`.
fn fit_section(rows: &mut [PageModel], around: &Belief, depth: usize) {
    let mix = rates::fit(rows.iter().map(|row| &row.rates), around);
    let (first, last) = (rows.first().map(|row| row.place), rows.last().map(|row| row.place));
    let differs = |&part: &usize| first.map(|place| place[part]) != last.map(|place| place[part]);
    match (depth..3).find(differs) {
        Some(part) => rows
            .chunk_by_mut(|one, other| one.place[part] == other.place[part])
            .for_each(|section| fit_section(section, &mix, part + 1)),
        None => rows.iter_mut().for_each(|row| row.rates = rates::posterior(&mix, &row.rates)),
    }
}
