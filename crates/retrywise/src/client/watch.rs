//! Tells a client's user, and a front end, what a call is doing.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use retrywise_core::{Fetch, Hold};
use tokio::sync::watch::Sender;
use tokio_util::sync::CancellationToken;

use super::OnRetry;
use crate::executor::Observer;

/// Whoever follows a call.
#[derive(Default)]
pub(super) struct Watch {
    pub(super) on_retry: Option<OnRetry>,
    /// Is told of each wait, and of none once a try is in flight.
    pub(super) waits: Option<Sender<Option<Hold>>>,
    pub(super) cancellation: CancellationToken,
    /// As [`Fetch::is_being_billed`], for whoever cannot see the fetch.
    pub(super) is_being_billed: Arc<AtomicBool>,
}

impl Watch {
    fn tell(&self, wait: Option<Hold>) {
        self.waits.as_ref().map(|watcher| watcher.send_replace(wait));
    }
}

impl Observer for Watch {
    fn cancellation(&self) -> Option<&CancellationToken> {
        Some(&self.cancellation)
    }

    fn waiting(&mut self, hold: &Hold) -> ControlFlow<()> {
        self.tell(Some(*hold));
        ControlFlow::Continue(())
    }

    fn sending(&mut self, fetch: &Fetch) {
        self.is_being_billed.store(fetch.is_being_billed(), Ordering::Relaxed);
        self.tell(None);
    }

    fn tried(&mut self, fetch: &Fetch) {
        self.is_being_billed.store(false, Ordering::Relaxed);
        let retried = fetch.tries().next_back().filter(|last| last.wait.is_some());
        if let (Some(on_retry), Some(failed)) = (&self.on_retry, retried) {
            on_retry(failed);
        }
    }
}
