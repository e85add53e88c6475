//! Getting one page: its call, the fallback that may follow, and one report for both.

use std::time::Duration;

use rand::Rng;

use crate::admission::{Link, Records, Waiter};
use crate::call::Call;
use crate::policy::Rules;
use crate::types::{
    Charge, Fix, Hold, Outcome, Reason, Report, Request, Step, Time, Try, Turn, Verdict,
};

/// What a fetch tells its driver to do. It is exhaustive on purpose: a driver cannot skip one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub enum Action {
    /// Send one try of [`Fetch::request`] now, then settle it.
    Send(Attempt),
    /// Ask again later.
    Wait(Hold),
    /// The fetch is over.
    Stop(Reason),
}

impl From<Action> for Step {
    fn from(action: Action) -> Self {
        match action {
            Action::Send(Attempt { timeout, .. }) => Self::Send { timeout },
            Action::Wait(hold) => Self::Wait(hold),
            Action::Stop(reason) => Self::Stop(reason),
        }
    }
}

/// How to send one try.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Attempt {
    /// How long it may take.
    pub timeout: Duration,
    /// It is late after this long, but may be paid for, and so is still listened to.
    pub late_after: Option<Duration>,
    /// It should not go over a connection that is open already.
    pub new_connection: bool,
}

/// One page under the policy. A driver does as it says, most easily through an `Engine`:
///
/// 1. Ask [`next`](Self::next). On [`Action::Wait`], sleep and ask again.
/// 2. On [`Action::Send`], send one try, have it [`judge`](Self::judge)d, and
///    [`settle`](Self::settle) it, which says to wait or to stop.
/// 3. On [`Action::Stop`], take the [`report`](Self::report).
///
/// It is a plain value: a fleet runs a step on a clone, and keeps that if the store accepts.
#[derive(Clone, Debug)]
pub struct Fetch {
    request: Request,
    call: Call,
    may_fall_back: bool,
    /// The report of the call that the present one stands in for.
    before_fallback: Option<Box<Report>>,
    waiter: Waiter,
}

impl Fetch {
    /// Fetches a request. `call` is [`Rules::call`] for it, with any options set.
    pub fn new(call: Call, request: Request) -> Self {
        let waiter = Waiter::new(call.host());
        Self { request, call, may_fall_back: false, before_fallback: None, waiter }
    }

    /// For a call from [`Rules::operation`], whose driver knows by itself what a try is.
    pub fn of_operation(call: Call) -> Self {
        Self::new(call, Request::blank())
    }

    /// Whether a refused extraction falls back to the provider's simpler one.
    #[must_use]
    pub fn with_fallback(self, may_fall_back: bool) -> Self {
        Self { may_fall_back, ..self }
    }

    /// Has this fetch's next step taken by a member of a fleet.
    #[must_use]
    pub fn linked(self, link: Link) -> Self {
        Self { call: self.call.linked(link), ..self }
    }

    /// What the next try sends. It changes on a fallback.
    pub fn request(&self) -> &Request {
        &self.request
    }

    /// The call that is under way, or was the last.
    pub fn call(&self) -> &Call {
        &self.call
    }

    /// Its place in the queue for a slot.
    pub fn waiter(&mut self) -> &mut Waiter {
        &mut self.waiter
    }

    /// The tries that have ended, over all its calls.
    pub fn tries(&self) -> impl DoubleEndedIterator<Item = &Try> {
        self.before_fallback.iter().flat_map(|report| report.tries()).chain(self.call.tries())
    }

    /// Whether its last try is worth keeping for a caller who has left. After a free failure,
    /// the next caller is better served by a try of its own.
    pub fn is_worth_keeping(&self) -> bool {
        let last = self.tries().next_back().map(|last| &last.verdict);
        last.is_some_and(|verdict| verdict.fix == Fix::Success || verdict.charge != Charge::No)
    }

    /// Says what to do now. Only [`Action::Send`] takes anything from the records.
    pub fn next(&mut self, records: Records<'_>, turn: Turn, now: Time) -> Action {
        match self.call.next(records, turn, now) {
            Step::Send { timeout } => Action::Send(Attempt {
                timeout,
                late_after: Some(self.call.tuning().timeout).filter(|&usual| usual < timeout),
                new_connection: self
                    .call
                    .tries()
                    .last()
                    .is_some_and(|last| last.verdict.retires_connection()),
            }),
            Step::Wait(hold) => Action::Wait(hold),
            Step::Stop(reason) => Action::Stop(reason),
        }
    }

    /// The verdict on a try. It changes nothing, so it needs no lock.
    pub fn judge(&self, outcome: Outcome<'_>, now: Time) -> Verdict {
        let mut verdict = self.call.judge(outcome, now);
        if verdict.code.is_some() {
            self.request.secrets().redact_code(&mut verdict);
        }
        verdict
    }

    /// Ends the try in flight, and says to wait before the next or to stop.
    pub fn settle(
        &mut self,
        records: Records<'_>,
        verdict: Verdict,
        rng: &mut impl Rng,
        now: Time,
    ) -> Action {
        match self.call.settle(records, verdict, rng, now) {
            Ok(wait) => Action::Wait(Hold::backoff(wait)),
            Err(_) if self.fall_back() => Action::Wait(Hold::backoff(Duration::ZERO)),
            Err(reason) => Action::Stop(reason),
        }
    }

    /// Ends the fetch because its caller has left. A try in flight counts as maybe charged.
    pub fn abandon(&mut self, records: Records<'_>, now: Time) -> Reason {
        self.call.abandon(records, now)
    }

    /// What all its calls did.
    pub fn report(&self) -> Report {
        match &self.before_fallback {
            Some(refused) => Report::clone(refused).followed_by(self.call.report()),
            None => self.call.report(),
        }
    }

    /// Starts the fallback's call, if the call that has ended has one.
    fn fall_back(&mut self) -> bool {
        if !std::mem::take(&mut self.may_fall_back) || self.call.reason() != Some(Reason::Permanent)
        {
            return false;
        }
        let report = self.call.report();
        let Some(request) = self.call.rules().provider().fallback(&self.request, &report) else {
            return false;
        };
        self.call = self.call.with_the_same_options(&request);
        (self.request, self.before_fallback) = (request, Some(report.into()));
        true
    }
}

impl Rules {
    /// Starts a fetch with no options.
    #[doc(hidden)]
    pub fn fetch(&self, request: Request) -> Fetch {
        Fetch::new(self.call(&request), request)
    }
}
