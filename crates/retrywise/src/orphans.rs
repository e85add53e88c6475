//! The core's orphaned tries, behind a lock and with a channel for a caller who joins one.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use retrywise_core::{Claim, Identity, Kept, OrphanId, Time};
use tokio::sync::oneshot;

/// What a kept page costs besides its text.
const OVERHEAD: usize = 1024;

type Table<P> = retrywise_core::Orphans<P, oneshot::Sender<P>>;

/// Tries whose callers have left, and the pages `P` that they brought.
pub struct Orphans<P> {
    started: Instant,
    table: Mutex<Table<P>>,
}

impl<P> Default for Orphans<P> {
    fn default() -> Self {
        Self { started: Instant::now(), table: Mutex::default() }
    }
}

impl<P> Orphans<P> {
    /// Keeps each page this long, and drops the oldest beyond `max_bytes`.
    pub fn new(keep_for: Duration, max_bytes: u64) -> Self {
        Self { table: Table::new(keep_for, max_bytes).into(), ..Self::default() }
    }

    /// Takes in a try that is still in flight. It must be [`finish`](Self::finish)ed.
    pub fn adopt(&self, identity: Identity) -> OrphanId {
        self.lock().adopt(identity)
    }

    /// Ends a try, with its page if that is worth keeping. If no one waits for the page, `pack`
    /// readies it for storage, and gives its size.
    pub fn finish(&self, id: OrphanId, page: Option<P>, pack: impl FnOnce(P) -> (P, usize)) {
        let mut table = self.lock();
        let unclaimed = match (table.finish(id), page) {
            (Some(joined), Some(page)) => joined.send(page).err(),
            (_, page) => page,
        };
        if let Some((page, bytes)) = unclaimed.map(pack) {
            table.keep(id, page, (OVERHEAD + bytes) as u64, self.now());
        }
    }

    /// The page that an earlier caller left, waiting for it if it is in flight. Safe to cancel.
    pub async fn claim(&self, identity: impl FnOnce() -> Identity) -> Option<P> {
        if self.lock().is_empty() {
            return None;
        }
        let identity = identity();
        loop {
            let (waiter, joined) = oneshot::channel();
            match self.lock().claim(identity, waiter, |waiter| waiter.is_closed(), self.now()) {
                Claim::Page(page) => return Some(page),
                Claim::Nothing => return None,
                Claim::Joined => {}
            }
            if let Ok(page) = joined.await {
                return Some(page);
            }
        }
    }

    /// Drops the pages that are too old, and says what is left.
    pub fn sweep(&self) -> Kept {
        self.lock().sweep(self.now())
    }

    fn lock(&self) -> MutexGuard<'_, Table<P>> {
        self.table.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn now(&self) -> Time {
        Time::at(self.started.elapsed())
    }
}
