//! Getting one page: a call on each route that it takes, any fallback, and one report for all.

mod cached;
mod conditional;
mod download;
mod host_limits;
mod resumed;
mod routed;

use std::sync::Arc;
use std::time::Duration;

use rand::Rng;
use smallvec::SmallVec;

pub use self::download::Download;
#[allow(unused_imports)]
pub(crate) use self::host_limits::HostLimits;
use crate::admission::{Committed, Link, Records, Waiter};
use crate::cache::Asked;
use crate::call::Call;
use crate::classify::Unwrapped;
use crate::policy::Rules;
use crate::profile::Terms;
use crate::route::{Candidate, Choice, Itinerary, Lesson, Next};
use crate::types::secrets::Secrets;
use crate::types::{
    Charge, Failure, Fix, Hold, OldPage, Outcome, Reason, Report, Request, RequestError, Step,
    Tariff, Time, Try, Turn, Verdict,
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
/// 2. On [`Action::Send`], send one try, have it [`read`](Self::read), and
///    [`settle`](Self::settle) it, which says to wait or to stop.
/// 3. On [`Action::Stop`], take the [`report`](Self::report).
///
/// With a cache, a driver first puts the fetch's [`query`](Self::query) to it, and has a page that
/// it finds [`serve`](Self::serve)d.
///
/// It is a plain value: a fleet runs a step on a clone, and keeps that if the store accepts.
/// Each step takes the records of every account, in the order of [`Rules::accounts`].
#[derive(Clone, Debug)]
pub struct Fetch {
    request: Request,
    call: Call,
    account: usize,
    /// None where there is only one way to send the request.
    itinerary: Option<Box<Itinerary>>,
    stage: Stage,
    may_fall_back: bool,
    /// What its driver has already, in a refresh.
    old_page: Option<Arc<OldPage>>,
    /// Its caller has sent the API validators that the request does not show.
    relays_validators: bool,
    /// The tries of the calls before the present one.
    earlier: Vec<Try>,
    waiter: Waiter,
    /// One for each account, in a fleet.
    links: SmallVec<[Link; 1]>,
    /// None if its page is not for the cache.
    asked: Option<Arc<Asked>>,
    /// When the page that the cache had for it was fetched, and whether by a fallback.
    hit: Option<(Time, bool)>,
    /// When its first try left.
    began: Option<Time>,
    /// The call that sent its last try went out to test a park.
    has_probed: bool,
    /// The time between two tries that had been learned for its host, as of its last step.
    learned_gap: Option<Duration>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Stage {
    /// Nothing has been sent on the route chosen last, if any was, so it may yet be changed.
    Choosing(Option<Choice>),
    Calling,
    FallingBack,
}

/// One of the routes that a fetch may take.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Offer<'a> {
    /// The route's name.
    pub route: &'a str,
    /// Its place among [`Rules::accounts`].
    pub account: usize,
    /// Its tier and its price in credits.
    pub terms: &'a Terms,
    /// What those credits cost.
    pub tariff: Tariff,
}

impl Fetch {
    /// Fetches a request exactly as it is. `call` is [`Rules::call`] for it, with any options set.
    pub fn new(call: Call, request: Request) -> Self {
        let asked = Asked::new(&call, &request, &[]);
        Self::starting_with(call, request, asked)
    }

    fn starting_with(call: Call, request: Request, asked: Option<Asked>) -> Self {
        let (waiter, (itinerary, earlier, links)) = (Waiter::new(call.host()), Default::default());
        let (account, stage, may_fall_back, hit) = (0, Stage::Calling, false, None);
        Self {
            request,
            call,
            account,
            itinerary,
            stage,
            may_fall_back,
            old_page: None,
            relays_validators: false,
            earlier,
            waiter,
            links,
            asked: asked.map(Arc::new),
            hit,
            began: None,
            has_probed: false,
            learned_gap: None,
        }
    }

    /// Fetches a request by the policy's routes, with its host's options, in each provider's words.
    /// Refuses one that is over a limit, or that no route can honour.
    pub fn routed(call: Call, request: Request) -> Result<Self, RequestError> {
        if Candidate::is_the_request_itself(&call, &request) {
            call.check_selectors(&request)?;
            return call.rules().check(&request).map(|()| Self::new(call, request));
        }
        call.rules().check_size(&request)?;
        let candidates = Candidate::all(&call, &request)?;
        candidates.iter().try_for_each(|route| route.call.check_selectors(&route.request))?;
        let Candidate { account, call: first, request: translated, .. } = candidates[0].clone();
        let asked = Asked::new(&call, &request, &candidates);
        let fetch = Self { account, ..Self::starting_with(first, translated, asked) };
        if !call.rules().has_routes() {
            return Ok(fetch);
        }
        let itinerary = Some(Itinerary::new(call.rules(), candidates, &request).into());
        Ok(Self { itinerary, stage: Stage::Choosing(None), ..fetch })
    }

    /// For a call from [`Rules::operation`], whose driver knows by itself what a try is.
    pub fn of_operation(call: Call) -> Self {
        Self::starting_with(call, Request::blank(), None)
    }

    /// Whether a refused extraction falls back to the provider's simpler one.
    #[must_use]
    pub fn with_fallback(self, may_fall_back: bool) -> Self {
        Self { may_fall_back, ..self }
    }

    /// Has this fetch's next step taken by a member of a fleet, with its link to each account.
    #[must_use]
    pub fn linked(self, links: impl IntoIterator<Item = Link>) -> Self {
        Self { links: links.into_iter().collect(), ..self }
    }

    /// What the next try sends, in the words of its account's provider.
    pub fn request(&self) -> &Request {
        &self.request
    }

    /// The secrets in that request's URL, parameters and headers.
    pub fn secrets(&self) -> Secrets {
        self.call.rules().provider().secrets_in(&self.request)
    }

    /// The account that the next try goes through, as a place among [`Rules::accounts`].
    pub fn account(&self) -> usize {
        self.account
    }

    /// The call that is under way, or was the last.
    pub fn call(&self) -> &Call {
        &self.call
    }

    /// Its place in the queue for a slot.
    pub fn waiter(&mut self) -> &mut Waiter {
        &mut self.waiter
    }

    /// The routes that it may take, cheapest first.
    pub fn offers(&self) -> Vec<Offer<'_>> {
        let calls = match &self.itinerary {
            Some(itinerary) => {
                itinerary.candidates().iter().map(|it| (it.account, &it.call)).collect()
            }
            None => vec![(self.account, &self.call)],
        };
        let offers = calls.into_iter().map(|(account, call)| Offer {
            route: call.route(),
            account,
            terms: call.terms(),
            tariff: call.rules().tariff(),
        });
        offers.collect()
    }

    /// The tries that have ended, over all its calls.
    pub fn tries(&self) -> impl DoubleEndedIterator<Item = &Try> {
        self.earlier.iter().chain(self.call.tries())
    }

    pub(crate) fn has_probed(&self) -> bool {
        self.has_probed
    }

    pub(crate) fn began(&self) -> Option<Time> {
        self.began
    }

    /// Whether the present call is a fallback.
    pub fn fell_back(&self) -> bool {
        self.hit.map_or(self.stage == Stage::FallingBack, |(_, fell_back)| fell_back)
    }

    /// What it has taught about its host, once it is over and if it had routes.
    pub fn lesson(&self) -> Option<Lesson> {
        self.itinerary.as_ref().filter(|itinerary| itinerary.is_over)?.lesson()
    }

    /// Whether its last try is worth keeping for a caller who has left. After a free failure, or
    /// with routes still to try, the next caller is better served by a fetch of its own.
    pub fn is_worth_keeping(&self) -> bool {
        let last = self.call.tries().last().map(|last| &last.verdict);
        last.is_some_and(|verdict| verdict.fix == Fix::Success || verdict.charge != Charge::No)
    }

    /// Says what to do now, given its turn at each account. Only [`Action::Send`] takes anything
    /// from the records.
    pub fn next(&mut self, records: &mut [Records<'_>], turns: &[Turn], now: Time) -> Action {
        let action = self.next_action(records, turns, now);
        self.learned_gap = records[self.account].learned_gap();
        self.keep_testing(action, records, now)
    }

    fn next_action(&mut self, records: &mut [Records<'_>], turns: &[Turn], now: Time) -> Action {
        if self.hit.is_some() {
            return Action::Stop(Reason::Success);
        }
        let queued_at = self.waiter.is_taken().then_some(self.account);
        loop {
            self.choose(records, now);
            if queued_at.is_some_and(|account| account != self.account) {
                // It must leave one account's queue before it can join another's.
                return Action::Wait(Hold::backoff(Duration::ZERO));
            }
            if let Some(action) = self.hold_back(records, now) {
                return action;
            }
            self.prepare(records, now);
            match self.call.next(records[self.account].reborrow(), turns[self.account], now) {
                Step::Send { timeout } => {
                    self.began.get_or_insert(now);
                    self.has_probed = self.call.is_probe();
                    return Action::Send(self.attempt(timeout, records));
                }
                Step::Wait(hold) => return Action::Wait(hold),
                Step::Stop(reason) => match self.move_on(records, now) {
                    Next::AnotherRoute => {}
                    Next::Wait(wait) => return Action::Wait(Hold::backoff(wait)),
                    Next::Stop => return Action::Stop(reason),
                },
            }
        }
    }

    /// The verdict on a try. It changes nothing, so it needs no lock.
    pub fn judge(&self, outcome: Outcome<'_>, now: Time) -> Verdict {
        self.read(outcome, now).0
    }

    /// The same, with what the driver hands on in place of the answer if that is an envelope.
    pub fn read(&self, outcome: Outcome<'_>, now: Time) -> (Verdict, Option<Unwrapped>) {
        let (mut verdict, unwrapped) = self.call.read(outcome, now);
        if verdict.code.is_some() {
            self.secrets().redact_code(&mut verdict);
        }
        (self.refuse_a_stray_304(outcome, verdict), unwrapped)
    }

    /// Whether the whole answer with this verdict, not yet settled, takes the place of the one that
    /// the driver holds. A later route's free refusal must not push out a page that was paid for.
    pub fn replaces_answer(&self, verdict: &Verdict) -> bool {
        let counts = |it: &Verdict| it.charge != Charge::No || it.fix == Fix::Success;
        let is_whole = |it: &Verdict| it.failure.is_none_or(Failure::leaves_an_answer);
        let held = self.tries().map(|it| &it.verdict).rfind(|it| is_whole(it) && counts(it));
        counts(verdict) || !held.is_some_and(Verdict::is_bad_page)
    }

    /// The verdict to [`settle`](Self::settle) with in place of sending. The try gives back all
    /// that it took, and the fetch may ask again.
    pub fn withdraw(&mut self, now: Time) -> Verdict {
        self.call.withdraw(now)
    }

    /// Ends the try in flight, and says to wait before the next or to stop.
    pub fn settle(
        &mut self,
        records: &mut [Records<'_>],
        verdict: Verdict,
        rng: &mut impl Rng,
        now: Time,
    ) -> Action {
        self.prepare(records, now);
        let retry = self.call.settle(records[self.account].reborrow(), verdict, rng, now);
        self.learned_gap = records[self.account].learned_gap();
        let wait = match retry {
            Ok(wait) => wait,
            Err(_) if self.fall_back() => Duration::ZERO,
            Err(reason) => match self.move_on(records, now) {
                Next::AnotherRoute => Duration::ZERO,
                Next::Wait(wait) => wait,
                Next::Stop => return Action::Stop(reason),
            },
        };
        self.keep_testing(Action::Wait(Hold::backoff(wait)), records, now)
    }

    /// Ends the fetch because its caller has left. A try in flight counts as maybe charged.
    pub fn abandon(&mut self, records: &mut [Records<'_>], now: Time) -> Reason {
        self.prepare(records, now);
        self.stage = if self.fell_back() { self.stage } else { Stage::Calling };
        let reason = self.call.abandon(records[self.account].reborrow(), now);
        if let Some(itinerary) = self.itinerary.as_mut().filter(|it| !it.is_over) {
            itinerary.end(&self.call, records, now);
        }
        reason
    }

    /// What all its calls did.
    pub fn report(&self) -> Report {
        let mut report = self.call.report();
        report.tries = self.earlier.iter().cloned().chain(report.tries).collect();
        Report { fell_back: self.fell_back(), cached_at: self.hit.map(|(at, _)| at), ..report }
    }

    /// Tells the call what it cannot see in its own account's records.
    fn prepare(&mut self, records: &mut [Records<'_>], now: Time) {
        self.call.set_link(self.links.get(self.account).copied().unwrap_or_default());
        if self.call.tuning().rate.is_some() {
            Records::share_pace(records);
        }
        if let Some(itinerary) = &self.itinerary {
            let others = records.iter_mut().zip(itinerary.rules.accounts()).enumerate();
            let others = others.filter(|&(account, _)| account != self.account);
            let committed =
                others.map(|(_, (records, rules))| records.account.committed(rules, now));
            self.call.elsewhere = committed.fold(Committed::default(), Committed::and);
        }
    }

    fn attempt(&mut self, timeout: Duration, records: &mut [Records<'_>]) -> Attempt {
        if let (Some(itinerary), Stage::Choosing(_)) = (&mut self.itinerary, self.stage) {
            itinerary.commit(records);
            self.stage = Stage::Calling;
        }
        Attempt {
            timeout,
            late_after: Some(self.call.tuning().timeout).filter(|&usual| usual < timeout),
            new_connection: self
                .call
                .tries()
                .last()
                .is_some_and(|it| it.verdict.retires_connection()),
        }
    }

    /// Starts the fallback's call, if the call that has ended has one.
    fn fall_back(&mut self) -> bool {
        let (call, rules) = (&self.call, self.call.rules());
        let may_fall_back = self.may_fall_back && call.reason() == Some(Reason::Permanent);
        let fallback =
            may_fall_back.then(|| rules.provider().fallback(&self.request, &call.report()));
        let Some(request) = fallback.flatten() else { return false };
        self.earlier.extend_from_slice(call.tries());
        self.call =
            call.with_the_same_options(rules, &request, Some(call.route().to_owned().into()));
        (self.request, self.stage) = (request, Stage::FallingBack);
        true
    }
}

impl Rules {
    /// The request as this provider gets it on its first route; as it is, if that is another's.
    #[doc(hidden)]
    pub fn as_sent(&self, request: Request) -> Result<Request, RequestError> {
        let fetch = Fetch::routed(self.call(&request), request.clone())?;
        Ok(if fetch.call.rules().provider() == self.provider() { fetch.request } else { request })
    }

    /// Starts a fetch of a request exactly as it is, with no options.
    #[doc(hidden)]
    pub fn fetch(&self, request: Request) -> Fetch {
        Fetch::new(self.call(&request), request)
    }
}
