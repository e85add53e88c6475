//! Decides whether a call that the gate refuses waits or ends.

use std::time::Duration;

use super::{Call, Phase};
use crate::admission::{GateBlock, Records};
use crate::policy::Tuning;
use crate::types::{Action, Hold, Reason, Time, Turn};

impl Call {
    /// Under a rate, counts the call's time limit from the host's latest turn, so that a long queue
    /// does not by itself make calls time out.
    pub(super) fn extend_deadline_for_rate(&mut self, records: &Records<'_>) {
        let Tuning { wait_for_rate, queue_timeout, time_limit, .. } = *self.tuning();
        if self.is_held_back
            && wait_for_rate
            && let Some(turn) = records.next_turn(&self.ask())
        {
            let limit = if self.tries.is_empty() { queue_timeout } else { time_limit };
            self.deadline = self.deadline.max(turn.deadline(limit));
        }
    }

    pub(super) fn blocked(&mut self, block: GateBlock, now: Time) -> Action {
        let GateBlock { cause, until, given_up, .. } = block;
        self.is_held_back = true;
        let is_held =
            self.options.requeues && !self.options.has_another_route && self.tries.is_empty();
        let out_of_time =
            if cause.is_queued() { now >= self.deadline } else { until > self.deadline };
        let out_of_patience =
            given_up && (self.options.has_another_route || !self.options.requeues);
        if !(cause.is_park() && !is_held || out_of_time || out_of_patience) {
            return wait(&block, self.deadline, now);
        }
        if !cause.is_queued() {
            self.retry_after = Some(until.since(now));
        }
        self.stop(if cause.is_park() || out_of_patience {
            cause.reason()
        } else {
            self.out_of_time_reason()
        })
    }

    pub(super) fn wait_out(
        &mut self,
        park: GateBlock,
        mut records: Records<'_>,
        turn: Turn,
        now: Time,
    ) -> Action {
        // The retry budget must not refuse the many calls that a park releases at once when it
        // ends.
        self.next_try_is_free = true;
        self.retry_after = Some(park.until.since(now));
        let deadline = self.park_deadline(&park, now);
        if now < deadline {
            wait(&GateBlock { given_up: false, ..park }, deadline, now)
        } else if self.park.probes == 0
            && self.park.sample.is_none()
            && records.draw_sample(&park, self.terms.tier)
        {
            self.park.sample = Some(park.cause);
            self.next(records, turn, now)
        } else {
            self.stop(Reason::Parked)
        }
    }

    pub(super) fn park_deadline(&mut self, block: &GateBlock, now: Time) -> Time {
        let Some(state) = block.park else { return now };
        let (retries, tuning) =
            (self.retries_made..self.options.retries, self.rules.tuning(self.scope));
        let deadline = self.park.deadline(block, state, retries, tuning, now);
        if self.options.patience.is_none() {
            return deadline.min(self.deadline);
        }
        // The run's patience bounds this wait, and the time limit starts again with the next try.
        self.deadline = Time::NEVER;
        if block.given_up { now } else { Time::NEVER }
    }

    /// Skips a retry that the budget refuses: waits as if it had been sent, and then asks for the
    /// next retry. Ending at once would let a caller's loop race through its list during an outage.
    pub(super) fn skip_refused_retry(
        &mut self,
        mut records: Records<'_>,
        turn: Turn,
        now: Time,
    ) -> Action {
        let took = self.tries.last().map_or(Duration::ZERO, |last| last.took);
        let wait = self.tuning().backoff.mean(self.retries_made).saturating_add(took);
        let has_another = self.retries_made < self.options.retries && now + wait <= self.deadline;
        if !(self.waits_for_budget() && has_another) {
            if let Some(last) = self.tries.last().filter(|_| !self.fails_fast()) {
                records.park_early(&self.ask(), &last.verdict, took, now);
            }
            return match records.check_parks(&self.ask(), now) {
                Err(park) => self.wait_out(park, records, turn, now),
                Ok(()) => self.stop(Reason::Budget),
            };
        }
        (self.retries_made, self.phase) =
            (self.retries_made + 1, Phase::Waiting { not_before: now + wait });
        Action::Wait(Hold::backoff(wait))
    }
}

fn wait(block: &GateBlock, deadline: Time, now: Time) -> Action {
    let GateBlock { cause, until, since, given_up, park, gap } = *block;
    let wait = Some(until.min(deadline)).filter(|&at| at != Time::NEVER).map(|at| at.since(now));
    let sample = park.and_then(|park| park.sample).filter(|_| cause.is_about_the_host());
    let is_flaky = park.is_some_and(|park| park.is_flaky);
    Action::Wait(Hold { cause, wait, lasted: now.since(since), given_up, sample, is_flaky, gap })
}
