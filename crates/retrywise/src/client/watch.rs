//! Lets a front end follow a call, and leave it between tries.

use std::time::Duration;

use retrywise_core::{Hold, Reason};
use tokio::sync::watch::Sender;

use crate::gate::Ticket;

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

/// Whoever follows a call, if anyone does.
#[derive(Clone)]
pub(super) struct Watch(pub(super) Option<Sender<Activity>>);

impl Watch {
    /// As [`Ticket::admitted`], and the call is over too once its watcher has left.
    pub(super) async fn admitted(&self, ticket: &mut Ticket) -> Result<Duration, Reason> {
        let Some(watcher) = &self.0 else {
            return ticket.admitted(|_| {}).await;
        };
        let tell = |activity| _ = watcher.send_replace(activity);
        tokio::select! {
            biased;
            () = watcher.closed() => Err(ticket.report().reason()),
            admitted = ticket.admitted(|hold| tell(Activity::Waiting(*hold))) => {
                admitted.inspect(|_| tell(Activity::Trying))
            }
        }
    }
}
