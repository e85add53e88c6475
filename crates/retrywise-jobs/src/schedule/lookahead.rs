//! How many requests to claim ahead of the slots.
//!
//! Too few, and a freed slot waits for the disk. Too many, and a crash leaves requests uncertain
//! that were never sent. So it follows the run's own pace: one at a page a second, a slot's worth
//! each at hundreds.

use std::time::Duration;

use tokio::time::Instant;

/// Longer than a commit takes, even on a spinning disk.
const HORIZON: Duration = Duration::from_millis(100);

pub(super) struct Lookahead {
    since: Instant,
    started: usize,
    started_before: usize,
}

impl Lookahead {
    pub(super) fn new(now: Instant) -> Self {
        Self { since: now, started: 0, started_before: 0 }
    }

    pub(super) fn try_started(&mut self) {
        self.started += 1;
    }

    /// How many more to claim, with `staged` claimed and unsent. Claims are made half a lookahead
    /// at a time, since each group of them costs a sync.
    pub(super) fn wanted(
        &mut self,
        slots: usize,
        in_flight: usize,
        staged: usize,
        now: Instant,
    ) -> usize {
        let elapsed = now - self.since;
        if elapsed >= HORIZON {
            self.started_before = if elapsed < 2 * HORIZON { self.started } else { 0 };
            (self.since, self.started) = (now, 0);
        }
        let ahead = self.started.max(self.started_before).clamp(1, slots.max(1));
        let free = slots.saturating_sub(in_flight);
        if staged <= free + ahead / 2 { free + ahead - staged } else { 0 }
    }
}
