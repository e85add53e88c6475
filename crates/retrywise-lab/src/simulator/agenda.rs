//! The virtual clock, and what is due on it.

use std::cmp::Ordering;
use std::collections::BinaryHeap;
use std::time::Duration;

use retrywise_core::Time;

/// Yields events in order of time, and those of one moment in the order they were added.
pub(super) struct Agenda<E> {
    now: Time,
    added: u64,
    due: BinaryHeap<Entry<E>>,
}

impl<E> Agenda<E> {
    pub(super) fn new() -> Self {
        Self { now: Time::default(), added: 0, due: BinaryHeap::new() }
    }

    pub(super) fn now(&self) -> Time {
        self.now
    }

    pub(super) fn elapsed(&self) -> Duration {
        self.now.since(Time::default())
    }

    pub(super) fn after(&mut self, wait: Duration, event: E) {
        self.added += 1;
        self.due.push(Entry { rank: (self.now + wait, self.added), event });
    }

    /// Moves the clock on to the next event.
    pub(super) fn advance(&mut self) -> Option<E> {
        let Entry { rank: (at, _), event } = self.due.pop()?;
        self.now = at;
        Some(event)
    }
}

struct Entry<E> {
    rank: (Time, u64),
    event: E,
}

impl<E> Ord for Entry<E> {
    /// Reversed, since the heap yields its greatest.
    fn cmp(&self, other: &Self) -> Ordering {
        other.rank.cmp(&self.rank)
    }
}

impl<E> PartialOrd for Entry<E> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl<E> PartialEq for Entry<E> {
    fn eq(&self, other: &Self) -> bool {
        self.rank == other.rank
    }
}

impl<E> Eq for Entry<E> {}
