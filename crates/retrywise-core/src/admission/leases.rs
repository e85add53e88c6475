//! The tries in flight. Each holds a slot, and the credits that it could cost.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use super::Ask;
use crate::profile::HostKey;
use crate::types::Time;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Lease {
    id: u64,
    /// The process in a fleet that holds it.
    member: u32,
    host: HostKey,
    credits: u64,
    expires: Time,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Leases {
    /// In order of id.
    out: VecDeque<Lease>,
    last_id: u64,
    reserved: u64,
    /// No lease expires before this.
    next_expiry: Time,
}

impl Leases {
    pub(super) fn take(&mut self, ask: &Ask<'_>, credits: u64, expires: Time, now: Time) -> u64 {
        self.add(ask.link.member, ask.terms.host, credits, expires, now)
    }

    /// Reserves credits that belong to no try in flight.
    pub(super) fn reserve(&mut self, member: u32, credits: u64, expires: Time, now: Time) {
        self.add(member, HostKey::of(""), credits, expires, now);
    }

    fn add(&mut self, member: u32, host: HostKey, credits: u64, expires: Time, now: Time) -> u64 {
        // Ids follow the clock, so they stay unique even if a fleet's store loses its data.
        self.last_id = self.last_id.saturating_add(1).max(now.as_micros());
        self.out.push_back(Lease { id: self.last_id, member, host, credits, expires });
        self.reserved = self.reserved.saturating_add(credits);
        self.next_expiry = self.next_expiry.min(expires);
        self.last_id
    }

    /// Ends a lease. Returns false if it had ended already.
    pub(super) fn end(&mut self, id: u64) -> bool {
        let ended = self.find(id).ok().and_then(|at| self.out.remove(at));
        ended.inspect(|lease| self.reserved = self.reserved.saturating_sub(lease.credits)).is_some()
    }

    /// Ends the leases that have expired, and returns the credits that they held.
    pub(super) fn expire(&mut self, now: Time) -> u64 {
        if now < self.next_expiry {
            return 0;
        }
        let held = self.reserved;
        self.retain(|lease| now < lease.expires);
        held.saturating_sub(self.reserved)
    }

    pub(super) fn keep_only(&mut self, member: u32) {
        self.retain(|lease| lease.member == member);
    }

    /// Makes a member's leases those that it knows itself to hold.
    pub(super) fn align(&mut self, member: u32, known: &Self, now: Time) {
        for lease in known.out.iter().filter(|lease| now < lease.expires) {
            if let Err(at) = self.find(lease.id) {
                self.out.insert(at, *lease);
                self.last_id = self.last_id.max(lease.id);
            }
        }
        self.retain(|lease| lease.member != member || known.find(lease.id).is_ok());
    }

    pub(super) fn held_by(&self, member: u32) -> usize {
        self.out.iter().filter(|lease| lease.member == member).count()
    }

    fn find(&self, id: u64) -> Result<usize, usize> {
        self.out.binary_search_by_key(&id, |lease| lease.id)
    }

    fn retain(&mut self, keep: impl FnMut(&Lease) -> bool) {
        self.out.retain(keep);
        self.next_expiry = self.out.iter().map(|lease| lease.expires).min().unwrap_or(Time::NEVER);
        self.reserved = self.out.iter().fold(0, |sum, lease| lease.credits.saturating_add(sum));
    }

    pub(super) fn len(&self) -> u32 {
        self.out.len() as u32
    }

    /// Whether this host holds at least `count` slots.
    pub(super) fn host_holds(&self, host: HostKey, count: u32) -> bool {
        self.out.iter().filter(|lease| lease.host == host).nth(count as usize - 1).is_some()
    }

    pub(super) fn reserved(&self) -> u64 {
        self.reserved
    }

    pub(super) fn next_expiry(&self) -> Time {
        self.next_expiry
    }
}
