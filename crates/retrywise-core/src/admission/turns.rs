//! Shares the slots evenly among the members of a fleet. Without this, a process that frees a
//! slot would always take it again before another had looked.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::leases::Leases;
use crate::types::Time;

/// A member that has not asked for this long no longer wants a slot, or is dead.
const LAPSE: Duration = Duration::from_millis(300);

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct WaitingMember {
    member: u32,
    until: Time,
}

/// The members that want a slot, the longest waiting first.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Turns(Vec<WaitingMember>);

impl Turns {
    /// How many waiting members have a better claim to a slot than `member`: they hold fewer slots,
    /// or both hold none and they have waited longer.
    pub(super) fn ahead_of(&self, member: u32, leases: &Leases, now: Time) -> u32 {
        let own_place = self.0.iter().position(|waiter| waiter.member == member);
        let is_ahead = |&(place, other): &(usize, &WaitingMember)| {
            let (theirs, ours) = (leases.held_by(other.member), leases.held_by(member));
            let earlier = own_place.is_none_or(|own| place < own);
            now < other.until && (theirs < ours || theirs == 0 && ours == 0 && earlier)
        };
        self.0.iter().enumerate().filter(is_ahead).count() as u32
    }

    pub(super) fn wait(&mut self, member: u32, now: Time) {
        self.0.retain(|waiter| now < waiter.until);
        match self.0.iter_mut().find(|waiter| waiter.member == member) {
            // Renewing only now and then leaves most polls with nothing to write.
            Some(waiter) if waiter.until > now + LAPSE / 2 => {}
            Some(waiter) => waiter.until = now + LAPSE,
            None => self.0.push(WaitingMember { member, until: now + LAPSE }),
        }
    }

    pub(super) fn served(&mut self, member: u32) {
        self.0.retain(|waiter| waiter.member != member);
    }
}
