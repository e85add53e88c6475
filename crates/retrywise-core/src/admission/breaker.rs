//! Parks a host or the provider that keeps failing, and probes it until it is back.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::{Ask, Block, Patience, Permit, Probe};
use crate::policy::BreakerTuning;
use crate::profile::HostKey;
use crate::types::{Cause, Fault, Fix, Time, Verdict};

/// The provider is parked after this many transient failures in a row,
const PROVIDER_STREAK: u32 = 20;
/// if they are its own fault or span this many hosts.
const PROVIDER_SPAN: usize = 5;
/// With no API, a few dead hosts look like a dead network, and a try on one costs nothing. So the
/// first probe comes within this time, however long hosts are parked.
const NETWORK_MIN_PARK: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Park {
    since: Time,
    next_probe: Time,
    /// When the last probe that failed was sent.
    last_failed: Time,
    probe: Option<Probe>,
}

impl Park {
    fn new(tuning: &BreakerTuning, now: Time) -> Self {
        Self {
            since: now,
            next_probe: now + tuning.min_park,
            last_failed: Time::default(),
            probe: None,
        }
    }

    /// Passes if a probe may go now.
    pub(super) fn check(
        &self,
        cause: Cause,
        patience: Option<Patience>,
        now: Time,
    ) -> Result<(), Block> {
        let end = patience.map_or(Time::NEVER, |patience| patience.end(self.since));
        let given_up = self.last_failed >= end;
        let due = if given_up { self.next_probe } else { self.next_probe.min(end) };
        match Probe::awaited(self.probe, now) {
            None if now >= due && !given_up => Ok(()),
            awaited => {
                Err(Block { given_up, ..Block::new(cause, self.since, awaited.unwrap_or(due)) })
            }
        }
    }

    pub(super) fn send_probe(&mut self, lease: u64, expires: Time) {
        self.probe = Some(Probe { lease, until: expires });
    }

    /// Takes in a try's result, and returns whether the park is over. Only the probe decides.
    fn settle(&mut self, sign: Sign, tuning: &BreakerTuning, permit: &Permit, now: Time) -> bool {
        if self.probe.take_if(|probe| probe.lease == permit.lease).is_none() || sign == Sign::Void {
            return false;
        }
        let gap = (now.since(self.since) / 8).clamp(tuning.min_park, tuning.max_park);
        (self.next_probe, self.last_failed) = (now + gap, permit.sent);
        sign == Sign::Up
    }
}

/// What a try shows about the health of a host or of the provider.
#[derive(Clone, Copy, PartialEq)]
enum Sign {
    Up,
    Down,
    /// It failed through someone else's fault.
    Unclear,
    /// It never got far enough to be a test.
    Void,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct HostBreaker {
    /// A bit for each recent try, newest lowest, set where it failed.
    failures: u64,
    tries: u32,
    /// When the last park ended. Tries sent before then are late, and decide nothing.
    reopened: Time,
    pub(super) park: Option<Box<Park>>,
}

impl HostBreaker {
    pub(super) fn settle(
        &mut self,
        verdict: &Verdict,
        tuning: &BreakerTuning,
        permit: &Permit,
        now: Time,
    ) {
        let sign = match verdict.fault {
            _ if verdict.is_void() => Sign::Void,
            Fault::Nobody => Sign::Up,
            Fault::Host => Sign::Down,
            _ => Sign::Unclear,
        };
        if let Some(park) = &mut self.park {
            if park.settle(sign, tuning, permit, now) {
                *self = Self { reopened: now, ..Self::default() };
            }
        } else if matches!(sign, Sign::Up | Sign::Down) && permit.sent >= self.reopened {
            let window = u64::MAX >> (u64::BITS - tuning.window);
            self.failures = (self.failures << 1 | u64::from(sign == Sign::Down)) & window;
            self.tries = (self.tries + 1).min(tuning.window);
            let failed = self.failures.count_ones().into();
            let full = self.tries == tuning.window && sign == Sign::Down;
            if full && tuning.failure_rate.reached_by(failed, tuning.window.into()) {
                self.park = Some(Park::new(tuning, now).into());
            }
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct ProviderBreaker {
    /// Transient failures in a row.
    streak: u32,
    /// How many of the latest of them are the provider's own fault.
    own_streak: u32,
    hosts: SmallVec<[HostKey; PROVIDER_SPAN]>,
    reopened: Time,
    pub(super) park: Option<Box<Park>>,
}

impl ProviderBreaker {
    pub(super) fn settle(&mut self, verdict: &Verdict, ask: &Ask<'_>, permit: &Permit, now: Time) {
        let (host, mut tuning) = (ask.terms.host, ask.overall.breaker);
        if !ask.through_api {
            tuning.min_park = tuning.min_park.min(NETWORK_MIN_PARK);
        }
        let sign = match (verdict.fix, verdict.fault) {
            _ if verdict.is_void() => Sign::Void,
            (Fix::Transient, _) => Sign::Down,
            (Fix::Permanent, Fault::Provider) => Sign::Unclear,
            _ => Sign::Up,
        };
        if let Some(park) = &mut self.park {
            if park.settle(sign, &tuning, permit, now) {
                *self = Self { reopened: now, ..Self::default() };
            }
        } else if sign == Sign::Up {
            (self.streak, self.own_streak) = (0, 0);
            self.hosts.clear();
        } else if sign == Sign::Down && permit.sent >= self.reopened {
            self.streak = self.streak.saturating_add(1);
            self.own_streak =
                if verdict.fault == Fault::Provider { self.own_streak + 1 } else { 0 };
            if self.hosts.len() < PROVIDER_SPAN && !self.hosts.contains(&host) {
                self.hosts.push(host);
            }
            let widespread = self.streak >= PROVIDER_STREAK && self.hosts.len() == PROVIDER_SPAN;
            // On such a guess only a bulk run gains, as it waits where other calls would fail.
            let worth_a_guess = ask.through_api || ask.patience.is_some();
            if widespread && worth_a_guess || self.own_streak >= PROVIDER_STREAK {
                self.park = Some(Park::new(&tuning, now).into());
            }
        }
    }
}
