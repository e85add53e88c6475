//! What an account has spent, counted apart for each period that a cap has asked about. So
//! processes that share an account need not agree on a period, and none resets another's count.

use std::iter;

use serde::{Deserialize, Serialize};

use super::recovery::{Recovery, excess};
use super::{Account, is_default};
use crate::policy::{Caps, Rules, Tuning};
use crate::types::{Cost, Money, Period, Tariff, Time};

/// Besides the one in use. The longest unused is dropped first.
const MOST_OTHER_COUNTS: usize = 7;

/// What an account has spent in the present span of one period, or with no period in all.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Count {
    /// Records from before there were several counts have only `period_ends`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub period: Option<Period>,
    /// When it starts afresh.
    pub period_ends: Option<Time>,
    /// So far.
    pub spent: Cost,
    /// Whether a cap has been held against it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_capped: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) recovery: Option<Box<Recovery>>,
    /// The end and the spend of the span before, in case a clock was wrong to end it.
    #[serde(default, skip_serializing_if = "is_default")]
    last_span: Option<(Time, Cost)>,
    #[serde(skip)]
    earlier: EarlierBill,
}

/// What a job paid for its part of a count, and what today's prices make of that part.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct EarlierBill {
    paid: Money,
    repriced: Money,
}

/// What a job has spent through one account before this process.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Spent {
    /// In credits and bytes.
    pub cost: Cost,
    /// In money, at the prices of the time.
    pub money: Money,
    /// The bytes of the largest of its last pages, which the next try is expected to carry too.
    pub page_bytes: Option<u64>,
}

impl Count {
    /// The money for what is spent and this much more, if there is a price.
    pub(super) fn money_with(&self, more: Cost, tariff: Tariff) -> Option<Money> {
        let EarlierBill { paid, repriced } = self.earlier;
        Some((tariff.of(self.spent + more)? + paid).saturating_sub(repriced))
    }

    pub(super) fn raise_to(&mut self, floor: Cost) {
        self.spent += excess(floor, self.spent);
    }

    fn is_for(&self, period: Option<Period>, now: Time) -> bool {
        match self.period {
            Some(_) => self.period == period,
            None => self.period_ends == period.map(|period| period.around(now).end),
        }
    }

    fn renew(&mut self, now: Time) {
        let is_too_far = |end| self.period.is_some_and(|period| end > now + period.longest());
        let (spent, last_span) = match self.period_ends {
            Some(end) if now >= end => (Cost::default(), Some((end, self.spent))),
            // A clock that was far ahead has been put right.
            Some(end) if is_too_far(end) => {
                let unended = self.last_span.filter(|&(end, _)| now < end);
                (self.spent + unended.map(|(_, spent)| spent).unwrap_or_default(), None)
            }
            _ => return,
        };
        let (period, is_capped) = (self.period, self.is_capped);
        let period_ends = period.map(|period| period.around(now).end);
        *self = Self { period, period_ends, spent, is_capped, last_span, ..Self::default() };
    }
}

impl Account {
    /// Counts spending that no try's verdict brings in: bytes as they pass, which is the only way
    /// that `max_bytes` sees them.
    pub fn spend(&mut self, cost: Cost) {
        self.counts_mut().for_each(|count| count.spent += cost);
    }

    /// Its counts as they stand at this time.
    pub fn counts(&mut self, now: Time) -> impl Iterator<Item = &Count> {
        self.counts_mut().for_each(|count| count.renew(now));
        self.expire_leases(now);
        iter::once(&self.count).chain(&self.other_counts)
    }

    /// Takes the user's word for one of its [`counts`](Self::counts). Members do not put it back.
    pub fn correct(&mut self, place: usize, spent: Cost, now: Time) {
        self.corrected_at = Some(now);
        if let Some(count) = self.counts_mut().nth(place) {
            (count.spent, count.recovery) = (spent, None);
        }
    }

    /// Starts any count that these rules need and it lacks, for a store that knows what it has
    /// `spent_since` any time.
    pub fn start_counts<E>(
        &mut self,
        rules: &Rules,
        now: Time,
        mut spent_since: impl FnMut(Time) -> Result<Cost, E>,
    ) -> Result<(), E> {
        for caps in rules.overall().both_caps() {
            if self.place_of(caps, now).is_none() {
                let (since, is_a_month) =
                    (caps.counted_from(now), |period| matches!(period, Some(Period::Month(_))));
                // A figure that the user has stated for this month is on no bill.
                let is_stated = self.corrected_at >= Some(since) && is_a_month(caps.period());
                let month = self.counts_mut().find(|count| is_stated && is_a_month(count.period));
                let stated = month.map(|month| month.spent).unwrap_or_default();
                self.add_count(caps, spent_since(since)?, now);
                self.count_for(caps, now).raise_to(stated);
            }
            self.count_for(caps, now).is_capped |= caps.are_set();
        }
        Ok(())
    }

    /// Counts a job's earlier bill: that for the caps over all accounts, and that for its own.
    pub(crate) fn spent_before(&mut self, rules: &Rules, bills: [Spent; 2], now: Time) {
        let (tuning, tariff) = (rules.overall(), rules.tariff());
        self.start_periods(tuning, now);
        self.page_bytes =
            self.page_bytes.or(bills[0].page_bytes.filter(|_| tuning.caps_bytes(tariff)));
        let counts = if tuning.caps.period() == tuning.own_caps.period() { 1 } else { 2 };
        for (caps, bill) in tuning.both_caps().into_iter().zip(bills).take(counts) {
            let count = self.count_for(caps, now);
            count.spent += bill.cost;
            count.earlier.paid = count.earlier.paid + bill.money;
            count.earlier.repriced =
                count.earlier.repriced + tariff.of(bill.cost).unwrap_or_default();
        }
    }

    /// Renews the counts whose spans are over, and makes `self.count` that of the overall caps.
    pub(super) fn start_periods(&mut self, tuning: &Tuning, now: Time) {
        self.counts_mut().for_each(|count| count.renew(now));
        for caps in tuning.both_caps() {
            self.count_for(caps, now).is_capped |= caps.are_set();
        }
        if let Some(other) = self.place_of(&tuning.caps, now).and_then(|at| at.checked_sub(1)) {
            std::mem::swap(&mut self.count, &mut self.other_counts[other]);
            self.other_counts[..=other].rotate_right(1);
        }
    }

    /// A new count starts where the last one in use stands, since nothing says how old that spend is.
    pub(super) fn count_for(&mut self, caps: &Caps, now: Time) -> &mut Count {
        let place = self.place_of(caps, now).unwrap_or_else(|| {
            self.add_count(caps, self.count.spent, now);
            1
        });
        let count = match place.checked_sub(1) {
            Some(other) => &mut self.other_counts[other],
            None => &mut self.count,
        };
        count.period = caps.period();
        count
    }

    /// Raises each count but the one in use to what was `seen` of it in the same span.
    pub(super) fn put_back_other_counts(&mut self, seen: &[Count], now: Time) {
        for seen in seen.iter().filter(|seen| seen.period_ends.is_none_or(|end| now < end)) {
            let span = (seen.period, seen.period_ends);
            let same = self.counts_mut().find(|count| (count.period, count.period_ends) == span);
            if same.map(|count| count.raise_to(seen.spent)).is_none()
                && self.other_counts.len() < MOST_OTHER_COUNTS
            {
                self.other_counts.push(seen.clone());
            }
        }
    }

    pub(super) fn counts_mut(&mut self) -> impl Iterator<Item = &mut Count> {
        iter::once(&mut self.count).chain(&mut self.other_counts)
    }

    fn place_of(&self, caps: &Caps, now: Time) -> Option<usize> {
        let mut counts = iter::once(&self.count).chain(&self.other_counts);
        counts.position(|count| count.is_for(caps.period(), now))
    }

    fn add_count(&mut self, caps: &Caps, spent: Cost, now: Time) {
        let (period, others) = (caps.period(), &mut self.other_counts);
        // The count with no period cannot be made again, so it is never the one to go.
        if others.len() >= MOST_OTHER_COUNTS {
            others
                .remove(others.iter().rposition(|count| count.period_ends.is_some()).unwrap_or(0));
        }
        let period_ends = period.map(|period| period.around(now).end);
        others.insert(0, Count { period, period_ends, spent, ..Count::default() });
    }
}
