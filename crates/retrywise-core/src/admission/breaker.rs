//! The circuit breakers, which decide when a host or the provider is parked: sent only probes.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::park::{Park, ParkState, Sign};
use super::{Ask, GateBlock, Permit, is_default};
use crate::policy::{BreakerTuning, Ratio};
use crate::profile::HostKey;
use crate::types::{Cause, Fault, Fix, Time, Verdict};

/// The provider is parked after this many failures in a row, if they are its own fault or span
/// `PROVIDER_SPAN` hosts.
const PROVIDER_STREAK: u32 = 20;
/// Failures across this many hosts are blamed on the provider.
const PROVIDER_SPAN: usize = 5;
/// With no API, a few dead hosts look like a dead network, and a probe costs nothing. So the
/// network's first probe comes within this time, whatever `breaker.min_park` is.
const NETWORK_MIN_PARK: Duration = Duration::from_secs(1);
/// The gap between probes of a provider that bills its failures, and so bills each probe.
const PAID_PROBE_GAP: Duration = Duration::from_secs(60);
/// After this long with no answer from any host, an account starts cold again.
const IDLE: Duration = Duration::from_secs(600);
/// A host's history is halved at this many answers, so that it follows a change.
const HISTORY: u32 = 32;
/// A flaky host needs a longer run of failures to be parked, but at most this many times a sound
/// host's.
const MOST_TOLERANCE: u64 = 10;
/// A host is known to be sound if it has this many answers for each failure, and has lost no call.
const SOUND: u32 = 3;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct HostBreaker {
    /// A bit for each recent try, newest lowest, set where it failed.
    failures: u64,
    tries: u32,
    /// When the last park ended. Tries sent before then are late, and decide nothing.
    reopened: Time,
    pub(super) park: Option<Box<Park>>,
    #[serde(default, skip_serializing_if = "is_default")]
    history: History,
    /// The most that a try on this host was charged, if that was above the profile's worst case.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) dearest: u64,
}

/// How often a host usually fails.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct History {
    answered: u32,
    /// How many failures came between the `answered` tries.
    failed: u32,
    /// The failures since the last answer.
    run: u32,
    /// When the first failure of the present `run` ended.
    run_since: Option<Time>,
    /// When the latest try that was answered was sent.
    last_up: Time,
    gave_a_page: bool,
    /// The size of the last good page.
    #[serde(skip_serializing_if = "is_default")]
    page_size: u32,
    /// All the host's successes were sitemaps or the like, which a site may guard less than its
    /// pages.
    #[serde(skip_serializing_if = "is_default")]
    gave_only_files: bool,
    /// When a call first ran out of retries with no park to explain it.
    first_lost: Option<Time>,
    /// The latest try failed before any host had answered, and so does not show that this host is
    /// dead.
    #[serde(skip_serializing_if = "is_default")]
    failed_cold: bool,
}

impl History {
    fn answer(&mut self, verdict: &Verdict, permit: &Permit, is_a_page: bool) {
        // Pages are slower than errors, so a sound host's last ones come after its outage has
        // begun.
        let is_late = self.is_sound() && self.run_since.is_some_and(|since| permit.sent < since);
        self.answered += 1;
        if !is_late {
            // One long outage must not leave a host unparkable for long.
            self.failed += std::mem::take(&mut self.run).min(HISTORY);
            self.run_since = None;
        }
        if self.answered >= HISTORY {
            (self.answered, self.failed) = (self.answered / 2, self.failed / 2);
        }
        self.last_up = self.last_up.max(permit.sent);
        if verdict.fix == Fix::Success {
            self.gave_only_files = !is_a_page && (self.gave_only_files || !self.gave_a_page);
            self.gave_a_page = true;
            self.page_size = if is_a_page { verdict.shape.size } else { self.page_size };
        }
    }

    /// Whether the present run of failures is too long to be chance. The threshold is a sound
    /// host's, times the tries that this host usually needs for an answer.
    fn is_unusual(&self, tuning: &BreakerTuning) -> bool {
        let answered = u64::from(self.answered.max(1));
        let tries = (answered + u64::from(self.failed)).min(MOST_TOLERANCE * answered);
        let window = u64::from(tuning.window) * tries;
        tuning.failure_rate.reached_by(u64::from(self.run) * answered, window)
    }

    fn is_flaky(&self) -> bool {
        self.gave_a_page && self.answered < SOUND * self.failed.max(1)
    }

    fn is_sound(&self) -> bool {
        let lost_one_before = self.first_lost.is_some_and(|lost| lost <= self.last_up);
        self.gave_a_page && self.answered >= SOUND * self.failed.max(1) && !lost_one_before
    }
}

impl HostBreaker {
    pub(super) fn is_working(&self) -> bool {
        self.history.gave_a_page && !self.history.gave_only_files && self.park.is_none()
    }

    /// Whether a bad page should not count against the host. A page that looks like the host's good
    /// pages is that URL's problem, and a bulk run handles paid bad pages with spot checks instead.
    fn excuses(&self, verdict: &Verdict, ask: &Ask<'_>) -> bool {
        let looks_good = !verdict.is_known_bad_page()
            && verdict.shape.looks_like_pages_of(self.history.page_size);
        verdict.is_a_paid_bad_page() && (looks_good || ask.options.requeues)
    }

    pub(super) fn block(&self, ask: &Ask<'_>, now: Time) -> Option<GateBlock> {
        let park = self.park.as_ref()?;
        let end = self.wait_ends(ask).filter(|_| !ask.failed_before(self.history.last_up));
        let is_flaky = self.history.is_flaky() && park.symptom.is_transient;
        let block = park.block(Cause::HostParked, end, ask, now);
        Some(GateBlock { park: block.park.map(|state| ParkState { is_flaky, ..state }), ..block })
    }

    /// How long calls wait out the park. None if the host is known to be dead or will not recover
    /// by itself.
    fn wait_ends(&self, ask: &Ask<'_>) -> Option<Time> {
        let (park, wait) = (self.park.as_ref()?, ask.tuning.breaker.wait);
        let may_be_alive = self.history.gave_a_page || self.history.failed_cold;
        (may_be_alive && park.symptom.is_transient && !wait.is_zero()).then(|| park.since + wait)
    }

    pub(super) fn settle(&mut self, verdict: &Verdict, ask: &Ask<'_>, permit: &Permit, now: Time) {
        let tuning = &ask.tuning.breaker;
        let sign = match (verdict.fault, verdict.fix) {
            _ if verdict.is_void() => Sign::Void,
            (Fault::Nobody, _) => Sign::Up,
            (Fault::Host, _) if self.excuses(verdict, ask) => Sign::Up,
            (Fault::Host, _) => Sign::Down,
            // The host was never asked, and the request will not be made again.
            (Fault::Request, Fix::Permanent) => Sign::Void,
            _ => Sign::Unclear,
        };
        if sign == Sign::Up {
            self.history.answer(verdict, permit, ask.terms.expects_a_page);
        }
        // After the wait ends, new URLs arrive, so the gaps between probes start short again.
        let restart =
            self.wait_ends(ask).filter(|&end| permit.sent >= end && !ask.options.requeues);
        if let Some(park) = &mut self.park {
            if park.settle((sign, verdict), tuning, restart.unwrap_or(park.since), permit, now) {
                *self = Self {
                    reopened: now,
                    history: self.history,
                    dearest: self.dearest,
                    ..Self::default()
                };
            } else if self.history.failed_cold && ask.through_api && tuning.adaptive {
                park.hurry(permit, now);
            }
            return;
        }
        let is_the_urls_own = tuning.adaptive && ask.failed_before(self.history.last_up);
        let failed = sign == Sign::Down && !is_the_urls_own;
        if !(failed || sign == Sign::Up) || permit.sent < self.reopened {
            return;
        }
        let window = u64::MAX >> (u64::BITS - tuning.window);
        self.failures = (self.failures << 1 | u64::from(failed)) & window;
        self.tries = (self.tries + 1).min(tuning.window);
        if failed {
            self.history.run = self.history.run.saturating_add(1);
            self.history.run_since.get_or_insert(now);
        }
        let failures = self.failures.count_ones().into();
        if failed
            && self.tries == tuning.window
            && tuning.failure_rate.reached_by(failures, tuning.window.into())
            && (!tuning.adaptive || self.history.is_unusual(tuning))
        {
            self.park = Some(Park::new(verdict, tuning, now.since(permit.sent), now));
        }
    }

    /// Parks a sound host before a call gives up on it, if other calls are failing too. A few
    /// callers would otherwise run out of retries before they had filled the window.
    pub(super) fn park_early(
        &mut self,
        verdict: &Verdict,
        ask: &Ask<'_>,
        took: Duration,
        now: Time,
    ) {
        let (tuning, history) = (&ask.tuning.breaker, &mut self.history);
        if self.park.is_some() || !tuning.adaptive || verdict.fault != Fault::Host {
            return;
        }
        let others_fail_too = history.run > ask.tries + 1 && !ask.failed_before(history.last_up);
        let is_in_an_outage = history.failed_cold && history.first_lost.is_none();
        if others_fail_too && (history.is_sound() || is_in_an_outage) {
            (self.park, history.first_lost) = (Some(Park::new(verdict, tuning, took, now)), None);
        } else {
            history.first_lost.get_or_insert(now);
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct ProviderBreaker {
    /// Failures in a row.
    streak: u32,
    /// How many of the latest failures in a row were the provider's own fault.
    own_streak: u32,
    hosts: SmallVec<[HostKey; PROVIDER_SPAN]>,
    reopened: Time,
    pub(super) park: Option<Box<Park>>,
    /// When the latest try that the provider served was sent.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) last_up: Time,
    /// The end of the cold start, which lasts from a first failure until any host answers.
    #[serde(default, skip_serializing_if = "is_default")]
    cold_until: Time,
}

impl ProviderBreaker {
    pub(super) fn block(&self, ask: &Ask<'_>, now: Time) -> Option<GateBlock> {
        let park = self.park.as_ref()?;
        let end = if ask.tuning.breaker.wait.is_zero() {
            None
        } else if self.own_streak >= PROVIDER_STREAK {
            Some(Time::NEVER)
        } else {
            // A stretch of dead hosts looks like an outage, and must not cost each call its time
            // limit.
            (!ask.failed_before(self.last_up)).then(|| park.since + ask.tuning.longest_park_wait())
        };
        Some(park.block(Cause::ProviderParked, end, ask, now))
    }

    pub(super) fn settle(
        &mut self,
        verdict: &Verdict,
        host: &mut HostBreaker,
        ask: &Ask<'_>,
        permit: &Permit,
        now: Time,
    ) {
        let block_park = (verdict.cost.credits_at_most() > 0).then_some(PAID_PROBE_GAP);
        let mut tuning = BreakerTuning { gap: Ratio::EIGHTH, block_park, ..ask.overall.breaker };
        if !ask.through_api {
            tuning.min_park = tuning.min_park.min(NETWORK_MIN_PARK);
        }
        let is_providers_fault = verdict.fault == Fault::Provider;
        let sign = match verdict.fix {
            _ if verdict.is_void() => Sign::Void,
            Fix::Transient => Sign::Down,
            Fix::Permanent if is_providers_fault => Sign::Down,
            _ => Sign::Up,
        };
        self.note(sign, &mut host.history, ask, permit.sent);
        // A URL or a host that failed while others were served says nothing of the provider.
        let failed_before = ask.failed_before(self.last_up)
            || host.history.run_since.is_some_and(|since| since < self.last_up);
        let is_the_targets_own = tuning.adaptive && failed_before && !is_providers_fault;
        if let Some(park) = &mut self.park {
            if park.settle((sign, verdict), &tuning, park.since, permit, now) {
                let Self { last_up, cold_until, .. } = *self;
                *self = Self { reopened: now, last_up, cold_until, ..Self::default() };
            } else if tuning.adaptive {
                park.hurry(permit, now);
            }
        } else if sign == Sign::Up {
            (self.streak, self.own_streak) = (0, 0);
            self.hosts.clear();
        } else if sign == Sign::Down && permit.sent >= self.reopened && !is_the_targets_own {
            self.streak = self.streak.saturating_add(1);
            self.own_streak = if is_providers_fault { self.own_streak + 1 } else { 0 };
            if self.hosts.len() < PROVIDER_SPAN && !self.hosts.contains(&ask.terms.host) {
                self.hosts.push(ask.terms.host);
            }
            let widespread = self.streak >= PROVIDER_STREAK && self.hosts.len() == PROVIDER_SPAN;
            // With no API the cause is usually a few dead sites. Only a bulk run can choose a
            // healthy host to probe with, so only a bulk run parks on this guess.
            let worth_a_guess = ask.through_api || ask.options.requeues;
            if widespread && worth_a_guess || self.own_streak >= PROVIDER_STREAK {
                self.park = Some(Park::new(verdict, &tuning, now.since(permit.sent), now));
            }
        }
    }

    /// Keeps track of the provider's answers. A host that has never given a page is usually dead,
    /// but if no other has answered either, it may as well be in an outage.
    fn note(&mut self, sign: Sign, host: &mut History, ask: &Ask<'_>, sent: Time) {
        let is_cold = self.last_up == Time::default() || sent > self.last_up + IDLE;
        if sign == Sign::Up {
            (self.last_up, self.cold_until) = (self.last_up.max(sent), self.cold_until.min(sent));
        } else if sign == Sign::Down && is_cold && self.cold_until <= self.last_up {
            self.cold_until = sent + ask.overall.breaker.wait;
        }
        // A caller with no retries wants a quick answer, and a run has its patience.
        let would_wait = ask.options.retries > 0 && !ask.options.requeues;
        host.failed_cold = would_wait && !host.gave_a_page && sent < self.cold_until;
        // A call that was lost counts against its host only while that host fails alone.
        host.first_lost.take_if(|_| host.failed_cold && self.hosts.len() > 1);
    }
}
