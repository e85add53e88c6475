//! Getting one page: a call on each route that it takes, any fallback, and one report for all.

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
use crate::route::{Choice, Lesson, Next, Router};
use crate::types::secrets::Secrets;
use crate::types::{
    Action, Charge, Failure, Fields, Fix, Hold, Identity, Links, OldPage, Outcome, Reason, Report,
    Request, Tariff, Time, Try, Turn, Verdict,
};

/// One page under the policy. A driver makes it with [`new`](Self::new), and does as it says, most
/// easily through an [`Engine`](crate::engine::Engine):
///
/// 1. Ask [`next`](Self::next). On [`Action::Wait`], sleep and ask again.
/// 2. On [`Action::Send`], send one try of its [`request`](Self::request), have the outcome
///    [`read`](Self::read), and [`settle`](Self::settle) the verdict, which says to wait or to stop.
/// 3. On [`Action::Stop`], take the [`report`](Self::report).
///
/// A driver that leaves while a try is in flight must [`abandon`](Self::abandon) the fetch.
///
/// With a cache, a driver first puts the fetch's [`query`](Self::query) to it, and has a page that
/// it finds [`serve`](Self::serve)d.
///
/// It is a plain value: a fleet runs a step on a clone, and keeps that if the store accepts.
/// Each step takes the records of every account, in the order of
/// [`Rules::accounts`](crate::policy::Rules::accounts).
#[derive(Clone, Debug)]
pub struct Fetch {
    request: Request,
    call: Call,
    account: usize,
    /// None where there is only one way to send the request.
    router: Option<Box<Router>>,
    stage: Stage,
    may_fall_back: bool,
    /// In a refresh, the copy of the page that the driver has.
    old_page: Option<Arc<OldPage>>,
    old_fields: Option<Fields>,
    /// Its caller has sent the API validators that the request does not show.
    relays_validators: bool,
    /// The tries of the calls before the present one.
    earlier: Vec<Try>,
    waiter: Waiter,
    /// One for each account, in a fleet.
    links: SmallVec<[Link; 1]>,
    /// None if its page is not for the cache.
    asked: Option<Arc<Asked>>,
    /// The page that the cache had for it.
    hit: Option<Hit>,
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
    /// Its place among [`Rules::accounts`](crate::policy::Rules::accounts).
    pub account: usize,
    /// Its tier and its price in credits.
    pub terms: &'a Terms,
    /// What those credits cost.
    pub tariff: Tariff,
}

impl Fetch {
    /// What the next try sends, in the words of its account's provider.
    pub fn request(&self) -> &Request {
        &self.request
    }

    /// The secrets in that request's URL, parameters and headers.
    pub fn secrets(&self) -> Secrets {
        self.call.rules().provider().secrets_in(&self.request)
    }

    /// The account that the next try goes through, as a place among [`Rules::accounts`](crate::policy::Rules::accounts).
    pub fn account(&self) -> usize {
        self.account
    }

    /// The host whose record it needs.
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

    /// Whether its first try on the present route went out to test a park.
    pub fn is_probe(&self) -> bool {
        self.call.is_probe()
    }

    /// The time after which it starts no try on the present route.
    pub fn deadline(&self) -> Time {
        self.call.deadline
    }

    /// Why it ended, if it has.
    pub fn reason(&self) -> Option<Reason> {
        self.call.reason()
    }

    /// The tries that have ended on the present route, or in the fallback.
    pub fn latest_tries(&self) -> &[Try] {
        self.call.tries()
    }

    /// The call that is under way, or was the last.
    pub(crate) fn call(&self) -> &Call {
        &self.call
    }

    /// Its place in the queue for a slot.
    pub fn waiter(&mut self) -> &mut Waiter {
        &mut self.waiter
    }

    /// The routes that it may take, cheapest first.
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

    /// Which version of its page the next try asks for: the country and the format, if it names any.
    pub fn variant(&self) -> String {
        self.call.rules().provider().variant(&self.request)
    }

    /// The same for each route that it may take.
    pub fn variants(&self) -> Vec<String> {
        let Some(router) = &self.router else { return vec![self.variant()] };
        let routes = router.candidates().iter();
        routes.map(|route| route.call.rules().provider().variant(&route.request)).collect()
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
        self.hit.as_ref().map_or(self.stage == Stage::FallingBack, |hit| hit.fell_back)
    }

    /// The fields of the good page that it ended with. None if its host has none, and for a 304.
    pub fn fields(&self) -> Option<&Fields> {
        match &self.hit {
            Some(hit) => hit.fields.as_ref(),
            None => self.call.good_page()?.fields.as_ref(),
        }
    }

    /// The links to follow from that page. None if its host has no selector for them, and for a 304.
    pub fn page_links(&self) -> Option<&Links> {
        match &self.hit {
            Some(hit) => hit.links.as_ref(),
            None => self.call.good_page()?.links.as_ref(),
        }
    }

    /// Whether a driver that follows redirects must refuse one that leaves the [`Site`](crate::types::Site).
    pub fn stays_on_its_site(&self) -> bool {
        self.call.options.stays_on_its_site
    }

    /// What it has taught about its host, once it is over and if it had routes.
    pub fn lesson(&self) -> Option<Lesson> {
        self.router.as_ref().filter(|router| router.is_over)?.lesson()
    }

    /// The same for two new fetches only if one's result would do for the other's caller.
    pub fn page_identity(&self) -> Identity {
        let fields = self.call.fields.as_ref().map(|reader| reader.set.describe());
        let identity = self.identity().within(&[self.may_fall_back.into()]);
        fields.map_or(identity, |fields| identity.within(fields.as_bytes()))
    }

    /// Whether its try in flight costs the same if it is cut off, and so should outlive its caller.
    /// A site's own bytes stop with the connection.
    pub fn is_being_billed(&self) -> bool {
        self.is_in_flight() && self.call.rules().provider().is_api()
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
        if let Some(reason) = self.hit.as_ref().and(self.call.reason()) {
            return Action::Stop(reason);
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
                Action::Send(attempt) => {
                    self.began.get_or_insert(now);
                    self.has_probed = self.call.is_probe();
                    self.commit(records);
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
        if let Some(fields) = &mut verdict.fields {
            *fields = self.call.rules().provider().key_in(&self.request).redact_fields(fields);
        }
        let verdict = insist_on_fields(verdict, self.old_fields.as_ref());
        (self.refuse_a_stray_304(outcome, verdict), unwrapped)
    }

    /// Whether reading this answer may take too long for an event loop: it parses a large page.
    pub fn is_slow_to_judge(&self, headers: &HeaderMap, body: &[u8]) -> bool {
        // The page in an envelope is not known until that is opened.
        const LARGE_ENVELOPE: usize = 64 << 10;
        self.terms().is_wrapped && body.len() > LARGE_ENVELOPE
            || self.call.tuning().checks.are_slow_for(headers, body, self.call.wanted())
    }

    /// For a body of which only the start is in memory: how many of its bytes the outcome must
    /// have. That is none, the start, or all, as the start of a page could fail where it passes.
    pub fn bytes_to_check(&self, headers: &HeaderMap, start: &[u8], length: usize) -> usize {
        match &self.call.rules().provider().profile().envelope {
            Some(envelope) if self.terms().is_wrapped && !envelope.leaves_the_body(headers) => {
                length
            }
            _ => self.call.tuning().checks.bytes_read(headers, start, length, self.call.wanted()),
        }
    }

    /// Whether the whole answer with this verdict, not yet settled, takes the place of the one that
    /// the driver holds. A later route's free refusal must not push out a page that was paid for.
    pub fn replaces_answer(&self, verdict: &Verdict) -> bool {
        let counts =
            |verdict: &Verdict| verdict.charge != Charge::No || verdict.fix == Fix::Success;
        let is_whole = |verdict: &Verdict| verdict.failure.is_none_or(Failure::leaves_an_answer);
        let held =
            self.tries().map(|each| &each.verdict).rfind(|each| is_whole(each) && counts(each));
        counts(verdict) || !held.is_some_and(Verdict::is_bad_page)
    }

    /// The verdict to [`settle`](Self::settle) with in place of sending. The try gives back all
    /// that it took, and the fetch may ask again.
    pub fn withdraw(&mut self, now: Time) -> Verdict {
        self.call.withdraw(now)
    }

    /// The most bytes that the answer to the try in flight may take on the wire. Beyond that, drop
    /// it as [too large](Failure::TooLarge). Under a cap in bytes this is less than `limits.answer`.
    pub fn max_wire_bytes(&self) -> u64 {
        self.call.max_wire_bytes()
    }

    /// Whether a cap needs to know how many bytes its answer has.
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
        if let Some(router) = self.router.as_mut().filter(|router| !router.is_over) {
            router.end(&self.call, records, now);
        }
        reason
    }

    /// What all its calls did.
    pub fn report(&self) -> Report {
        let mut report = self.call.report();
        report.tries = self.earlier.iter().cloned().chain(report.tries).collect();
        let cached_at = self.hit.as_ref().map(|hit| hit.fetched_at);
        Report { fell_back: self.fell_back(), cached_at, fields: self.fields().cloned(), ..report }
    }

    /// Tells the call what it cannot see in its own account's records.
    fn prepare(&mut self, records: &mut [Records<'_>], now: Time) {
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

    /// The route can no longer be changed.
    fn commit(&mut self, records: &mut [Records<'_>]) {
        if let (Some(router), Stage::Choosing(_)) = (&mut self.router, self.stage) {
            router.commit(records);
            self.stage = Stage::Calling;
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
        self.call = call.with_the_same_options(rules, &request, Some(call.route.clone()));
        (self.request, self.stage) = (request, Stage::FallingBack);
        true
    }
}
