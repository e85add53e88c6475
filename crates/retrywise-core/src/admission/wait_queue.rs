//! Fair waiting for a slot: first come first served within a host, and hosts in rotation.
//! Retries go before all those, or their time limits would run out behind a long backlog.
//! A host whose rate allows no try yet stands outside the rotation, until its first call asks
//! again.

use std::collections::VecDeque;

use hashbrown::{HashMap, HashSet};

use crate::profile::HostKey;
use crate::types::{Action, Cause, Turn};

/// The calls of one process that wait for a slot. `W` is whatever wakes one of them.
///
/// Only the call at the front asks for a slot, so one ending try wakes one waiter. A driver:
///
/// 1. passes [`turn`](Self::turn) to [`Fetch::next`](crate::fetch::Fetch::next), and the action
///    that it gets to [`follow`](Self::follow), under one lock;
/// 2. calls [`freed`](Self::freed) after each settle, and [`leave`](Self::leave) if it gives up;
/// 3. wakes whoever those three return. A wake-up that comes before the sleep must not be lost.
#[derive(Debug)]
pub struct WaitQueue<W> {
    retries: VecDeque<(QueuePlace, W)>,
    queues: HashMap<HostKey, VecDeque<(QueuePlace, W)>>,
    /// The hosts that have a queue and are not `paced`, the next to be served first.
    rotation: VecDeque<HostKey>,
    /// The hosts outside the rotation, whose first call has a timer set for its turn under a rate.
    paced: HashSet<HostKey>,
    /// How many times a host has been skipped for holding its share of slots, since anything
    /// changed.
    passed_over: usize,
    serial: u64,
    waiting: usize,
}

/// A call's sort key in a queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum QueuePlace {
    Retry(u64),
    /// A retry whose host holds its share of slots or is paced. It waits in that host's queue.
    CrowdedRetry(u64),
    FirstTry(u64),
}

/// One call's place in a [`WaitQueue`], if it has one.
#[derive(Clone, Debug)]
pub struct Waiter {
    host: HostKey,
    place: Option<QueuePlace>,
    has_sent: bool,
}

impl Waiter {
    /// For a call to this host that is not in the queue yet.
    pub fn new(host: HostKey) -> Self {
        Self { host, place: None, has_sent: false }
    }

    /// Whether the call is in the queue.
    pub fn is_taken(&self) -> bool {
        self.place.is_some()
    }
}

impl<W> Default for WaitQueue<W> {
    fn default() -> Self {
        Self {
            retries: VecDeque::new(),
            queues: HashMap::new(),
            rotation: VecDeque::new(),
            paced: HashSet::new(),
            passed_over: 0,
            serial: 0,
            waiting: 0,
        }
    }
}

impl<W: Clone> WaitQueue<W> {
    /// How many calls are waiting.
    pub fn waiting(&self) -> usize {
        self.waiting
    }

    /// How many of the same host's calls are ahead of this call. If it is not queued, all of them
    /// are.
    pub(crate) fn ahead_of(&self, waiter: &Waiter) -> usize {
        let is_ahead = |&(place, _): &(QueuePlace, W)| waiter.place.is_none_or(|own| place < own);
        self.queues.get(&waiter.host).map_or(0, |queue| queue.partition_point(is_ahead))
    }

    /// Where this call stands.
    pub fn turn(&self, waiter: &Waiter) -> Turn {
        if !self.retries.is_empty() {
            match (self.is_front(waiter), self.rotation.is_empty()) {
                (true, true) => Turn::Alone,
                (true, false) => Turn::Contested,
                (false, _) => Turn::Behind,
            }
        } else if self.is_front(waiter) {
            // Once the other hosts have been skipped, a host may exceed its share, or slots would
            // idle.
            if self.passed_over + 1 < self.rotation.len() { Turn::Contested } else { Turn::Alone }
        } else if self.is_stalled() && self.arrives(waiter) {
            Turn::Alone
        } else {
            Turn::Behind
        }
    }

    /// Puts the call in the queue or takes it out, as its action requires. Returns whom to wake.
    pub fn follow(
        &mut self,
        waiter: &mut Waiter,
        action: Action,
        waker: impl FnOnce() -> W,
    ) -> Option<W> {
        waiter.has_sent |= matches!(action, Action::Send(_));
        let cause = match action {
            Action::Wait(hold) if hold.cause.is_queued() => hold.cause,
            _ => return self.leave(waiter),
        };
        let is_paced = cause == Cause::HostPaced;
        match waiter.place {
            None if waiter.has_sent && !is_paced => {
                let place = self.issue(waiter, QueuePlace::Retry);
                self.retries.push_back((place, waker()));
                // If the call is now at the front, wake it so that it asks again from there.
                return self.front().filter(|_| self.is_front(waiter));
            }
            None => self.join(waiter, waker(), is_paced),
            Some(QueuePlace::Retry(_)) if cause.is_about_the_host() => {
                self.leave(waiter);
                self.join(waiter, waker(), is_paced);
                return self.freed();
            }
            Some(QueuePlace::Retry(_)) => {}
            Some(_) if !is_paced && self.ahead_of(waiter) == 0 => self.resume(waiter.host),
            Some(_) => {}
        }
        if is_paced && self.is_front(waiter) {
            self.paced.extend(self.rotation.pop_front());
            return self.freed();
        }
        if cause != Cause::Share || !self.is_front(waiter) {
            return None;
        }
        // In a stalled queue only a timer wakes the front call, when some lease may have expired.
        self.passed_over = if self.is_stalled() { 1 } else { self.passed_over + 1 };
        if self.is_stalled() {
            return None;
        }
        self.rotation.rotate_left(1);
        self.front()
    }

    /// Takes the call out of the queue, if it is in it. Returns whom to wake.
    pub fn leave(&mut self, waiter: &mut Waiter) -> Option<W> {
        let was_front = self.is_front(waiter);
        let place = waiter.place.take()?;
        let is_a_retry = matches!(place, QueuePlace::Retry(_));
        let queue =
            if is_a_retry { &mut self.retries } else { self.queues.get_mut(&waiter.host)? };
        let at = queue.binary_search_by_key(&place, |&(place, _)| place).ok()?;
        queue.remove(at);
        self.waiting -= 1;
        if is_a_retry {
            return if was_front { self.freed() } else { None };
        }
        let was_last = queue.is_empty();
        if was_last {
            self.queues.remove(&waiter.host);
            if self.paced.remove(&waiter.host) {
                return None;
            }
            self.rotation.remove(self.rotation.iter().position(|&host| host == waiter.host)?);
        } else if was_front {
            self.rotation.rotate_left(1);
        } else if at == 0 && self.paced.contains(&waiter.host) {
            self.resume(waiter.host);
            return self.freed();
        }
        if was_front || was_last { self.freed() } else { None }
    }

    /// Notes that a try has ended. Returns whom to wake.
    pub fn freed(&mut self) -> Option<W> {
        self.passed_over = 0;
        self.front()
    }

    /// Whether every host has been skipped even as [`Turn::Alone`]. That takes two laps: in the
    /// first, only the last host is alone.
    fn is_stalled(&self) -> bool {
        self.passed_over + 1 >= 2 * self.rotation.len()
    }

    fn issue(&mut self, waiter: &mut Waiter, kind: fn(u64) -> QueuePlace) -> QueuePlace {
        self.serial += 1;
        self.waiting += 1;
        *waiter.place.insert(kind(self.serial))
    }

    /// Whether the call's host is outside the rotation, with none of its other calls ahead.
    fn arrives(&self, waiter: &Waiter) -> bool {
        let is_outside =
            self.paced.contains(&waiter.host) || !self.queues.contains_key(&waiter.host);
        is_outside && self.ahead_of(waiter) == 0
    }

    fn join(&mut self, waiter: &mut Waiter, waker: W, is_paced: bool) {
        let kind = if waiter.has_sent { QueuePlace::CrowdedRetry } else { QueuePlace::FirstTry };
        let (place, host) = (self.issue(waiter, kind), waiter.host);
        let queue = self.queues.entry(host).or_default();
        let at = queue.partition_point(|&(other, _)| other < place);
        queue.insert(at, (place, waker));
        match (queue.len(), is_paced) {
            (1, true) => drop(self.paced.insert(host)),
            (1, false) => self.enter_rotation(host),
            (_, false) if at == 0 => self.resume(host),
            _ => {}
        }
    }

    /// Returns a paced host to the rotation, since none of its calls has a timer any more.
    fn resume(&mut self, host: HostKey) {
        if self.paced.remove(&host) {
            self.enter_rotation(host);
        }
    }

    fn enter_rotation(&mut self, host: HostKey) {
        // Hosts that were all passed over have no claim to be asked before a new one.
        if self.is_stalled() {
            self.rotation.push_front(host);
        } else {
            self.rotation.push_back(host);
        }
        self.passed_over = 0;
    }

    fn head(&self) -> Option<&(QueuePlace, W)> {
        self.retries.front().or_else(|| self.queues.get(self.rotation.front()?)?.front())
    }

    fn front(&self) -> Option<W> {
        self.head().map(|(_, waker)| waker.clone())
    }

    fn is_front(&self, waiter: &Waiter) -> bool {
        waiter.place.is_some_and(|own| self.head().is_some_and(|&(place, _)| place == own))
    }
}
