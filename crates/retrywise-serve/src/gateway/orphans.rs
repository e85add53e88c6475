//! Tries whose callers have left. Each one's page goes to the next identical request, once.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use tokio::sync::oneshot;

use super::{Digest, Limits, Reply, lock};

/// What a kept page costs besides its body and its headers' text.
const OVERHEAD: usize = 1024;

/// The request's identity, which covers its key, and a serial number among its like.
pub(super) type Id = (Digest, u64);

pub(super) struct Orphans {
    keep_for: Duration,
    kept_bytes: u64,
    shelf: Mutex<Shelf>,
}

#[derive(Default)]
struct Shelf {
    /// Each with the caller who has joined it, if any has.
    in_flight: BTreeMap<Id, Option<oneshot::Sender<Reply>>>,
    kept: BTreeMap<Id, Kept>,
    by_age: BTreeSet<(Instant, Id)>,
    bytes: u64,
    serial: u64,
    lost: u64,
}

struct Kept {
    reply: Reply,
    since: Instant,
    bytes: u64,
}

/// The shelf at a glance.
pub(super) struct Stock {
    pub(super) pages: u64,
    pub(super) bytes: u64,
    /// Pages dropped, since the start, before anyone came for them.
    pub(super) lost: u64,
}

impl Orphans {
    pub(super) fn new(&Limits { keep_for, kept_bytes, .. }: &Limits) -> Self {
        Self { keep_for, kept_bytes, shelf: Mutex::default() }
    }

    /// Takes in a try that is still in flight. It must be [`land`](Self::land)ed.
    pub(super) fn adopt(&self, identity: Digest) -> Id {
        let mut shelf = lock(&self.shelf);
        shelf.serial += 1;
        let id = (identity, shelf.serial);
        shelf.in_flight.insert(id, None);
        id
    }

    /// Ends a try, with its reply if that is worth keeping.
    pub(super) fn land(&self, id: Id, reply: Option<Reply>) {
        let mut shelf = lock(&self.shelf);
        let unclaimed = match (shelf.in_flight.remove(&id).flatten(), reply) {
            (Some(joined), Some(reply)) => joined.send(reply).err(),
            (_, reply) => reply,
        };
        let Some(reply) = unclaimed else { return };
        let headers = reply.headers().iter().map(|(name, value)| name.as_str().len() + value.len());
        let bytes = (OVERHEAD + reply.body().len() + headers.sum::<usize>()) as u64;
        if bytes > self.kept_bytes {
            shelf.lost += 1;
            return;
        }
        // The body may be a slice of a connection's much larger buffer.
        let (reply, since) = (reply.map(|body| body.to_vec().into()), Instant::now());
        shelf.kept.insert(id, Kept { reply, since, bytes });
        shelf.by_age.insert((since, id));
        shelf.bytes += bytes;
        self.trim(&mut shelf);
    }

    /// The reply that an earlier caller left, waiting for it if it is in flight. Safe to cancel.
    pub(super) async fn claim(&self, identity: impl FnOnce() -> Digest) -> Option<Reply> {
        // Most of the time there are none, and the request need not be hashed.
        if lock(&self.shelf).is_empty() {
            return None;
        }
        let identity = identity();
        let alike = (identity, 0)..=(identity, u64::MAX);
        loop {
            let (joined, landing) = oneshot::channel();
            {
                let mut shelf = lock(&self.shelf);
                self.trim(&mut shelf);
                if let Some((&id, _)) = shelf.kept.range(alike.clone()).next() {
                    return shelf.take(id);
                }
                let mut seats = shelf.in_flight.range_mut(alike.clone()).map(|(_, seat)| seat);
                *seats.find(|seat| seat.as_ref().is_none_or(|it| it.is_closed()))? = Some(joined);
            }
            if let Ok(reply) = landing.await {
                return Some(reply);
            }
        }
    }

    /// Drops the pages that are too old, and says what is left.
    pub(super) fn sweep(&self) -> Stock {
        let mut shelf = lock(&self.shelf);
        self.trim(&mut shelf);
        Stock { pages: shelf.kept.len() as u64, bytes: shelf.bytes, lost: shelf.lost }
    }

    fn trim(&self, shelf: &mut Shelf) {
        while let Some(&(since, oldest)) = shelf.by_age.first()
            && (shelf.bytes > self.kept_bytes || since.elapsed() >= self.keep_for)
        {
            shelf.take(oldest);
            shelf.lost += 1;
        }
    }
}

impl Shelf {
    fn is_empty(&self) -> bool {
        self.in_flight.is_empty() && self.kept.is_empty()
    }

    fn take(&mut self, id: Id) -> Option<Reply> {
        let Kept { reply, since, bytes } = self.kept.remove(&id)?;
        self.by_age.remove(&(since, id));
        self.bytes -= bytes;
        Some(reply)
    }
}
