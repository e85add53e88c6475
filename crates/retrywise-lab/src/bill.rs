//! What a client did and paid, as the provider saw it.

use std::{collections::BTreeMap, time::Duration};

use serde::{Deserialize, Serialize};

/// The stand-in's price.
pub const CREDITS_PER_DOLLAR: u64 = 1000;

/// Everything since the start or the last reset.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Bill {
    /// All hosts together. In JSON its fields are at the top level.
    #[serde(flatten)]
    pub total: Tally,
    /// The plan's concurrency limit.
    pub slots: u32,
    /// From the first try to the end of the last, or to now while one is in flight.
    pub seconds: f64,
    /// The same figures for each target host.
    pub hosts: BTreeMap<String, Tally>,
}

/// The figures for one host, or for all. A try counts when it arrives, its result when it ends.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Tally {
    /// Requests received, refused ones included.
    pub tries: u64,
    /// Distinct requests whose real page went to a client that was still waiting.
    pub pages: u64,
    /// Credits charged.
    pub credits: u64,
    /// Tries that were charged for a shell, a CAPTCHA or a wall.
    pub junk: u64,
    /// The part of `credits` that they cost.
    pub junk_credits: u64,
    /// Tries that were charged for a shop's 200 for a sold-out or withdrawn product.
    pub unpriced: u64,
    /// Tries that gave no page: an error, junk, a product with no price, or a client that had left.
    pub wasted_tries: u64,
    /// Tries whose client left before the answer.
    pub abandoned_tries: u64,
    /// Distinct requests that were charged more than once.
    pub double_charged: u64,
    /// Tries refused because every slot was taken.
    pub over_limit: u64,
    /// Tries that hold a slot now.
    pub in_flight: u32,
    /// The most slots held at once.
    pub peak_concurrency: u32,
    /// The share of the plan's slot time that was used, from 0 to 1.
    pub slot_use: f64,
}

/// A tally being kept.
#[derive(Debug, Default)]
pub(crate) struct Meter {
    pub(crate) tally: Tally,
    slot_time: Duration,
    counted_until: Duration,
}

impl Meter {
    pub(crate) fn take_slot(&mut self, now: Duration) {
        self.count_until(now);
        self.tally.in_flight += 1;
        self.tally.peak_concurrency = self.tally.peak_concurrency.max(self.tally.in_flight);
    }

    pub(crate) fn free_slot(&mut self, now: Duration) {
        self.count_until(now);
        self.tally.in_flight -= 1;
    }

    /// The tally at `now`, when the plan has offered `offered` of slot time.
    pub(crate) fn read(&self, now: Duration, offered: Duration) -> Tally {
        let used = self.slot_time_at(now);
        let slot_use = if offered.is_zero() { 0.0 } else { used.div_duration_f64(offered) };
        Tally { slot_use, ..self.tally }
    }

    fn count_until(&mut self, now: Duration) {
        self.slot_time = self.slot_time_at(now);
        self.counted_until = now;
    }

    fn slot_time_at(&self, now: Duration) -> Duration {
        let uncounted = now.saturating_sub(self.counted_until);
        self.slot_time.saturating_add(uncounted.saturating_mul(self.tally.in_flight))
    }
}
