//! All that the fetches of one process share: the records, and the queue for a slot.

mod orphans;
mod queues;

use rand::Rng;
use smallvec::SmallVec;

pub use self::orphans::{Claim, Kept, OrphanId, Orphans};
pub use self::queues::{Position, Queues};
use crate::admission::{RecordTable, Records, Spent, Usage};
use crate::fetch::Fetch;
use crate::policy::Rules;
use crate::types::{Action, Cost, Time, Verdict};

/// All that one process's [`Fetch`]es share: each account's records, and its queue for a slot.
///
/// Put it behind a lock, and take every step of a fetch through it: [`next`](Self::next),
/// [`settle`](Self::settle) after each try, and [`leave`](Self::leave) if the caller gives up.
///
/// `W` is whatever wakes one waiting fetch, such as a task's waker or a callback. When a method
/// returns one, wake that fetch, so that it asks `next` again before its wait is over. A wait with
/// no time ends only in that way, so a wake-up that comes before the sleep must not be lost.
#[derive(Debug)]
pub struct Engine<W> {
    rules: Rules,
    tables: Vec<RecordTable>,
    queues: Queues<W>,
}

impl<W: Clone> Engine<W> {
    /// An engine whose accounts have sent nothing yet.
    pub fn new(rules: &Rules) -> Self {
        let tables = rules.accounts().map(RecordTable::new).collect();
        Self { rules: rules.clone(), tables, queues: Queues::new(rules) }
    }

    /// Runs [`Fetch::next`] with the fetch's position in the queue. `waker` is called if the fetch
    /// has to join the queue.
    pub fn next(
        &mut self,
        fetch: &mut Fetch,
        waker: impl FnOnce() -> W,
        now: Time,
    ) -> (Action, Option<W>) {
        let position = self.queues.position(fetch);
        let action = fetch.next(&mut self.records(fetch, now), &position.turns, now);
        let woken = self.queues.follow(fetch, &position, action, waker);
        (self.queues.in_turn(fetch, action, now), woken)
    }

    /// [`Fetch::settle`]. It frees a slot, and so may return a fetch to wake.
    pub fn settle(
        &mut self,
        fetch: &mut Fetch,
        verdict: Verdict,
        rng: &mut impl Rng,
        now: Time,
    ) -> (Action, Option<W>) {
        let freed = self.queues.freed(fetch.account());
        (fetch.settle(&mut self.records(fetch, now), verdict, rng, now), freed)
    }

    /// Releases whatever the fetch holds: its place in the queue, or its slot and its probe. A
    /// fetch with no try in flight may be resumed later.
    pub fn leave(&mut self, fetch: &mut Fetch, now: Time) -> Option<W> {
        if !fetch.is_in_flight() {
            return self.queues.leave(fetch);
        }
        fetch.abandon(&mut self.records(fetch, now), now);
        self.queues.freed(fetch.account())
    }

    /// Counts spending that no verdict reports, namely bytes as they are transferred.
    pub fn spend(&mut self, account: usize, cost: Cost) {
        self.tables[account].account().spend(cost);
    }

    /// Counts what a job has spent before, since each time of [`Rules::counted_from`].
    pub fn spent_before(&mut self, account: usize, bills: [Spent; 2], now: Time) {
        self.tables[account].account().spent_before(self.rules.of_account(account), bills, now);
    }

    /// Lowers `limits.hosts`, for a driver that stores what is learned about hosts itself.
    pub fn remember_at_most(&mut self, hosts: usize) {
        self.tables.iter_mut().for_each(|table| table.remember_at_most(hosts));
    }

    /// Each account's spend and slots.
    pub fn usages(&mut self, now: Time) -> impl Iterator<Item = Usage> {
        let accounts = self.tables.iter_mut().zip(self.rules.accounts());
        accounts.map(move |(table, rules)| table.account().usage(rules, now))
    }

    /// The sum of all accounts' [`usages`](Self::usages).
    pub fn usage(&mut self, now: Time) -> Usage {
        self.usages(now).sum()
    }

    /// The fetches that wait for a slot.
    pub fn queue(&mut self) -> &mut Queues<W> {
        &mut self.queues
    }

    fn records(&mut self, fetch: &Fetch, now: Time) -> SmallVec<[Records<'_>; 2]> {
        self.tables.iter_mut().map(|table| table.records(fetch.host(), now)).collect()
    }
}
