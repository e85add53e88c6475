//! How long a caller with much to fetch waits for a host or the provider.

use std::time::Duration;

use crate::types::Time;

/// How long a run or a crawl waits for a host or the provider that is parked or paused.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Patience {
    /// The start of the run. A fleet may have parked a host long before.
    from: Time,
    pub(super) length: Duration,
}

impl Patience {
    /// How long a run waits, unless told otherwise.
    pub(crate) const DEFAULT: Duration = Duration::from_secs(300);

    /// For a run that starts now.
    pub(crate) fn new(length: Duration, now: Time) -> Self {
        Self { from: now, length }
    }

    /// When patience runs out for trouble that began at `since`.
    pub(super) fn end(self, since: Time) -> Time {
        since.max(self.from) + self.length
    }
}
