//! What an account has spent, counted separately for each period that a cap uses. Processes that
//! share an account therefore need not agree on a period, and none resets another's count.

use std::iter;

use serde::{Deserialize, Serialize};

use super::recovery::{Recovery, excess};
use super::{AccountRecord, is_default};
use crate::policy::{Caps, Rules, Tuning};
use crate::types::{Cost, Money, Period, Tariff, Time};

/// The most counts kept besides the count in use. The least recently used is dropped first.
const MOST_OTHER_COUNTS: usize = 7;

/// What an account has spent in the present span of one period, such as this month. With no period,
/// what it has spent in all.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Count {
    /// How often the count resets. Older records have only `period_ends`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub period: Option<Period>,
    /// When the count next resets.
    pub period_ends: Option<Time>,
    /// What has been spent so far.
    pub spent: Cost,
    /// Whether any cap has been checked against this count.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_capped: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) recovery: Option<Box<Recovery>>,
    /// The end and the spend of the previous span, in case a wrong clock ended it early.
    #[serde(default, skip_serializing_if = "is_default")]
    last_span: Option<(Time, Cost)>,
    #[serde(skip)]
    earlier: EarlierBill,
}

/// What a job really paid for its earlier spend, and what the present prices would make of that
/// spend.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct EarlierBill {
    paid: Money,
    repriced: Money,
}

/// What a job has spent through one account before this process.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Spent {
    /// The spend in credits and bytes.
    pub cost: Cost,
    /// The spend in money, at the prices of the time.
    pub money: Money,
    /// The size of the largest recent page, which is the estimate for the next try.
    pub page_bytes: Option<u64>,
}

impl Count {
    /// The money value of the spend so far plus `more`, if there is a price.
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

impl AccountRecord {
    /// Counts spending that no verdict reports, namely bytes as they are transferred. `max_bytes`
    /// sees bytes only through this method.
    pub fn spend(&mut self, cost: Cost) {
        self.counts_mut().for_each(|count| count.spent += cost);
    }

    /// The account's counts, brought up to this time.
    pub fn counts(&mut self, now: Time) -> impl Iterator<Item = &Count> {
        self.counts_mut().for_each(|count| count.renew(now));
        self.expire_leases(now);
        iter::once(&self.count).chain(&self.other_counts)
    }

    /// Sets one of the [`counts`](Self::counts) to a figure that the user states. Fleet members
    /// will not restore the old figure.
    pub fn correct(&mut self, place: usize, spent: Cost, now: Time) {
        self.corrected_at = Some(now);
        if let Some(count) = self.counts_mut().nth(place) {
            (count.spent, count.recovery) = (spent, None);
        }
    }

    /// Starts each count that these rules need and the account lacks. `spent_since` looks up the
    /// spend since a given time in the store's bill.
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
                // A figure that the user has stated for this month is not in the bill, so carry it
                // over.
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

    /// Counts a job's earlier bills: the first for the overall caps, the second for the account's
    /// own.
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

    /// The count for these caps' period. A new count starts from the count in use, since the age of
    /// that spend is unknown.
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

    /// Restores lost spend: raises each count to what was `seen` of it in the same span.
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
        // A count with no period cannot be rebuilt, so it is never the one dropped.
        if others.len() >= MOST_OTHER_COUNTS {
            others
                .remove(others.iter().rposition(|count| count.period_ends.is_some()).unwrap_or(0));
        }
        let period_ends = period.map(|period| period.around(now).end);
        others.insert(0, Count { period, period_ends, spent, ..Count::default() });
    }
}
