//! A ticket's steps when its records are in a fleet. Each is an errand for the fleet's clerk.

use retrywise_core::{Reason, Step, Turn};

use super::{Ticket, ring};
use crate::fleet::Action;

impl Ticket {
    pub(super) fn is_remote(&self) -> bool {
        self.gate.0.membership.is_some()
    }

    pub(super) async fn remote_step(&mut self, turn: Turn) -> Step {
        // No step comes back only if the clerk's thread has died; nothing may be sent then.
        self.errand(Action::Next(turn)).await.unwrap_or(Step::Stop(Reason::QueueTimeout))
    }

    pub(super) async fn remote_step_in_line(&mut self) -> Step {
        loop {
            let turn = self.gate.lock().desk.line.turn(&self.seat);
            let step = self.remote_step(turn).await;
            let line = &mut self.gate.lock().desk.line;
            ring(line.follow(&mut self.seat, &step, || self.bell.get_or_insert_default().clone()));
            // Those who were ahead may have left during the round trip, with no one yet to wake.
            let moved_up = turn == Turn::Behind && line.turn(&self.seat) != Turn::Behind;
            if !(moved_up && self.seat.is_taken()) {
                return step;
            }
        }
    }

    /// Safe to cancel: the reply waits in the ticket, and is taken up by the next errand.
    pub(super) async fn errand(&mut self, action: Action) -> Option<Step> {
        if let step @ Some(Step::Send { .. }) = self.take_reply().await {
            return step;
        }
        self.reply = Some(self.gate.0.membership.as_ref()?.send(self.call.clone(), action));
        self.take_reply().await
    }

    async fn take_reply(&mut self) -> Option<Step> {
        let replied = self.reply.as_mut()?.await;
        self.reply = None;
        let (call, step) = replied.ok()?;
        self.call = call;
        step
    }

    pub(super) fn remote_leave(&mut self) {
        let mut action = Action::Abandon;
        if let Some(mut reply) = self.reply.take() {
            reply.close();
            if let Ok((call, step)) = reply.try_recv() {
                self.call = call;
                if let Some(Step::Send { .. }) = step {
                    action = Action::Withdraw;
                }
            }
        }
        if let Some(membership) =
            self.gate.0.membership.as_ref().filter(|_| self.call.is_in_flight())
        {
            drop(membership.send(self.call.clone(), action));
        }
        ring(self.gate.lock().desk.line.leave(&mut self.seat));
    }
}
