//! One queue for each host and tier, and whose turn it is. The requests themselves stay in the
//! store; a queue holds only counts, and is dropped when its last request has ended.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::time::Duration;

use retrywise_core::{Batch, Cause, Fix};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::events::Waiting;
use crate::store::{Claim, Claimed, Mark};

/// Queues are opened in the input's order, while fewer than this many have work,
const WORKING_QUEUES: usize = 256;
/// or while all of those have something under way; but never more than this many.
const MOST_OPEN: usize = 100_000;

/// Where a request is while the scheduler has it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Stage {
    /// Its intent is on the way to the disk.
    Claiming,
    /// It waits for the gate.
    Ready,
    /// It waits for the gate, and its host holds its share of the slots, or is paced.
    Crowded,
    InFlight,
    /// It is in flight as a probe.
    Probing,
    BackingOff,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Counts([u32; 6]);

impl Counts {
    pub(super) fn of(&self, stages: &[Stage]) -> usize {
        stages.iter().map(|&stage| self.0[stage as usize] as usize).sum()
    }

    /// A park is tested by one request at a time.
    pub(super) fn has_a_probe_under_way(&self) -> bool {
        self.of(&[Stage::Claiming, Stage::Ready, Stage::Probing]) > 0
    }

    fn shift(&mut self, from: Option<Stage>, to: Option<Stage>) {
        from.inspect(|&stage| self.0[stage as usize] -= 1);
        to.inspect(|&stage| self.0[stage as usize] += 1);
    }
}

/// A wait of a queue's, or of the whole run's.
#[derive(Clone, Copy)]
pub(super) struct Sleep {
    pub(super) cause: Cause,
    pub(super) until: Instant,
    /// How long the trouble will have lasted by then.
    pub(super) lasted: Duration,
}

impl Sleep {
    pub(super) fn waiting(
        self,
        host: Option<&str>,
        other_hosts: usize,
        now: Instant,
    ) -> Waiting<'_> {
        let next = self.until.saturating_duration_since(now);
        Waiting {
            host,
            other_hosts,
            cause: self.cause,
            lasted: self.lasted.saturating_sub(next),
            next,
        }
    }
}

/// What a queue's last try showed, the least promising first.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Health {
    Failing,
    #[default]
    Untried,
    Answering,
}

#[derive(Default)]
pub(super) struct HostQueue {
    /// Known from its first request.
    pub(super) host: Box<str>,
    pub(super) is_parked: bool,
    pub(super) is_given_up: bool,
    /// Its requests go one at a time, as spot checks.
    is_suspect: bool,
    /// The gate is testing its host, and learns most from a URL drawn at random.
    is_tested: bool,
    /// The probes of its present park.
    pub(super) probes: u64,
    /// Set when patience runs out: how many more go as probes before the rest is set aside.
    pub(super) samples: Option<u64>,
    /// It sends nothing more in this run, and its requests stay pending.
    pub(super) is_closed: bool,
    health: Health,
    /// The provider has refused the whole domain, like this.
    pub(super) refused: Option<Box<Mark>>,
    /// Whether a call of this pass has ended, and if so whether any brought a page.
    gained: Option<bool>,
    gives_pages: bool,
    counts: Counts,
    pass: u32,
    barren_passes: u32,
    /// Set once the store has nothing for this pass: the next for which it has something.
    drained: Option<Option<u32>>,
    /// Changes whenever a request is put back in the store.
    version: u32,
    sleep: Option<Sleep>,
    /// Under a rate, claims beyond this many would only be put back.
    most_staged: Option<usize>,
    last_served: u64,
    /// Calls back those of its requests that wait in the executor.
    cancellation: CancellationToken,
    /// The same, for only those that have made no try.
    recall: CancellationToken,
}

/// The queue with the least under way goes first, and among those the longest unserved.
type Rank = (usize, u64, i64);

impl HostQueue {
    fn rank(&self, id: i64) -> Option<Rank> {
        let under_way =
            self.counts.of(&[Stage::Claiming, Stage::Ready, Stage::InFlight, Stage::Probing]);
        let has_work = self.sleep.is_none()
            && !(self.is_suspect && under_way > 0)
            && !self.is_closed
            && self.drained.is_none()
            && self.counts.of(&[Stage::Crowded]) == 0
            && self
                .most_staged
                .is_none_or(|most| self.counts.of(&[Stage::Claiming, Stage::Ready]) < most)
            && (self.has_samples() || !(self.is_parked && self.counts.has_a_probe_under_way()));
        has_work.then_some((under_way, self.last_served, id))
    }

    pub(super) fn is_suspect(&self) -> bool {
        self.is_suspect
    }

    /// When a host comes under suspicion, the requests that were next in order are called back.
    pub(super) fn set_suspect(&mut self, is_suspect: bool) {
        if !std::mem::replace(&mut self.is_suspect, is_suspect) && is_suspect {
            std::mem::replace(&mut self.recall, self.cancellation.child_token()).cancel();
        }
    }

    fn has_samples(&self) -> bool {
        self.samples.is_some_and(|left| left > 0)
    }

    /// Notes that one of its requests has moved on.
    pub(super) fn moved(&mut self, from: Stage, to: Stage) {
        if (from, to) == (Stage::Ready, Stage::InFlight) {
            // It did not have to wait for its turn, so the rate may allow more.
            self.most_staged = self.most_staged.map(|most| most + 1);
        }
        match to {
            Stage::InFlight => (self.is_parked, self.probes, self.samples) = (false, 0, None),
            Stage::Probing => self.probes += 1,
            _ => {}
        }
    }

    pub(super) fn call_ended(&mut self, with_a_page: bool) {
        self.gained = self.gained.max(Some(with_a_page));
        self.gives_pages |= with_a_page;
        self.is_tested &= !with_a_page;
    }

    pub(super) fn put_back(&mut self) {
        (self.version, self.drained) = (self.version.wrapping_add(1), None);
    }

    pub(super) fn sleep(&mut self, sleep: Sleep) {
        (self.sleep, self.is_tested) = (Some(sleep), sleep.cause == Cause::HostTested);
        if sleep.cause.is_pace() {
            self.most_staged = Some(1);
        }
    }

    /// Moves on to the next pass if this one is over. Returns false if there is none.
    fn advance(&mut self) -> bool {
        let is_at_rest = self.counts.0 == [0; 6];
        if self.is_closed {
            return !is_at_rest;
        }
        let Some(Some(next_pass)) = self.drained else {
            return self.drained.is_none() || !is_at_rest;
        };
        // Its last calls matter only if they may yet keep it from being barren.
        if !is_at_rest && self.gained != Some(true) {
            return true;
        }
        self.barren_passes =
            if self.gained.take() == Some(false) { self.barren_passes + 1 } else { 0 };
        (self.pass, self.drained) = (next_pass, None);
        let wait = Batch::pass_wait(next_pass, self.barren_passes, self.gives_pages);
        // A park has its own timetable.
        if !wait.is_zero() && !self.is_parked {
            self.sleep(Sleep { cause: Cause::Backoff, until: Instant::now() + wait, lasted: wait });
        }
        true
    }
}

pub(super) struct HostQueues {
    unopened: VecDeque<i64>,
    open: HashMap<i64, Box<HostQueue>>,
    working: BTreeSet<Rank>,
    alarms: BTreeSet<(Instant, i64)>,
    /// Over all queues.
    pub(super) counts: Counts,
    served: u64,
    cancellation: CancellationToken,
}

impl HostQueues {
    pub(super) fn new(pending: Vec<i64>) -> Self {
        let (open, working, alarms, counts, cancellation) = Default::default();
        Self { unopened: pending.into(), open, working, alarms, counts, served: 0, cancellation }
    }

    pub(super) fn are_finished(&self) -> bool {
        self.open.is_empty() && self.unopened.is_empty()
    }

    /// Whether any queue could give a request now.
    pub(super) fn have_work(&self) -> bool {
        !self.working.is_empty() || self.can_open()
    }

    /// Takes the next turn.
    pub(super) fn claim(&mut self, probes_provider: bool) -> Option<Claim> {
        while self.can_open() && (self.working.len() < WORKING_QUEUES || self.none_is_idle()) {
            self.open_at(0);
        }
        let id = if probes_provider { self.most_promising()? } else { self.working.first()?.2 };
        self.served += 1;
        let served = self.served;
        self.shift(id, None, Some(Stage::Claiming), |queue| {
            queue.last_served = served;
            let is_sample = queue.has_samples();
            queue.samples = queue.samples.map(|left| left.saturating_sub(1));
            Claim {
                queue: id,
                pass: queue.pass,
                is_drawn: probes_provider || queue.is_parked || queue.is_tested || queue.is_suspect,
                is_a_spot_check: queue.is_suspect,
                is_sample,
                version: queue.version,
            }
        })
    }

    /// Takes in the store's answer to a claim.
    pub(super) fn claimed(&mut self, claimed: &Claimed) {
        let Claimed { claim, row, next_pass } = claimed;
        self.shift(
            claim.queue,
            Some(Stage::Claiming),
            row.as_ref().map(|_| Stage::Ready),
            |queue| {
                if queue.version == claim.version && next_pass.is_none_or(|next| next > queue.pass)
                {
                    queue.drained = Some(*next_pass);
                }
            },
        );
    }

    /// Moves one of a queue's requests between stages, and changes the queue as it does.
    pub(super) fn shift<T>(
        &mut self,
        id: i64,
        from: Option<Stage>,
        to: Option<Stage>,
        change: impl FnOnce(&mut HostQueue) -> T,
    ) -> Option<T> {
        let queue = self.open.get_mut(&id)?;
        queue.rank(id).map(|rank| self.working.remove(&rank));
        queue.sleep.map(|sleep| self.alarms.remove(&(sleep.until, id)));
        self.counts.shift(from, to);
        queue.counts.shift(from, to);
        let result = change(queue);
        if queue.advance() {
            self.working.extend(queue.rank(id));
            self.alarms.extend(queue.sleep.map(|sleep| (sleep.until, id)));
        } else {
            self.open.remove(&id);
        }
        Some(result)
    }

    /// Notes how a queue's try ended. That has no bearing on its rank.
    pub(super) fn tried(&mut self, id: i64, fix: Fix) {
        if let Some(queue) = self.open.get_mut(&id) {
            queue.health = if fix == Fix::Transient { Health::Failing } else { Health::Answering };
        }
    }

    pub(super) fn get(&self, id: i64) -> Option<&HostQueue> {
        self.open.get(&id).map(Box::as_ref)
    }

    /// Once this is cancelled, the queue sends nothing more.
    pub(super) fn cancellation(&self, id: i64) -> CancellationToken {
        self.get(id).map_or(&self.cancellation, |queue| &queue.cancellation).clone()
    }

    /// The same for a request that has made no try, which suspicion of its host calls back too.
    pub(super) fn recall(&self, id: i64) -> CancellationToken {
        self.get(id).map_or(&self.cancellation, |queue| &queue.recall).clone()
    }

    pub(super) fn cancel_all(&self) {
        self.cancellation.cancel();
    }

    pub(super) fn wake(&mut self, now: Instant) {
        while let Some(&(_, id)) = self.alarms.first().filter(|&&(at, _)| at <= now) {
            self.shift(id, None, None, |queue| queue.sleep = None);
        }
    }

    pub(super) fn next_alarm(&self) -> Option<Instant> {
        self.alarms.first().map(|&(at, _)| at)
    }

    pub(super) fn waiting(&self, now: Instant) -> Option<Waiting<'_>> {
        let queue = self.get(self.alarms.first()?.1)?;
        Some(queue.sleep?.waiting(Some(&queue.host), self.alarms.len() - 1, now))
    }

    fn open_at(&mut self, place: usize) -> Option<i64> {
        let id = self.unopened.remove(place)?;
        let cancellation = self.cancellation.child_token();
        let recall = cancellation.child_token();
        self.open.insert(id, Box::new(HostQueue { cancellation, recall, ..HostQueue::default() }));
        self.working.insert((0, 0, id));
        Some(id)
    }

    /// A queue drawn at random from the healthiest, so that dead hosts do not prolong a park. The
    /// unopened count too, or a bad stretch of hosts would cost all that follow it.
    fn most_promising(&mut self) -> Option<i64> {
        let queues = self.working.iter().filter_map(|&(.., id)| Some((self.get(id)?.health, id)));
        let best = queues.max_by_key(|&(health, _)| (health, rand::random::<u32>()));
        match best {
            Some((Health::Answering, id)) => Some(id),
            _ if self.can_open() => self.open_at(rand::random_range(0..self.unopened.len())),
            _ => best.map(|(_, id)| id),
        }
    }

    fn can_open(&self) -> bool {
        !self.unopened.is_empty() && self.open.len() < MOST_OPEN
    }

    fn none_is_idle(&self) -> bool {
        self.working.first().is_none_or(|&(under_way, ..)| under_way > 0)
    }
}
