//! One fetch's visit to the cache: a hit, a wait for another caller, or a miss.

use std::time::Duration;

use retrywise_core::{Identity, Page, Query, Report, Stored, Time};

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
    /// The pages that it has been offered: the key of each, and when it was fetched.
    seen: Vec<(Identity, Time)>,
    role: Role,
}

enum Role {
    New,
    /// It is first in its own process, and another process may be fetching the page.
    Contending(Lead),
    Leading(Lead),
    Following(Flight),
    /// The fetch that it waited for left no page. Were all who waited to take turns now, the last
    /// would sit through every failure, so each goes its own way.
    Alone,
}

impl Entry {
    pub(crate) fn new(cache: Cache, query: Query) -> Self {
        Self { cache, query, asked_at: now(), seen: Vec::new(), role: Role::New }
    }

    /// Says what to do now.
    pub fn look(&mut self) -> Look {
        loop {
            if self.must_wait() {
                let waited = now().since(self.asked_at);
                return Look::Wait((waited / GAP_SHARE).clamp(SHORTEST_GAP, LONGEST_GAP));
            }
            if let Some(stored) = self.find() {
                return Look::Found(stored.into());
            }
            let Role::New = self.role else { return Look::Miss };
            // Even with the lead it looks once more: the last to have it may have just finished.
            let lead = Lead::take(&self.cache.0.dir, self.query.key());
            self.role = lead.map_or_else(Role::Following, Role::Contending);
        }
    }

    /// Moves on from waiting for another caller, if it can.
    fn must_wait(&mut self) -> bool {
        let has_patience = now().since(self.asked_at) < LONGEST_WAIT;
        self.role = match std::mem::replace(&mut self.role, Role::New) {
            Role::Following(flight) => match flight.ending() {
                None if has_patience => Role::Following(flight),
                Some(Ending::Left) => Role::New,
                None | Some(Ending::Finished) => Role::Alone,
            },
            Role::Contending(mut lead) => {
                let must_wait = !lead.lock(&self.cache.0.dir, self.query.key()) && has_patience;
                if must_wait { Role::Contending(lead) } else { Role::Leading(lead) }
            }
            role => role,
        };
        matches!(self.role, Role::Following(_) | Role::Contending(_))
    }

    /// Ends it as a hit, which has saved what this page cost.
    pub fn count_hit(self, stored: &Stored) {
        self.cache.with_store(|store| store.count_hit(stored));
    }

    /// Ends it with the report of a fetch that has ended, and its answer, if it has one.
    pub fn finish(self, report: &Report, answer: Option<Page>) {
        let to_store = answer.and_then(|page| self.query.to_store(report, page, now()));
        if let Some((key, stored)) = to_store {
            let max_size = self.cache.0.max_size;
            self.cache.with_store(|store| store.put(key, &stored, max_size));
        }
        if let Role::Leading(lead) = self.role {
            lead.finish();
        }
    }

    /// The newest page that the query accepts, of those that it has not been offered.
    fn find(&mut self) -> Option<Stored> {
        for (key, fetched_at) in self.cache.with_store(|store| store.list(self.query.keys()))? {
            if self.seen.contains(&(key, fetched_at)) {
                continue;
            }
            self.seen.push((key, fetched_at));
            let stored = self.cache.with_store(|store| store.get(key))?;
            if let Some(stored) =
                stored.and_then(|page| self.query.accept(key, page, self.asked_at))
            {
                return Some(stored);
            }
        }
        None
    }
}
