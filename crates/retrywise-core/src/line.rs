//! Fair waiting for a slot: first come first served within a host, and hosts in rotation.
//! Retries go before all those, or their time limits would run out behind a long backlog.

use std::collections::VecDeque;

use hashbrown::HashMap;

use crate::profile::HostKey;
use crate::step::{Cause, Step, Turn};

/// The calls of one process that wait for a slot. `W` is whatever wakes one of them.
///
/// Only the call at the front asks for a slot, so one ending try wakes one waiter. A driver:
///
/// 1. passes [`turn`](Self::turn) to [`Call::next`](crate::Call::next), and the step that it gets
///    to [`follow`](Self::follow), under one lock;
/// 2. calls [`freed`](Self::freed) after each settle, and [`leave`](Self::leave) if it gives up;
/// 3. wakes whoever those three return. A wake-up that comes before the sleep must not be lost.
#[derive(Debug)]
pub struct Line<W> {
    retries: VecDeque<(Ticket, W)>,
    queues: HashMap<HostKey, VecDeque<(Ticket, W)>>,
    /// The hosts that have a queue, the next to be served first.
    rotation: VecDeque<HostKey>,
    /// How often a host has been passed over for holding its share, since anything changed.
    passed_over: usize,
    tickets: u64,
    waiting: usize,
}

/// A queue is in the order of these.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Ticket {
    Retry(u64),
    /// A retry whose host holds its share, and which so waits for that host's turn.
    CrowdedRetry(u64),
    FirstTry(u64),
}

/// One call's place in a [`Line`], if it has one.
#[derive(Debug)]
pub struct Seat {
    host: HostKey,
    ticket: Option<Ticket>,
    has_sent: bool,
}

impl Seat {
    /// For a call to this host that is not in line yet.
    pub fn new(host: HostKey) -> Self {
        Self { host, ticket: None, has_sent: false }
    }

    /// Whether the call is in line.
    pub fn is_taken(&self) -> bool {
        self.ticket.is_some()
    }
}

impl<W> Default for Line<W> {
    fn default() -> Self {
        let (retries, queues, rotation) = Default::default();
        Self { retries, queues, rotation, passed_over: 0, tickets: 0, waiting: 0 }
    }
}

impl<W: Clone> Line<W> {
    /// How many calls are waiting.
    pub fn waiting(&self) -> usize {
        self.waiting
    }

    /// Where this call stands.
    pub fn turn(&self, seat: &Seat) -> Turn {
        if !self.retries.is_empty() {
            match (self.is_front(seat), self.rotation.is_empty()) {
                (true, true) => Turn::Alone,
                (true, false) => Turn::Contested,
                (false, _) => Turn::Behind,
            }
        } else if self.is_front(seat) {
            // With the others passed over, a host may pass its share, or slots would stand idle.
            if self.passed_over + 1 < self.rotation.len() { Turn::Contested } else { Turn::Alone }
        } else if self.is_stalled() && !self.queues.contains_key(&seat.host) {
            Turn::Alone
        } else {
            Turn::Behind
        }
    }

    /// Puts the call in line or takes it out, as its step requires. Returns whom to wake.
    pub fn follow(&mut self, seat: &mut Seat, step: &Step, waker: impl FnOnce() -> W) -> Option<W> {
        seat.has_sent |= matches!(step, Step::Send { .. });
        let cause = match step {
            Step::Wait(hold) if hold.cause.is_queued() => hold.cause,
            _ => return self.leave(seat),
        };
        match seat.ticket {
            None if seat.has_sent => {
                let ticket = self.issue(seat, Ticket::Retry);
                self.retries.push_back((ticket, waker()));
                // If it has become the front, it must ask again as that.
                return self.front().filter(|_| self.is_front(seat));
            }
            None => self.join(seat, Ticket::FirstTry, waker()),
            Some(Ticket::Retry(_)) if cause == Cause::Share => {
                self.leave(seat);
                self.join(seat, Ticket::CrowdedRetry, waker());
                return self.freed();
            }
            Some(_) => {}
        }
        if cause != Cause::Share || !self.is_front(seat) {
            return None;
        }
        // In a stalled line only its timer wakes the front: a lease, anyone's, may have expired.
        self.passed_over = if self.is_stalled() { 1 } else { self.passed_over + 1 };
        if self.is_stalled() {
            return None;
        }
        self.rotation.rotate_left(1);
        self.front()
    }

    /// Takes the call out of the line, if it is in it. Returns whom to wake.
    pub fn leave(&mut self, seat: &mut Seat) -> Option<W> {
        let was_front = self.is_front(seat);
        let ticket = seat.ticket.take()?;
        let is_a_retry = matches!(ticket, Ticket::Retry(_));
        let queue = if is_a_retry { &mut self.retries } else { self.queues.get_mut(&seat.host)? };
        queue.remove(queue.binary_search_by_key(&ticket, |&(ticket, _)| ticket).ok()?);
        self.waiting -= 1;
        if is_a_retry {
            return if was_front { self.freed() } else { None };
        }
        let was_last = queue.is_empty();
        if was_last {
            self.queues.remove(&seat.host);
            self.rotation.remove(self.rotation.iter().position(|&host| host == seat.host)?);
        } else if was_front {
            self.rotation.rotate_left(1);
        }
        if was_front || was_last { self.freed() } else { None }
    }

    /// Notes that a try has ended. Returns whom to wake.
    pub fn freed(&mut self) -> Option<W> {
        self.passed_over = 0;
        self.front()
    }

    /// Whether every host has been passed over even as [`Turn::Alone`]. That takes a lap in
    /// which only the last is alone, and a second for the rest.
    fn is_stalled(&self) -> bool {
        self.passed_over + 1 >= 2 * self.rotation.len()
    }

    fn issue(&mut self, seat: &mut Seat, kind: fn(u64) -> Ticket) -> Ticket {
        self.tickets += 1;
        self.waiting += 1;
        *seat.ticket.insert(kind(self.tickets))
    }

    fn join(&mut self, seat: &mut Seat, kind: fn(u64) -> Ticket, waker: W) {
        let ticket = self.issue(seat, kind);
        let queue = self.queues.entry(seat.host).or_default();
        queue.insert(queue.partition_point(|&(other, _)| other < ticket), (ticket, waker));
        if queue.len() > 1 {
            return;
        }
        // Hosts that were all passed over have no claim to be asked before a new one.
        if self.is_stalled() {
            self.rotation.push_front(seat.host);
        } else {
            self.rotation.push_back(seat.host);
        }
        self.passed_over = 0;
    }

    fn head(&self) -> Option<&(Ticket, W)> {
        self.retries.front().or_else(|| self.queues.get(self.rotation.front()?)?.front())
    }

    fn front(&self) -> Option<W> {
        self.head().map(|(_, waker)| waker.clone())
    }

    fn is_front(&self, seat: &Seat) -> bool {
        seat.ticket.is_some_and(|own| self.head().is_some_and(|&(ticket, _)| ticket == own))
    }
}
