//! Gets a page that an API's envelope only links to, as Scrapfly's does for a large one.
//!
//! The page has been paid for and its link is free. So the download is part of the try that
//! brought the link: it passes no gate, and a failure repeats the download and never the try.

use std::time::Duration;

use super::Fetch;
use crate::classify::Unwrapped;
use crate::profile::{Endpoint, Wire};
use crate::types::{Action, Attempt, Cause, Failure, Hold, Outcome, Reason, Seen, Time};

/// The waits before the second, third and fourth GET.
const WAITS: [Duration; 3] =
    [Duration::from_millis(250), Duration::from_secs(1), Duration::from_secs(4)];
/// Extra time past the try's timeout, for a link that arrives late. It fits within the try's lease.
const GRACE: Duration = Duration::from_secs(8);

/// The download of a linked page. A driver asks [`next`](Self::next), GETs the [`wire`](Self::wire)
/// and passes the outcome to [`settle`](Self::settle). If that gives the page, the driver reads the
/// envelope again through [`Outcome::with_download`]. If not, the envelope's first verdict stands.
pub struct Download {
    wire: Wire,
    deadline: Time,
    /// When the next GET is due. None once there will be no more.
    next_get: Option<Time>,
    failures: usize,
}

impl Fetch {
    /// The download that the try in flight needs, if its envelope has a link to the API itself.
    pub fn download(&self, envelope: &Unwrapped, endpoint: &Endpoint) -> Option<Download> {
        Some(Download {
            wire: endpoint.follow(envelope.link.as_deref()?)?,
            deadline: self.call.times_out_at()? + GRACE,
            next_get: Some(Time::default()),
            failures: 0,
        })
    }
}

impl Download {
    /// What to GET, with no body and no redirects.
    pub fn wire(&self) -> &Wire {
        &self.wire
    }

    /// Says what to do now. The try keeps its slot during a wait, so the driver must not requeue
    /// it.
    pub fn next(&self, now: Time) -> Action {
        match self.next_get {
            Some(at) if now < at => {
                Action::Wait(Hold { cause: Cause::Slot, ..Hold::backoff(at.since(now)) })
            }
            Some(_) => Action::Send(Attempt {
                timeout: self.deadline.since(now),
                late_after: None,
                new_connection: false,
            }),
            None => Action::Stop(Reason::Permanent),
        }
    }

    /// Records a GET's outcome, and returns whether its body is the page.
    pub fn settle(&mut self, outcome: Outcome<'_>, now: Time) -> bool {
        let is_worth_another = match outcome.seen {
            Seen::Answer { status, .. } => matches!(status, 408 | 429 | 500..),
            Seen::Failure { failure, .. } => {
                !matches!(failure, Failure::TooLarge | Failure::Cancelled)
            }
        };
        let next_get = WAITS.get(self.failures).map(|&wait| now + wait);
        self.next_get = next_get.filter(|&at| is_worth_another && at < self.deadline);
        self.failures += 1;
        matches!(outcome.seen, Seen::Answer { status: 200, .. })
    }
}
