//! The virtual clock, and what is due on it.

use std::collections::BTreeMap;
use std::time::Duration;

use retrywise_core::Time;

/// Yields events in order of time, and those of one moment in the order they were added.
pub(super) struct Agenda<E> {
    now: Time,
    added: u64,
    due: BTreeMap<(Time, u64), E>,
}

impl<E> Agenda<E> {
    pub(super) fn new() -> Self {
        Self { now: Time::default(), added: 0, due: BTreeMap::new() }
    }

    pub(super) fn now(&self) -> Time {
        self.now
    }

    pub(super) fn elapsed(&self) -> Duration {
        self.now.since(Time::default())
    }

    pub(super) fn after(&mut self, wait: Duration, event: E) {
        self.added += 1;
        self.due.insert((self.now + wait, self.added), event);
    }

    /// Moves the clock on to the next event.
    pub(super) fn advance(&mut self) -> Option<E> {
        let ((at, _), event) = self.due.pop_first()?;
        self.now = at;
        Some(event)
    }
}
