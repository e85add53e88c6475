//! One call at the gate.

use std::sync::Arc;
use std::time::Duration;

use retrywise_core::{Call, Hold, Outcome, Reason, Report, Seat, Step, Try, Turn, Verdict};
use tokio::sync::Notify;

use super::{Gate, ring};

/// One call at the gate. Dropping it gives back whatever it holds: its place in line, or its
/// slot and its probe.
#[derive(Debug)]
pub struct Ticket {
    pub(super) gate: Gate,
    pub(super) call: Call,
    pub(super) seat: Seat,
    /// Made when the call first joins the line, which most never do.
    pub(super) bell: Option<Arc<Notify>>,
    #[cfg(feature = "fleet")]
    pub(super) reply: Option<crate::fleet::Reply>,
}

impl Ticket {
    pub(super) fn new(gate: Gate, call: Call) -> Self {
        Self {
            gate,
            seat: Seat::new(call.host()),
            call,
            bell: None,
            #[cfg(feature = "fleet")]
            reply: None,
        }
    }

    /// The call.
    pub fn call(&self) -> &Call {
        &self.call
    }

    /// Waits until a try may be sent, and gives its timeout; or says why the call is over.
    /// `on_wait` hears of each wait before it starts. Safe to cancel.
    pub async fn admitted(&mut self, mut on_wait: impl FnMut(&Hold)) -> Result<Duration, Reason> {
        loop {
            let hold = match self.step_in_line().await {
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
        #[cfg(feature = "fleet")]
        if self.is_remote() {
            return self.remote_step(turn).await;
        }
        let mut shared = self.gate.lock();
        let now = self.gate.now();
        self.call.next(shared.desk.ledger.records(self.call.host(), now), turn, now)
    }

    /// The profile's verdict on a try of this call.
    pub fn judge(&self, outcome: Outcome<'_>) -> Verdict {
        self.call.judge(outcome, self.gate.now())
    }

    /// Ends the try in flight. Returns the wait before the retry, or why there is none.
    pub async fn settle(&mut self, verdict: Verdict) -> Result<Duration, Reason> {
        self.record(verdict).await;
        let (tries, last) = (self.call.tries().len(), self.call.tries().last());
        let wait = last.and_then(|last| last.wait).unwrap_or_default();
        let decision = self.call.reason().map_or(Ok(wait), Err);
        if let Some(Try { verdict, took, .. }) = last {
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

    async fn step_in_line(&mut self) -> Step {
        #[cfg(feature = "fleet")]
        if self.is_remote() {
            return self.remote_step_in_line().await;
        }
        let bell = || self.bell.get_or_insert_default().clone();
        let (step, next) =
            self.gate.lock().desk.next(&mut self.call, &mut self.seat, bell, self.gate.now());
        ring(next);
        step
    }

    async fn record(&mut self, verdict: Verdict) {
        #[cfg(feature = "fleet")]
        if self.is_remote() {
            self.errand(crate::fleet::Action::Settle(Box::new(verdict))).await;
            return ring(self.gate.lock().desk.line.freed());
        }
        let (_, next) = self.gate.lock().desk.settle(
            &mut self.call,
            verdict,
            &mut rand::rng(),
            self.gate.now(),
        );
        ring(next);
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        #[cfg(feature = "fleet")]
        if self.is_remote() {
            return self.remote_leave();
        }
        if self.seat.is_taken() || self.call.is_in_flight() {
            ring(self.gate.lock().desk.leave(&mut self.call, &mut self.seat, self.gate.now()));
        }
    }
}
