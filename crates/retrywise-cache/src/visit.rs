//! An entry for a driver in another language, which calls in once for each step and so can own
//! nothing between them.

use std::time::Duration;

use retrywise_core::{Fetch, Page, Scope, Stored};

use crate::{Cache, Entry, Look};

/// One fetch's dealings with the cache. The default has not started.
#[derive(Default)]
pub struct Visit {
    entry: Option<Box<Entry>>,
    found: Option<Box<Stored>>,
}

impl Visit {
    /// As [`Entry::look`]: a page to [`serve`](Self::serve), a wait, or for a miss neither.
    pub fn look(
        &mut self,
        cache: &Cache,
        fetch: &Fetch,
        scope: &Scope,
    ) -> (Option<&Page>, Option<Duration>) {
        self.entry = self.entry.take().or_else(|| cache.entry(fetch, scope).map(Box::new));
        self.found = None;
        match self.entry.as_mut().map(|entry| entry.look()) {
            Some(Look::Found(stored)) => (Some(&self.found.insert(stored).page), None),
            Some(Look::Wait(wait)) => (None, Some(wait)),
            Some(Look::Miss) | None => (None, None),
        }
    }

    /// Ends the fetch with the page that was found last.
    pub fn serve(&mut self, fetch: &mut Fetch) {
        if let Some((entry, stored)) = self.entry.take().zip(self.found.take()) {
            fetch.serve(&stored);
            entry.count_hit(&stored);
        }
    }

    /// As [`Entry::finish`], unless the fetch has only left. The answer is asked for only if there
    /// is a use for it.
    pub fn finish(&mut self, fetch: &Fetch, answer: impl FnOnce() -> Option<Page>) {
        if let Some(entry) = std::mem::take(self).entry.filter(|_| fetch.reason().is_some()) {
            entry.finish(&fetch.report(), answer());
        }
    }
}
