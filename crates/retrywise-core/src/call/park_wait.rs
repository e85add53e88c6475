//! How long one call waits for a parked host or provider.

use std::time::Duration;

use crate::admission::{GateBlock, ParkState};
use crate::policy::Tuning;
use crate::types::{Cause, Time};

/// A bound on the sum of backoff waits. More retries than this would not fit in any time limit.
const MOST_RETRIES: usize = 64;

/// One call's history with the present park.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct ParkWait {
    /// When the call first had to wait for this park.
    pub(super) met: Option<Time>,
    pub(super) probes: u32,
    /// The kind of park that lets this call through as an extra probe instead of refusing it.
    pub(super) sample: Option<Cause>,
}

impl ParkWait {
    /// When a call with these retries left stops waiting for the park.
    ///
    /// The call waits to the end of a park that is likely to lift. Otherwise it waits as long as
    /// its own tries would have taken, since an instant refusal would let a caller's loop race
    /// through its list.
    pub(super) fn deadline(
        &mut self,
        block: &GateBlock,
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
