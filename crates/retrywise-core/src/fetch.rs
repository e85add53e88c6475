//! Gets one page. A fetch makes a call (a series of tries) on each route that it takes, perhaps a
//! fallback call too, and gives one report for them all.

mod billed;
mod build;
mod cached;
mod conditional;
mod download;
mod host_limits;
mod resumed;
mod routed;

use std::sync::Arc;
use std::time::Duration;

use http::HeaderMap;
use rand::Rng;
use smallvec::SmallVec;

pub use self::billed::Billed;
use self::cached::Hit;
pub use self::download::Download;
pub(crate) use self::host_limits::HostLimits;
use crate::admission::{Committed, Link, Records, Waiter};
use crate::cache::Asked;
use crate::call::Call;
use crate::classify::{Unwrapped, insist_on_fields};
use crate::profile::{HostKey, Terms};
use crate::route::{Choice, LearnedRoute, Next, Router};
use crate::types::secrets::Secrets;
use crate::types::{
    Action, Charge, Failure, Fields, Fix, Hold, Identity, Links, OldPage, Outcome, Reason, Report,
    Request, Seen, Tariff, Time, Try, Turn, Verdict,
};

/// The state machine that gets one page. A driver makes it with [`new`](Self::new) and follows its
/// actions, most easily through an [`Engine`](crate::engine::Engine):
///
/// 1. Ask [`next`](Self::next). On [`Action::Wait`], sleep and ask again.
/// 2. On [`Action::Send`], send one try of its [`request`](Self::request), have the outcome
///    [`read`](Self::read), and [`settle`](Self::settle) the verdict, which says to wait or to
///    stop.
/// 3. On [`Action::Stop`], take the [`report`](Self::report).
///
/// A driver that leaves while a try is in flight must [`abandon`](Self::abandon) the fetch.
///
/// With a cache, a driver first looks up the fetch's [`query`](Self::query), and passes any page
/// that it finds to [`serve`](Self::serve).
///
/// A fetch is a plain value, so a fleet can run a step on a clone, and keep the clone only if the
/// shared store accepts the write. Each step takes the records of every account, in the order of
/// [`Rules::accounts`](crate::policy::Rules::accounts).
#[derive(Clone, Debug)]
pub struct Fetch {
    request: Request,
    call: Call,
    account: usize,
    /// None if there is only one way to send the request.
    router: Option<Box<Router>>,
    stage: Stage,
    may_fall_back: bool,
    /// In a refresh, the driver's earlier copy of the page.
    old_page: Option<Arc<OldPage>>,
    old_fields: Option<Fields>,
    /// The caller sends the API validators, such as `If-None-Match`, that are not in `request`.
    relays_validators: bool,
    /// The tries of the calls before the present one.
    earlier_tries: Vec<Try>,
    waiter: Waiter,
    /// This process's connection to a fleet, for each account. Empty outside a fleet.
    links: SmallVec<[Link; 1]>,
    /// What the cache needs to know of the request. None if the page must not be cached.
    asked: Option<Arc<Asked>>,
    /// The cached page that answered this fetch.
    hit: Option<Hit>,
    /// When the first try was sent.
    began: Option<Time>,
    /// The call that sent the latest try began as a probe of a parked host or provider.
    last_call_probed: bool,
    /// The host's learned gap between tries, as of the last step.
    learned_gap: Option<Duration>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Stage {
    /// No try has been sent on the chosen route, so the choice may still change.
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
    /// The index of the route's account in [`Rules::accounts`](crate::policy::Rules::accounts).
    pub account: usize,
    /// The route's tier and its price in credits.
    pub terms: &'a Terms,
    /// What credits and bytes cost in money on this route.
    pub tariff: Tariff,
}

impl Fetch {
    /// The request that the next try sends, with its provider's own parameter names.
    pub fn request(&self) -> &Request {
        &self.request
    }

    /// The secrets in the URL, parameters and headers of the [`request`](Self::request).
    pub fn secrets(&self) -> Secrets {
        self.call.rules().provider().secrets_in(&self.request)
    }

    /// The index of the next try's account in [`Rules::accounts`](crate::policy::Rules::accounts).
    pub fn account(&self) -> usize {
        self.account
    }

    /// The host whose record each step needs.
    pub fn host(&self) -> HostKey {
        self.call.host()
    }

    /// The tier and the price of the next try.
    pub fn terms(&self) -> &Terms {
        &self.call.terms
    }

    /// Whether a try has been let through and not yet settled.
    pub fn is_in_flight(&self) -> bool {
        self.call.is_in_flight()
    }

    /// Whether the first try on the present route was a probe of a parked host or provider.
    pub fn is_probe(&self) -> bool {
        self.call.is_probe()
    }

    /// The time after which no try starts on the present route.
    pub fn deadline(&self) -> Time {
        self.call.deadline
    }

    /// Why the fetch ended, if it has.
    pub fn reason(&self) -> Option<Reason> {
        self.call.reason()
    }

    /// The tries that have ended on the present route, or in the fallback.
    pub fn latest_tries(&self) -> &[Try] {
        self.call.tries()
    }

    /// The call that is under way, or else the last call.
    pub(crate) fn call(&self) -> &Call {
        &self.call
    }

    /// The fetch's place in the queue for a slot.
    pub fn waiter(&mut self) -> &mut Waiter {
        &mut self.waiter
    }

    /// The routes that the fetch may take, cheapest first.
    pub fn offers(&self) -> Vec<Offer<'_>> {
        let calls = match &self.router {
            Some(router) => {
                router.candidates().iter().map(|route| (route.account, &route.call)).collect()
            }
            None => vec![(self.account, &self.call)],
        };
        let offers = calls.into_iter().map(|(account, call)| Offer {
            route: &call.route,
            account,
            terms: &call.terms,
            tariff: call.rules().tariff(),
        });
        offers.collect()
    }

    /// The name of the route that the next try takes.
    pub fn route(&self) -> &str {
        &self.call.route
    }

    /// Which version of the page the next try asks for: the country and the format, if set.
    pub fn variant(&self) -> String {
        self.call.rules().provider().variant(&self.request)
    }

    /// The [`variant`](Self::variant) on each route that the fetch may take.
    pub fn variants(&self) -> Vec<String> {
        let Some(router) = &self.router else { return vec![self.variant()] };
        let routes = router.candidates().iter();
        routes.map(|route| route.call.rules().provider().variant(&route.request)).collect()
    }

    /// The tries that have ended, on all routes.
    pub fn tries(&self) -> impl DoubleEndedIterator<Item = &Try> {
        self.earlier_tries.iter().chain(self.call.tries())
    }

    pub(crate) fn last_call_probed(&self) -> bool {
        self.last_call_probed
    }

    pub(crate) fn began(&self) -> Option<Time> {
        self.began
    }

    /// Whether the present call is a fallback.
    pub fn fell_back(&self) -> bool {
        self.hit.as_ref().map_or(self.stage == Stage::FallingBack, |hit| hit.fell_back)
    }

    /// The fields read from the good page that ended the fetch. None if the policy reads no fields
    /// for this host, and after a 304.
    pub fn fields(&self) -> Option<&Fields> {
        match &self.hit {
            Some(hit) => hit.fields.as_ref(),
            None => self.call.good_page()?.fields.as_ref(),
        }
    }

    /// The links to follow from the good page that ended the fetch. None if the policy follows no
    /// links for this host, and after a 304.
    pub fn page_links(&self) -> Option<&Links> {
        match &self.hit {
            Some(hit) => hit.links.as_ref(),
            None => self.call.good_page()?.links.as_ref(),
        }
    }

    /// Whether a driver that follows redirects must refuse one that leaves the
    /// [`Site`](crate::types::Site).
    pub fn stays_on_its_site(&self) -> bool {
        self.call.options.stays_on_its_site
    }

    /// What is now known about the host's routes. None until the fetch is over, and if the policy
    /// has no routes.
    pub fn learned_route(&self) -> Option<LearnedRoute> {
        self.router.as_ref().filter(|router| router.is_over)?.learned_route()
    }

    /// A key for sharing results: two new fetches have equal keys only if either's result would
    /// satisfy the other's caller.
    pub fn page_identity(&self) -> Identity {
        let fields = self.call.fields.as_ref().map(|reader| reader.set.describe());
        let identity = self.identity().within(&[self.may_fall_back.into()]);
        fields.map_or(identity, |fields| identity.within(fields.as_bytes()))
    }

    /// Whether the try in flight is charged even if it is cut off, and so should outlive its
    /// caller. That is true of an API's try. A direct try stops costing bytes when its connection
    /// closes.
    pub fn is_being_billed(&self) -> bool {
        self.is_in_flight() && self.call.rules().provider().is_api()
    }

    /// Whether the last try's answer is worth keeping after the caller has left. After a free
    /// failure, or with routes still to try, the next caller is better served by a new fetch.
    pub fn is_worth_keeping(&self) -> bool {
        let last = self.call.tries().last().map(|last| &last.verdict);
        last.is_some_and(|verdict| verdict.fix == Fix::Success || verdict.charge != Charge::No)
    }

    /// Says what to do now. `turns` has the fetch's position in each account's wait queue. Only
    /// [`Action::Send`] takes anything from the records.
    pub fn next(&mut self, records: &mut [Records<'_>], turns: &[Turn], now: Time) -> Action {
        let action = self.next_action(records, turns, now);
        self.learned_gap = records[self.account].learned_gap();
        self.extend_climb_test(action, records, now)
    }

    fn next_action(&mut self, records: &mut [Records<'_>], turns: &[Turn], now: Time) -> Action {
        if let Some(reason) = self.hit.as_ref().and(self.call.reason()) {
            return Action::Stop(reason);
        }
        let queued_at = self.waiter.is_taken().then_some(self.account);
        loop {
            self.choose(records, now);
            if queued_at.is_some_and(|account| account != self.account) {
                // The fetch must leave the old account's queue before it can join the new
                // account's.
                return Action::Wait(Hold::backoff(Duration::ZERO));
            }
            if let Some(action) = self.check_before_first_try(records, now) {
                return action;
            }
            self.sync_call(records, now);
            match self.call.next(records[self.account].reborrow(), turns[self.account], now) {
                Action::Send(attempt) => {
                    self.began.get_or_insert(now);
                    self.last_call_probed = self.call.is_probe();
                    self.fix_route(records);
                    return Action::Send(attempt);
                }
                Action::Wait(hold) => return Action::Wait(hold),
                Action::Stop(reason) => match self.move_on(records, now) {
                    Next::AnotherRoute => {}
                    Next::Wait(wait) => return Action::Wait(Hold::backoff(wait)),
                    Next::Stop => return Action::Stop(reason),
                },
            }
        }
    }

    /// Classifies a try's outcome. This changes no state, so it needs no lock.
    pub fn judge(&self, outcome: Outcome<'_>, now: Time) -> Verdict {
        self.read(outcome, now).0
    }

    /// Like [`judge`](Self::judge), but if the answer is an API's envelope, also returns the page
    /// inside, which the driver hands to its caller.
    pub fn read(&self, outcome: Outcome<'_>, now: Time) -> (Verdict, Option<Unwrapped>) {
        let (mut verdict, unwrapped) = self.call.read(outcome, now);
        if verdict.code.is_some() {
            self.secrets().redact_code(&mut verdict);
        }
        if let Some(fields) = &mut verdict.fields {
            *fields = self.call.rules().provider().key_in(&self.request).redact_fields(fields);
        }
        let verdict = insist_on_fields(verdict, self.old_fields.as_ref());
        (self.refuse_a_stray_304(outcome, verdict), unwrapped)
    }

    /// Like [`read`](Self::read), but returns none if the answer
    /// [is slow to judge](Self::is_slow_to_judge). The page is searched once, where calling both
    /// would search it twice.
    pub fn read_if_quick(
        &self,
        outcome: Outcome<'_>,
        now: Time,
    ) -> Option<(Verdict, Option<Unwrapped>)> {
        let is_slow = outcome.download.is_some()
            || matches!(outcome.seen, Seen::Answer { headers, body, .. }
                if self.is_slow_to_judge(headers, body));
        (!is_slow).then(|| self.read(Outcome { is_screened: true, ..outcome }, now))
    }

    /// Whether judging this answer means parsing a large page, which would block an event loop.
    pub fn is_slow_to_judge(&self, headers: &HeaderMap, body: &[u8]) -> bool {
        // The page inside an envelope is unknown until the envelope is parsed, so go by its size.
        const LARGE_ENVELOPE: usize = 64 << 10;
        self.terms().is_wrapped && body.len() > LARGE_ENVELOPE
            || self.call.tuning().checks.are_slow_for(headers, body, self.call.wanted())
    }

    /// How many bytes of a body the checks need, for a driver that holds only its `start` in
    /// memory. The result is none, the start or the whole `length`: a check that could wrongly fail
    /// on part of a page asks for all of it.
    pub fn bytes_to_check(&self, headers: &HeaderMap, start: &[u8], length: usize) -> usize {
        match &self.call.rules().provider().profile().envelope {
            Some(envelope) if self.terms().is_wrapped && !envelope.leaves_the_body(headers) => {
                length
            }
            _ => self.call.tuning().checks.bytes_read(headers, start, length, self.call.wanted()),
        }
    }

    /// Whether the answer with this unsettled verdict should replace the answer that the driver
    /// holds. A later route's free refusal must not replace a page that was paid for.
    pub fn replaces_answer(&self, verdict: &Verdict) -> bool {
        let counts =
            |verdict: &Verdict| verdict.charge != Charge::No || verdict.fix == Fix::Success;
        let is_whole = |verdict: &Verdict| verdict.failure.is_none_or(Failure::leaves_an_answer);
        let held =
            self.tries().map(|each| &each.verdict).rfind(|each| is_whole(each) && counts(each));
        counts(verdict) || !held.is_some_and(Verdict::is_bad_page)
    }

    /// Cancels the try that was let through but not sent, and returns the verdict to
    /// [`settle`](Self::settle) it with. The try's slot and reservation are released, and the fetch
    /// may ask again.
    pub fn withdraw(&mut self, now: Time) -> Verdict {
        self.call.withdraw(now)
    }

    /// The most bytes that the answer to the try in flight may take on the wire. Beyond that, drop
    /// it as [too large](Failure::TooLarge). Under a cap in bytes this is less than
    /// `limits.answer`.
    pub fn max_wire_bytes(&self) -> u64 {
        self.call.max_wire_bytes()
    }

    /// Whether the driver must count the answer's bytes, because a spend cap depends on them.
    pub fn counts_bytes(&self) -> bool {
        self.call.ask().caps_bytes()
    }

    /// Ends the try in flight, and says to wait before the next or to stop.
    pub fn settle(
        &mut self,
        records: &mut [Records<'_>],
        verdict: Verdict,
        rng: &mut impl Rng,
        now: Time,
    ) -> Action {
        self.sync_call(records, now);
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
        self.extend_climb_test(Action::Wait(Hold::backoff(wait)), records, now)
    }

    /// Ends the fetch because its caller has left. A try in flight counts as maybe charged.
    pub fn abandon(&mut self, records: &mut [Records<'_>], now: Time) -> Reason {
        self.sync_call(records, now);
        self.stage = if self.fell_back() { self.stage } else { Stage::Calling };
        let reason = self.call.abandon(records[self.account].reborrow(), now);
        if let Some(router) = self.router.as_mut().filter(|router| !router.is_over) {
            router.end(&self.call, records, now);
        }
        reason
    }

    /// The report on all the fetch's calls.
    pub fn report(&self) -> Report {
        let mut report = self.call.report();
        report.tries = self.earlier_tries.iter().cloned().chain(report.tries).collect();
        let cached_at = self.hit.as_ref().map(|hit| hit.fetched_at);
        Report { fell_back: self.fell_back(), cached_at, fields: self.fields().cloned(), ..report }
    }

    /// Gives the call what its own account's records lack: the fleet link, the host's pace at the
    /// other accounts, and those accounts' spend.
    fn sync_call(&mut self, records: &mut [Records<'_>], now: Time) {
        self.call.link = self.links.get(self.account).copied().unwrap_or_default();
        if records.len() > 1 && self.call.ask().least_gap().is_some() {
            Records::share_pace(records, &self.call.ask(), now);
        }
        if let Some(router) = &self.router {
            let others = records.iter_mut().zip(router.rules.accounts()).enumerate();
            let others = others.filter(|&(account, _)| account != self.account);
            let committed =
                others.map(|(_, (records, rules))| records.account.committed(rules, now));
            self.call.elsewhere = committed.fold(Committed::default(), Committed::and);
        }
    }

    /// Fixes the choice of route, because a try has been sent on it.
    fn fix_route(&mut self, records: &mut [Records<'_>]) {
        if let (Some(router), Stage::Choosing(_)) = (&mut self.router, self.stage) {
            router.count_skipped_routes(records);
            self.stage = Stage::Calling;
        }
    }

    /// Starts a fallback call if the provider has one for the call that just failed. Returns
    /// whether it did.
    fn fall_back(&mut self) -> bool {
        let (call, rules) = (&self.call, self.call.rules());
        let may_fall_back = self.may_fall_back && call.reason() == Some(Reason::Permanent);
        let fallback =
            may_fall_back.then(|| rules.provider().fallback(&self.request, &call.report()));
        let Some(request) = fallback.flatten() else { return false };
        self.earlier_tries.extend_from_slice(call.tries());
        self.call = call.with_the_same_options(rules, &request, Some(call.route.clone()));
        (self.request, self.stage) = (request, Stage::FallingBack);
        true
    }
}
