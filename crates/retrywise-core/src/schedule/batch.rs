//! A scheduler that keeps its requests in memory: what `fetch_many` drives, in every language.

use std::collections::VecDeque;
use std::time::Duration;

use hashbrown::{HashMap, HashSet};

use super::{Fate, Past, Priority, Scheduler};
use crate::fetch::Fetch;
use crate::policy::Rules;
use crate::types::{Hold, Identity, Reason, Time};

/// At least this many distinct requests are remembered, and at most twice as many.
const REMEMBERED: usize = 400_000;

/// What a batch tells its driver to do. It is exhaustive on purpose: a driver cannot skip one.
#[derive(Debug)]
#[must_use]
pub enum Task {
    /// Take a request from the input, and [`add`](Batch::add) it.
    Read,
    /// Run this fetch concurrently, until it stops or meets a wait for which
    /// [`leaves`](Scheduler::leaves) is true. Then give it to [`take_back`](Batch::take_back).
    Run(u64, Box<Fetch>),
    /// Give the caller this request's result. The fetch has the tries of all its passes.
    Report(u64, Box<Fetch>),
    /// Wait for a fetch or for the input, this long at most. With no timeout, no running fetch and
    /// no input left, the batch is done.
    Wait(Option<Duration>),
}

/// Whether a batch's input can be read now.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Input {
    /// The input is a collection. It is read ahead, so that a slow host at its end is begun in
    /// time.
    Listed,
    /// The input may block, or depend on the results. It is read only to fill a slot that would
    /// stand idle.
    Lazy,
    /// The input has ended, or a read is under way.
    Closed,
}

impl Input {
    /// The state of an input, from whether it can be read now and whether it is a collection.
    pub fn new(may_read: bool, is_listed: bool) -> Self {
        match (may_read, is_listed) {
            (true, true) => Self::Listed,
            (true, false) => Self::Lazy,
            (false, _) => Self::Closed,
        }
    }
}

/// A [`Scheduler`] and its requests. Each request that is added is reported once, and nothing is
/// started while many results wait for the caller.
#[derive(Debug)]
pub struct Batch {
    scheduler: Scheduler,
    entries: HashMap<u64, Entry>,
    last_id: u64,
    /// The newer and the older half of the requests seen.
    seen: [HashSet<Identity>; 2],
    ended: VecDeque<(u64, Box<Fetch>)>,
}

#[derive(Debug)]
struct Entry {
    /// The fetch as it was added. Each pass starts from a copy.
    new: Box<Fetch>,
    /// The fetch to run next, if the request has been run before.
    next: Option<Box<Fetch>>,
}

impl Batch {
    /// A collection is read this far ahead.
    pub const READ_AHEAD: usize = 10_000;
    /// To fill an idle slot, any input is read until the batch holds this many requests.
    pub const MOST_HELD: usize = 100_000;

    /// As [`Scheduler::new`].
    pub fn new(rules: &Rules, passes: Option<u32>, patience: Option<Duration>, now: Time) -> Self {
        Self {
            scheduler: Scheduler::new(rules, passes, patience, now),
            entries: HashMap::new(),
            last_id: 0,
            seen: Default::default(),
            ended: VecDeque::new(),
        }
    }

    /// Adds a fetch that has not been run. Returns the id that its tasks will have.
    pub fn add(&mut self, new: Fetch) -> u64 {
        self.last_id += 1;
        let id = self.last_id;
        if self.is_a_duplicate(new.identity()) {
            self.end(id, new.into(), Reason::Duplicate);
        } else {
            self.scheduler.add(id, new.request().host(), new.terms().tier, Priority::New);
            self.entries.insert(id, Entry { new: new.into(), next: None });
        }
        id
    }

    /// Says what to do now. `slots` is the accounts' [`Usage::slots`](crate::admission::Usage).
    pub fn next(&mut self, slots: u32, input: Input, now: Time) -> Task {
        self.scheduler.wake(slots, now);
        while let Some(unsent) = self.scheduler.set_aside() {
            for id in unsent.ids {
                if let Some(Entry { new, next }) = self.entries.remove(&id) {
                    self.end(id, next.unwrap_or(new), unsent.reason);
                }
            }
        }
        let may_read = input != Input::Closed && self.entries.len() < Self::MOST_HELD;
        if self.scheduler.running() + self.ended.len() < 2 * (slots as usize + 1) {
            if let Some(id) = self.scheduler.next(slots, now)
                && let Some(entry) = self.entries.get_mut(&id)
            {
                let mut fetch = entry.next.take().unwrap_or_else(|| entry.new.clone());
                self.scheduler.prepare(id, &mut fetch, Past::Nothing);
                return Task::Run(id, fetch);
            }
            if may_read && self.scheduler.has_room() {
                return Task::Read;
            }
        }
        match self.ended.pop_front() {
            Some((id, fetch)) => Task::Report(id, fetch),
            None if input == Input::Listed && self.entries.len() < Self::READ_AHEAD => Task::Read,
            None => Task::Wait(self.scheduler.alarm().map(|at| at.since(now))),
        }
    }

    /// Takes back a fetch that has stopped, or that was handed back at the wait `hold`.
    pub fn take_back(&mut self, id: u64, mut fetch: Box<Fetch>, hold: Option<Hold>, now: Time) {
        let Some(entry) = self.entries.get_mut(&id) else { return };
        match self.scheduler.take_back(id, &mut fetch, hold, now).0 {
            Fate::Waits => entry.next = Some(fetch),
            Fate::Requeued => entry.next = Some(entry.new.after(&fetch).into()),
            Fate::Ended(_) => {
                self.entries.remove(&id);
                self.ended.push_back((id, fetch));
            }
        }
    }

    /// The requests that have ended and have not been reported, for a driver whose caller has left.
    pub fn into_unreported(self) -> impl Iterator<Item = (u64, Box<Fetch>)> {
        self.ended.into_iter()
    }

    fn is_a_duplicate(&mut self, identity: Identity) -> bool {
        let [newer, older] = &mut self.seen;
        if newer.len() >= REMEMBERED {
            *older = std::mem::take(newer);
        }
        !newer.insert(identity) || older.contains(&identity)
    }

    fn end(&mut self, id: u64, mut fetch: Box<Fetch>, reason: Reason) {
        fetch.end(reason);
        self.ended.push_back((id, fetch));
    }
}
