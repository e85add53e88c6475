//! What a run does with a request that must wait for more than a slot.

use retrywise_core::{Cause, Hold};

use super::host_queues::{Sleep, Stage};
use super::{Closing, Event, Scheduler, Task, after};
use crate::state::State;
use crate::store::{Mark, Op};

impl Scheduler<'_> {
    /// Waits out a pause, a park or a far turn without a claim, so that a crash meanwhile costs nothing.
    pub(super) fn sit_out(&mut self, task: Box<Task>, hold: Hold) {
        let wait = hold.time_away();
        let sleep = Sleep {
            cause: hold.cause,
            until: after(wait),
            lasted: hold.lasted.saturating_add(wait),
        };
        if hold.cause.is_about_the_host() {
            let newly_parked = self.queues.shift(task.queue, None, None, |queue| {
                queue.sleep(sleep);
                hold.cause.is_park() && !std::mem::replace(&mut queue.is_parked, true)
            });
            if newly_parked == Some(true) {
                (self.on_event)(Event::Parked(Some(task.host())));
            }
        } else if hold.cause != Cause::Backoff {
            self.sleep = Some(sleep);
        }
        // One that waits for its own sake would only be claimed again at once.
        if task.ticket.fetch().tries().next().is_none() && hold.cause != Cause::Backoff {
            self.put_back(&task);
        } else {
            self.ops.push(Op::Unclaim(task.id, State::Held));
            self.back_off(task, wait);
        }
    }

    pub(super) fn give_up(&mut self, task: &Task, hold: Hold) {
        let mark =
            Mark { state: State::Exhausted, reason: Some(hold.cause.reason()), verdict: None };
        let is_unsampled = self.queues.get(task.queue).is_some_and(|it| it.samples.is_none());
        if hold.cause == Cause::HostParked && is_unsampled {
            // Until the count is back, it stands in for a claim, so that no other is made.
            self.queues.shift(task.queue, None, Some(Stage::Claiming), |it| it.is_parked = true);
            self.put_back(task);
            self.ops.push(Op::Count(task.queue, hold));
        } else if hold.cause.is_about_the_host() {
            let first = self.queues.shift(task.queue, None, None, |queue| {
                !std::mem::replace(&mut queue.is_given_up, true)
            });
            if first == Some(true) {
                (self.on_event)(Event::GaveUp(Some(task.host())));
            }
            self.set_queue_aside(task, mark);
        } else {
            (self.on_event)(Event::GaveUp(None));
            self.put_back(task);
            self.close(Closing::GaveUp(mark));
        }
    }

    /// Sets aside this request, unsent, with all that its queue has in the store.
    pub(super) fn set_queue_aside(&mut self, task: &Task, mark: Mark) {
        self.put_back(task);
        self.ops.push(Op::SetAside(Some(task.queue), mark));
    }
}
