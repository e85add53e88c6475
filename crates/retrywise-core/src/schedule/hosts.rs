//! Which host is served next.
//!
//! A run ends when its last host does, so a free slot goes to the host that would end last:
//!
//! 1. A **critical** host is one whose own limits make it take longer than the slots take for all
//!    the work. It goes first, and slots are kept free for its coming turns.
//! 2. A quarter of the slots go round the hosts in turn, so that no host holds up the others, and
//!    each one's latency and limits are found early.
//! 3. The other slots go to the host with the most work left for each slot that it holds.
//!
//! The last two choose among the hosts whose next request has the highest priority.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::time::Duration;

use hashbrown::HashMap;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::effort::Effort;
use super::host_queue::{HEAD_START, HostQueue, Line, QueueKey, Role};
use crate::fetch::HostLimits;
use crate::policy::Rules;
use crate::profile::HostKey;
use crate::types::{Cause, Time};

/// One slot in this many goes round the hosts in turn.
const IN_TURN: usize = 4;
/// While others are ready, a host that has not answered lately holds one slot in this many.
const SMALL_SHARE: usize = 8;
/// A host is opened (admitted to the rotation) only while fewer than this many open hosts are
/// ready, most work first. Rotating over a very wide list would find each host's connection closed
/// and its record evicted.
const OPEN_HOSTS: usize = 256;
/// Idle queues are forgotten once there are this many queues, or twice as many as were kept.
const FEW_QUEUES: usize = 20_000;

/// A request whose turn has come.
#[derive(Clone, Copy, Debug)]
pub(super) struct Pick {
    pub(super) id: u64,
    pub(super) key: QueueKey,
    pub(super) line: Line,
    pub(super) role: Role,
    /// The request is a probe of its parked host.
    pub(super) is_a_probe: bool,
    /// The request holds one of the round-robin slots.
    is_in_turn: bool,
}

/// What the critical hosts want of the next free slot.
#[derive(Clone, Copy, Debug, PartialEq)]
enum CriticalNeed {
    Now(QueueKey),
    Soon,
    None,
}

/// A queue's sort key, greatest first: its priority, whether it is within its share of slots, the
/// microseconds until it would end with one more slot, and how long ago it was served.
type ByWork = (i64, bool, u64, Reverse<u64>, QueueKey);
/// A queue's round-robin sort key, least first: its priority, its running requests, and when it was
/// last served.
type InTurn = (Reverse<i64>, u32, u64, QueueKey);

/// A queue, and where it stands among the others.
#[derive(Debug)]
struct RankedQueue {
    queue: HostQueue,
    is_open: bool,
    last_served: u64,
    sort_keys: SortKeys,
}

#[derive(Clone, Copy, Debug, Default)]
struct SortKeys {
    /// If the queue is ready: the first three parts of its [`ByWork`], and its running requests.
    ready: Option<(i64, bool, u64, u32)>,
    /// The least microseconds that the queue's limits allow, if it has limits and wants to send.
    limited: Option<u64>,
    alarm: Option<Time>,
    load: Load,
}

/// Unfinished requests, and the slots' time that they need.
#[derive(Clone, Copy, Debug, Default)]
struct Load {
    requests: usize,
    /// The slot time needed by the hosts whose effort has been measured. A parked host needs none.
    micros: u64,
    /// The requests of the hosts whose effort has not been measured.
    untried: usize,
}

/// The queues that share one domain's rate.
#[derive(Debug, Default)]
struct Domain {
    /// The queue that sent last.
    leader: QueueKey,
    /// The latest turn that has been given out.
    booked: Time,
    unfinished: usize,
    running: usize,
}

#[derive(Debug, Default)]
pub(super) struct Hosts {
    all: HashMap<QueueKey, Box<RankedQueue>>,
    /// The open queues that are ready, by the work that they have left.
    by_work: BTreeSet<ByWork>,
    /// The open queues that are ready, in round-robin order.
    in_turn: BTreeSet<InTurn>,
    /// The ready queues that have not been opened.
    unopened: BTreeSet<ByWork>,
    limited: BTreeSet<(u64, QueueKey)>,
    alarms: BTreeSet<(Time, QueueKey)>,
    domains: HashMap<HostKey, Domain>,
    load: Load,
    /// How many queues have unfinished requests.
    pub(super) busy: usize,
    /// The effort of all hosts together. It is the estimate for a host that has not been tried.
    effort: Effort,
    running_in_turn: usize,
    served: u64,
    queues_kept: usize,
    /// The number of slots, as of the last call of `wake`.
    slots: usize,
    now: Time,
}

impl Hosts {
    /// The key of this host's queue, which is made if need be.
    pub(super) fn queue_for(&mut self, host: &str, tier: u8, rules: &Rules) -> QueueKey {
        let key = xxh3_64_with_seed(host.as_bytes(), tier.into());
        if !self.all.contains_key(&key) {
            self.forget_the_idle();
            self.served += 1;
            let queue = HostQueue::new(host, HostLimits::of(rules.tuning(rules.scope_of(host))));
            let sort_keys = SortKeys::default();
            self.all.insert(
                key,
                RankedQueue { queue, is_open: false, last_served: self.served, sort_keys }.into(),
            );
        }
        key
    }

    pub(super) fn get(&self, key: QueueKey) -> &HostQueue {
        &self.all[&key].queue
    }

    pub(super) fn queues(&self) -> impl Iterator<Item = &HostQueue> {
        self.all.values().map(|ranked| &ranked.queue)
    }

    /// Changes a queue, and its place among the others to match.
    pub(super) fn edit<T>(&mut self, key: QueueKey, change: impl FnOnce(&mut HostQueue) -> T) -> T {
        self.rerank(key, |ranked| change(&mut ranked.queue))
    }

    pub(super) fn wake(&mut self, slots: u32, now: Time) {
        (self.slots, self.now) = (slots as usize, now);
        while let Some(&(_, key)) = self.alarms.first().filter(|&&(at, _)| at <= now) {
            self.edit(key, |queue| queue.held.until.take_if(|until| *until <= now));
        }
    }

    pub(super) fn alarm(&self) -> Option<Time> {
        self.alarms.first().map(|&(at, _)| at)
    }

    pub(super) fn unfinished(&self) -> usize {
        self.load.requests
    }

    /// The slots, plus one request that waits at the gate to discover whether the plan allows more.
    /// That extra request is left out while a host is critical, since it would take that host's
    /// slot.
    pub(super) fn most_running(&self) -> usize {
        (self.slots + usize::from(self.critical().next().is_none())).max(1)
    }

    /// Whether the critical hosts leave one of this many free slots to this queue.
    pub(super) fn spares_a_slot(&self, key: QueueKey, free: usize) -> bool {
        self.critical().any(|critical| critical == key)
            || self.critical_need(free) == CriticalNeed::None
    }

    fn critical_need(&self, free: usize) -> CriticalNeed {
        let (mut kept, others) = (0, self.effort.per_try());
        for key in self.critical().take(self.slots.max(1)) {
            let queue = self.get(key);
            if queue.is_ready(self.now) {
                return CriticalNeed::Now(key);
            }
            let freed = others / self.slots.max(1) as f64;
            let (domain, effort) = (self.domain_of(queue), self.effort_of(queue));
            let running = domain.map_or(queue.running as usize, |domain| domain.running);
            if domain.is_none_or(|domain| domain.leader == key) {
                kept += queue.slots_to_keep(running, effort, others, freed, self.now);
            }
            if kept >= free {
                return CriticalNeed::Soon;
            }
        }
        CriticalNeed::None
    }

    /// The request that gets one of this many free slots, if any does.
    pub(super) fn pick(&mut self, free: usize) -> Option<Pick> {
        loop {
            let (key, is_in_turn) = match self.critical_need(free) {
                CriticalNeed::Now(key) => (key, false),
                CriticalNeed::Soon => return None,
                CriticalNeed::None => self.choose()?,
            };
            if self.book_domain_turn(key) {
                return self.pop(key, is_in_turn, false);
            }
        }
    }

    /// The host to serve if no critical one claims the slot, and whether it goes in turn.
    fn choose(&mut self) -> Option<(QueueKey, bool)> {
        while let Some(&(priority, .., key)) = self.unopened.last()
            && (self.by_work.len() < OPEN_HOSTS.max(self.slots)
                || self.by_work.last().is_some_and(|&(highest, ..)| priority > highest))
        {
            self.rerank(key, |ranked| ranked.is_open = true);
        }
        let is_in_turn = self.running_in_turn < self.slots.div_ceil(IN_TURN);
        let key = if is_in_turn { self.in_turn.first()?.3 } else { self.by_work.last()?.4 };
        Some((key, is_in_turn))
    }

    /// Books a turn for a ready queue under its domain's shared rate, and returns whether the turn
    /// is now. A queue that went early would keep a slot from other hosts while it waited at the
    /// gate.
    fn book_domain_turn(&mut self, key: QueueKey) -> bool {
        let HostLimits { domain: Some(domain), interval: Some(interval), .. } =
            self.get(key).limits
        else {
            return true;
        };
        let Domain { leader, booked, .. } = self.domains.entry(domain).or_default();
        let mut turn = self.all.get(leader).map_or(self.now, |leader| leader.queue.next_turn);
        let is_due = turn <= self.now + HEAD_START;
        if is_due {
            *leader = key;
        } else {
            turn = turn.max(*booked + interval);
            *booked = turn;
        }
        self.edit(key, |queue| queue.next_turn = turn);
        is_due
    }

    /// A request to probe the provider with. It is drawn from the healthiest hosts, so that a bad
    /// stretch of hosts does not prolong a park.
    pub(super) fn pick_a_probe(&mut self) -> Option<Pick> {
        let ready = self.by_work.iter().chain(&self.unopened).map(|&(.., key)| key);
        let draw = |key: QueueKey| xxh3_64_with_seed(&key.to_le_bytes(), self.served);
        let key = ready.max_by_key(|&key| (self.get(key).health, draw(key)))?;
        self.pop(key, false, true)
    }

    /// Starts a request that is not in its queue, such as one whose backoff is over.
    pub(super) fn start(&mut self, id: u64, key: QueueKey, now: Time) -> Pick {
        let is_a_probe = self.edit(key, |queue| queue.note_start(now));
        Pick { id, key, line: Line::New, role: Role::Ordinary, is_a_probe, is_in_turn: false }
    }

    pub(super) fn note_return(
        &mut self,
        pick: Pick,
        now: Time,
        change: impl FnOnce(&mut HostQueue),
    ) {
        self.now = now;
        self.running_in_turn -= usize::from(pick.is_in_turn);
        self.edit(pick.key, change);
    }

    pub(super) fn note_effort(&mut self, key: QueueKey, took: Duration, tries: usize, ended: bool) {
        self.effort.add(took, tries, ended);
        self.edit(key, |queue| queue.effort.add(took, tries, ended));
    }

    /// Takes every waiting request.
    pub(super) fn drain(&mut self) -> Vec<u64> {
        if self.unfinished() == 0 {
            return Vec::new();
        }
        let waiting = self.all.iter().filter(|(_, ranked)| ranked.queue.waiting() > 0);
        let keys: Vec<_> = waiting.map(|(&key, _)| key).collect();
        keys.into_iter().flat_map(|key| self.edit(key, HostQueue::drain)).collect()
    }

    /// The seconds that all the work would take with every slot busy.
    pub(super) fn time_for_all(&self) -> f64 {
        let untried = self.load.untried as f64 * self.effort.per_request();
        (self.load.micros as f64 / 1e6 + untried) / self.slots.max(1) as f64
    }

    pub(super) fn effort(&self) -> Effort {
        self.effort
    }

    pub(super) fn effort_of(&self, queue: &HostQueue) -> Effort {
        if queue.effort.is_known() { queue.effort } else { self.effort }
    }

    /// The least seconds that a queue's limits allow, counting all queues that share its domain's
    /// rate.
    pub(super) fn least_time(&self, queue: &HostQueue) -> Option<(f64, Cause)> {
        let paced = self.domain_of(queue).map_or(queue.unfinished(), |domain| domain.unfinished);
        queue.least_time(paced, self.effort_of(queue))
    }

    fn domain_of(&self, queue: &HostQueue) -> Option<&Domain> {
        self.domains.get(&queue.limits.domain?)
    }

    /// The critical hosts, the one that would end last first.
    fn critical(&self) -> impl Iterator<Item = QueueKey> {
        let for_all = micros(self.time_for_all());
        self.limited.iter().rev().take_while(move |&&(own, _)| own > for_all).map(|&(_, key)| key)
    }

    fn pop(&mut self, key: QueueKey, is_in_turn: bool, probes_the_provider: bool) -> Option<Pick> {
        self.served += 1;
        self.running_in_turn += usize::from(is_in_turn);
        let (served, now) = (self.served, self.now);
        self.rerank(key, |ranked| {
            ranked.last_served = served;
            let draw = xxh3_64(&served.to_le_bytes());
            let (id, line, role) = ranked.queue.pop(draw, probes_the_provider)?;
            Some(Pick { id, key, line, role, is_a_probe: ranked.queue.note_start(now), is_in_turn })
        })
    }

    fn rerank<T>(&mut self, key: QueueKey, change: impl FnOnce(&mut RankedQueue) -> T) -> T {
        let mut ranked = self.all.remove(&key).expect("only idle queues are forgotten");
        self.update_indexes(key, &ranked, false);
        let before = (ranked.queue.unfinished(), ranked.queue.running as usize);
        let result = change(&mut ranked);
        self.busy =
            self.busy + usize::from(ranked.queue.unfinished() > 0) - usize::from(before.0 > 0);
        if let Some(domain) = ranked.queue.limits.domain {
            let Domain { unfinished, running, .. } = self.domains.entry(domain).or_default();
            *unfinished = (*unfinished + ranked.queue.unfinished()).saturating_sub(before.0);
            *running = (*running + ranked.queue.running as usize).saturating_sub(before.1);
        }
        ranked.sort_keys = self.sort_keys_of(&ranked.queue);
        self.update_indexes(key, &ranked, true);
        self.all.insert(key, ranked);
        result
    }

    fn sort_keys_of(&self, queue: &HostQueue) -> SortKeys {
        let (effort, requests) = (self.effort_of(queue), queue.unfinished());
        let work = effort.per_request() * requests as f64;
        let least = self.least_time(queue).map(|(seconds, _)| seconds);
        let ends = (work / f64::from(queue.running + 1)).max(least.unwrap_or(0.0));
        let is_within_its_share = queue.has_answered_lately(self.now)
            || (queue.running as usize) < (self.slots / SMALL_SHARE).max(1);
        let load = match (queue.held.is_parked(), queue.effort.is_known()) {
            (true, _) => Load { requests, ..Load::default() },
            (false, true) => Load { requests, micros: micros(work), untried: 0 },
            (false, false) => Load { requests, micros: 0, untried: requests },
        };
        SortKeys {
            ready: queue
                .is_ready(self.now)
                .then(|| (queue.priority(), is_within_its_share, micros(ends), queue.running)),
            limited: least.filter(|_| queue.wants_to_send()).map(micros),
            alarm: queue.alarm(self.now),
            load,
        }
    }

    /// Adds a queue to the sorted sets and the load total, or removes it from them.
    fn update_indexes(&mut self, key: QueueKey, ranked: &RankedQueue, enters: bool) {
        fn set<T: Ord>(order: &mut BTreeSet<T>, entry: T, enters: bool) {
            let _ = if enters { order.insert(entry) } else { order.remove(&entry) };
        }
        let SortKeys { ready, limited, alarm, load } = ranked.sort_keys;
        if let Some((priority, is_within_its_share, ends, running)) = ready {
            let order = if ranked.is_open { &mut self.by_work } else { &mut self.unopened };
            set(
                order,
                (priority, is_within_its_share, ends, Reverse(ranked.last_served), key),
                enters,
            );
            if ranked.is_open {
                set(
                    &mut self.in_turn,
                    (Reverse(priority), running, ranked.last_served, key),
                    enters,
                );
            }
        }
        limited.inspect(|&least| set(&mut self.limited, (least, key), enters));
        alarm.inspect(|&at| set(&mut self.alarms, (at, key), enters));
        let Load { requests, micros, untried } = self.load;
        self.load = match enters {
            true => Load {
                requests: requests + load.requests,
                micros: micros + load.micros,
                untried: untried + load.untried,
            },
            false => Load {
                requests: requests - load.requests,
                micros: micros - load.micros,
                untried: untried - load.untried,
            },
        };
    }

    fn forget_the_idle(&mut self) {
        if self.all.len() >= FEW_QUEUES.max(2 * self.queues_kept) {
            self.all
                .retain(|_, ranked| ranked.queue.unfinished() > 0 || ranked.queue.closed.is_some());
            self.alarms.retain(|(_, key)| self.all.contains_key(key));
            self.queues_kept = self.all.len();
        }
    }
}

fn micros(seconds: f64) -> u64 {
    (seconds * 1e6) as u64
}
