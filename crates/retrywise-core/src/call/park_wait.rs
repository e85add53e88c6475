//! How long one call waits for a parked host or provider.

use std::time::Duration;

use crate::admission::{Block, ParkState};
use crate::policy::Tuning;
use crate::types::{Cause, Time};

/// More retries than this add nothing that a time limit would allow.
const MOST_RETRIES: usize = 64;

/// What a call has met of the present park.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct ParkWait {
    /// When it first had to wait.
    pub(super) met: Option<Time>,
    pub(super) probes: u32,
    /// It goes as a probe of this park, in place of being refused.
    pub(super) sample: Option<Cause>,
}

impl ParkWait {
    /// When a call with these retries left gives up.
    ///
    /// It waits out a park that is worth it. For any other it waits as long as its own tries would
    /// have taken: were it refused at once, a caller's loop would race through its whole list.
    pub(super) fn deadline(
        &mut self,
        block: &Block,
        ParkState { waited_until, symptom, .. }: ParkState,
        retries: std::ops::Range<u32>,
        tuning: &Tuning,
        now: Time,
    ) -> Time {
        let met = *self.met.get_or_insert(now);
        let retries = retries.take(if symptom.is_transient { MOST_RETRIES } else { 0 });
        let rounds = retries.map(|n| tuning.backoff.mean(n).saturating_add(symptom.took));
        let own_time = rounds.fold(symptom.took, Duration::saturating_add);
        let from = waited_until.filter(|_| !block.given_up).map_or(met, |end| end.max(met));
        (from + own_time).min(met + tuning.longest_park_wait())
    }
}
