//! Leases on the tries in flight. Each lease holds a slot, and reserves what its try could cost.

use std::collections::VecDeque;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Ask, is_default};
use crate::profile::HostKey;
use crate::types::{Cost, Time};

/// A member that has not renewed its leases for this long is taken for dead.
const LAPSE: Duration = Duration::from_secs(5);
/// A live member renews its leases this often.
pub(super) const RENEW_EVERY: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Lease {
    id: u64,
    /// The fleet member that holds the lease, or 0 outside a fleet.
    member: u32,
    host: HostKey,
    credits: u64,
    /// The bytes reserved. This is 0 unless a cap counts bytes.
    #[serde(default, skip_serializing_if = "is_default")]
    bytes: u64,
    expires: Time,
    /// When the lease gives up its slot unless it is renewed. None outside a fleet.
    #[serde(default, skip_serializing_if = "is_default")]
    lapses: Option<Time>,
    /// The lease no longer holds a slot. Its credits stay reserved but not spent, so that a member
    /// that was only cut off can still settle it.
    #[serde(default, skip_serializing_if = "is_default")]
    has_lapsed: bool,
}

impl Lease {
    fn reserved(&self) -> Cost {
        Cost::new(0, self.credits, self.bytes)
    }

    fn sent(&self) -> Time {
        Time::at(Duration::from_micros(self.id))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Leases {
    /// The open leases, in order of id.
    out: VecDeque<Lease>,
    last_id: u64,
    reserved: u64,
    #[serde(default, skip_serializing_if = "is_default")]
    reserved_bytes: u64,
    /// No lease expires before this.
    next_expiry: Time,
    /// How many of the leases have lapsed.
    #[serde(default, skip_serializing_if = "is_default")]
    lapsed: u32,
}

impl Leases {
    pub(super) fn take(&mut self, ask: &Ask<'_>, most: Cost, expires: Time, now: Time) -> u64 {
        self.add(ask.link.member, ask.terms.host, most, expires, now)
    }

    /// Reserves credits that belong to no try in flight.
    pub(super) fn reserve(&mut self, member: u32, credits: u64, expires: Time, now: Time) {
        self.add(member, HostKey::of(""), Cost::new(0, credits, 0), expires, now);
    }

    fn add(&mut self, member: u32, host: HostKey, most: Cost, expires: Time, now: Time) -> u64 {
        // Ids follow the clock, so they stay unique even if a fleet's store loses its data.
        self.last_id = self.last_id.saturating_add(1).max(now.as_micros());
        let (id, lapses) = (self.last_id, (member != 0).then(|| now + LAPSE));
        let (credits, bytes) = (most.credits_at_most(), most.bytes);
        self.out.push_back(Lease {
            id,
            member,
            host,
            credits,
            bytes,
            expires,
            lapses,
            has_lapsed: false,
        });
        self.reserved = self.reserved.saturating_add(credits);
        self.reserved_bytes = self.reserved_bytes.saturating_add(bytes);
        self.next_expiry = self.next_expiry.min(expires);
        self.last_id
    }

    /// Raises the credits reserved by the tries in flight to `host`, or with None by all tries.
    pub(super) fn raise(&mut self, credits: u64, host: Option<HostKey>) {
        let is_meant =
            |lease: &&mut Lease| lease.credits > 0 && host.is_none_or(|host| host == lease.host);
        for lease in self.out.iter_mut().filter(is_meant) {
            lease.credits = lease.credits.max(credits);
        }
        self.recount();
    }

    /// Ends a lease. Returns false if it had ended already.
    pub(super) fn end(&mut self, id: u64) -> bool {
        let Some(lease) = self.find(id).ok().and_then(|at| self.out.remove(at)) else {
            return false;
        };
        self.reserved = self.reserved.saturating_sub(lease.credits);
        self.reserved_bytes = self.reserved_bytes.saturating_sub(lease.bytes);
        self.lapsed = self.lapsed.saturating_sub(lease.has_lapsed.into());
        true
    }

    /// Ends the leases that have expired. Returns false if it is too early for any to have expired.
    pub(super) fn expire(&mut self, now: Time) -> bool {
        let is_due = now >= self.next_expiry;
        if is_due {
            self.retain(|lease| now < lease.expires);
        }
        is_due
    }

    pub(super) fn keep_only(&mut self, member: u32) {
        self.retain(|lease| lease.member == member);
    }

    /// Replaces a member's leases with those in `known`, the member's own record of them.
    pub(super) fn align(&mut self, member: u32, known: &Self, now: Time) {
        self.insert(known.out.iter().filter(|lease| now < lease.expires));
        self.retain(|lease| lease.member != member || known.find(lease.id).is_ok());
    }

    /// Restores the leases in `seen` that are missing, for the members that `is_wanted` picks.
    pub(super) fn put_back(&mut self, seen: &Self, is_wanted: impl Fn(u32) -> bool) {
        self.insert(seen.out.iter().filter(|lease| is_wanted(lease.member)));
        self.recount();
    }

    fn insert<'a>(&mut self, leases: impl Iterator<Item = &'a Lease>) {
        for lease in leases {
            if let Err(at) = self.find(lease.id) {
                self.out.insert(at, *lease);
                self.skip_to(lease.id);
            }
        }
    }

    /// Renews a member's leases. If the member dies, each of its tries holds its slot until it is
    /// `worked_on` old, since the API may still be working on it.
    pub(super) fn renew(&mut self, member: u32, worked_on: Duration, now: Time) {
        let is_due =
            |lease: &Lease| lease.lapses.is_none_or(|at| at.since(now) <= LAPSE - RENEW_EVERY);
        for lease in self.out.iter_mut().filter(|lease| lease.member == member) {
            // Renewing only now and then leaves most polls with nothing to write.
            let renewed = if is_due(lease) { Some(now + LAPSE) } else { lease.lapses };
            (lease.lapses, lease.has_lapsed) = (renewed.max(Some(lease.sent() + worked_on)), false);
        }
        self.recount();
    }

    /// Frees the slots of dead members. Returns whether there were any.
    pub(super) fn lapse(&mut self, now: Time) -> bool {
        for lease in &mut self.out {
            lease.has_lapsed = lease.lapses.is_some_and(|at| now >= at);
        }
        let before = self.lapsed;
        self.recount();
        self.lapsed > before
    }

    pub(super) fn has_lapsed(&self, id: u64) -> bool {
        self.lapsed > 0 && self.find(id).is_ok_and(|at| self.out[at].has_lapsed)
    }

    /// The send time of each lease that is gone from `later`.
    pub(super) fn ended_in<'a>(&'a self, later: &'a Self) -> impl Iterator<Item = Time> + 'a {
        self.out.iter().filter(|lease| later.find(lease.id).is_err()).map(Lease::sent)
    }

    pub(super) fn held_by(&self, member: u32) -> usize {
        self.live().filter(|lease| lease.member == member).count()
    }

    fn live(&self) -> impl Iterator<Item = &Lease> {
        self.out.iter().filter(|lease| !lease.has_lapsed)
    }

    fn find(&self, id: u64) -> Result<usize, usize> {
        self.out.binary_search_by_key(&id, |lease| lease.id)
    }

    fn retain(&mut self, keep: impl FnMut(&Lease) -> bool) {
        self.out.retain(keep);
        self.recount();
    }

    fn recount(&mut self) {
        self.lapsed = (self.out.len() - self.live().count()) as u32;
        self.next_expiry = self.out.iter().map(|lease| lease.expires).min().unwrap_or(Time::NEVER);
        let reserved: Cost = self.out.iter().map(Lease::reserved).sum();
        (self.reserved, self.reserved_bytes) = (reserved.credits_uncertain, reserved.bytes);
    }

    /// The slots that are held.
    pub(super) fn len(&self) -> u32 {
        (self.out.len() as u32).saturating_sub(self.lapsed)
    }

    /// Whether this host holds at least `count` slots.
    pub(super) fn host_holds(&self, host: HostKey, count: u32) -> bool {
        self.live().filter(|lease| lease.host == host).nth(count as usize - 1).is_some()
    }

    pub(super) fn reserved(&self) -> Cost {
        Cost::new(0, self.reserved, self.reserved_bytes)
    }

    /// The reserved cost of the leases that have not lapsed, which may still be released.
    pub(super) fn reserved_by_the_living(&self) -> Cost {
        match self.lapsed {
            0 => self.reserved(),
            _ => self.live().map(Lease::reserved).sum(),
        }
    }

    pub(super) fn last_id(&self) -> u64 {
        self.last_id
    }

    pub(super) fn skip_to(&mut self, id: u64) {
        self.last_id = self.last_id.max(id);
    }

    pub(super) fn next_expiry(&self) -> Time {
        self.next_expiry
    }
}
