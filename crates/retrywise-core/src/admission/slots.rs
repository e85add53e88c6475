//! How many tries may be in flight. It follows the plan, which other processes may be using too.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{GateBlock, Patience, Permit, is_default};
use crate::policy::Tuning;
use crate::types::{Cause, Fault, Fix, Signal, Time, Verdict};

/// The bound where neither the user nor the provider gives one.
const UNREPORTED_LIMIT: u32 = 16;
/// After a concurrency refusal, slots are added only in steps for this long.
const CAUTION: Duration = Duration::from_secs(30);
/// The usual time between two steps.
const STEP: Duration = Duration::from_secs(1);
/// The longest time between two steps, while no try gets through at all.
const LONGEST_STEP: Duration = Duration::from_secs(5);
/// A step adds one slot, plus one in this many of the slots reported free. It does not take them
/// all, since other processes see the same free slots.
const SHARE_OF_THE_FREE: u32 = 4;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Slots {
    /// How many tries may be in flight now. None until an answer has said something about the plan.
    window: Option<u32>,
    plan_limit: Option<u32>,
    /// The last answer said that no slot was free.
    plan_full: bool,
    /// How many slots the last answer said were free.
    #[serde(default, skip_serializing_if = "is_default")]
    free: u32,
    cautious_until: Time,
    next_step: Time,
    /// The start of an unbroken run of refusals, and when its latest try was sent.
    refused: Option<(Time, Time)>,
}

impl Slots {
    pub(super) fn allowed(&self, tuning: &Tuning) -> u32 {
        self.window.or(tuning.start_slots).unwrap_or(u32::MAX).min(self.limit(tuning))
    }

    fn limit(&self, tuning: &Tuning) -> u32 {
        let bounds = [tuning.concurrency, self.plan_limit];
        bounds.into_iter().flatten().min().unwrap_or(UNREPORTED_LIMIT)
    }

    /// Passes if a slot is free, or if it is time to try for one more.
    pub(super) fn check(
        &self,
        in_flight: u32,
        tuning: &Tuning,
        patience: Option<Patience>,
        now: Time,
    ) -> Result<(), GateBlock> {
        let since = self.refused.map_or(now, |(since, _)| since);
        if let (0, Some((_, latest)), Some(patience)) = (in_flight, self.refused, patience)
            && latest >= patience.end(since)
        {
            return Err(GateBlock {
                given_up: true,
                ..GateBlock::new(Cause::PlanFull, since, now)
            });
        }
        let allowed = self.allowed(tuning);
        let may_step = in_flight == allowed
            && (allowed == 0 || now < self.cautious_until && !self.plan_full)
            && allowed < self.limit(tuning);
        let until = if may_step { self.next_step } else { Time::NEVER };
        if in_flight < allowed || now >= until {
            return Ok(());
        }
        Err(GateBlock::new(if allowed == 0 { Cause::PlanFull } else { Cause::Slot }, since, until))
    }

    /// Notes a try that has just been let through, making `in_flight` in all.
    pub(super) fn taken(&mut self, in_flight: u32, tuning: &Tuning, now: Time) {
        if in_flight > self.allowed(tuning) {
            let more = std::mem::take(&mut self.free).saturating_sub(1) / SHARE_OF_THE_FREE;
            (self.window, self.next_step) = (Some(in_flight.saturating_add(more)), now + STEP);
        }
    }

    /// Shrinks the window after a member has died, since the API may still be working on its tries.
    /// One try goes to find out, and its answer opens the other slots.
    pub(super) fn start_again(&mut self, in_flight: u32, tuning: &Tuning) {
        self.window = Some(self.allowed(tuning).min(in_flight + 1));
    }

    /// Learns from a try that has ended, leaving `in_flight` others.
    pub(super) fn settle(
        &mut self,
        verdict: &Verdict,
        in_flight: u32,
        tuning: &Tuning,
        permit: &Permit,
        now: Time,
    ) {
        let plan = verdict.plan;
        self.plan_limit = plan.limit.or(self.plan_limit);
        let allowed = self.allowed(tuning);
        if verdict.signal == Signal::Concurrency {
            let since = self.refused.map_or(now, |(since, _)| since);
            self.refused = Some((since, permit.sent));
            (self.window, self.free) = (Some(allowed.min(in_flight)), 0);
            self.cautious_until = now + CAUTION;
            self.next_step = now + (now.since(since) / 8).clamp(STEP, LONGEST_STEP);
            return;
        }
        if verdict.is_void() {
            return;
        }
        self.refused = None;
        (self.plan_full, self.free) = (plan.remaining == Some(0), plan.remaining.unwrap_or(0));
        let key_works = verdict.fix == Fix::Success
            || verdict.is_bad_page()
            || plan.remaining.is_some() && verdict.fault != Fault::Account;
        if key_works && !self.plan_full && now >= self.cautious_until {
            // The free slots were counted before our latest tries arrived, so they are not
            // added to those in flight: that would overshoot a plan that is shared.
            self.window = Some(allowed.max(self.free).saturating_add(1).min(self.limit(tuning)));
        }
    }
}
