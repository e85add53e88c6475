//! One call's `Retry-After` holds back the others. When it ends, one try goes first.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Ask, GateBlock, Permit, Probe};
use crate::types::{Cause, Time};

const LONGEST: Duration = Duration::from_secs(3600);
/// How long other calls wait for the first try after a pause. A slow page must not hold them up.
const PROBE_WAIT: Duration = Duration::from_secs(3);
/// If no try comes for this long after a pause ends, the next pause starts a new series.
const STALE: Duration = Duration::from_secs(60);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Pause {
    /// The start of this unbroken series of pauses.
    since: Time,
    until: Time,
    /// When the try that last renewed the pause was sent.
    renewed_by: Time,
    /// How many pauses the series has had.
    count: u32,
    #[serde(rename = "lookout")]
    probe: Option<Probe>,
}

impl Pause {
    /// Starts a pause, or extends the one that there is.
    pub(super) fn impose(
        pause: &mut Option<Box<Self>>,
        wait: Duration,
        permit: &Permit,
        now: Time,
    ) {
        let until = now + wait.min(LONGEST);
        let renewed_by = permit.sent;
        match pause {
            // All the tries of one burst count as a single pause.
            Some(pause) if !pause.was_tested_by(permit) => {
                // A probe that is already in flight was sent too early to test the longer pause.
                (pause.until, pause.probe) = (pause.until.max(until), None);
            }
            _ => {
                let run = pause.as_ref().map(|pause| (pause.since, pause.count.saturating_add(1)));
                let (since, count) = run.unwrap_or((now, 1));
                *pause = Some(Box::new(Self { since, until, renewed_by, count, probe: None }));
            }
        }
    }

    /// The backoff step for the pause that this try is about to impose, if the answer named no
    /// wait.
    pub(super) fn step(pause: Option<&Self>, permit: &Permit) -> u32 {
        pause.map_or(0, |pause| pause.count - u32::from(!pause.was_tested_by(permit)))
    }

    /// Whether the try was sent after the pause ended. An earlier try's answer shows nothing.
    pub(super) fn was_tested_by(&self, permit: &Permit) -> bool {
        permit.sent >= self.until
    }

    /// Whether the pause had been over for a long time when the try was sent.
    pub(super) fn was_stale_for(&self, permit: &Permit) -> bool {
        permit.sent > self.until + STALE
    }

    pub(super) fn is_live(&self, now: Time) -> bool {
        now < self.until
    }

    pub(super) fn check(&self, cause: Cause, ask: &Ask<'_>, now: Time) -> Result<(), GateBlock> {
        let until = self.until + Probe::DELAY_PER_PROBE * ask.limited;
        if now < until {
            let given_up = ask.options.patience.is_some_and(|patience| {
                let end = patience.end(self.since);
                // A pause that ends soon after patience does is worth its last try.
                self.renewed_by >= end || self.until > end + patience.length
            });
            return Err(GateBlock { given_up, ..GateBlock::new(cause, self.since, until) });
        }
        let awaited = Probe::awaited(self.probe, now);
        awaited.map_or(Ok(()), |until| Err(GateBlock::new(cause, self.since, until)))
    }

    pub(super) fn let_through(&mut self, lease: u64, now: Time) {
        self.probe.get_or_insert(Probe { lease, until: now + PROBE_WAIT });
    }

    /// Lets another try be the probe, because the try with this lease will bring no answer.
    pub(super) fn recall(&mut self, lease: u64) {
        self.probe.take_if(|probe| probe.lease == lease);
    }
}
