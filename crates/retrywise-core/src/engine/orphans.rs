//! A try keeps running after its caller leaves, since it may be paid for. Its page goes to the next
//! identical request, once.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use crate::types::{Identity, Time};

/// Identifies a try whose caller has left, by its request and a serial number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct OrphanId(Identity, u64);

/// Tries whose callers have left, and the pages `P` that they brought. `W` is whatever hands a
/// page to a caller who waits for it. A driver:
///
/// 1. asks for a [`claim`](Self::claim) before it starts a fetch;
/// 2. has a try [`adopt`](Self::adopt)ed when its caller leaves, and starts no other;
/// 3. [`finish`](Self::finish)es it when it ends, and, if its page
///    [is worth keeping](crate::fetch::Fetch::is_worth_keeping) and no one takes it, has that
///    [kept](Self::keep).
#[derive(Debug)]
pub struct Orphans<P, W> {
    keep_for: Duration,
    max_bytes: u64,
    /// The running tries, each with the new caller who waits for it, if any.
    in_flight: BTreeMap<OrphanId, Option<W>>,
    /// The kept pages, each with its size and arrival time.
    pages: BTreeMap<OrphanId, (P, u64, Time)>,
    by_age: BTreeSet<(Time, OrphanId)>,
    kept: Kept,
    serial: u64,
}

/// What an earlier caller has left for a request.
#[derive(Debug, PartialEq, Eq)]
pub enum Claim<P> {
    /// The page that the earlier caller's try brought.
    Page(P),
    /// A try in flight, which this caller now waits for. If that brings no page, claim again.
    Joined,
    /// Nothing: make the fetch.
    Nothing,
}

/// Statistics on the kept pages.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Kept {
    /// How many pages are kept.
    pub pages: u64,
    /// The kept pages' total size.
    pub bytes: u64,
    /// How many pages have been dropped before anyone claimed them.
    pub lost: u64,
}

impl<P, W> Default for Orphans<P, W> {
    /// Keeps each page for 10 minutes, and 256 MiB in all.
    fn default() -> Self {
        Self::new(Duration::from_secs(600), 256 << 20)
    }
}

impl<P, W> Orphans<P, W> {
    /// Keeps each page this long, and drops the oldest beyond `max_bytes`.
    pub fn new(keep_for: Duration, max_bytes: u64) -> Self {
        Self {
            keep_for,
            max_bytes,
            in_flight: BTreeMap::new(),
            pages: BTreeMap::new(),
            by_age: BTreeSet::new(),
            kept: Kept::default(),
            serial: 0,
        }
    }

    /// Whether there is nothing to claim, so that a request need not be hashed.
    pub fn is_empty(&self) -> bool {
        self.in_flight.is_empty() && self.pages.is_empty()
    }

    /// Takes what an earlier caller left. `has_left` says whether a waiting caller has left too.
    pub fn claim(
        &mut self,
        identity: Identity,
        waiter: W,
        has_left: impl Fn(&W) -> bool,
        now: Time,
    ) -> Claim<P> {
        self.sweep(now);
        let alike = OrphanId(identity, 0)..=OrphanId(identity, u64::MAX);
        let oldest = self.pages.range(alike.clone()).next().map(|(&id, _)| id);
        if let Some(page) = oldest.and_then(|id| self.take(id)) {
            return Claim::Page(page);
        }
        let mut joined = self.in_flight.range_mut(alike).map(|(_, joined)| joined);
        joined.find(|joined| joined.as_ref().is_none_or(&has_left)).map_or(Claim::Nothing, |free| {
            *free = Some(waiter);
            Claim::Joined
        })
    }

    /// Registers a try that is still in flight when its caller leaves.
    pub fn adopt(&mut self, identity: Identity) -> OrphanId {
        self.serial += 1;
        let id = OrphanId(identity, self.serial);
        self.in_flight.insert(id, None);
        id
    }

    /// Notes that a try has ended. Returns whoever waits for it.
    pub fn finish(&mut self, id: OrphanId) -> Option<W> {
        self.in_flight.remove(&id).flatten()
    }

    /// Keeps a finished try's page, which takes this much memory.
    pub fn keep(&mut self, id: OrphanId, page: P, bytes: u64, now: Time) {
        if bytes > self.max_bytes {
            self.kept.lost += 1;
            return;
        }
        self.pages.insert(id, (page, bytes, now));
        self.by_age.insert((now, id));
        self.kept.bytes += bytes;
        self.sweep(now);
    }

    /// Drops the pages that are too old or too many, and says what is left.
    pub fn sweep(&mut self, now: Time) -> Kept {
        while let Some(&(since, oldest)) = self.by_age.first()
            && (self.kept.bytes > self.max_bytes || now.since(since) >= self.keep_for)
        {
            self.take(oldest);
            self.kept.lost += 1;
        }
        Kept { pages: self.pages.len() as u64, ..self.kept }
    }

    fn take(&mut self, id: OrphanId) -> Option<P> {
        let (page, bytes, since) = self.pages.remove(&id)?;
        self.by_age.remove(&(since, id));
        self.kept.bytes -= bytes;
        Some(page)
    }
}
