//! The gate: the checks that every try must pass before it is sent, and the bookkeeping after it
//! ends.

use std::time::Duration;

use rand::Rng;

use super::pause::Pause;
use super::{AccountRecord, CallOptions, Committed, GateBlock, Link, Records};
use crate::policy::{BudgetTuning, Tuning};
use crate::profile::Terms;
use crate::types::{Cause, Cost, Failure, Fault, Fix, Tariff, Time, Turn, Verdict};

/// A lease outlives its try's timeout by this much, so that a live try can still settle.
const LEASE_MARGIN: Duration = Duration::from_secs(10);
/// A host has had a recent success if it had one within this time.
const RECENT: Duration = Duration::from_secs(60);
/// While other hosts wait, a host with no recent success may hold one slot in this many.
const SMALL_SHARE: u32 = 8;

/// A call's request to send one try, with all that the gate needs to decide.
pub(crate) struct Ask<'a> {
    pub(crate) overall: &'a Tuning,
    /// The values for this try's host.
    pub(crate) tuning: &'a Tuning,
    pub(crate) terms: &'a Terms,
    pub(crate) options: &'a CallOptions,
    pub(crate) through_api: bool,
    /// The try is a retry that draws on the retry budget.
    pub(crate) needs_budget: bool,
    /// The try is a first try, which adds to the retry budget.
    pub(crate) earns_budget: bool,
    /// How long the try may take.
    pub(crate) timeout: Duration,
    /// How many tries the call has made.
    pub(crate) tries: u32,
    /// How many of the call's tries were probes of the present park.
    pub(crate) probes: u32,
    /// How many of the call's tries hit the host's rate limit.
    pub(crate) limited: u32,
    /// When the call's first try failed.
    pub(crate) failing_since: Option<Time>,
    /// The kind of park that lets this try through as an extra probe.
    pub(crate) sample: Option<Cause>,
    /// The call may be resent after a free block, in case the block is a rate limit.
    pub(crate) doubts_blocks: bool,
    /// The call was blocked, and this try tests whether the block is a rate limit.
    pub(crate) tests_pace: bool,
    /// The try's answer was a block that has been blamed on the host's rate limit.
    pub(crate) has_met_pace: bool,
    pub(crate) link: Link,
    pub(crate) tariff: Tariff,
    /// The other accounts' spend, since the overall caps cover all accounts together.
    pub(crate) elsewhere: Committed,
}

impl Ask<'_> {
    /// The least time between the host's tries, as set by the policy or by robots.txt.
    pub(crate) fn least_gap(&self) -> Option<Duration> {
        self.tuning.rate.map(|rate| rate.gap).max(self.options.crawl_delay)
    }

    /// Whether the call was already failing at `last_up`, when a try that got an answer was sent.
    /// If so, its failures are due to its URL and not to an outage.
    pub(super) fn failed_before(&self, last_up: Time) -> bool {
        self.failing_since.is_some_and(|since| since < last_up)
    }
}

/// Permission to send one try.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Permit {
    pub(crate) lease: u64,
    pub(crate) sent: Time,
    pub(crate) is_probe: bool,
    /// The learned gap that the try had to wait for.
    pub(crate) gap: Option<Duration>,
    /// The most that the try is expected to cost.
    pub(crate) reserved: Cost,
    /// The most bytes that the try may transfer, under a cap that counts bytes.
    pub(crate) allowance: Option<u64>,
}

pub(crate) enum Refusal {
    Blocked(GateBlock),
    Budget,
    SpendCap,
    /// The account is at a cap of its own, so another may still be used.
    AccountsCap,
}

impl From<GateBlock> for Refusal {
    fn from(block: GateBlock) -> Self {
        Self::Blocked(block)
    }
}

impl Records<'_> {
    /// Runs every check first, and only then takes a slot, budget and spend, so a refused try holds
    /// nothing.
    pub(crate) fn admit(
        &mut self,
        ask: &Ask<'_>,
        turn: Turn,
        now: Time,
    ) -> Result<Permit, Refusal> {
        self.account.catch_up(ask.overall, now);
        self.check_parks(ask, now)?;
        self.check_pauses(ask, now)?;
        self.check_pace_test(ask, now)?;
        if ask.needs_budget && !self.budget_allows(ask, now) {
            return Err(Refusal::Budget);
        }
        match self.check_spend(ask, now).and_then(|()| Ok(self.check_turn(ask, turn, now)?)) {
            Ok(()) => Ok(self.take(ask, now)),
            Err(Refusal::Blocked(block)) if self.must_poll(ask, turn, block.cause) => {
                Err(GateBlock { until: block.until.min(now + Link::POLL), ..block }.into())
            }
            Err(refusal) => Err(refusal),
        }
    }

    /// Whether another process may end this wait, which would wake nobody here. Only time ends a
    /// wait for a rate, or for a full plan in which no known try holds a slot.
    fn must_poll(&self, ask: &Ask<'_>, turn: Turn, cause: Cause) -> bool {
        let only_time_helps =
            cause.is_pace() || cause == Cause::PlanFull && self.account.leases.len() == 0;
        ask.link.member != 0 && turn != Turn::Behind && !only_time_helps
    }

    /// The parks that this try is under.
    pub(crate) fn parks(
        &mut self,
        ask: &Ask<'_>,
        now: Time,
    ) -> impl Iterator<Item = GateBlock> + use<> {
        // The router asks about every route, so this lookup must not create a breaker for each.
        let host = self.host.breakers.iter_mut().find(|(tier, _)| *tier == ask.terms.tier);
        let mut host = host.filter(|_| !ask.options.url_is_to_blame);
        let hosts_park = host.as_mut().and_then(|(_, breaker)| breaker.park.as_mut());
        for park in [self.account.breaker.park.as_mut(), hosts_park].into_iter().flatten() {
            park.recall_probe(|lease| self.account.leases.has_lapsed(lease));
        }
        let hosts_block = host.and_then(|(_, breaker)| breaker.block(ask, now));
        [self.account.breaker.block(ask, now), hosts_block].into_iter().flatten()
    }

    /// Passes if nothing is parked, or if this try may go as a probe.
    pub(crate) fn check_parks(&mut self, ask: &Ask<'_>, now: Time) -> Result<(), GateBlock> {
        let holds = |park: &GateBlock| now < park.until || park.given_up && ask.options.requeues;
        self.parks(ask, now)
            .find(|park| holds(park) && ask.sample != Some(park.cause))
            .map_or(Ok(()), Err)
    }

    /// Counts a call that this park is about to refuse, and says whether it goes as a sample.
    pub(crate) fn draw_sample(&mut self, block: &GateBlock, tier: u8) -> bool {
        let park = match block.cause {
            Cause::ProviderParked => &mut self.account.breaker.park,
            _ => &mut self.host.breaker(tier).park,
        };
        let one_in = block.park.and_then(|state| state.sample);
        park.as_mut().zip(one_in).is_some_and(|(park, one_in)| park.draw_sample(one_in))
    }

    /// Tells the host's breaker that a call is about to give up, after a try that lasted `took`.
    pub(crate) fn park_early(
        &mut self,
        ask: &Ask<'_>,
        verdict: &Verdict,
        took: Duration,
        now: Time,
    ) {
        if !ask.options.url_is_to_blame {
            self.host.breaker(ask.terms.tier).park_early(verdict, ask, took, now);
        }
    }

    /// Blames the host for a proxy's failure to reach it, if the proxy has served another host
    /// meanwhile.
    pub(crate) fn attribute(&mut self, ask: &Ask<'_>, permit: &Permit, verdict: &mut Verdict) {
        match verdict.failure {
            Some(Failure::ProxyRefused(403 | 404 | 500..)) if !ask.through_api => {
                let since = *self.host.unreachable_since.get_or_insert(permit.sent);
                if self.account.breaker.last_up > since {
                    verdict.fault = Fault::Host;
                }
            }
            Some(_) => {}
            None => self.host.unreachable_since = None,
        }
    }

    fn check_pauses(&self, ask: &Ask<'_>, now: Time) -> Result<(), GateBlock> {
        let pauses =
            [(&self.account.pause, Cause::AccountPaused), (&self.host.pause, Cause::HostPaused)];
        pauses.into_iter().try_for_each(|(pause, cause)| {
            pause.as_ref().map_or(Ok(()), |pause| pause.check(cause, ask, now))
        })
    }

    pub(crate) fn budget_allows(&mut self, ask: &Ask<'_>, now: Time) -> bool {
        let (own, all) = (&ask.tuning.budget, &ask.overall.budget);
        (!own.enabled || self.host.budget.allows(own.ratio, own.reserve, all.window, now))
            && (!all.enabled
                || self.account.budget.allows(all.ratio, all.overall_reserve, all.window, now))
    }

    fn check_turn(&mut self, ask: &Ask<'_>, turn: Turn, now: Time) -> Result<(), GateBlock> {
        self.check_host_pace(ask, now)?;
        if turn == Turn::Behind {
            return Err(GateBlock::new(Cause::Slot, now, Time::NEVER));
        }
        self.check_account_pace(ask, now)?;
        self.check_slots(ask, turn, now)
    }

    fn check_slots(&mut self, ask: &Ask<'_>, turn: Turn, now: Time) -> Result<(), GateBlock> {
        let free = self.check_free_slot(ask, now);
        if ask.link.is_shared() {
            match free {
                Ok(()) => self.account.turns.served(ask.link.member),
                Err(_) => self.account.turns.wait(ask.link.member, now),
            }
        }
        free?;
        let (slots, leases) = (&self.account.slots, &self.account.leases);
        let share = (turn == Turn::Contested && !self.has_had_a_recent_success(now))
            .then(|| (slots.allowed(ask.overall) / SMALL_SHARE).max(1));
        match [share, ask.tuning.host_concurrency].into_iter().flatten().min() {
            Some(most) if leases.host_holds(ask.terms.host, most) => {
                Err(GateBlock::new(Cause::Share, now, leases.next_expiry()))
            }
            _ => Ok(()),
        }
    }

    pub(crate) fn has_had_a_recent_success(&self, now: Time) -> bool {
        self.host.last_success.is_some_and(|at| now.since(at) <= RECENT)
    }

    fn check_free_slot(&self, ask: &Ask<'_>, now: Time) -> Result<(), GateBlock> {
        let AccountRecord { slots, leases, turns, .. } = &*self.account;
        let wait =
            |block: GateBlock| GateBlock { until: block.until.min(leases.next_expiry()), ..block };
        // A lone call that has already waited out its backoff need not also wait for a full plan.
        let stands_alone = leases.len() == 0 && (ask.tries > 0 || !ask.overall.pause);
        if let Err(block) = slots.check(leases.len(), ask.overall, ask.options.patience, now)
            && (block.given_up || !stands_alone)
        {
            return Err(wait(block));
        }
        let free = slots.allowed(ask.overall).saturating_sub(leases.len()).max(1);
        let none_is_ours = match ask.link.cut_off_since {
            Some(_) => leases.len() >= Link::LOCAL_SHARE,
            None => turns.ahead_of(ask.link.member, leases, now) >= free,
        };
        if none_is_ours { Err(wait(GateBlock::new(Cause::Slot, now, Time::NEVER))) } else { Ok(()) }
    }

    fn take(&mut self, ask: &Ask<'_>, now: Time) -> Permit {
        let (reserved, allowance) = self.reservation(ask, now);
        let gap = self.gap_in_use(now);
        self.take_turn(ask, now);
        let expires = now + ask.timeout + LEASE_MARGIN;
        self.join_pace_test(ask, expires);
        // The learned rate already spaces the other calls, so they need not also wait for a probe.
        let is_paced = self.gap_while_closed(ask).is_some();
        let Self { account, host } = self;
        let lease = account.leases.take(ask, reserved, expires, now);
        account.slots.taken(account.leases.len(), ask.overall, now);
        host.last_try = now;
        if ask.needs_budget {
            account.budget.retry_started(ask.overall.budget.window, now);
            host.budget.retry_started(ask.overall.budget.window, now);
        }
        for pause in account.pause.iter_mut().chain(host.pause.as_mut().filter(|_| !is_paced)) {
            pause.let_through(lease, now);
        }
        let mut is_probe = false;
        let hosts_park = host.breaker(ask.terms.tier).park.as_mut();
        for (park, cause) in [
            (account.breaker.park.as_mut(), Cause::ProviderParked),
            (hosts_park.filter(|_| !ask.options.url_is_to_blame), Cause::HostParked),
        ] {
            is_probe |= park.is_some();
            // A sample is sent in addition to the regular probes, and does not change their
            // schedule.
            if let Some(park) = park.filter(|_| ask.sample != Some(cause)) {
                park.send_probe(lease, expires);
            }
        }
        Permit { lease, sent: now, is_probe, gap, reserved, allowance }
    }

    /// Releases what a try held, and learns from its verdict. `asked_wait` is its `Retry-After` as
    /// the policy follows it. If the lease has expired, the try no longer counts towards spend or
    /// budget.
    pub(crate) fn settle(
        &mut self,
        ask: &Ask<'_>,
        permit: &Permit,
        verdict: &Verdict,
        asked_wait: Option<Duration>,
        rng: &mut impl Rng,
        now: Time,
    ) {
        let BudgetTuning { window, refund, .. } = ask.overall.budget;
        self.learn_rate(ask, permit, verdict, now);
        if self.release(ask, permit, verdict, now) {
            for budget in [&mut self.account.budget, &mut self.host.budget] {
                if ask.earns_budget && !verdict.is_void() {
                    budget.first_try_ended(window, now);
                } else if ask.needs_budget && refund && verdict.fix == Fix::Success {
                    budget.refund(permit.sent, window, now);
                }
            }
        }
        if verdict.fix == Fix::Success {
            self.host.last_success = Some(now);
        }
        let throttled = verdict.throttles() && !self.is_left_to_the_pace(ask, verdict, now);
        let scopes = [
            (&mut self.host.pause, verdict.fault == Fault::Host),
            (&mut self.account.pause, matches!(verdict.fault, Fault::Account | Fault::Provider)),
        ];
        for (pause, is_to_blame) in scopes {
            pause.take_if(|pause| pause.was_stale_for(permit));
            let wait = asked_wait.or_else(|| {
                throttled.then(|| {
                    ask.tuning.backoff.wait(Pause::step(pause.as_deref(), permit), None, rng)
                })
            });
            match wait.filter(|_| is_to_blame && ask.tuning.pause) {
                Some(wait) => Pause::impose(pause, wait, permit, now),
                None if verdict.failure.is_some() => {}
                None => drop(pause.take_if(|pause| pause.was_tested_by(permit))),
            }
        }
    }

    /// The part of settling that a cancelled try needs too. Returns whether the lease was live.
    pub(crate) fn release(
        &mut self,
        ask: &Ask<'_>,
        permit: &Permit,
        verdict: &Verdict,
        now: Time,
    ) -> bool {
        // Pauses and the learned rate handle a rate limit, which says nothing about the host's
        // health.
        let is_limited =
            !permit.is_probe && (ask.has_met_pace || self.has_met_a_rate_limit(ask, verdict, now));
        self.note_cost(ask, verdict);
        let spares_the_host = is_limited
            || self.doubts(ask, verdict)
            || ask.options.url_is_to_blame && verdict.fault != Fault::Nobody;
        self.count_free_block(ask, permit, verdict, now);
        let Self { account, host } = self;
        let was_live = account.leases.end(permit.lease);
        account.catch_up(ask.overall, now);
        if !was_live {
            return false;
        }
        account.spend(Cost { bytes: 0, ..verdict.cost });
        if ask.through_api && verdict.failure == Some(Failure::ReadTimeout) {
            // The API keeps working on the try, in one of the plan's slots, so hold a slot for it.
            // The caller's own timeout may be shorter than the policy's.
            let timeout = ask.tuning.timeout.min(now.since(permit.sent));
            account.leases.take(ask, Cost::default(), now + timeout, now);
        }
        account.slots.settle(verdict, account.leases.len(), ask.overall, permit, now);
        if ask.overall.breaker.enabled && !is_limited {
            account.breaker.settle(verdict, host.breaker(ask.terms.tier), ask, permit, now);
        }
        if ask.tuning.breaker.enabled && !spares_the_host {
            host.breaker(ask.terms.tier).settle(verdict, ask, permit, now);
        }
        if verdict.failure.is_some() {
            let pauses = [&mut account.pause, &mut host.pause];
            pauses.into_iter().flatten().for_each(|pause| pause.recall(permit.lease));
        }
        true
    }
}
