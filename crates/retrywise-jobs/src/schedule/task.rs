//! A claimed request's turn in the executor. It lasts for one try at most: before the next, the
//! store must have the last one's result and a new claim.

use std::ops::ControlFlow;
use std::path::Path;

use retrywise::internal::{Observer, Ticket};
use retrywise::{Answer, Client};
use retrywise_core::{Cause, Fetch, Hold, Past, Progress, Reason, Try};
use tokio::sync::mpsc::UnboundedSender;
use tokio_util::sync::CancellationToken;

use super::WORTH_SAYING;
use super::host_queues::Stage;
use crate::error::Error;
use crate::store::Unsent;

/// The way out for a try.
#[derive(Clone, Copy)]
pub(crate) struct Outlet<'a> {
    pub(crate) client: &'a Client,
    pub(crate) unsent: &'a Unsent,
    pub(crate) folder: &'a Path,
}

/// A request that the scheduler has taken from the store.
pub(super) struct Task {
    pub(super) id: i64,
    pub(super) queue: i64,
    pub(super) stage: Stage,
    pub(super) progress: Progress,
    /// It has an old page, which must stay until the new one is durable.
    pub(super) is_refresh: bool,
    pub(super) past: Past,
    /// The last body that it has paid for and that was not the page.
    pub(super) kept_file: Option<String>,
    pub(super) ticket: Ticket,
}

/// News of a task in the executor, with its queue.
pub(super) enum Notice {
    Moved { queue: i64, from: Stage, to: Stage },
    Late { queue: i64 },
    Failed(Error),
}

/// A task that has come back from the executor.
pub(super) struct Returned {
    pub(super) task: Box<Task>,
    /// The try that it made, if any, and that try's account.
    pub(super) tried: Option<(Try, usize)>,
    pub(super) answer: Option<Answer>,
    pub(super) exit: Exit,
}

/// Why a task came back.
pub(super) enum Exit {
    Ended(Reason),
    /// It must wait for more than a slot, and should hold no claim meanwhile.
    Waiting(Hold),
    Cancelled,
}

impl Task {
    pub(super) fn host(&self) -> &str {
        self.ticket.fetch().request().host()
    }

    pub(super) async fn run(
        mut self: Box<Self>,
        outlet: Outlet<'_>,
        cancellation: CancellationToken,
        notices: UnboundedSender<Notice>,
    ) -> Returned {
        let (id, queue, stage, tried, hold) = (self.id, self.queue, self.stage, None, None);
        let mut tracker =
            Tracker { outlet, cancellation, notices, id, queue, stage, account: 0, tried, hold };
        let fetched = self.ticket.run(&mut { outlet.client }, &mut tracker).await;
        self.stage = tracker.stage;
        let exit = fetched.reason.map(Exit::Ended).or(tracker.hold.map(Exit::Waiting));
        let exit = exit.unwrap_or(Exit::Cancelled);
        Returned { task: self, tried: tracker.tried, answer: fetched.answer, exit }
    }
}

struct Tracker<'a> {
    outlet: Outlet<'a>,
    cancellation: CancellationToken,
    notices: UnboundedSender<Notice>,
    id: i64,
    queue: i64,
    stage: Stage,
    /// That of the try in flight. By the time that it has ended, the fetch may have moved on.
    account: usize,
    tried: Option<(Try, usize)>,
    hold: Option<Hold>,
}

impl Tracker<'_> {
    fn move_to(&mut self, to: Stage) {
        let from = std::mem::replace(&mut self.stage, to);
        if from != to {
            let _ = self.notices.send(Notice::Moved { queue: self.queue, from, to });
        }
    }
}

impl Observer for Tracker<'_> {
    fn cancellation(&self) -> Option<&CancellationToken> {
        Some(&self.cancellation)
    }

    fn waiting(&mut self, hold: &Hold) -> ControlFlow<()> {
        // With nothing in flight, only time can bring a slot of a full plan.
        let is_idle = hold.cause == Cause::PlanFull && self.outlet.client.usage().in_flight == 0;
        let is_long = hold.cause == Cause::AccountPaced && hold.wait > Some(WORTH_SAYING / 2);
        if hold.given_up || is_idle || is_long || !hold.stays_in_queue() {
            self.hold = Some(*hold);
            return ControlFlow::Break(());
        }
        if hold.cause.is_about_the_host() {
            self.move_to(Stage::Crowded);
        }
        ControlFlow::Continue(())
    }

    fn has_room(&mut self) -> bool {
        let struck = self.outlet.unsent.strike_off(self.id);
        struck.map_err(|error| self.notices.send(Notice::Failed(error))).is_ok()
    }

    fn sending(&mut self, fetch: &Fetch) {
        self.account = fetch.account();
        self.move_to(if fetch.is_probe() { Stage::Probing } else { Stage::InFlight });
    }

    fn late(&mut self) {
        let _ = self.notices.send(Notice::Late { queue: self.queue });
    }

    fn tried(&mut self, fetch: &Fetch) {
        self.tried = fetch.tries().next_back().map(|it| (it.clone(), self.account));
    }
}
