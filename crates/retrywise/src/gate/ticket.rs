//! One call at the gate.

use std::sync::Arc;
use std::time::Duration;

use retrywise_core::{Call, Hold, Outcome, Reason, Report, Seat, Step, Try, Turn, Verdict};
use tokio::sync::Notify;

use super::Gate;

/// One call at the gate. Dropping it gives back whatever it holds: its place in line, or its
/// slot and its probe.
#[derive(Debug)]
pub struct Ticket {
    gate: Gate,
    call: Call,
    seat: Seat,
    /// Made when the call first joins the line, which most never do.
    bell: Option<Arc<Notify>>,
}

impl Ticket {
    pub(super) fn new(gate: Gate, call: Call) -> Self {
        Self { gate, seat: Seat::new(call.host()), call, bell: None }
    }

    /// The call.
    pub fn call(&self) -> &Call {
        &self.call
    }

    /// Waits until a try may be sent, and gives its timeout; or says why the call is over.
    /// `on_wait` hears of each wait before it starts. Safe to cancel.
    pub async fn admitted(&mut self, mut on_wait: impl FnMut(&Hold)) -> Result<Duration, Reason> {
        loop {
            let hold = match self.step_in_line() {
                Step::Send { timeout } => return Ok(timeout),
                Step::Stop(reason) => return Err(reason),
                Step::Wait(hold) => hold,
            };
            on_wait(&hold);
            let wait = hold.wait.unwrap_or(Duration::MAX);
            match self.bell.as_ref().filter(|_| self.seat.is_taken()) {
                Some(bell) => drop(tokio::time::timeout(wait, bell.notified()).await),
                None => tokio::time::sleep(wait).await,
            }
        }
    }

    /// Asks once and does not wait, for a scheduler that keeps a line of its own.
    pub async fn step(&mut self, turn: Turn) -> Step {
        let mut shared = self.gate.lock();
        let now = self.gate.now();
        let records = shared.records(&self.call, now);
        self.call.next(records, turn, now)
    }

    /// The profile's verdict on a try of this call.
    pub fn judge(&self, outcome: Outcome<'_>) -> Verdict {
        self.call.judge(outcome, self.gate.now())
    }

    /// Ends the try in flight. Returns the wait before the retry, or why there is none.
    pub async fn settle(&mut self, verdict: Verdict) -> Result<Duration, Reason> {
        let decision = {
            let mut shared = self.gate.lock();
            let now = self.gate.now();
            let records = shared.records(&self.call, now);
            let decision = self.call.settle(records, verdict, &mut rand::rng(), now);
            ring(shared.line.freed());
            decision
        };
        if let Some(Try { verdict, took, .. }) = self.call.tries().last() {
            let tries = self.call.tries().len();
            match decision {
                Ok(wait) => tracing::info!(%verdict, tries, ?took, ?wait, "retrying"),
                Err(reason) => tracing::debug!(%verdict, tries, ?took, %reason, "ended"),
            }
        }
        decision
    }

    /// What the call has done.
    pub fn report(&self) -> Report {
        self.call.report()
    }

    fn step_in_line(&mut self) -> Step {
        let mut shared = self.gate.lock();
        let (now, turn) = (self.gate.now(), shared.line.turn(&self.seat));
        let records = shared.records(&self.call, now);
        let step = self.call.next(records, turn, now);
        ring(
            shared.line.follow(&mut self.seat, &step, || self.bell.get_or_insert_default().clone()),
        );
        step
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        if self.seat.is_taken() {
            ring(self.gate.lock().line.leave(&mut self.seat));
        } else if self.call.is_in_flight() {
            let mut shared = self.gate.lock();
            let now = self.gate.now();
            let records = shared.records(&self.call, now);
            self.call.abandon(records, now);
            ring(shared.line.freed());
        }
    }
}

fn ring(bell: Option<Arc<Notify>>) {
    if let Some(bell) = bell {
        bell.notify_one();
    }
}
