//! Decides, after a try, whether another follows and when.

use std::time::Duration;

use rand::Rng;

use super::{BlockDoubt, Call};
use crate::admission::{CallOptions, GateBlock, Permit, Records};
use crate::policy::{RetryAfter, Tuning, uniform};
use crate::types::{Charge, Fault, Fix, Reason, Signal, Time, Verdict};

impl Call {
    pub(super) fn decide(
        &mut self,
        records: &mut Records<'_>,
        permit: &Permit,
        verdict: &Verdict,
        asked_wait: Option<Duration>,
        rng: &mut impl Rng,
        now: Time,
    ) -> Result<Duration, Reason> {
        if verdict.is_bad_page() && verdict.fix == Fix::Permanent {
            return self.bad_page_retry_wait(rng, now).ok_or(Reason::BadPage);
        }
        self.worth_another_try(verdict)?;
        let no_retries = if verdict.is_a_block() { Reason::BadPage } else { Reason::Retries };
        let CallOptions { retries, requeues, .. } = self.options;
        let plan_is_full = verdict.signal == Signal::Concurrency;
        // The scheduler requeues a failed probe or a full plan's refusal without using a retry.
        if requeues && (self.began_as_probe || plan_is_full) {
            return Err(Reason::Retries);
        }
        if retries == 0 {
            return Err(no_retries);
        }
        let (backoff, last_wait) =
            (self.tuning().backoff, self.tries.last().and_then(|last| last.wait));
        let has_budget = records.budget_allows(&self.ask(), now);
        // The host's learned rate spaces out rate-limited tries, so they use no retry and no
        // budget.
        let is_rate_limited = self.block == BlockDoubt::Pace
            || !self.options.has_another_route
                && records.has_met_a_rate_limit(&self.ask(), verdict, now);
        let is_last = !is_rate_limited && (self.retries_made >= retries || !has_budget);
        self.next_try_is_free = true;
        let wait = if plan_is_full && self.tuning().wait_for_plan {
            // The wait for a slot stops growing early, since a slot may come free at any moment.
            asked_wait.unwrap_or_else(|| backoff.wait(self.ask().tries.min(2), last_wait, rng))
        } else if self.blame_on_park(records, permit, verdict, is_last, now)? {
            asked_wait.unwrap_or_else(|| backoff.wait(0, None, rng))
        } else if is_rate_limited {
            self.limited += 1;
            asked_wait.unwrap_or_else(|| backoff.wait(0, None, rng))
        } else if self.retries_made < retries {
            // In a bulk run another request takes the slot, so a longer wait does not spare the
            // host, and it leaves slots idle at the end. So the waits start to grow one retry
            // later.
            let may_be_chance = requeues
                && !self.tuning().metered
                && !(verdict.throttles() || verdict.is_over_a_rate_limit())
                && records.has_had_a_recent_success(now);
            let step = self.retries_made.saturating_sub(may_be_chance.into());
            (self.next_try_is_free, self.retries_made) = (false, self.retries_made + 1);
            asked_wait.unwrap_or_else(|| backoff.wait(step, last_wait, rng))
        } else {
            return Err(no_retries);
        };
        // The gate would make these checks too, but making them now avoids a pointless wait.
        if now + wait > self.deadline {
            Err(if self.park.met.is_some() { Reason::Parked } else { Reason::TimeLimit })
        } else if self.fails_fast()
            && let Err(park) = records.check_parks(&self.ask(), now + wait)
        {
            self.retry_after = self.retry_after.max(Some(park.until.since(now)));
            Err(Reason::Parked)
        } else if !(self.next_try_is_free || has_budget || self.waits_for_budget()) {
            Err(Reason::Budget)
        } else {
            Ok(wait)
        }
    }

    /// Fails with the reason to stop, unless another try could succeed without paying twice.
    fn worth_another_try(&self, verdict: &Verdict) -> Result<(), Reason> {
        let answered = verdict.failure.is_none();
        // With retries off, stopping with `Reason::Retries` would invite the caller to pay again.
        let may_resend = self.resends_uncertain()
            && (self.options.retries > 0 || verdict.cost.credits_uncertain == 0);
        match (verdict.fix, verdict.charge) {
            (Fix::Success, _) => Err(Reason::Success),
            (Fix::Permanent, _) if verdict.fault == Fault::Account => Err(Reason::Account),
            (Fix::Permanent, _) => Err(Reason::Permanent),
            (Fix::Transient, Charge::Yes) if answered => Err(Reason::Permanent),
            (Fix::Transient, Charge::Maybe) if may_resend => Ok(()),
            (Fix::Transient, Charge::Yes | Charge::Maybe) => Err(Reason::MaybeCharged),
            (Fix::Transient, Charge::No) if verdict.maybe_acted_on() && !self.is_repeatable() => {
                Err(Reason::Permanent)
            }
            (Fix::Transient, Charge::No) => Ok(()),
        }
    }

    /// The wait before a bad page is bought again, if the policy allows that.
    fn bad_page_retry_wait(&mut self, rng: &mut impl Rng, now: Time) -> Option<Duration> {
        let bought = self.tries.iter().filter(|each| each.verdict.is_bad_page()).count() as u32;
        let Tuning { bad_page_retries, backoff, .. } = *self.tuning();
        if bought >= bad_page_retries || self.options.retries == 0 || !self.is_repeatable() {
            return None;
        }
        self.next_try_is_free = false;
        Some(backoff.wait(bought, None, rng)).filter(|&wait| now + wait <= self.deadline)
    }

    /// Blames the failed try on a park if it was a probe, or ran into a park that the call will
    /// wait out. Returns whether it did, in which case the try uses no retry. May park the host
    /// first.
    fn blame_on_park(
        &mut self,
        records: &mut Records<'_>,
        permit: &Permit,
        verdict: &Verdict,
        is_last: bool,
        now: Time,
    ) -> Result<bool, Reason> {
        if self.fails_fast() {
            return Ok(false);
        }
        if is_last {
            records.park_early(&self.ask(), verdict, now.since(permit.sent), now);
        }
        let is_waited_out = |it: &GateBlock| {
            !it.given_up && it.park.is_some_and(|last| last.waited_until.is_some())
        };
        let mut parks = records.parks(&self.ask(), now);
        let Some(park) = parks.find(|park| permit.is_probe || is_waited_out(park)) else {
            return Ok(false);
        };
        self.park.probes += u32::from(permit.is_probe);
        if now < self.park_deadline(&park, now) && self.park.sample.is_none() {
            return Ok(true);
        }
        self.retry_after = self.retry_after.max(Some(park.until.since(now)));
        Err(Reason::Parked)
    }

    /// The wait that the answer asked for, as far as the policy follows it.
    pub(super) fn asked_wait(&self, verdict: &Verdict, rng: &mut impl Rng) -> Option<Duration> {
        let asked = verdict.retry_after.filter(|_| verdict.fix == Fix::Transient)?;
        let backoff = &self.tuning().backoff;
        match self.tuning().retry_after {
            RetryAfter::Capped => Some(backoff.bound(asked)),
            RetryAfter::Full => {
                Some(uniform(asked, asked.saturating_add(asked / 10), rng).max(backoff.floor))
            }
            RetryAfter::Ignore => None,
        }
    }
}
