//! All that the fetches of one process share: the records, and the queue for a slot.

mod orphans;

use rand::Rng;

pub use self::orphans::{Claim, Kept, OrphanId, Orphans};
use crate::admission::{Ledger, Usage, WaitQueue};
use crate::call::Call;
use crate::fetch::{Action, Fetch};
use crate::policy::Rules;
use crate::types::{Cost, Hold, Step, Time, Turn, Verdict};

/// One account's records and its wait queue, kept in step. Put it behind a lock, and wake whoever
/// a method returns. `W` is whatever wakes one waiting fetch.
#[derive(Debug)]
pub struct Engine<W> {
    rules: Rules,
    ledger: Ledger,
    queue: WaitQueue<W>,
}

impl<W: Clone> Engine<W> {
    /// For an account that has done nothing yet.
    pub fn new(rules: &Rules) -> Self {
        Self { rules: rules.clone(), ledger: Ledger::new(rules), queue: WaitQueue::default() }
    }

    /// [`Fetch::next`], in its turn. `waker` is used if the fetch has to join the queue.
    pub fn next(
        &mut self,
        fetch: &mut Fetch,
        waker: impl FnOnce() -> W,
        now: Time,
    ) -> (Action, Option<W>) {
        let turn = self.queue.turn(fetch.waiter());
        let action = fetch.next(self.ledger.records(fetch.call().host(), now), turn, now);
        (action, self.queue.follow(fetch.waiter(), &action.into(), waker))
    }

    /// The pause or the park that a new call would wait for. It takes nothing, so a driver with
    /// many requests for one host can ask once for them all.
    pub fn peek(&mut self, mut call: Call, now: Time) -> Option<Hold> {
        match call.next(self.ledger.records(call.host(), now), Turn::Behind, now) {
            Step::Wait(hold) if !hold.cause.is_queued() => Some(hold),
            _ => None,
        }
    }

    /// [`Fetch::settle`].
    pub fn settle(
        &mut self,
        fetch: &mut Fetch,
        verdict: Verdict,
        rng: &mut impl Rng,
        now: Time,
    ) -> (Action, Option<W>) {
        let records = self.ledger.records(fetch.call().host(), now);
        (fetch.settle(records, verdict, rng, now), self.queue.freed())
    }

    /// Gives back whatever the fetch holds: its place in the queue, or its slot and its probe.
    /// One with no try in flight may go on later.
    pub fn leave(&mut self, fetch: &mut Fetch, now: Time) -> Option<W> {
        if !fetch.call().is_in_flight() {
            return self.queue.leave(fetch.waiter());
        }
        fetch.abandon(self.ledger.records(fetch.call().host(), now), now);
        self.queue.freed()
    }

    /// Counts spending that no verdict brings in: bytes as they pass, or an earlier process's.
    pub fn spend(&mut self, cost: Cost) {
        self.ledger.account().spend(cost);
    }

    /// The account at a glance.
    pub fn usage(&mut self, now: Time) -> Usage {
        self.ledger.account().usage(&self.rules, now)
    }

    /// The fetches that wait for a slot.
    pub fn queue(&mut self) -> &mut WaitQueue<W> {
        &mut self.queue
    }
}
