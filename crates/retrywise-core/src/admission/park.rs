//! A park is an open circuit breaker: a host or the provider gets only probes, until one succeeds.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Ask, GateBlock, Permit, Probe, is_default};
use crate::policy::BreakerTuning;
use crate::types::{Cause, Fix, Time, Verdict};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Park {
    pub(super) since: Time,
    next_probe: Time,
    /// When the last probe that failed was sent.
    last_failed: Time,
    probe: Option<Probe>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) symptom: Symptom,
    /// Calls refused since the last sample.
    #[serde(default, skip_serializing_if = "is_default")]
    refused: u32,
}

/// How the latest try failed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Symptom {
    pub(crate) is_transient: bool,
    /// The try was refused on purpose, as by a 403. More tries would only prolong the block.
    is_block: bool,
    is_charged: bool,
    pub(crate) took: Duration,
}

impl Symptom {
    fn of(verdict: &Verdict, took: Duration) -> Self {
        let is_transient = verdict.fix == Fix::Transient;
        Self {
            is_transient,
            is_block: verdict.is_bad_page()
                || !is_transient && verdict.status.is_none_or(|status| status < 500),
            is_charged: verdict.cost.credits_at_most() > 0,
            took,
        }
    }

    /// Whether a probe costs nothing. A block page's bytes are metered, but an outage sends almost
    /// none.
    fn is_free(self, metered: bool) -> bool {
        !(self.is_charged || self.is_block && metered)
    }
}

/// What a call needs to know of a park in order to wait for it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ParkState {
    /// The park is worth waiting out until this time. None if this call should not wait for it.
    pub(crate) waited_until: Option<Time>,
    pub(crate) symptom: Symptom,
    /// One in this many refused calls goes as an extra probe.
    pub(crate) sample: Option<u32>,
    /// The host has given a page, but not many more than failures.
    pub(crate) is_flaky: bool,
}

/// What a try shows about the health of a host or of the provider.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Sign {
    Up,
    Down,
    /// The try failed through another party's fault.
    Unclear,
    /// The try never got far enough to be a test.
    Void,
}

impl Park {
    pub(super) fn new(
        verdict: &Verdict,
        tuning: &BreakerTuning,
        took: Duration,
        now: Time,
    ) -> Box<Self> {
        let symptom = Symptom::of(verdict, took);
        let next_probe = now + gap(Duration::ZERO, symptom, tuning);
        Box::new(Self {
            since: now,
            next_probe,
            last_failed: Time::default(),
            probe: None,
            symptom,
            refused: 0,
        })
    }

    /// The refusal that this park gives one call. A probe may go once its `until` has come.
    pub(super) fn block(
        &self,
        cause: Cause,
        waited_until: Option<Time>,
        ask: &Ask<'_>,
        now: Time,
    ) -> GateBlock {
        let waited_until =
            ask.options.patience.map(|patience| patience.end(self.since)).or(waited_until);
        // No one gives up before a last probe, sent at the end of the wait, has failed.
        let end = waited_until.unwrap_or(Time::NEVER);
        let given_up = self.last_failed >= end;
        let due = if given_up { self.next_probe } else { self.next_probe.min(end) };
        let until =
            Probe::awaited(self.probe, now).unwrap_or(due + Probe::DELAY_PER_PROBE * ask.probes);
        let sample = ask.tuning.breaker.sample.filter(|_| self.symptom.is_free(ask.tuning.metered));
        let park = Some(ParkState { waited_until, symptom: self.symptom, sample, is_flaky: false });
        GateBlock { given_up, park, ..GateBlock::new(cause, self.since, until) }
    }

    pub(super) fn send_probe(&mut self, lease: u64, expires: Time) {
        self.probe = Some(Probe { lease, until: expires });
    }

    /// Lets another probe go, if the probe in flight belongs to a dead fleet member.
    pub(super) fn recall_probe(&mut self, has_lapsed: impl Fn(u64) -> bool) {
        self.probe.take_if(|probe| has_lapsed(probe.lease));
    }

    /// Counts a call that is about to be refused, and says whether it goes as a sample instead.
    pub(super) fn draw_sample(&mut self, one_in: u32) -> bool {
        self.refused = self.refused.saturating_add(1) % one_in;
        self.refused == 0
    }

    /// Records a try's result, and returns whether the park is over. Only a probe decides. The gap
    /// to the next probe grows with the time since `from`.
    pub(super) fn settle(
        &mut self,
        (sign, verdict): (Sign, &Verdict),
        tuning: &BreakerTuning,
        from: Time,
        permit: &Permit,
        now: Time,
    ) -> bool {
        if self.probe.take_if(|probe| probe.lease == permit.lease).is_none() || sign == Sign::Void {
            return sign == Sign::Up && permit.is_probe && permit.sent >= self.since;
        }
        if sign == Sign::Down {
            self.symptom = Symptom::of(verdict, now.since(permit.sent));
        }
        self.next_probe = now + gap(now.since(from), self.symptom, tuning);
        self.last_failed = permit.sent;
        sign == Sign::Up
    }

    /// Halves the gap to the next probe, if this probe cost nothing. Use this for a park that holds
    /// up every call.
    pub(super) fn hurry(&mut self, permit: &Permit, now: Time) {
        if self.last_failed == permit.sent && !self.symptom.is_charged {
            self.next_probe = permit.sent + self.next_probe.since(now) / 2;
        }
    }
}

fn gap(parked: Duration, symptom: Symptom, tuning: &BreakerTuning) -> Duration {
    let shortest = tuning.block_park.filter(|_| symptom.is_block).unwrap_or(tuning.min_park);
    tuning.gap.of(parked).max(shortest).min(tuning.max_park)
}
