//! Putting back the spend that a fleet's store has lost, from what its members last saw.

use serde::{Deserialize, Serialize};

use super::leases::Leases;
use super::{AccountRecord, Member};
use crate::types::{Cost, Time};

/// The account's count, as a member last saw it. A job stores this between runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Checkpoint {
    pub(super) spent: Cost,
    period_ends: Option<Time>,
    counted_since: Option<Time>,
    recovered_at: Option<Time>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) corrected_at: Option<Time>,
    last_lease: u64,
}

impl Checkpoint {
    pub(super) fn of(account: &AccountRecord) -> Self {
        Self {
            spent: account.count.spent,
            period_ends: account.count.period_ends,
            counted_since: account.counted_since,
            recovered_at: account.count.recovery.as_ref().map(|recovery| recovery.at),
            corrected_at: account.corrected_at,
            last_lease: account.leases.last_id(),
        }
    }

    /// Whether the store has been found to have lost data since the `earlier` checkpoint.
    pub fn follows_a_loss(&self, earlier: &Self) -> bool {
        self.recovered_at > earlier.recovered_at && earlier.last_lease > 0
    }
}

/// The recovery from the store's latest loss. Each member adds the spend that it saw beyond `base`,
/// so the count comes out right in whatever order members report, and whatever is spent in between.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Recovery {
    at: Time,
    /// The highest figure so far for the time before the loss.
    base: Cost,
    reported: Vec<u32>,
}

impl AccountRecord {
    /// The start and the end of a recovery that is still waiting for members to report.
    pub(super) fn recovering(&self, now: Time) -> Option<(Time, Time)> {
        let at = self.count.recovery.as_ref()?.at;
        Some((at, at + Member::REJOIN_AFTER)).filter(|&(_, until)| now < until)
    }

    /// Whether spend that was seen in this period is missing from the count.
    pub(super) fn has_lost(&self, seen: &Checkpoint, now: Time) -> bool {
        // Within a period spend only grows.
        self.is_in_period_of(seen, now)
            && (self.began_after(seen) || excess(seen.spent, self.count.spent) != Cost::default())
    }

    /// Puts back what the store has lost of a member's checkpoint, and of the leases that were out.
    pub(super) fn recover(&mut self, member: u32, seen: &Checkpoint, out: &Leases, now: Time) {
        if self.leases.last_id() == 0 {
            self.counted_since.get_or_insert(now);
        }
        if seen.last_lease > 0 && self.is_in_period_of(seen, now) {
            // A member that joined the new record has seen nothing that was lost.
            let joined_since = seen.counted_since > self.counted_since;
            let awaits_us = !joined_since
                && self.count.recovery.as_ref().is_some_and(|recovery| {
                    seen.recovered_at < Some(recovery.at) && !recovery.reported.contains(&member)
                });
            if awaits_us {
                self.report(member, seen, out);
            } else if self.has_lost(seen, now) || self.leases.last_id() < seen.last_lease {
                // A record made anew holds only spend from after the loss, and a stale copy only
                // from before it.
                let base = if self.began_after(seen) { Cost::default() } else { self.count.spent };
                self.count.recovery = Some(Recovery { at: now, base, reported: Vec::new() }.into());
                self.report(member, seen, out);
            }
        }
        self.continue_from(seen);
    }

    /// Marks this record as the continuation of the count that was `seen`, so it no longer looks
    /// lost.
    pub(super) fn continue_from(&mut self, seen: &Checkpoint) {
        self.counted_since = self.counted_since.into_iter().chain(seen.counted_since).min();
        self.corrected_at = self.corrected_at.max(seen.corrected_at);
        self.leases.skip_to(seen.last_lease);
    }

    fn report(&mut self, member: u32, seen: &Checkpoint, out: &Leases) {
        let Some(recovery) = &mut self.count.recovery else { return };
        recovery.reported.push(member);
        if seen.spent.credits_at_most() >= recovery.base.credits_at_most() {
            // A live member later removes the leases that it has settled. A dead member's count as
            // spent.
            self.leases.put_back(out, |holder| !recovery.reported.contains(&holder));
        }
        let missing = excess(seen.spent, recovery.base);
        recovery.base += missing;
        self.count.spent += missing;
    }

    fn is_in_period_of(&self, seen: &Checkpoint, now: Time) -> bool {
        self.corrected_at <= seen.corrected_at
            && seen.period_ends.is_none_or(|end| now < end)
            && (self.count.period_ends.is_none() || self.count.period_ends == seen.period_ends)
    }

    fn began_after(&self, seen: &Checkpoint) -> bool {
        self.counted_since.zip(seen.counted_since).is_some_and(|(this, that)| this > that)
    }
}

/// By how much each part of `one` is over that of `other`.
pub(super) fn excess(one: Cost, other: Cost) -> Cost {
    Cost::new(
        one.credits.saturating_sub(other.credits),
        one.credits_uncertain.saturating_sub(other.credits_uncertain),
        one.bytes.saturating_sub(other.bytes),
    )
}
