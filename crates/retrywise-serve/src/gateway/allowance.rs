//! A bounded count of something that is held: callers, or bytes.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;
use tokio::sync::Notify;
use tokio::sync::futures::Notified;

pub(super) struct Allowance {
    limit: u64,
    used: AtomicU64,
    freed: Notify,
}

/// A part of an allowance, given back when dropped.
pub(super) struct Share {
    of: Arc<Allowance>,
    amount: u64,
}

impl Allowance {
    pub(super) fn new(limit: u64) -> Arc<Self> {
        Arc::new(Self { limit, used: AtomicU64::new(0), freed: Notify::new() })
    }

    pub(super) fn used(&self) -> u64 {
        self.used.load(Relaxed)
    }

    pub(super) fn left(&self) -> u64 {
        self.limit.saturating_sub(self.used())
    }

    /// Ends once anything has been given back, for one waiter.
    pub(super) fn freed(&self) -> Notified<'_> {
        self.freed.notified()
    }

    /// Takes this much, if it fits. Even nothing does not fit while the limit is overdrawn.
    pub(super) fn take(self: &Arc<Self>, amount: u64) -> Option<Share> {
        self.add(amount).then(|| Share { of: self.clone(), amount })
    }

    /// Takes this much, whether or not it fits.
    pub(super) fn force(self: &Arc<Self>, amount: u64) -> Share {
        self.used.fetch_add(amount, Relaxed);
        Share { of: self.clone(), amount }
    }

    fn add(&self, more: u64) -> bool {
        let fits = |used: u64| used.checked_add(more).filter(|&sum| sum <= self.limit);
        self.used.fetch_update(Relaxed, Relaxed, fits).is_ok()
    }
}

impl Share {
    /// Takes this much more, if it fits.
    pub(super) fn grow(&mut self, more: u64) -> bool {
        let grew = self.of.add(more);
        self.amount += if grew { more } else { 0 };
        grew
    }

    /// Becomes this large, whether or not that fits.
    pub(super) fn resize(&mut self, amount: u64) {
        *self = self.of.force(amount);
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.of.used.fetch_sub(self.amount, Relaxed);
        self.of.freed.notify_one();
    }
}

/// The same bytes, which keep `share` until their last clone is dropped.
pub(super) fn tie(bytes: Bytes, share: impl Send + 'static) -> Bytes {
    Bytes::from_owner(Tied(bytes, share))
}

struct Tied<S>(Bytes, S);

impl<S> AsRef<[u8]> for Tied<S> {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}
