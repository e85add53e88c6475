//! A schedule's waiting requests: one queue for each host and tier, and whose turn it is.

use std::collections::{BTreeSet, VecDeque};
use std::time::Duration;

use hashbrown::{HashMap, HashSet};
use xxhash_rust::xxh3::xxh3_64;

use super::{Batch, Schedule};
use crate::profile::HostKey;
use crate::types::{Cause, Fix, Hold, Reason, Time};

/// The slots that a host holds may be another caller's, whose tries we do not hear of.
const SHARE_POLL: Duration = Duration::from_millis(250);
/// With this many queues, the idle ones are forgotten.
const MOST_QUEUES: usize = 2 * Schedule::MOST_HELD;

/// A host, and the price tier whose breaker its requests are under.
pub(super) type QueueKey = (HostKey, u8);

/// What a request goes as.
#[derive(Clone, Copy, Debug)]
pub(super) enum Role {
    Ordinary,
    /// A probe of a host whose patience has run out.
    Sample,
    SpotCheck,
}

/// What the gate has said of a host or of the provider, so that not every request need ask it.
#[derive(Debug, Default)]
pub(super) struct Held {
    pub(super) until: Option<Time>,
    pub(super) is_parked: bool,
    /// The gate is testing the host, and learns most from a URL drawn at random.
    is_tested: bool,
    /// The requests that are out to test the park.
    probes: HashSet<u64>,
}

impl Held {
    pub(super) fn hold(&mut self, hold: &Hold, now: Time) {
        let wait = hold.time_away();
        self.until = Some(now + if hold.stays_in_queue() { wait.min(SHARE_POLL) } else { wait });
        self.is_parked |= hold.cause.is_park();
        self.is_tested = hold.cause == Cause::HostTested;
    }

    /// A park is tested by one request at a time.
    pub(super) fn lets_one_go(&self) -> bool {
        self.until.is_none() && (!self.is_parked || self.probes.is_empty())
    }

    pub(super) fn went(&mut self, id: u64) {
        self.probes.extend(self.is_parked.then_some(id));
    }

    /// `fix` is that of the request's try, if it made one. That may have changed the gate's mind.
    pub(super) fn came_back(&mut self, id: u64, fix: Option<Fix>, failed_probe: bool) {
        self.probes.remove(&id);
        if fix.is_some() {
            (self.until, self.is_parked) = (None, self.is_parked && failed_probe);
            self.is_tested &= fix != Some(Fix::Success);
        }
    }
}

/// What a queue's last try showed, the least promising first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Health {
    Failing,
    #[default]
    Untried,
    Answering,
}

#[derive(Debug, Default)]
pub(super) struct HostQueue {
    /// Requests in their first pass. They go before, and are better probes than,
    first: VecDeque<u64>,
    /// those that have failed already.
    later: VecDeque<u64>,
    pub(super) held: Held,
    /// Its requests go one at a time, as spot checks.
    pub(super) is_suspect: bool,
    running: usize,
    last_served: u64,
    health: Health,
    closed: Option<Reason>,
    /// In its present park: the probes that failed, and the requests that were given up on.
    failed_probes: u64,
    given_up: u64,
    /// How many more go as probes, together, before any is given up on.
    samples: u64,
}

/// The queue with the least under way goes first, and among those the longest unserved.
type Rank = (usize, u64, QueueKey);

impl HostQueue {
    pub(super) fn waiting(&mut self, has_failed: bool) -> &mut VecDeque<u64> {
        if has_failed { &mut self.later } else { &mut self.first }
    }

    fn len(&self) -> usize {
        self.first.len() + self.later.len()
    }

    fn drain(&mut self) -> impl Iterator<Item = u64> {
        self.first.drain(..).chain(self.later.drain(..))
    }

    pub(super) fn went(&mut self, id: u64) {
        self.running += 1;
        self.held.went(id);
    }

    pub(super) fn came_back(&mut self, id: u64, fix: Option<Fix>, failed_probe: bool) {
        self.running -= 1;
        self.held.came_back(id, fix, failed_probe);
        let Some(fix) = fix else { return };
        self.health = if fix == Fix::Transient { Health::Failing } else { Health::Answering };
        if failed_probe {
            self.failed_probes += 1;
        } else {
            (self.failed_probes, self.given_up, self.samples) = (0, 0, 0);
        }
    }

    /// Whether samples are due before a request is given up on with this hold.
    pub(super) fn sample(&mut self, hold: &Hold) -> bool {
        self.held.is_parked = true;
        // Samples that are out may yet end the park.
        if self.samples > 0 || !self.held.probes.is_empty() {
            return true;
        }
        let unsent = self.given_up + self.len() as u64 + 1;
        self.samples = Batch::samples(hold, unsent, self.failed_probes);
        self.given_up += u64::from(self.samples == 0);
        self.samples > 0
    }

    /// Returns the requests that were waiting.
    pub(super) fn close(&mut self, reason: Reason) -> Vec<u64> {
        self.closed = Some(reason);
        self.drain().collect()
    }

    fn rank(&self, key: QueueKey) -> Option<Rank> {
        let may_go = self.held.lets_one_go() || self.samples > 0 && self.held.until.is_none();
        let awaits_a_spot_check = self.is_suspect && self.running > 0;
        (may_go && !awaits_a_spot_check && self.len() > 0).then_some((
            self.running,
            self.last_served,
            key,
        ))
    }
}

#[derive(Debug, Default)]
pub(super) struct HostQueues {
    all: HashMap<QueueKey, HostQueue>,
    ready: BTreeSet<Rank>,
    alarms: BTreeSet<(Time, QueueKey)>,
    served: u64,
}

impl HostQueues {
    /// Changes a queue, and its place among the others to match.
    pub(super) fn edit<T>(&mut self, key: QueueKey, change: impl FnOnce(&mut HostQueue) -> T) -> T {
        if self.all.len() >= MOST_QUEUES {
            self.all.retain(|_, queue| queue.running > 0 || queue.len() > 0);
            self.alarms.retain(|(_, key)| self.all.contains_key(key));
        }
        let queue = self.all.entry(key).or_default();
        queue.rank(key).map(|rank| self.ready.remove(&rank));
        queue.held.until.map(|at| self.alarms.remove(&(at, key)));
        let result = change(queue);
        self.ready.extend(queue.rank(key));
        self.alarms.extend(queue.held.until.map(|at| (at, key)));
        result
    }

    /// The request whose turn it is, and what it goes as.
    ///
    /// A probe is drawn from anywhere in its queue, and the provider's from the healthiest hosts,
    /// so that a bad stretch of URLs or of hosts does not prolong a park.
    pub(super) fn pop(&mut self, probes_provider: bool) -> Option<(u64, Role)> {
        let turn = self.served + 1;
        let draw = |among: usize| xxh3_64(&turn.to_le_bytes()) as usize % among.max(1);
        let mut keys = self.ready.iter().map(|&(.., key)| key);
        let key = if probes_provider {
            let best = keys.clone().map(|key| self.all[&key].health).max()?;
            let mut healthiest = keys.filter(|key| self.all[key].health == best);
            healthiest.nth(draw(healthiest.clone().count()))?
        } else {
            keys.next()?
        };
        self.served = turn;
        self.edit(key, |queue| {
            let Held { is_parked, is_tested, .. } = queue.held;
            let is_drawn = probes_provider || is_parked || is_tested || queue.is_suspect;
            let role = match queue.samples {
                1.. => Role::Sample,
                0 if queue.is_suspect => Role::SpotCheck,
                0 => Role::Ordinary,
            };
            (queue.last_served, queue.samples) = (turn, queue.samples.saturating_sub(1));
            let waiting = queue.waiting(queue.first.is_empty());
            let at = if is_drawn { draw(waiting.len()) } else { 0 };
            Some((waiting.swap_remove_front(at)?, role))
        })
    }

    /// What this queue's requests end with, if it sends nothing more.
    pub(super) fn closed(&self, key: QueueKey) -> Option<Reason> {
        self.all.get(&key)?.closed
    }

    pub(super) fn wake(&mut self, now: Time) {
        while let Some(&(_, key)) = self.alarms.first().filter(|&&(at, _)| at <= now) {
            self.edit(key, |queue| queue.held.until = None);
        }
    }

    pub(super) fn next_alarm(&self) -> Option<Time> {
        self.alarms.first().map(|&(at, _)| at)
    }

    /// Takes every waiting request.
    pub(super) fn drain(&mut self) -> Vec<u64> {
        self.ready.clear();
        self.all.values_mut().flat_map(HostQueue::drain).collect()
    }
}
