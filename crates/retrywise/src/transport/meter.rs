//! A running total of wire bytes.

use std::future::pending;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use tokio::sync::Notify;

/// Counts bytes both ways as they pass. Clones share one total.
#[derive(Clone, Debug, Default)]
pub(crate) struct Meter(Arc<Inner>);

#[derive(Debug, Default)]
struct Inner {
    total: AtomicU64,
    /// The total at which a cap is reached, or 0 with no cap.
    limit: AtomicU64,
    passed: Notify,
}

impl Meter {
    /// The bytes so far, those of tries in flight included.
    pub(crate) fn total(&self) -> u64 {
        self.0.total.load(Relaxed)
    }

    pub(crate) fn add(&self, bytes: usize) {
        let total = self.0.total.fetch_add(bytes as u64, Relaxed) + bytes as u64;
        if (1..=total).contains(&self.0.limit.load(Relaxed)) {
            self.0.passed.notify_waiters();
        }
    }

    /// Ends once this many more bytes have passed. All who wait go by the newest figure.
    pub(crate) async fn passes(&self, more: Option<u64>) {
        let Some(more) = more else { return pending().await };
        let passed = self.0.passed.notified();
        self.0.limit.store(self.total().saturating_add(more).max(1), Relaxed);
        passed.await;
    }

    /// The bytes since the last `take`.
    pub(super) fn take(&self) -> u64 {
        self.0.total.swap(0, Relaxed)
    }
}
