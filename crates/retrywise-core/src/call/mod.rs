//! A call: the tries of one request on one route, until it succeeds or gives up.

mod allowance;
mod checks;
mod doubted_block;
mod park_wait;
mod refused;
mod retry;

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use rand::Rng;
use smallvec::SmallVec;

use self::doubted_block::BlockDoubt;
use self::park_wait::ParkWait;
use crate::admission::{Ask, CallOptions, Committed, Link, Patience, Permit, Records, Refusal};
use crate::classify::{FieldReader, LinkReader, PageUrl, Unwrapped, limit_headers};
use crate::policy::{Rules, Statuses, Tuning};
use crate::profile::{HostKey, Provider, Terms};
use crate::types::{
    Action, Attempt, Cause, Charge, Cost, Failure, Fix, Hold, Outcome, Reason, Report, Request,
    Seen, Time, Try, Turn, Verdict,
};

/// A request's tries on one route. The fetch asks [`next`](Self::next), and after each
/// [`Action::Send`] passes the outcome to [`read`](Self::read) and [`settle`](Self::settle).
#[derive(Clone, Debug)]
pub(crate) struct Call {
    rules: Rules,
    /// The index of the policy's `[hosts]` table that applies, if any does.
    scope: Option<usize>,
    pub(crate) terms: Terms,
    url: Option<PageUrl>,
    /// None if the policy reads no fields from the page.
    pub(crate) fields: Option<Arc<FieldReader>>,
    links: Option<Arc<LinkReader>>,
    pub(crate) options: CallOptions,
    /// The name of the route.
    pub(crate) route: Cow<'static, str>,
    pub(crate) link: Link,
    /// What the fetch's other accounts have spent and reserved.
    pub(crate) elsewhere: Committed,
    phase: Phase,
    /// No try starts after this. It is set by the queue timeout at first, and then by the time
    /// limit.
    pub(crate) deadline: Time,
    tries: SmallVec<[Try; 1]>,
    /// The retries so far that count against `options.retries`.
    retries_made: u32,
    /// The next try is free: it uses up neither a retry nor the retry budget.
    next_try_is_free: bool,
    /// When the first try failed. It is cleared if a park turns out to explain the failures.
    failing_since: Option<Time>,
    /// The first try was a probe of a parked host or provider.
    began_as_probe: bool,
    /// How many tries failed because of the host's rate limit.
    limited: u32,
    /// The gate has made the call wait since its last try.
    is_held_back: bool,
    /// The try that was let through has been cancelled before it was sent.
    is_withdrawn: bool,
    /// The call ended at its account's own spend cap, so another account may still serve the fetch.
    pub(crate) is_at_its_accounts_cap: bool,
    park: ParkWait,
    block: BlockDoubt,
    retry_after: Option<Duration>,
}

#[derive(Clone, Copy, Debug)]
enum Phase {
    New,
    Waiting { not_before: Time },
    InFlight(Permit),
    Ended(Reason),
}

impl Call {
    pub(crate) fn new(rules: &Rules, request: &Request) -> Self {
        let (provider, scope) = (rules.provider(), rules.scope_of(request.host()));
        Self {
            route: provider.tier_name(request).into(),
            url: PageUrl::of(request),
            fields: FieldReader::new(&rules.tuning(scope).fields, request).map(Arc::new),
            links: LinkReader::new(&rules.tuning(scope).checks.follow, request).map(Arc::new),
            ..Self::on_terms(rules.clone(), scope, provider.terms(request))
        }
    }

    pub(crate) fn on_terms(rules: Rules, scope: Option<usize>, terms: Terms) -> Self {
        Self {
            options: CallOptions { retries: rules.tuning(scope).retries, ..CallOptions::default() },
            route: rules.provider().name().into(),
            elsewhere: Committed::default(),
            rules,
            scope,
            terms,
            url: None,
            fields: None,
            links: None,
            link: Link::default(),
            phase: Phase::New,
            deadline: Time::NEVER,
            tries: SmallVec::new(),
            retries_made: 0,
            next_try_is_free: false,
            failing_since: None,
            began_as_probe: false,
            limited: 0,
            is_held_back: false,
            is_withdrawn: false,
            is_at_its_accounts_cap: false,
            park: ParkWait::default(),
            block: BlockDoubt::None,
            retry_after: None,
        }
    }

    /// Makes this call wait out a park or a pause as a bulk run does, unless the policy fails fast.
    pub(crate) fn set_patience(&mut self, patience: Patience) {
        self.options.patience = Some(patience).filter(|_| !self.tuning().breaker.wait.is_zero());
    }

    /// Sends this call as an extra probe if its host is parked.
    pub(crate) fn make_a_sample(&mut self) {
        self.park.sample = Some(Cause::HostParked);
    }

    /// A new call with this call's options, for another request under an account's `rules`. `route`
    /// overrides the default route name.
    pub(crate) fn with_the_same_options(
        &self,
        rules: &Rules,
        request: &Request,
        route: Option<Cow<'static, str>>,
    ) -> Self {
        let new = Self::new(rules, request);
        let has_its_own = self.options.retries != self.tuning().retries;
        let retries = if has_its_own { self.options.retries } else { new.options.retries };
        Self {
            options: CallOptions { retries, ..self.options },
            route: route.unwrap_or(new.route),
            url: self.url.clone(),
            fields: self.fields.clone(),
            links: self.links.clone(),
            park: ParkWait { sample: self.park.sample, ..ParkWait::default() },
            ..new
        }
    }

    /// The host whose record this call needs.
    pub(crate) fn host(&self) -> HostKey {
        self.terms.host
    }

    /// The tries that have ended.
    pub(crate) fn tries(&self) -> &[Try] {
        &self.tries
    }

    /// Whether a try has been let through and not yet settled.
    pub(crate) fn is_in_flight(&self) -> bool {
        matches!(self.phase, Phase::InFlight(_))
    }

    /// When the try in flight times out.
    pub(crate) fn times_out_at(&self) -> Option<Time> {
        let Phase::InFlight(permit) = self.phase else { return None };
        Some(permit.sent + self.timeout())
    }

    /// Whether the call's first try was a probe of a parked host or provider.
    pub(crate) fn is_probe(&self) -> bool {
        self.began_as_probe
    }

    /// Why the call ended, if it has.
    pub(crate) fn reason(&self) -> Option<Reason> {
        if let Phase::Ended(reason) = self.phase { Some(reason) } else { None }
    }

    /// Says what to do now. Only [`Action::Send`] takes anything from the records.
    pub(crate) fn next(&mut self, mut records: Records<'_>, turn: Turn, now: Time) -> Action {
        self.extend_deadline_for_rate(&records);
        if let Some(step) = self.await_a_ruling(&mut records, now) {
            return step;
        }
        match self.phase {
            Phase::Ended(reason) => return Action::Stop(reason),
            // The last try was never settled, so its outcome is unknown.
            Phase::InFlight(_) => return Action::Stop(self.abandon(records, now)),
            Phase::Waiting { not_before } if now < not_before => {
                return Action::Wait(Hold::backoff(not_before.since(now)));
            }
            Phase::Waiting { .. } if now > self.deadline => {
                return self.stop(self.out_of_time_reason());
            }
            Phase::Waiting { .. } => {}
            Phase::New if self.rules.is_offline() || self.options.is_offline => {
                return self.stop(Reason::Offline);
            }
            Phase::New => {
                let queue_timeout =
                    self.tuning().queue_timeout.filter(|_| self.options.patience.is_none());
                self.deadline = now.deadline(queue_timeout);
                self.phase = Phase::Waiting { not_before: now };
            }
        }
        match records.admit(&self.ask(), turn, now) {
            Ok(permit) => {
                if self.tries.is_empty() || self.deadline == Time::NEVER {
                    self.deadline = now.deadline(self.tuning().time_limit);
                }
                self.began_as_probe |= permit.is_probe && self.tries.is_empty();
                if !permit.is_probe && std::mem::take(&mut self.park).met.is_some() {
                    self.failing_since = None;
                }
                (self.phase, self.is_held_back) = (Phase::InFlight(permit), false);
                Action::Send(self.attempt())
            }
            Err(Refusal::Blocked(block)) if block.cause.is_park() && !self.fails_fast() => {
                self.wait_out(block, records, turn, now)
            }
            Err(Refusal::Blocked(block)) => self.blocked(block, now),
            Err(Refusal::Budget) => self.skip_refused_retry(records, turn, now),
            Err(Refusal::SpendCap) => self.stop(Reason::SpendCap),
            Err(Refusal::AccountsCap) => {
                self.is_at_its_accounts_cap = true;
                self.stop(Reason::SpendCap)
            }
        }
    }

    /// Classifies a try's outcome, page checks included. This changes no state, so it needs no
    /// lock.
    pub(crate) fn judge(&self, outcome: Outcome<'_>, now: Time) -> Verdict {
        self.read(outcome, now).0
    }

    /// Like [`judge`](Self::judge), but if the answer is an envelope, also returns the page inside.
    pub(crate) fn read(&self, outcome: Outcome<'_>, now: Time) -> (Verdict, Option<Unwrapped>) {
        if let Some(verdict) = self.judge_if_outgrown(outcome, now) {
            return (verdict, None);
        }
        let Tuning { statuses, checks, .. } = self.tuning();
        let (verdict, unwrapped) = self.rules.provider().judge(outcome, &self.terms, statuses, now);
        let page = match (&unwrapped, outcome.seen) {
            (Some(Unwrapped { status, headers, body, .. }), Seen::Answer { body: outer, .. }) => {
                let (status, body) = (status.as_u16(), body.as_deref().unwrap_or(outer));
                let seen = Seen::Answer { status, headers, body };
                Outcome { seen, is_screened: false, ..outcome }
            }
            _ => outcome,
        };
        let reported = match (&unwrapped, outcome.seen) {
            (Some(Unwrapped { final_url: Some(url), .. }), _) => Some(&**url),
            (_, Seen::Answer { headers, .. }) => self.rules.provider().final_url(headers),
            _ => None,
        };
        let page = Outcome { final_url: reported.or(outcome.final_url), ..page };
        let verdict = match self.tuning().reads_limit_headers {
            true => limit_headers::amend(verdict, page, statuses, now),
            false => verdict,
        };
        (checks.amend(page, self.wanted(), verdict), unwrapped)
    }

    /// Judges a cached answer by the present rules. Cached pages are stored without their
    /// envelopes.
    pub(crate) fn judge_stored(&self, stored: Outcome<'_>, now: Time) -> Option<Verdict> {
        match stored.seen {
            // Earlier releases stored the page alone, whatever else had been asked for.
            Seen::Answer { status: ..300, headers, .. }
                if self.terms.lacks_its_outputs(headers) =>
            {
                None
            }
            Seen::Answer { status: ..300, .. } if self.terms.is_wrapped => {
                Some(self.tuning().checks.amend(stored, self.wanted(), Verdict::success()))
            }
            // Only the site's own 404s are cached, so judge this as a direct answer and not as the
            // API's.
            Seen::Answer { status: 404 | 410, .. } => {
                Some(Provider::DIRECT.judge(stored, &self.terms, &Statuses::default(), now).0)
            }
            _ => Some(self.judge(stored, now)),
        }
    }

    /// The verdict for a try that was let through but not sent. Settling it records no try.
    pub(crate) fn withdraw(&mut self, now: Time) -> Verdict {
        self.is_withdrawn = true;
        let cancelled = self.judge(Outcome::failure(Failure::Cancelled, None), now);
        Verdict { cost: Cost::default(), ..cancelled }
    }

    /// When the try in flight was sent, and the most that it is expected to cost.
    pub(crate) fn reservation(&self) -> Option<(Time, Cost)> {
        let Phase::InFlight(permit) = self.phase else { return None };
        Some((permit.sent, permit.reserved))
    }

    /// Ends the try in flight. Returns the wait before the retry, or why there is none.
    /// With no try in flight it changes nothing.
    pub(crate) fn settle(
        &mut self,
        mut records: Records<'_>,
        mut verdict: Verdict,
        rng: &mut impl Rng,
        now: Time,
    ) -> Result<Duration, Reason> {
        let permit = match self.phase {
            Phase::InFlight(permit) => permit,
            Phase::Ended(reason) => return Err(reason),
            Phase::Waiting { not_before } => return Ok(not_before.since(now)),
            Phase::New => return Ok(Duration::ZERO),
        };
        if std::mem::take(&mut self.is_withdrawn) || verdict.needs_bytes.is_some() {
            records.release(&self.ask(), &permit, &verdict, now);
            if let Some(bytes) = verdict.needs_bytes {
                self.options.needs_bytes = bytes;
                self.record(verdict, &permit, None, now);
            }
            if self.tries.is_empty() {
                self.deadline = now.deadline(self.tuning().queue_timeout);
            }
            // The retry budget was already charged for the try that was dropped.
            (self.next_try_is_free, self.phase) = (true, Phase::Waiting { not_before: now });
            return Ok(Duration::ZERO);
        }
        records.attribute(&self.ask(), &permit, &mut verdict);
        if records.put_down_to_pace(&self.ask(), &mut verdict, now) {
            self.block = BlockDoubt::Pace;
        }
        let asked_wait = self.asked_wait(&verdict, rng);
        records.settle(&self.ask(), &permit, &verdict, asked_wait, rng, now);
        self.retry_after = verdict.retry_after;
        if records.doubts(&self.ask(), &verdict) {
            self.record(verdict, &permit, None, now);
            (self.block, self.phase) = (BlockDoubt::Since(now), Phase::Waiting { not_before: now });
            return Ok(Duration::ZERO);
        }
        let decision = self.decide(&mut records, &permit, &verdict, asked_wait, rng, now);
        self.block = BlockDoubt::None;
        // Each time that a rate limit is hit again, a new run of failures starts.
        self.failing_since.take_if(|_| {
            verdict.is_over_a_rate_limit() && self.rules.tuning(self.scope).learns_a_rate()
        });
        self.failing_since.get_or_insert(now);
        self.record(verdict, &permit, decision.ok(), now);
        self.phase = match decision {
            Ok(wait) => Phase::Waiting { not_before: now + wait },
            Err(reason) => Phase::Ended(reason),
        };
        decision
    }

    /// Ends the call because its caller has left. A try in flight releases its slot and counts as
    /// maybe charged, but is blamed on neither the host nor the provider.
    pub(crate) fn abandon(&mut self, mut records: Records<'_>, now: Time) -> Reason {
        if let Phase::InFlight(permit) = self.phase {
            let verdict = match self.is_withdrawn {
                true => self.withdraw(now),
                false => self.judge(Outcome::failure(Failure::Cancelled, None), now),
            };
            records.release(&self.ask(), &permit, &verdict, now);
            self.record(verdict, &permit, None, now);
            self.phase = Phase::Ended(Reason::MaybeCharged);
        }
        let reason = self.reason().unwrap_or(self.out_of_time_reason());
        self.phase = Phase::Ended(reason);
        reason
    }

    /// What the call did. A call that has not ended is reported as out of time.
    pub(crate) fn report(&self) -> Report {
        let reason = self.reason().unwrap_or(self.out_of_time_reason());
        let retry_after = self.retry_after.filter(|_| reason.is_transient());
        let cut_off = self.link.cut_off_since.is_some();
        let (tries, fell_back, cached_at) = (self.tries.clone(), false, None);
        let fields = self.good_page().and_then(|page| page.fields.clone());
        Report { reason, tries, retry_after, fell_back, cached_at, fields, cut_off }
    }

    /// The verdict on the good page that ended the call.
    pub(crate) fn good_page(&self) -> Option<&Verdict> {
        let last = self.tries.last().filter(|_| self.reason() == Some(Reason::Success));
        last.map(|last| &last.verdict)
    }

    /// Whether the policy would resend this request after a try whose outcome is unknown.
    pub(crate) fn resends_uncertain(&self) -> bool {
        self.tuning().retry_uncertain && self.is_repeatable()
    }

    /// Ends the call between tries, because the cache has supplied the page.
    pub(crate) fn end_with_a_page(&mut self) {
        self.phase = Phase::Ended(Reason::Success);
    }

    /// Ends the call with a cached answer that the page is missing, recorded as one free try.
    pub(crate) fn end_as_missing(&mut self, verdict: &Verdict) {
        let verdict = Verdict { cost: Cost::default(), charge: Charge::No, ..verdict.clone() };
        let (route, took) = (self.route.clone(), Duration::ZERO);
        self.tries.push(Try { verdict, took, wait: None, route, money: None });
        self.phase = Phase::Ended(Reason::Permanent);
    }

    /// Whether the request can go by another route with no risk of being paid for, or done, twice.
    pub(crate) fn may_be_sent_again(&self) -> bool {
        self.tries.iter().all(|Try { verdict, .. }| {
            let is_uncertain =
                verdict.charge == Charge::Maybe && verdict.cost.credits_uncertain > 0;
            !is_uncertain && (self.is_repeatable() || !verdict.maybe_acted_on())
        })
    }

    /// Whether an account error is about our account with the provider. With no API in between, an
    /// answer such as a 401 is only about the user's account at that one site.
    pub(crate) fn blames_its_own_account(&self) -> bool {
        self.rules.provider().is_api()
            || self.tries.last().is_none_or(|last| last.verdict.failure.is_some())
    }

    fn record(&mut self, verdict: Verdict, permit: &Permit, wait: Option<Duration>, now: Time) {
        let (route, money) = (self.route.clone(), self.rules.tariff().of(verdict.cost));
        self.tries.push(Try { verdict, took: now.since(permit.sent), wait, route, money });
    }

    /// Whether a park ends this call at once, leaving any wait to the caller.
    fn fails_fast(&self) -> bool {
        self.options.requeues
            || self.options.has_another_route
            || self.tuning().breaker.wait.is_zero()
    }

    /// If successful retries are refunded, an empty budget may refill at any moment.
    fn waits_for_budget(&self) -> bool {
        self.rules.overall().budget.refund && !self.options.requeues
    }

    fn attempt(&self) -> Attempt {
        let timeout = self.timeout();
        Attempt {
            timeout,
            late_after: Some(self.tuning().timeout).filter(|&usual| usual < timeout),
            new_connection: self.tries.last().is_some_and(|last| last.verdict.retires_connection()),
        }
    }

    fn timeout(&self) -> Duration {
        let Tuning { timeout, keep_late, .. } = *self.tuning();
        let own_limit = self.rules.provider().timeout();
        if keep_late && self.options.keeps_late { timeout.max(own_limit) } else { timeout }
    }

    fn is_repeatable(&self) -> bool {
        self.terms.has_idempotency_key || self.tuning().retry_methods.contains(&self.terms.method)
    }

    pub(crate) fn stop(&mut self, reason: Reason) -> Action {
        // A paid bad page must be reported as such, or the caller may buy the same page again.
        let is_final =
            |last: &Try| last.verdict.is_bad_page() && last.verdict.fix == Fix::Permanent;
        let reason = if self.tries.last().is_some_and(is_final) { Reason::BadPage } else { reason };
        self.phase = Phase::Ended(reason);
        Action::Stop(reason)
    }

    fn out_of_time_reason(&self) -> Reason {
        match (self.park.met, self.tries.is_empty()) {
            (Some(_), _) => Reason::Parked,
            (None, true) => Reason::QueueTimeout,
            (None, false) => Reason::TimeLimit,
        }
    }

    pub(crate) fn rules(&self) -> &Rules {
        &self.rules
    }

    pub(crate) fn tuning(&self) -> &Tuning {
        self.rules.tuning(self.scope)
    }

    pub(crate) fn ask(&self) -> Ask<'_> {
        let is_retry = !self.tries.is_empty() && !self.next_try_is_free;
        let needs_budget = is_retry || self.options.repeats && self.tuning().metered;
        Ask {
            overall: self.rules.overall(),
            tuning: self.tuning(),
            terms: &self.terms,
            options: &self.options,
            through_api: self.rules.provider().is_api(),
            needs_budget,
            earns_budget: !needs_budget && self.tries.iter().all(|each| each.verdict.is_void()),
            timeout: self.timeout(),
            tries: self.tries.len() as u32,
            probes: self.park.probes,
            limited: self.limited,
            failing_since: self.failing_since,
            sample: self.park.sample,
            doubts_blocks: self.doubts_blocks(),
            has_met_pace: self.block == BlockDoubt::Pace,
            tests_pace: self.block == BlockDoubt::Testing,
            link: self.link,
            tariff: self.rules.tariff(),
            elsewhere: self.elsewhere,
        }
    }
}
