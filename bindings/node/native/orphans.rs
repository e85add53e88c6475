//! Tries whose callers have left, and the pages that they brought.

use std::sync::{Mutex, MutexGuard, PoisonError};

use napi_derive::napi;
use retrywise_core::{Claim, OrphanId};

use crate::fetch::{Fetch, Page};

/// A caller who waits for another's try asks again this often, in milliseconds.
const LOOK_EVERY: f64 = 10.0;

type Table = retrywise_core::Orphans<(retrywise_core::Fetch, retrywise_core::Page), ()>;

/// Those of one client.
#[napi]
#[derive(Default)]
pub struct Orphans(Mutex<Table>);

/// One that has yet to be finished.
#[napi]
pub struct Orphan(OrphanId);

#[napi]
impl Orphans {
    /// Has none.
    #[napi(constructor)]
    pub fn new() -> Self {
        Self::default()
    }

    /// The page that was left for a new fetch, which then becomes the fetch that got it; or how
    /// long until it should ask again; or neither.
    #[napi(catch_unwind)]
    pub fn claim(&self, fetch: &Fetch) -> (Option<Page>, Option<f64>) {
        let mut own = fetch.lock();
        match self.lock().claim(fetch.identity, (), |()| true, own.client.now()) {
            Claim::Page((ended, page)) => {
                own.core = ended;
                (Some(Page::of(&page)), None)
            }
            Claim::Joined => (None, Some(LOOK_EVERY)),
            Claim::Nothing => (None, None),
        }
    }

    /// Takes in a fetch whose caller has left.
    #[napi(catch_unwind)]
    pub fn adopt(&self, fetch: &Fetch) -> Orphan {
        Orphan(self.lock().adopt(fetch.identity))
    }

    /// Notes that it has stopped, and keeps its answer if that was paid for.
    #[napi(catch_unwind)]
    pub fn finish(&self, orphan: &Orphan, fetch: &Fetch, answer: Option<Page>) {
        let (ended, mut table) = (fetch.lock(), self.lock());
        table.finish(orphan.0);
        let is_kept = ended.core.reason().is_some() && ended.core.is_worth_keeping();
        if let Some(page) = answer.filter(|_| is_kept).and_then(Page::into_core) {
            let bytes = page.body.len() as u64;
            table.keep(orphan.0, (ended.core.clone(), page), bytes, ended.client.now());
        }
    }

    fn lock(&self) -> MutexGuard<'_, Table> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
