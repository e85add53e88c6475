//! One fetch's visit to the cache: a hit, a wait for another caller, or a miss.

use std::time::Duration;

use retrywise_core::{Page, Query, Report, Stored, Time};

use crate::flights::{Ending, Flight, Lead};
use crate::{Cache, now};

/// A caller who waits asks again, so that no language's threads need wake another's. The gap is
/// this share of its wait so far, within these bounds.
const GAP_SHARE: u32 = 10;
const SHORTEST_GAP: Duration = Duration::from_millis(2);
const LONGEST_GAP: Duration = Duration::from_millis(250);
/// Longer than a fetch takes with the default queue timeout, time limit and timeout.
const LONGEST_WAIT: Duration = Duration::from_secs(20 * 60);

/// What a driver does next.
#[must_use]
pub enum Look {
    /// Have the fetch served with this page, and [count it](Entry::count_hit). If a check of the
    /// caller's own turns it down, look again.
    Found(Box<Stored>),
    /// Another caller is fetching the page. Look again after this long.
    Wait(Duration),
    /// Make the fetch.
    Miss,
}

/// One fetch's place in the cache. Drop it if the fetch is left, so that no one waits for it.
pub struct Entry {
    cache: Cache,
    query: Query,
    /// A page that comes while it waits is new enough for any `max_age`.
    asked_at: Time,
    /// When the page that it was last offered was fetched.
    seen: Option<Time>,
    role: Role,
}

enum Role {
    New,
    Leading(Lead),
    Following(Flight),
    /// The fetch that it waited for left no page. Were all who waited to take turns now, the last
    /// would sit through every failure, so each goes its own way.
    Alone,
}

impl Entry {
    pub(crate) fn new(cache: Cache, query: Query) -> Self {
        Self { cache, query, asked_at: now(), seen: None, role: Role::New }
    }

    /// Says what to do now.
    pub fn look(&mut self) -> Look {
        loop {
            if let Role::Following(flight) = &self.role {
                let waited = now().since(self.asked_at);
                self.role = match flight.ending() {
                    None if waited < LONGEST_WAIT => {
                        return Look::Wait((waited / GAP_SHARE).clamp(SHORTEST_GAP, LONGEST_GAP));
                    }
                    Some(Ending::Left) => Role::New,
                    None | Some(Ending::Finished) => Role::Alone,
                };
            }
            if let Some(stored) = self.find() {
                return Look::Found(stored.into());
            }
            let Role::New = self.role else { return Look::Miss };
            // Even with the lead it looks once more: the last to have it may have just finished.
            let lead = Lead::take(&self.cache.0.dir, self.query.key());
            self.role = lead.map_or_else(Role::Following, Role::Leading);
        }
    }

    /// Ends it as a hit, which has saved what this page cost.
    pub fn count_hit(self, stored: &Stored) {
        self.cache.with_store(|store| store.count_hit(stored));
    }

    /// Ends it with the report of a fetch that has ended, and its answer, if it has one.
    pub fn finish(self, report: &Report, answer: Option<Page>) {
        if let Some(stored) = answer.and_then(|page| self.query.to_store(report, page, now())) {
            let max_size = self.cache.0.max_size;
            self.cache.with_store(|store| store.put(self.query.key(), &stored, max_size));
        }
        if let Role::Leading(lead) = self.role {
            lead.finish();
        }
    }

    fn find(&mut self) -> Option<Stored> {
        let stored = self.cache.with_store(|store| store.get(self.query.key(), self.seen))??;
        self.seen = Some(stored.fetched_at);
        self.query.accepts(&stored, self.asked_at).then_some(stored)
    }
}
