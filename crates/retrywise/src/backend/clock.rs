//! The time of day, read once and then advanced by the monotonic clock.

use std::time::{SystemTime, UNIX_EPOCH};

use retrywise_core::Time;
use tokio::time::Instant;

/// Never steps back when the system's clock is set, and stands still when tokio's is paused.
#[derive(Clone, Copy, Debug)]
pub(super) struct Clock {
    start: Instant,
    time_at_start: Time,
}

impl Clock {
    pub(super) fn start() -> Self {
        let since_epoch = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        Self { start: Instant::now(), time_at_start: Time::at(since_epoch) }
    }

    pub(super) fn now(&self) -> Time {
        self.time_at_start + self.start.elapsed()
    }
}
