//! A task runs one request in the executor, for at most one try. The try is sent only once the
//! store has its intent.

use std::ops::ControlFlow;
use std::sync::mpsc::Sender;

use retrywise::internal::{Observer, Ticket};
use retrywise::{Answer, Client};
use retrywise_core::{Cost, Fetch, Hold, Scheduler};
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use super::Message;

/// A try that the gate has let through.
pub(crate) struct Intent {
    pub(super) request: i64,
    pub(super) account: usize,
    pub(super) route: String,
    pub(super) variant: String,
    /// The most that the try is expected to cost.
    pub(super) most: Cost,
    /// `Ok` lets the try be sent. `Err` refuses it, with the wait at which the task must come back,
    /// if any.
    pub(super) reply: oneshot::Sender<Result<(), Option<Hold>>>,
}

/// A task that has come back from the executor.
pub(crate) struct Returned {
    pub(super) request: i64,
    pub(super) ticket: Ticket,
    pub(super) answer: Option<Answer>,
    /// The wait at which the task came back, if its fetch has not stopped.
    pub(super) hold: Option<Hold>,
}

pub(super) struct Task {
    request: i64,
    /// The channel to the run. None once the task has come back.
    messages: Option<Sender<Message>>,
    cancellation: CancellationToken,
    hold: Option<Hold>,
}

impl Task {
    pub(super) fn new(
        request: i64,
        messages: Sender<Message>,
        cancellation: CancellationToken,
    ) -> Self {
        Self { request, messages: Some(messages), cancellation, hold: None }
    }

    pub(super) async fn run(mut self, mut ticket: Ticket, client: Client) {
        let answer = ticket.run(&mut &client, &mut self).await.answer;
        let returned = Returned { request: self.request, ticket, answer, hold: self.hold };
        self.tell(Message::Returned(returned.into()));
        self.messages = None;
    }

    fn tell(&self, message: Message) {
        let _ = self.messages.as_ref().map(|messages| messages.send(message));
    }
}

/// Tells the run if the task is dropped early, as when it is aborted or its runtime shuts down.
impl Drop for Task {
    fn drop(&mut self) {
        self.tell(Message::Lost);
    }
}

impl Observer for Task {
    fn cancellation(&self) -> Option<&CancellationToken> {
        Some(&self.cancellation)
    }

    fn waiting(&mut self, hold: &Hold) -> ControlFlow<()> {
        self.hold = Some(*hold).filter(Scheduler::leaves);
        self.hold.map_or(ControlFlow::Continue(()), |_| ControlFlow::Break(()))
    }

    async fn may_send(&mut self, fetch: &Fetch) -> bool {
        let (reply, leave) = oneshot::channel();
        self.tell(Message::Intent(Intent {
            request: self.request,
            account: fetch.account(),
            route: fetch.route().to_owned(),
            variant: fetch.variant(),
            most: fetch.in_flight().map(|billed| billed.cost).unwrap_or_default(),
            reply,
        }));
        leave.await.unwrap_or(Err(None)).map_err(|hold| self.hold = hold).is_ok()
    }

    fn late(&mut self) {
        self.tell(Message::Late(self.request));
    }
}
