//! Holds retries to a share of first tries, so that an outage does not multiply the load.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::policy::Ratio;
use crate::types::Time;

const BUCKETS: usize = 10;

/// Counts over a rolling window, in a ring of buckets.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Budget {
    first_tries: [u32; BUCKETS],
    retries: [u32; BUCKETS],
    /// The newest bucket's number, counted from the epoch.
    newest: u64,
}

impl Budget {
    pub(super) fn allows(
        &mut self,
        ratio: Ratio,
        reserve: u32,
        window: Duration,
        now: Time,
    ) -> bool {
        self.roll(window, now);
        let total = |buckets: [u32; BUCKETS]| buckets.into_iter().map(u64::from).sum::<u64>();
        let beyond_reserve = (total(self.retries) + 1).saturating_sub(reserve.into());
        ratio.covers(beyond_reserve, total(self.first_tries))
    }

    pub(super) fn first_try_ended(&mut self, window: Duration, now: Time) {
        let at = self.roll(window, now);
        self.first_tries[at] = self.first_tries[at].saturating_add(1);
    }

    pub(super) fn retry_started(&mut self, window: Duration, now: Time) {
        let at = self.roll(window, now);
        self.retries[at] = self.retries[at].saturating_add(1);
    }

    /// Gives back a retry that was started at `sent`, if the window still remembers it.
    pub(super) fn refund(&mut self, sent: Time, window: Duration, now: Time) {
        self.roll(window, now);
        let bucket = sent.periods(window / BUCKETS as u32);
        if self.newest.saturating_sub(bucket) < BUCKETS as u64 {
            self.retries[index(bucket)] = self.retries[index(bucket)].saturating_sub(1);
        }
    }

    /// Empties the buckets that have left the window, and returns the current one.
    fn roll(&mut self, window: Duration, now: Time) -> usize {
        let current = now.periods(window / BUCKETS as u32);
        // Tolerate a clock that is one bucket behind. A larger difference means that the buckets
        // were counted under a shorter window.
        let current = if self.newest == current + 1 { self.newest } else { current };
        for bucket in (self.newest..current).take(BUCKETS) {
            self.first_tries[index(bucket + 1)] = 0;
            self.retries[index(bucket + 1)] = 0;
        }
        self.newest = current;
        index(current)
    }
}

fn index(bucket: u64) -> usize {
    (bucket % BUCKETS as u64) as usize
}
