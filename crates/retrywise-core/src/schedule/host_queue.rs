//! The waiting requests of one host at one price tier: whether one may go now, and which.

use std::collections::{BTreeSet, VecDeque};
use std::time::Duration;

use super::effort::Effort;
use super::endings::Shutdown;
use super::held::Held;
use super::hosts::Pick;
use crate::fetch::HostLimits;
use crate::types::{Cause, Fix, Hold, Time};

/// A request is started this long before its turn under a rate, and waits for that at the gate.
pub(super) const HEAD_START: Duration = Duration::from_millis(10);
/// A host counts as responsive if it has answered within this time.
const LATELY: Duration = Duration::from_secs(60);
/// The probes that a flaky host gets before the run gives up on it. A host that gives a page once
/// in 20 tries fails this many in a row about once in 700 times.
const FLAKY_PROBES: u64 = 128;
/// A random draw from the ranked requests takes linear time, so it is limited to the first this
/// many.
const RANKED_DRAW: usize = 10_000;

/// A hash of a host and a price tier. Each such pair has its own queue and its own breaker.
pub(super) type QueueKey = u64;

/// A request's place among its host's requests. Equal priorities go in the order they were added.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Priority {
    /// A sitemap goes first, since its answer may bring more requests.
    Sitemap,
    /// A request that has no page yet.
    New,
    /// A request that has an old page, and so can wait.
    Refresh,
    /// A crawling framework's request. These go last, in the framework's own order.
    Ranked(Rank),
}

/// A request's place in a crawling framework's order. The greatest goes first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rank {
    /// The priority among all requests. Only a host that would delay the run's end overrides it.
    pub priority: i64,
    /// The order among the same host's requests of equal priority.
    pub order: i64,
}

/// The parts of a queue, in the order in which they are served.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Line {
    New,
    Refresh,
    /// Requests that have failed a pass.
    Later,
}

/// Why a request is being sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    Ordinary,
    /// A last probe of a parked host that the run is about to give up on.
    Sample,
    SpotCheck,
}

/// What a queue's last try showed, the least promising first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Health {
    Failing,
    #[default]
    Untried,
    Answering,
}

#[derive(Debug, Default)]
pub(super) struct HostQueue {
    pub(super) host: Box<str>,
    lines: [VecDeque<u64>; 3],
    ranked: BTreeSet<(Rank, u64)>,
    pub(super) running: u32,
    /// How many requests are waiting out a backoff or the wait between passes.
    pub(super) resting: u32,
    /// When the last of the `resting` requests is due.
    pub(super) rested_by: Time,
    pub(super) limits: HostLimits,
    /// The crawling framework's own limit on concurrent requests to this host.
    pub(super) drivers_slots: Option<u32>,
    /// When the host's rate allows another try.
    pub(super) next_turn: Time,
    pub(super) effort: Effort,
    pub(super) held: Held,
    pub(super) health: Health,
    last_answer: Option<Time>,
    /// The host has given a streak of bad pages, so its requests go one at a time, as spot checks.
    pub(super) is_suspect: bool,
    pub(super) closed: Option<Box<Shutdown>>,
    /// How many probes have failed during the present park.
    failed_probes: u32,
    /// How many requests have been given up on during the present park.
    given_up: u32,
    /// How many more requests go as concurrent probes before any is given up on.
    samples: u32,
}

impl HostQueue {
    pub(super) fn new(host: &str, limits: HostLimits) -> Self {
        Self { host: host.into(), limits, ..Self::default() }
    }

    pub(super) fn waiting(&self) -> usize {
        self.lines.iter().map(VecDeque::len).sum::<usize>() + self.ranked.len()
    }

    /// The priority of the queue's next request.
    pub(super) fn priority(&self) -> i64 {
        let next = self.ranked.last().filter(|_| self.lines.iter().all(VecDeque::is_empty));
        next.map_or(i64::MAX, |(rank, _)| rank.priority)
    }

    pub(super) fn unfinished(&self) -> usize {
        self.waiting() + (self.running + self.resting) as usize
    }

    pub(super) fn push(&mut self, id: u64, priority: Priority) {
        match priority {
            Priority::Sitemap => self.line(Line::New).push_front(id),
            Priority::New => self.line(Line::New).push_back(id),
            Priority::Refresh => self.line(Line::Refresh).push_back(id),
            Priority::Ranked(rank) => self.ranked.extend([(rank, id)]),
        }
    }

    pub(super) fn put_back(&mut self, pick: Pick) {
        self.line(pick.line).push_front(pick.id);
    }

    pub(super) fn rest(&mut self, until: Time) {
        (self.resting, self.rested_by) = (self.resting + 1, self.rested_by.max(until));
    }

    /// Requeues a resting request whose next pass is due.
    pub(super) fn come_due(&mut self, id: u64) {
        self.resting -= 1;
        self.line(Line::Later).push_back(id);
    }

    pub(super) fn drain(&mut self) -> Vec<u64> {
        let ranked = std::mem::take(&mut self.ranked).into_iter().rev().map(|(_, id)| id);
        self.lines.iter_mut().flat_map(std::mem::take).chain(ranked).collect()
    }

    /// Whether the queue would send a request if its rate and its slot limit allowed.
    pub(super) fn wants_to_send(&self) -> bool {
        let may_go = self.held.lets_one_go() || self.samples > 0 && self.held.until.is_none();
        let awaits_a_spot_check = self.is_suspect && self.running > 0;
        may_go && !awaits_a_spot_check && self.closed.is_none() && self.waiting() > 0
    }

    pub(super) fn is_ready(&self, now: Time) -> bool {
        self.wants_to_send() && self.has_a_slot() && self.next_turn <= now + HEAD_START
    }

    /// When the queue may become ready through time alone.
    pub(super) fn alarm(&self, now: Time) -> Option<Time> {
        let turn = Some(self.next_turn.earlier_by(HEAD_START));
        self.held.until.or(turn.filter(|&turn| turn > now && self.waiting() > 0))
    }

    pub(super) fn has_answered_lately(&self, now: Time) -> bool {
        self.last_answer.is_some_and(|at| now.since(at) <= LATELY)
    }

    /// The least time in seconds that the queue's limits allow for its requests, and which limit
    /// binds. `paced` is the number of requests that share its rate.
    pub(super) fn least_time(&self, paced: usize, effort: Effort) -> Option<(f64, Cause)> {
        let tries = paced as f64 * effort.tries_per_request();
        let work = self.unfinished() as f64 * effort.per_request();
        let by_rate = self.limits.interval.map(|gap| (gap.as_secs_f64() * tries, Cause::HostPaced));
        let by_slots = self.slots().map(|slots| (work / f64::from(slots), Cause::Share));
        by_rate.into_iter().chain(by_slots).max_by(|a, b| a.0.total_cmp(&b.0))
    }

    /// How many slots to keep free for the queue's coming turns under its rate, since a turn that
    /// finds no slot is lost. `others` is how many seconds another host's try would hold a slot,
    /// and `freed` is how many seconds pass until any slot comes free.
    pub(super) fn slots_to_keep(
        &self,
        running: usize,
        effort: Effort,
        others: f64,
        freed: f64,
        now: Time,
    ) -> usize {
        let Some(interval) = self.limits.interval.filter(|_| self.has_a_slot()) else { return 0 };
        let turn = self.next_turn.since(now).as_secs_f64();
        let at_its_rate = (effort.per_try() / interval.as_secs_f64()).ceil() as usize;
        let wanted = at_its_rate.min(self.slots().unwrap_or(u32::MAX) as usize);
        let lacking = if turn < others { wanted.saturating_sub(running) } else { 0 };
        lacking.max(usize::from(turn < 2.0 * freed))
    }

    /// Takes the next request. A probe or a spot check is drawn at random, so that a stretch of bad
    /// URLs does not mislead, and if possible from the pages that were good before.
    pub(super) fn pop(&mut self, draw: u64, is_a_probe: bool) -> Option<(u64, Line, Role)> {
        let is_drawn = is_a_probe || self.held.is_tested() || self.is_suspect;
        let order = match is_drawn {
            true => [Line::Refresh, Line::New, Line::Later],
            false => [Line::New, Line::Refresh, Line::Later],
        };
        let line = order.into_iter().find(|&line| !self.lines[line as usize].is_empty());
        let role = match self.samples {
            1.. => Role::Sample,
            0 if self.is_suspect => Role::SpotCheck,
            0 => Role::Ordinary,
        };
        self.samples = self.samples.saturating_sub(1);
        let place = |among: usize| if is_drawn { draw as usize % among.max(1) } else { 0 };
        let Some(line) = line else {
            let next = *self.ranked.iter().rev().nth(place(self.ranked.len().min(RANKED_DRAW)))?;
            return self.ranked.take(&next).map(|(_, id)| (id, Line::New, role));
        };
        let at = place(self.line(line).len());
        Some((self.line(line).swap_remove_front(at)?, line, role))
    }

    /// Records that a request has started, and returns whether it is a probe.
    pub(super) fn note_start(&mut self, now: Time) -> bool {
        self.running += 1;
        if let Some(interval) = self.limits.interval {
            self.next_turn = self.next_turn.max(now) + interval;
        }
        self.held.note_start()
    }

    /// Records that a request has come back. `fix` is from its try, if it made one.
    pub(super) fn note_return(
        &mut self,
        pick: Pick,
        fix: Option<Fix>,
        failed_probe: bool,
        limits: HostLimits,
        now: Time,
    ) {
        self.running -= 1;
        self.held.note_return(pick.is_a_probe, fix, failed_probe);
        let Some(fix) = fix else {
            // The request sent nothing, as with a cache hit, so give its turn back.
            self.next_turn = self.next_turn.earlier_by(self.limits.interval.unwrap_or_default());
            return;
        };
        // A rate that was learned may have risen since the next turn was set.
        if limits.interval < self.limits.interval {
            self.next_turn = self.next_turn.min(now + limits.interval.unwrap_or_default());
        }
        self.limits = limits;
        self.health = if fix == Fix::Transient { Health::Failing } else { Health::Answering };
        self.last_answer = if fix == Fix::Transient { self.last_answer } else { Some(now) };
        if failed_probe {
            self.failed_probes += 1;
        } else {
            (self.failed_probes, self.given_up, self.samples) = (0, 0, 0);
        }
    }

    /// Records the gate's refusal. Returns whether it is the first news of a park.
    pub(super) fn hold(&mut self, hold: &Hold, now: Time) -> bool {
        if hold.cause != Cause::HostPaced {
            return self.held.hold(hold, now);
        }
        self.next_turn = now.deadline(hold.wait);
        self.limits.interval = hold.gap.or(self.limits.interval);
        false
    }

    /// Gives up on the waiting requests. Returns their ids, and whether they are the first of this
    /// park. None while last probes are due or running, since those may still end the park.
    pub(super) fn give_up(&mut self, hold: &Hold, now: Time) -> Option<(Vec<u64>, bool)> {
        if hold.cause == Cause::HostParked {
            self.held.trouble = Some((hold.cause, now.earlier_by(hold.lasted)));
            if self.samples == 0 && self.held.probes == 0 {
                self.samples = self.samples_due(hold).try_into().unwrap_or(u32::MAX);
            }
            if self.samples > 0 || self.held.probes > 0 {
                return None;
            }
        }
        let (ids, are_the_first) = (self.drain(), self.given_up == 0);
        self.given_up = self.given_up.saturating_add(ids.len() as u32);
        Some((ids, are_the_first))
    }

    /// How many more probes the host gets before the run gives up on it. Failed probes count.
    fn samples_due(&self, hold: &Hold) -> u64 {
        let Some(one_in) = hold.sample else { return 0 };
        let unsent = u64::from(self.given_up) + self.waiting() as u64;
        // Send no more than a plain retry loop would: three tries for each request.
        let least = if hold.is_flaky { FLAKY_PROBES.min(unsent * 3) } else { 0 };
        (unsent / u64::from(one_in)).max(least).saturating_sub(self.failed_probes.into())
    }

    fn has_a_slot(&self) -> bool {
        self.slots().is_none_or(|slots| self.running < slots)
    }

    fn slots(&self) -> Option<u32> {
        self.limits.slots.into_iter().chain(self.drivers_slots).min()
    }

    fn line(&mut self, line: Line) -> &mut VecDeque<u64> {
        &mut self.lines[line as usize]
    }
}
