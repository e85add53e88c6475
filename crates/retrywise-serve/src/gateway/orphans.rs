//! The core's orphaned tries, behind a lock and with a channel for a caller who joins one.

use std::sync::Mutex;
use std::time::Instant;

use retrywise_core::{Claim, Identity, Kept, OrphanId, Time};
use tokio::sync::oneshot;

use super::{Limits, Reply, lock};

/// What a kept page costs besides its body and its headers' text.
const OVERHEAD: usize = 1024;

pub(super) struct Orphans {
    started: Instant,
    table: Mutex<retrywise_core::Orphans<Reply, oneshot::Sender<Reply>>>,
}

impl Orphans {
    pub(super) fn new(&Limits { keep_for, kept_bytes, .. }: &Limits) -> Self {
        let table = retrywise_core::Orphans::new(keep_for, kept_bytes).into();
        Self { started: Instant::now(), table }
    }

    /// Takes in a try that is still in flight. It must be [`finish`](Self::finish)ed.
    pub(super) fn adopt(&self, identity: Identity) -> OrphanId {
        lock(&self.table).adopt(identity)
    }

    /// Ends a try, with its reply if that is worth keeping.
    pub(super) fn finish(&self, id: OrphanId, reply: Option<Reply>) {
        let mut table = lock(&self.table);
        let unclaimed = match (table.finish(id), reply) {
            (Some(joined), Some(reply)) => joined.send(reply).err(),
            (_, reply) => reply,
        };
        let Some(reply) = unclaimed else { return };
        let headers = reply.headers().iter().map(|(name, value)| name.as_str().len() + value.len());
        let bytes = (OVERHEAD + reply.body().len() + headers.sum::<usize>()) as u64;
        // The body may be a slice of a connection's much larger buffer.
        table.keep(id, reply.map(|body| body.to_vec().into()), bytes, self.now());
    }

    /// The reply that an earlier caller left, waiting for it if it is in flight. Safe to cancel.
    pub(super) async fn claim(&self, identity: impl FnOnce() -> Identity) -> Option<Reply> {
        if lock(&self.table).is_empty() {
            return None;
        }
        let identity = identity();
        loop {
            let (waiter, joined) = oneshot::channel();
            match lock(&self.table).claim(identity, waiter, |waiter| waiter.is_closed(), self.now())
            {
                Claim::Page(reply) => return Some(reply),
                Claim::Nothing => return None,
                Claim::Joined => {}
            }
            if let Ok(reply) = joined.await {
                return Some(reply);
            }
        }
    }

    /// Drops the pages that are too old, and says what is left.
    pub(super) fn sweep(&self) -> Kept {
        lock(&self.table).sweep(self.now())
    }

    fn now(&self) -> Time {
        Time::at(self.started.elapsed())
    }
}
