//! Under a cap, a refresh takes the oldest pages first, whatever their host.
//!
//! The scheduler orders requests by time alone. So it is given only as many of the oldest pages as
//! the cap is expected to pay for, and more when those have ended and some of the cap is left.

use std::cmp::Reverse;

use retrywise_core::{Cost, Money, Priority, Rules, Usage};

use crate::store::Due;

/// The requests that are due, and that the scheduler has not been given yet.
#[derive(Default)]
pub(super) struct Backlog {
    /// The next is last, if they are sorted.
    refreshes: Vec<Due>,
    is_sorted: bool,
    /// What the caps had counted when the scheduler was last idle,
    spent: (Cost, Money),
    /// and what it has been given since is expected to cost.
    promised: Cost,
    /// What they had counted when the run began.
    spent_before: (Cost, Money),
}

impl Backlog {
    pub(super) fn len(&self) -> usize {
        self.refreshes.len()
    }

    /// Keeps the refreshes, and returns the rest, which go at once.
    pub(super) fn take_in(&mut self, mut due: Vec<Due>) -> Vec<Due> {
        let before = self.len();
        self.refreshes.extend(due.extract_if(.., |due| due.priority == Priority::Refresh));
        self.is_sorted &= self.len() == before;
        self.promised += due.iter().map(expected).sum();
        due
    }

    pub(super) fn begin(&mut self, usage: &Usage) {
        self.start_afresh(usage);
        self.spent_before = self.spent;
    }

    /// How many more requests the caps will pay for, at the cost of those that have `ended`.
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

    /// Notes that all that the scheduler was given has ended.
    pub(super) fn start_afresh(&mut self, usage: &Usage) {
        self.spent = spent(usage);
        self.promised = Cost::default();
    }

    /// The oldest page, if the caps have room for it or it is to go `regardless`.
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
            self.clear();
        }
        oldest
    }

    pub(super) fn clear(&mut self) {
        self.refreshes = Vec::new();
    }
}

fn spent(usage: &Usage) -> (Cost, Money) {
    (usage.spent, usage.money.unwrap_or_default())
}

fn expected(due: &Due) -> Cost {
    Cost::new(due.credits.into(), 0, due.bytes.into())
}
