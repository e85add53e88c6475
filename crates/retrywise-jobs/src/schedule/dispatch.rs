//! Takes ready requests to the gate, and does what it says.

use std::time::Duration;

use retrywise_core::{Cause, Hold, Step, Turn};

use super::lanes::{Sleep, Stage};
use super::{Closing, Event, Landed, Scheduler, Task, after};
use crate::state::State;
use crate::store::{Mark, Op};

impl Scheduler<'_> {
    /// Sends as many as the gate lets through. Returns whether it would have let more.
    pub(super) async fn dispatch(&mut self, turn: Turn) -> bool {
        let mut passed_over = Vec::new();
        let mut gate_is_open = true;
        self.gate_alarm = None;
        while gate_is_open
            && self.closing.is_none()
            && let Some(mut task) = self.ready.pop_front()
        {
            if let Some(mark) = self.lanes.get(task.lane).and_then(|lane| lane.refused.clone()) {
                self.set_lane_aside(&task, *mark);
                continue;
            }
            if self.lanes.get(task.lane).is_some_and(|lane| lane.is_closed) {
                self.put_back(&task);
                continue;
            }
            match task.ticket.step(turn).await {
                Step::Send { timeout } => self.launch(task, timeout),
                Step::Stop(reason) => self.end(task, reason, None, None),
                Step::Wait(hold) if hold.given_up => self.give_up(&task, hold),
                // With nothing in flight, only time can bring a slot.
                Step::Wait(hold)
                    if hold.cause == Cause::PlanFull && self.client.usage().in_flight == 0 =>
                {
                    self.sit_out(task, hold);
                }
                Step::Wait(hold) if hold.cause.is_queued() => {
                    self.gate_alarm = self.gate_alarm.into_iter().chain(hold.wait.map(after)).min();
                    gate_is_open = hold.cause == Cause::Share;
                    if gate_is_open && task.stage != Stage::Crowded {
                        self.restage(&mut task, Stage::Crowded);
                    }
                    passed_over.push(task);
                }
                Step::Wait(hold) => self.sit_out(task, hold),
            }
        }
        passed_over.into_iter().rev().for_each(|task| self.ready.push_front(task));
        gate_is_open
    }

    fn launch(&mut self, mut task: Box<Task>, timeout: Duration) {
        let is_probe = task.ticket.call().is_probe();
        let stage = if is_probe { Stage::Probing } else { Stage::Flying };
        let from = std::mem::replace(&mut task.stage, stage);
        self.lanes.shift(task.lane, Some(from), Some(stage), |lane| lane.is_parked &= is_probe);
        self.lookahead.try_started();
        self.held_up_since = None;
        let client = self.client.clone();
        self.flights.spawn(async move {
            let (verdict, answer) = client.send_try(&task.ticket, &task.request, timeout).await;
            let decision = task.ticket.settle(verdict.clone()).await;
            Landed { task, verdict, answer: answer.ok(), decision }
        });
    }

    /// Waits out a pause or a park without a claim, so that a crash meanwhile costs nothing.
    fn sit_out(&mut self, task: Box<Task>, hold: Hold) {
        let wait = hold.wait.unwrap_or(Duration::MAX);
        let sleep = Sleep {
            cause: hold.cause,
            until: after(wait),
            lasted: hold.lasted.saturating_add(wait),
        };
        if hold.cause.is_about_the_host() {
            let newly_parked = self.lanes.shift(task.lane, None, None, |lane| {
                lane.sleep(sleep);
                hold.cause.is_park() && !std::mem::replace(&mut lane.is_parked, true)
            });
            if newly_parked == Some(true) {
                (self.on_event)(Event::Parked(Some(task.request.host())));
            }
        } else if hold.cause != Cause::Backoff {
            self.sleep = Some(sleep);
        }
        if task.ticket.call().tries().is_empty() && !task.fell_back {
            self.put_back(&task);
        } else {
            self.ops.push(Op::Unclaim(task.id, State::Held));
            self.back_off(task, wait);
        }
    }

    fn give_up(&mut self, task: &Task, hold: Hold) {
        let mark =
            Mark { state: State::Exhausted, reason: Some(hold.cause.reason()), verdict: None };
        if hold.cause.is_about_the_host() {
            let first = self.lanes.shift(task.lane, None, None, |lane| {
                !std::mem::replace(&mut lane.is_given_up, true)
            });
            if first == Some(true) {
                (self.on_event)(Event::GaveUp(Some(task.request.host())));
            }
            self.set_lane_aside(task, mark);
        } else {
            (self.on_event)(Event::GaveUp(None));
            self.put_back(task);
            self.closing = Some(Closing::GaveUp(mark));
        }
    }

    /// Sets aside this request, unsent, with all that its lane has in the store.
    fn set_lane_aside(&mut self, task: &Task, mark: Mark) {
        self.put_back(task);
        self.ops.push(Op::SetAside(Some(task.lane), mark));
    }
}
