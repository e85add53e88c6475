//! The one scheduler of bulk work: which request goes next, which go again, and when the rest are
//! not sent at all.
//!
//! | File | Its rules |
//! |---|---|
//! | `hosts` | Which host is served next |
//! | `host_queue` | Whether one host may send now, and which of its requests |
//! | `held` | What the gate has said of a host or the provider |
//! | `returns` | What becomes of a request whose fetch comes back |
//! | `endings` | Passes, and the streaks that halt a run |
//! | `streaks` | Spot checks of a host that may have turned bad |
//! | `outlook` | The time left, and what the run waits for |
//! | `batch` | A scheduler together with its requests, for `fetch_many` |
//! | `crawl` | A scheduler whose requests are Scrapy's or Crawlee's |

mod batch;
mod crawl;
mod effort;
mod endings;
mod held;
mod host_queue;
mod hosts;
mod outlook;
mod returns;
mod streaks;

use std::collections::{BTreeSet, VecDeque};
use std::time::Duration;

use hashbrown::{HashMap, HashSet};

pub use self::batch::{Batch, Input, Task};
pub use self::crawl::{Crawl, CrawlTask};
pub use self::endings::{Ending, Halt, SetAside};
use self::endings::{Failures, Halts, Passes, Shutdown};
use self::held::Held;
pub use self::host_queue::{Priority, Rank};
use self::host_queue::{QueueKey, Role};
use self::hosts::{Hosts, Pick};
pub use self::outlook::{Outlook, Wait};
pub use self::returns::{Fate, News};
pub use self::streaks::Past;
use self::streaks::Streaks;
use crate::admission::Patience;
use crate::fetch::Fetch;
use crate::policy::Rules;
use crate::profile::HostKey;
use crate::types::{Cause, Hold, Reason, Time};

/// No new request is started while this many fetches wait out a backoff in their driver's memory.
const MOST_BACKING_OFF: usize = 10_000;

/// Decides the order of a run's requests. It holds only their ids, so the requests may be in
/// memory, in a store or in a crawler's queue. A driver:
///
/// 1. [`add`](Self::add)s requests, at any time;
/// 2. asks for the [`next`](Self::next), has its fetch [`prepare`](Self::prepare)d, and runs that
///    beside the others until it stops or [`leaves`](Self::leaves);
/// 3. has it [taken back](Self::take_back), and does as its [`Fate`] says;
/// 4. ends the requests that are [`set_aside`](Self::set_aside), and sleeps until a fetch comes
///    back or the [`alarm`](Self::alarm) is due.
#[derive(Debug)]
pub struct Scheduler {
    rules: Rules,
    passes: Passes,
    patience: Patience,
    hosts: Hosts,
    provider: Held,
    running: HashMap<u64, Started>,
    /// The requests that have ended a pass with no page.
    failures: HashMap<u64, Failures>,
    /// The requests whose fetches have begun. The driver must keep those fetches while they wait.
    under_way: HashSet<u64>,
    /// Requests that wait for their own backoff, or for their next pass.
    timers: BTreeSet<(Time, u64, QueueKey)>,
    backing_off: usize,
    /// Requests whose backoff is over. They have a time limit to keep, and so go first.
    retries: VecDeque<(u64, QueueKey)>,
    streaks: Streaks,
    /// The first hosts that have turned bad, for the outlook.
    turned: Vec<String>,
    halts: Halts,
    /// Set once the run sends nothing more. It says how every remaining request ends.
    stopped: Option<Shutdown>,
    set_aside: VecDeque<SetAside>,
}

/// A request that its driver is running.
#[derive(Clone, Copy, Debug)]
struct Started {
    pick: Pick,
    since: Time,
    past: Past,
    /// How many tries the fetch had made when it was started.
    tries: usize,
    probes_the_provider: bool,
}

impl Scheduler {
    /// How long a run waits for a parked or paused host, unless told otherwise.
    pub const PATIENCE: Duration = Patience::DEFAULT;

    /// A scheduler for a run that starts now. The default is 6 passes, or 1 if retries are off.
    pub fn new(rules: &Rules, passes: Option<u32>, patience: Option<Duration>, now: Time) -> Self {
        Self {
            rules: rules.clone(),
            passes: Passes::new(rules, passes),
            patience: Patience::new(patience.unwrap_or(Self::PATIENCE), now),
            hosts: Hosts::default(),
            provider: Held::default(),
            running: HashMap::new(),
            failures: HashMap::new(),
            under_way: HashSet::new(),
            timers: BTreeSet::new(),
            backing_off: 0,
            retries: VecDeque::new(),
            streaks: Streaks::new(rules.overall().limits.hosts as usize),
            turned: Vec::new(),
            halts: Halts::default(),
            stopped: None,
            set_aside: VecDeque::new(),
        }
    }

    /// A scheduler for this one fetch, which is already running under the id 0.
    pub fn of_one(rules: &Rules, fetch: &mut Fetch, now: Time) -> Self {
        let mut scheduler = Self::new(rules, None, None, now);
        scheduler.add(0, fetch.request().host(), fetch.terms().tier, Priority::New);
        scheduler
            .next(1, now)
            .into_iter()
            .for_each(|id| scheduler.prepare(id, fetch, Past::Nothing));
        scheduler
    }

    /// Whether the driver should hand a running fetch back at this wait. A fetch keeps running only
    /// while it waits for a slot, or for a turn that is near.
    pub fn leaves(hold: &Hold) -> bool {
        hold.given_up || hold.cause == Cause::Share || !hold.stays_in_queue()
    }

    /// Notes that a host gave a good page in an earlier run.
    pub fn gave_a_page(&mut self, host: &str) {
        self.streaks.gave_a_page(HostKey::of(host));
    }

    /// Adds a request for this host and price tier, under a unique id.
    pub fn add(&mut self, id: u64, host: &str, tier: u8, priority: Priority) {
        let key = self.hosts.queue_for(host, tier, &self.rules);
        self.hosts.edit(key, |queue| queue.push(id, priority));
        self.drain_if_closed(key);
    }

    /// The request to run now, if any. `slots` is the accounts'
    /// [`Usage::slots`](crate::admission::Usage).
    pub fn next(&mut self, slots: u32, now: Time) -> Option<u64> {
        self.wake(slots, now);
        let free = self.free_slots();
        if free == 0 || self.stopped.is_some() {
            return None;
        }
        let has_to_wait = |key| self.takes_new_requests() && !self.hosts.spares_a_slot(key, free);
        let is_due = self.retries.front().is_some_and(|&(_, key)| !has_to_wait(key));
        let pick = match is_due.then(|| self.retries.pop_front()).flatten() {
            Some((id, key)) => {
                self.hosts.edit(key, |queue| queue.resting -= 1);
                self.hosts.start(id, key, now)
            }
            None if !self.takes_new_requests() => return None,
            None if self.provider.is_parked() => self.hosts.pick_a_probe()?,
            None => self.hosts.pick(free)?,
        };
        let probes_the_provider = self.provider.note_start();
        let turn = Started { pick, since: now, past: Past::Nothing, tries: 0, probes_the_provider };
        self.running.insert(pick.id, turn);
        Some(pick.id)
    }

    /// Sets the run's options on the fetch of the request that [`next`](Self::next) returned. The
    /// fetch then has no queue timeout.
    pub fn prepare(&mut self, id: u64, fetch: &mut Fetch, past: Past) {
        let is_at_the_cap = self.is_at_the_cap();
        let Some(turn) = self.running.get_mut(&id) else { return };
        (turn.past, turn.tries) = (past, fetch.tries().count());
        if self.under_way.contains(&id) {
            return;
        }
        let (host, role) = (fetch.call().host(), turn.pick.role);
        let repeats = self.failures.get(&id).is_some_and(|failures| failures.reached);
        let forces_climb = role == Role::SpotCheck && self.streaks.spot_check_climbs(host)
            || past == Past::Resent && self.streaks.count_resend(host);
        fetch.change_calls(|call| {
            let options = &mut call.options;
            (options.patience, options.repeats) = (Some(self.patience), repeats);
            (options.requeues, options.keeps_late) = (true, true);
            (options.is_a_spot_check, options.forces_climb) =
                (role == Role::SpotCheck, forces_climb);
            options.is_offline = is_at_the_cap;
            if role == Role::Sample {
                call.make_a_sample();
            }
        });
    }

    /// The wait with which to hand a running fetch back unsent, if the run or its host has stopped
    /// since the fetch was started. A driver may ask this before each try.
    pub fn recall(&self, id: u64) -> Option<Hold> {
        let Pick { key, role, .. } = self.running.get(&id)?.pick;
        let is_in_order = role == Role::Ordinary && !self.under_way.contains(&id);
        let queue = self.hosts.get(key);
        let is_recalled = self.stopped.is_some()
            || self.is_at_the_cap()
            || queue.closed.is_some()
            || queue.is_suspect && is_in_order;
        is_recalled.then(|| Hold::host_tested(Duration::ZERO, Duration::ZERO))
    }

    /// Takes a group of requests that end with nothing more sent. Call this until it returns None.
    pub fn set_aside(&mut self) -> Option<SetAside> {
        // Wait for the running requests, which may bring a more important reason to stop.
        if let Some(closure) = self.stopped.clone().filter(|_| self.running.is_empty()) {
            let mut ids = self.take_resting(|_| true);
            ids.extend(self.hosts.drain());
            ids.sort_unstable();
            self.end_unsent(ids, closure);
        }
        self.set_aside.pop_front()
    }

    /// When [`next`](Self::next) may have a request, even if no fetch has come back by then.
    pub fn alarm(&self) -> Option<Time> {
        let own = self.timers.first().map(|&(at, ..)| at);
        let alarms = [own, self.hosts.alarm(), self.provider.until];
        alarms.into_iter().flatten().min().filter(|_| self.unfinished() > 0)
    }

    /// Stops starting requests. The waiting requests stay pending.
    pub fn stop(&mut self) {
        self.stopped = Some(Shutdown::new(Reason::Skipped, Ending::Pending));
    }

    /// Whether the run has stopped starting requests. At the spend cap, a run with a cache goes on.
    pub fn has_stopped(&self) -> bool {
        self.stopped.is_some()
    }

    /// Why the run must send nothing more, once there is a reason.
    pub fn halt(&self) -> Option<Halt> {
        self.halts.reason
    }

    /// How many requests have been added and have not ended.
    pub fn unfinished(&self) -> usize {
        self.hosts.unfinished()
    }

    /// How many hosts have unfinished requests, counting each price tier separately.
    pub fn busy_hosts(&self) -> usize {
        self.hosts.busy
    }

    /// How many requests the driver is running.
    pub fn running(&self) -> usize {
        self.running.len()
    }

    /// Whether a new request would find a slot, unless its own host holds it back.
    pub fn has_room(&self) -> bool {
        match self.stopped {
            Some(_) => self.running.is_empty(),
            None => self.free_slots() > 0,
        }
    }

    /// Whether a page of this host that has gone missing is really gone. It may not be if the
    /// host's answers, or the whole run's, have turned bad.
    pub fn vouches_for(&self, host: &str) -> bool {
        let is_cut_short = self.stopped.is_some() || self.halt().is_some();
        self.halt() != Some(Halt::BadPages)
            && self.streaks.vouches_for(HostKey::of(host), is_cut_short)
    }

    fn free_slots(&self) -> usize {
        self.hosts.most_running().saturating_sub(self.running.len())
    }

    fn takes_new_requests(&self) -> bool {
        self.provider.lets_one_go() && self.backing_off < MOST_BACKING_OFF
    }

    /// At the cap a run with a cache goes on, since the pages there are free.
    fn is_at_the_cap(&self) -> bool {
        self.halt() == Some(Halt::SpendCap)
    }

    /// Ends the waits that are over, without starting a request as [`next`](Self::next) would.
    pub fn wake(&mut self, slots: u32, now: Time) {
        self.provider.until.take_if(|until| *until <= now);
        self.hosts.wake(slots, now);
        while let Some(&(_, id, key)) = self.timers.first().filter(|&&(at, ..)| at <= now) {
            self.timers.pop_first();
            if self.under_way.contains(&id) {
                self.backing_off -= 1;
                self.retries.push_back((id, key));
            } else {
                self.hosts.edit(key, |queue| queue.come_due(id));
            }
        }
    }

    fn drain_if_closed(&mut self, key: QueueKey) {
        let queue = self.hosts.get(key);
        let Some(closure) = queue.closed.as_deref().cloned() else { return };
        let mut ids = if queue.resting > 0 { self.take_resting(|own| own == key) } else { vec![] };
        ids.extend(self.hosts.edit(key, |queue| queue.drain()));
        self.end_unsent(ids, closure);
    }

    /// Removes and returns the resting requests of the chosen queues, including retries that are
    /// due.
    fn take_resting(&mut self, is_taken: impl Fn(QueueKey) -> bool) -> Vec<u64> {
        let timers = self.timers.iter().map(|&(_, id, key)| (id, key));
        let mut taken: Vec<_> = timers.filter(|&(_, key)| is_taken(key)).collect();
        self.timers.retain(|&(.., key)| !is_taken(key));
        self.backing_off -= taken.iter().filter(|(id, _)| self.under_way.contains(id)).count();
        taken.extend(self.retries.iter().filter(|&&(_, key)| is_taken(key)));
        self.retries.retain(|&(_, key)| !is_taken(key));
        taken.iter().for_each(|&(_, key)| self.hosts.edit(key, |queue| queue.resting -= 1));
        taken.into_iter().map(|(id, _)| id).collect()
    }

    fn end_unsent(&mut self, ids: Vec<u64>, Shutdown { reason, ending, code }: Shutdown) {
        for id in &ids {
            self.failures.remove(id);
            self.under_way.remove(id);
        }
        self.set_aside.extend((!ids.is_empty()).then_some(SetAside { ids, ending, reason, code }));
    }
}
