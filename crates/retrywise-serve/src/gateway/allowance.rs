//! A bounded count of something that is held: callers, or bytes.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;

pub(super) struct Allowance {
    limit: u64,
    used: AtomicU64,
}

/// A part of an allowance, given back when dropped.
pub(super) struct Share {
    of: Arc<Allowance>,
    amount: u64,
}

impl Allowance {
    pub(super) fn new(limit: u64) -> Arc<Self> {
        Arc::new(Self { limit, used: AtomicU64::new(0) })
    }

    pub(super) fn used(&self) -> u64 {
        self.used.load(Relaxed)
    }

    /// Takes this much, if it fits. Even nothing does not fit while the limit is overdrawn.
    pub(super) fn take(self: &Arc<Self>, amount: u64) -> Option<Share> {
        let mut share = Share { of: self.clone(), amount: 0 };
        share.grow(amount).then_some(share)
    }

    /// Counts an answer until its last byte is written. It is paid for, so it may overdraw.
    pub(super) fn count(self: &Arc<Self>, bytes: Bytes) -> Bytes {
        let amount = bytes.len() as u64;
        self.used.fetch_add(amount, Relaxed);
        Share { of: self.clone(), amount }.tie_to(bytes)
    }
}

impl Share {
    /// Takes this much more, if it fits.
    pub(super) fn grow(&mut self, more: u64) -> bool {
        let fits = |used: u64| used.checked_add(more).filter(|&sum| sum <= self.of.limit);
        let grew = self.of.used.fetch_update(Relaxed, Relaxed, fits).is_ok();
        self.amount += if grew { more } else { 0 };
        grew
    }

    /// The same bytes, which hold this share until their last clone is dropped.
    pub(super) fn tie_to(self, bytes: Bytes) -> Bytes {
        if bytes.is_empty() { bytes } else { Bytes::from_owner(Counted { bytes, _share: self }) }
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.of.used.fetch_sub(self.amount, Relaxed);
    }
}

struct Counted {
    bytes: Bytes,
    _share: Share,
}

impl AsRef<[u8]> for Counted {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}
