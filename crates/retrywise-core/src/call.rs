//! The step machine: one request, from its first try to its reason.

use std::time::Duration;

use rand::Rng;
use smallvec::SmallVec;

use crate::admission::{Ask, Block, Link, Patience, Permit, Records, Refusal};
use crate::policy::{RetryAfter, Rules, Tuning, uniform};
use crate::profile::{HostKey, Terms};
use crate::types::{
    Charge, Failure, Fault, Fix, Hold, Outcome, Reason, Report, Request, Signal, Step, Time, Try,
    Turn, Verdict,
};

/// One request under the policy. A driver does as it says:
///
/// 1. Ask [`next`](Self::next). On [`Step::Wait`], sleep and ask again.
/// 2. On [`Step::Send`], send one try, have it [`judge`](Self::judge)d, and
///    [`settle`](Self::settle) it. Then go back to 1.
/// 3. On [`Step::Stop`], take the [`report`](Self::report).
///
/// A driver that leaves while a try is in flight must [`abandon`](Self::abandon) it.
/// A call is a plain value: a fleet runs a step on a clone, and keeps it if the store accepts.
#[derive(Clone, Debug)]
pub struct Call {
    rules: Rules,
    scope: Option<usize>,
    terms: Terms,
    pub(crate) options: Options,
    link: Link,
    phase: Phase,
    /// No try starts after this: first the queue timeout, then the time limit.
    deadline: Time,
    tries: SmallVec<[Try; 1]>,
    probed: bool,
    retry_after: Option<Duration>,
}

/// What a caller may choose for one call, besides its policy.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Options {
    pub(crate) retries: u32,
    /// The first try waits this long for a park or a pause, and has no queue timeout.
    pub(crate) patience: Option<Patience>,
    /// The caller comes back to the request by itself, and has others to send meanwhile.
    pub(crate) requeues: bool,
    /// An earlier call sent this request, and may have paid for the bytes.
    pub(crate) repeats: bool,
}

#[derive(Clone, Copy, Debug)]
enum Phase {
    New,
    Waiting { not_before: Time },
    InFlight(Permit),
    Ended(Reason),
}

impl Rules {
    /// Starts a call for a request.
    pub fn call(&self, request: &Request) -> Call {
        Call::new(self.clone(), self.scope_of(request.host()), self.provider().terms(request))
    }

    /// Starts a call for work that is not an HTTP request. `host` names what it counts against,
    /// and `most_credits` is the worst case for one try.
    pub fn operation(&self, host: &str, most_credits: u64) -> Call {
        Call::new(self.clone(), self.scope_of(host), Terms::of_operation(host, most_credits))
    }
}

impl Call {
    pub(crate) fn new(rules: Rules, scope: Option<usize>, terms: Terms) -> Self {
        Self {
            options: Options { retries: rules.tuning(scope).retries, ..Options::default() },
            rules,
            scope,
            terms,
            link: Link::default(),
            phase: Phase::New,
            deadline: Time::NEVER,
            tries: SmallVec::new(),
            probed: false,
            retry_after: None,
        }
    }

    /// Gives this call its own number of retries: 0 for a body that cannot be sent again, say.
    #[must_use]
    pub fn with_retries(self, retries: u32) -> Self {
        Self { options: Options { retries, ..self.options }, ..self }
    }

    /// A new call for another request.
    pub(crate) fn with_the_same_options(&self, request: &Request) -> Self {
        Self { options: self.options, link: self.link, ..self.rules.call(request) }
    }

    /// Has this call's next step taken by a member of a fleet.
    #[must_use]
    #[doc(hidden)]
    pub fn linked(self, link: Link) -> Self {
        Self { link, ..self }
    }

    /// The host whose record this call needs.
    pub fn host(&self) -> HostKey {
        self.terms.host
    }

    /// What the policy knows about the request.
    pub fn terms(&self) -> &Terms {
        &self.terms
    }

    /// The tries that have ended.
    pub fn tries(&self) -> &[Try] {
        &self.tries
    }

    /// Whether a try has been let through and not yet settled.
    pub fn is_in_flight(&self) -> bool {
        matches!(self.phase, Phase::InFlight(_))
    }

    /// Whether the call's first try went out to test a park.
    pub fn is_probe(&self) -> bool {
        self.probed
    }

    /// Why the call ended, if it has.
    pub fn reason(&self) -> Option<Reason> {
        if let Phase::Ended(reason) = self.phase { Some(reason) } else { None }
    }

    /// Says what to do now. Only [`Step::Send`] takes anything from the records.
    pub fn next(&mut self, mut records: Records<'_>, turn: Turn, now: Time) -> Step {
        match self.phase {
            Phase::Ended(reason) => return Step::Stop(reason),
            // The last try was never settled, so nothing is known of it.
            Phase::InFlight(_) => return Step::Stop(self.abandon(records, now)),
            Phase::Waiting { not_before } if now < not_before => {
                return Step::Wait(Hold::backoff(not_before.since(now)));
            }
            Phase::Waiting { .. } if now > self.deadline => return self.stop(self.too_late()),
            Phase::Waiting { .. } => {}
            Phase::New => {
                let queue_timeout =
                    self.tuning().queue_timeout.filter(|_| self.options.patience.is_none());
                self.deadline = now.deadline(queue_timeout);
                self.phase = Phase::Waiting { not_before: now };
            }
        }
        match records.admit(&self.ask(), turn, now) {
            Ok(permit) => {
                if self.tries.is_empty() {
                    self.deadline = now.deadline(self.tuning().time_limit);
                    self.probed = permit.is_probe;
                }
                self.phase = Phase::InFlight(permit);
                Step::Send { timeout: self.tuning().timeout }
            }
            Err(Refusal::Blocked(block)) => self.blocked(block, now),
            Err(Refusal::Budget) => self.stop(Reason::Budget),
            Err(Refusal::SpendCap) => self.stop(Reason::SpendCap),
        }
    }

    /// The profile's verdict on a try of this call. It changes nothing, so it needs no lock.
    pub fn judge(&self, outcome: Outcome<'_>, now: Time) -> Verdict {
        self.rules.provider().judge(outcome, &self.terms, &self.tuning().statuses, now)
    }

    /// Ends the try in flight. Returns the wait before the retry, or why there is none.
    /// With no try in flight it changes nothing.
    pub fn settle(
        &mut self,
        mut records: Records<'_>,
        verdict: Verdict,
        rng: &mut impl Rng,
        now: Time,
    ) -> Result<Duration, Reason> {
        let permit = match self.phase {
            Phase::InFlight(permit) => permit,
            Phase::Ended(reason) => return Err(reason),
            Phase::Waiting { not_before } => return Ok(not_before.since(now)),
            Phase::New => return Ok(Duration::ZERO),
        };
        let asked_wait = self.asked_wait(&verdict, rng);
        records.settle(&self.ask(), &permit, &verdict, asked_wait, rng, now);
        self.retry_after = verdict.retry_after;
        let decision = self.decide(&mut records, &verdict, asked_wait, rng, now);
        self.tries.push(Try { verdict, took: now.since(permit.sent), wait: decision.ok() });
        self.phase = match decision {
            Ok(wait) => Phase::Waiting { not_before: now + wait },
            Err(reason) => Phase::Ended(reason),
        };
        decision
    }

    /// Ends the call because its caller has left. A try in flight gives back its slot, counts as
    /// maybe charged, and counts against no one.
    pub fn abandon(&mut self, mut records: Records<'_>, now: Time) -> Reason {
        if let Phase::InFlight(permit) = self.phase {
            let verdict = self.judge(Outcome::failure(Failure::Cancelled, None), now);
            records.release(&self.ask(), &permit, &verdict, now);
            self.tries.push(Try { verdict, took: now.since(permit.sent), wait: None });
            self.phase = Phase::Ended(Reason::MaybeCharged);
        }
        let reason = self.reason().unwrap_or(self.too_late());
        self.phase = Phase::Ended(reason);
        reason
    }

    /// What the call did. One that was left before its end reads as out of time.
    pub fn report(&self) -> Report {
        let reason = self.reason().unwrap_or(self.too_late());
        let retry_after = self.retry_after.filter(|_| reason.is_transient());
        let cut_off = self.link.cut_off_since.is_some();
        Report { reason, tries: self.tries.clone(), retry_after, fell_back: false, cut_off }
    }

    /// Whether the policy would send this request again, not knowing what became of a try.
    pub fn resends_uncertain(&self) -> bool {
        self.tuning().retry_uncertain && self.is_repeatable()
    }

    fn decide(
        &mut self,
        records: &mut Records<'_>,
        verdict: &Verdict,
        asked_wait: Option<Duration>,
        rng: &mut impl Rng,
        now: Time,
    ) -> Result<Duration, Reason> {
        self.worth_another_try(verdict)?;
        let is_free = self.is_retried_for_free(verdict);
        let counted = self.tries.iter().filter(|each| !self.is_retried_for_free(&each.verdict));
        let retries_made = counted.count() as u32;
        // These go back in the caller's own queue, at no cost to their retries.
        let requeued =
            self.options.requeues && (self.probed || verdict.signal == Signal::Concurrency);
        if retries_made >= self.options.retries && !is_free || requeued {
            return Err(Reason::Retries);
        }
        let last_wait = self.tries.last().and_then(|last| last.wait);
        // Waits for a slot stop growing early: one may come free at any moment.
        let step = if is_free { (self.tries.len() as u32).min(2) } else { retries_made };
        let wait = asked_wait.unwrap_or_else(|| self.tuning().backoff.wait(step, last_wait, rng));
        // The gate decides these again; asking now spares a wait that would lead nowhere.
        if now + wait > self.deadline {
            Err(Reason::TimeLimit)
        } else if let Err(park) = records.check_parks(&self.ask(), now + wait) {
            self.retry_after = self.retry_after.max(Some(park.until.since(now)));
            Err(Reason::Parked)
        } else if !is_free && !records.budget_allows(&self.ask(), now) {
            Err(Reason::Budget)
        } else {
            Ok(wait)
        }
    }

    /// Retry only what another try can fix, and never pay twice.
    fn worth_another_try(&self, verdict: &Verdict) -> Result<(), Reason> {
        let answered = verdict.failure.is_none();
        // With no retry to make, `retries` would only invite the caller to pay again.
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

    fn is_retried_for_free(&self, verdict: &Verdict) -> bool {
        verdict.signal == Signal::Concurrency
            && self.tuning().wait_for_plan
            && self.options.retries > 0
    }

    fn is_repeatable(&self) -> bool {
        self.terms.has_idempotency_key || self.tuning().retry_methods.contains(&self.terms.method)
    }

    /// The wait that the answer asked for, as far as the policy follows it.
    fn asked_wait(&self, verdict: &Verdict, rng: &mut impl Rng) -> Option<Duration> {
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

    fn blocked(&mut self, block: Block, now: Time) -> Step {
        let Block { cause, until, since, given_up } = block;
        let patient = self.options.patience.is_some() && self.tries.is_empty();
        let out_of_time =
            if cause.is_queued() { now >= self.deadline } else { until > self.deadline };
        if cause.is_park() && !patient || out_of_time {
            if !cause.is_queued() {
                self.retry_after = Some(until.since(now));
            }
            return self.stop(if cause.is_park() { Reason::Parked } else { self.too_late() });
        }
        let wait = Some(until.min(self.deadline)).filter(|&at| at != Time::NEVER);
        let wait = wait.map(|at| at.since(now));
        Step::Wait(Hold { cause, wait, lasted: now.since(since), given_up })
    }

    fn stop(&mut self, reason: Reason) -> Step {
        self.phase = Phase::Ended(reason);
        Step::Stop(reason)
    }

    fn too_late(&self) -> Reason {
        if self.tries.is_empty() { Reason::QueueTimeout } else { Reason::TimeLimit }
    }

    pub(crate) fn rules(&self) -> &Rules {
        &self.rules
    }

    fn tuning(&self) -> &Tuning {
        self.rules.tuning(self.scope)
    }

    fn ask(&self) -> Ask<'_> {
        let backed_off = !self.tries.is_empty();
        let is_retry = self.tries.last().is_some_and(|it| !self.is_retried_for_free(&it.verdict));
        let repeats_a_cost = self.options.repeats && self.tuning().metered;
        Ask {
            overall: self.rules.overall(),
            tuning: self.tuning(),
            terms: &self.terms,
            through_api: self.rules.provider().is_api(),
            needs_budget: is_retry || repeats_a_cost,
            backed_off,
            patience: self.options.patience,
            link: self.link,
        }
    }
}
