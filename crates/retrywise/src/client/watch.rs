//! Tells a client's user, and a front end, what a call is doing.

use std::ops::ControlFlow;

use retrywise_core::{Fetch, Hold};
use tokio::sync::watch::Sender;
use tokio_util::sync::CancellationToken;

use super::OnRetry;
use crate::executor::Observer;

/// What a call is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Activity {
    /// It has not reached the gate yet.
    Starting,
    /// It waits for its next try.
    Waiting(Hold),
    /// A try is in flight.
    Trying,
}

/// Whoever follows a call.
#[derive(Clone, Default)]
pub(super) struct Watch {
    pub(super) on_retry: Option<OnRetry>,
    pub(super) activity: Option<Sender<Activity>>,
    pub(super) cancellation: Option<CancellationToken>,
}

impl Watch {
    fn tell(&self, activity: Activity) {
        self.activity.as_ref().map(|watcher| watcher.send_replace(activity));
    }
}

impl Observer for Watch {
    fn cancellation(&self) -> Option<&CancellationToken> {
        self.cancellation.as_ref()
    }

    fn waiting(&mut self, hold: &Hold) -> ControlFlow<()> {
        self.tell(Activity::Waiting(*hold));
        ControlFlow::Continue(())
    }

    fn sending(&mut self, _: &Fetch) {
        self.tell(Activity::Trying);
    }

    fn tried(&mut self, fetch: &Fetch) {
        let retried = fetch.tries().next_back().filter(|last| last.wait.is_some());
        if let (Some(on_retry), Some(failed)) = (&self.on_retry, retried) {
            on_retry(failed);
        }
    }
}
