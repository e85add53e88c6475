//! The requests that are due but have not been given to the scheduler. There are two reasons to
//! hold requests back.
//!
//! The scheduler's memory grows with its hosts. From a very wide list it gets the hosts with the
//! most work first, and the others as those finish.
//!
//! Under a cap, a refresh must take the oldest pages first, whatever their host, but the scheduler
//! orders requests only to finish soon. So it gets only as many of the oldest pages as the cap is
//! expected to pay for, and more when those have ended and some of the cap is left.

use std::cmp::Reverse;
use std::collections::{HashMap, VecDeque};

use retrywise_core::{Cost, Money, Rules, Usage};

use crate::store::Due;

/// The scheduler gets no more requests while this many of its hosts have work.
pub(super) const MOST_HOSTS: usize = 10_000;

/// The requests that are due, and that the scheduler has not been given yet.
#[derive(Default)]
pub(super) struct Backlog {
    /// The lane (host and price tier) and the id of each new request.
    new: VecDeque<(u32, u32)>,
    /// The refreshes. Once `is_sorted`, the oldest page is last.
    refreshes: Vec<Due>,
    is_sorted: bool,
    /// What the caps had counted when the scheduler was last idle.
    spent: (Cost, Money),
    /// The expected cost of the requests given to the scheduler since it was last idle.
    promised: Cost,
    /// What the caps had counted when the run began.
    spent_before: (Cost, Money),
}

impl Backlog {
    pub(super) fn len(&self) -> usize {
        self.new.len() + self.refreshes.len()
    }

    /// Returns the sitemaps, which go at once, and keeps the rest.
    pub(super) fn take_in(&mut self, mut due: Vec<Due>) -> Vec<Due> {
        let is_a_refresh = |due: &Due| due.is_a_refresh && !due.is_sitemap;
        self.promised += due.iter().filter(|due| !is_a_refresh(due)).map(expected).sum();
        let sitemaps = due.extract_if(.., |due| due.is_sitemap).collect();
        let new = due.extract_if(.., |due| !is_a_refresh(due));
        let mut new: Vec<_> = new.map(|due| (due.lane, due.id as u32)).collect();
        let mut sizes = HashMap::<u32, u32>::new();
        new.iter().for_each(|&(lane, _)| *sizes.entry(lane).or_default() += 1);
        if sizes.len() > MOST_HOSTS {
            new.sort_unstable_by_key(|&(lane, id)| (Reverse(sizes[&lane]), lane, id));
        }
        self.new.extend(new);
        if !due.is_empty() {
            due.append(&mut self.refreshes);
            (self.refreshes, self.is_sorted) = (due, false);
        }
        sitemaps
    }

    /// The lane and the id of the next new request.
    pub(super) fn pop_new(&mut self) -> Option<(u32, i64)> {
        self.new.pop_front().map(|(lane, id)| (lane, id.into()))
    }

    pub(super) fn begin(&mut self, usage: &Usage) {
        self.start_afresh(usage);
        self.spent_before = self.spent;
    }

    /// How many more requests the caps will pay for, at the average cost of the `ended` requests.
    pub(super) fn affordable(&self, rules: &Rules, usage: &Usage, ended: u64) -> u64 {
        let amounts = |(cost, money): (Cost, Money)| {
            [cost.credits_at_most() as f64, cost.bytes as f64, money.roughly()]
        };
        let (before, now) = (amounts(self.spent_before), amounts(spent(usage)));
        let in_units =
            [rules.max_credits(), rules.max_bytes()].map(|cap| cap.map(|cap| cap as f64));
        let caps = in_units.into_iter().chain([rules.max_cost().map(Money::roughly)]);
        let at_this_pace =
            caps.zip(before.into_iter().zip(now)).filter_map(|(cap, (before, now))| {
                (now > before && ended > 0)
                    .then_some(((cap? - now) / (now - before) * ended as f64) as u64)
            });
        at_this_pace.min().unwrap_or(u64::MAX)
    }

    /// Resets the estimate of spend, now that every request given to the scheduler has ended.
    pub(super) fn start_afresh(&mut self, usage: &Usage) {
        self.spent = spent(usage);
        self.promised = Cost::default();
    }

    /// Takes the oldest refresh, if the caps have room for it or `regardless` is set.
    pub(super) fn pop(&mut self, rules: &Rules, regardless: bool) -> Option<Due> {
        if !std::mem::replace(&mut self.is_sorted, true) {
            self.refreshes.sort_unstable_by_key(|due| Reverse((due.since, due.id)));
        }
        let promised = self.promised + expected(self.refreshes.last()?);
        let (cost, money) = (self.spent.0 + promised, self.spent.1);
        let dearest = || rules.accounts().filter_map(|account| account.tariff().of(promised)).max();
        let fits = rules.max_credits().is_none_or(|cap| cost.credits_at_most() <= cap)
            && rules.max_bytes().is_none_or(|cap| cost.bytes <= cap)
            && rules.max_cost().is_none_or(|cap| money + dearest().unwrap_or_default() <= cap);
        if !fits && !regardless {
            return None;
        }
        self.promised = promised;
        let oldest = self.refreshes.pop();
        if self.refreshes.is_empty() {
            self.refreshes = Vec::new();
        }
        oldest
    }

    pub(super) fn clear(&mut self) {
        self.new = VecDeque::new();
        self.refreshes = Vec::new();
    }
}

fn spent(usage: &Usage) -> (Cost, Money) {
    (usage.spent, usage.money.unwrap_or_default())
}

fn expected(due: &Due) -> Cost {
    Cost::new(due.credits.into(), 0, due.bytes.into())
}
