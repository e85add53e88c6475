//! A bulk run that keeps its requests in memory: what `fetch_many` drives, in every language.

use std::collections::{BTreeSet, VecDeque};
use std::time::Duration;

use hashbrown::{HashMap, HashSet};

use super::host_queues::{Held, HostQueues, QueueKey, Role};
use super::{Batch, Ending, Halt, HostStanding, Past, Progress};
use crate::fetch::Fetch;
use crate::policy::Rules;
use crate::types::{Cause, Charge, Fix, Hold, Identity, Reason, Signal, Time};

/// At least this many distinct requests are remembered, and at most twice as many.
const REMEMBERED: usize = 400_000;
/// The wait after a full plan's refusal, unless an answer comes first. Not every policy pauses.
const FULL_PLAN_WAIT: Duration = Duration::from_secs(1);

/// What a schedule tells its driver to do. It is exhaustive on purpose: a driver cannot skip one.
#[derive(Debug)]
#[must_use]
pub enum Task {
    /// Take a request from the input, and [`add`](Schedule::add) it.
    Read,
    /// Run this fetch beside the others, until it stops or [`leaves`](Schedule::leaves). Then give
    /// it to [`take_back`](Schedule::take_back).
    Run(u64, Box<Fetch>),
    /// Give the caller this request's result. The fetch has the tries of all its passes.
    Report(u64, Box<Fetch>),
    /// Wait for a fetch or for the input, this long at most. With none of the three, all is done.
    Wait(Option<Duration>),
}

/// Decides which request goes next, which go again, and when the rest are not sent at all.
///
/// Each request that is added is reported once. The input is read only while a slot is free and no
/// request in hand can take it, and nothing is started while many results wait for the caller.
#[derive(Debug)]
pub struct Schedule {
    batch: Batch,
    entries: HashMap<u64, Entry>,
    last_id: u64,
    /// The newer and the older half of the requests seen.
    seen: [HashSet<Identity>; 2],
    queues: HostQueues,
    provider: Held,
    /// Requests that wait for their own backoff or their next pass.
    timers: BTreeSet<(Time, u64)>,
    /// Requests whose backoff is over. They have a time limit to keep, and so go first.
    retries: VecDeque<u64>,
    running: usize,
    ended: VecDeque<(u64, Box<Fetch>)>,
    /// What every further request ends with.
    stopped: Option<Reason>,
}

#[derive(Debug)]
struct Entry {
    /// As it was added. Each pass starts from a copy.
    new: Fetch,
    /// That of its present pass, unless the driver has it.
    fetch: Option<Box<Fetch>>,
    progress: Progress,
    /// Whether an earlier fetch of it has ended, if only as a probe.
    has_failed: bool,
    queue: QueueKey,
    /// How many tries it had made when the driver took it.
    tries: usize,
}

impl Schedule {
    /// The most requests that it holds at once.
    pub const MOST_HELD: usize = 10_000;

    /// For a run that starts now, with a [`Batch`]'s passes and patience.
    pub fn new(rules: &Rules, passes: Option<u32>, patience: Option<Duration>, now: Time) -> Self {
        let batch = Batch::new(rules, passes, patience.unwrap_or(Batch::PATIENCE), now);
        let (entries, last_id, seen, queues, provider) = Default::default();
        let (timers, retries, running, ended, stopped) = Default::default();
        Self {
            batch,
            entries,
            last_id,
            seen,
            queues,
            provider,
            timers,
            retries,
            running,
            ended,
            stopped,
        }
    }

    /// Whether a running fetch comes back at this wait. It stays only for a slot, or a near turn.
    pub fn leaves(hold: &Hold) -> bool {
        hold.given_up || hold.cause == Cause::Share || !hold.stays_in_queue()
    }

    /// Takes in a fetch that has not been run. Returns the id that its tasks will have.
    pub fn add(&mut self, new: Fetch) -> u64 {
        self.last_id += 1;
        let (id, progress) = (self.last_id, Progress::default());
        let fetch = self.batch.enrol(new.clone(), progress).into();
        if self.is_a_duplicate(new.identity()) {
            self.end(id, fetch, Reason::Duplicate);
        } else {
            let queue = (new.call().host(), new.call().terms().tier);
            self.entries.insert(
                id,
                Entry { new, fetch: Some(fetch), progress, has_failed: false, queue, tries: 0 },
            );
            self.enqueue(id);
        }
        id
    }

    /// Says what to do now. `slots` is the accounts' [`Usage::slots`](crate::admission::Usage), and
    /// `may_read` is false once the input has ended, and while a read is under way.
    pub fn next(&mut self, slots: u32, may_read: bool, now: Time) -> Task {
        self.wake(now);
        // The one more stands at the gate, which is how a plan is found to allow more.
        let most = slots as usize + 1;
        if self.running < most && self.running + self.ended.len() < 2 * most {
            if let Some((id, fetch)) = self.start() {
                return Task::Run(id, fetch);
            }
            if may_read && self.entries.len() < Self::MOST_HELD {
                return Task::Read;
            }
        }
        if let Some((id, fetch)) = self.ended.pop_front() {
            return Task::Report(id, fetch);
        }
        let own = self.timers.first().map(|&(at, _)| at);
        let alarm =
            [own, self.queues.next_alarm(), self.provider.until].into_iter().flatten().min();
        Task::Wait(alarm.filter(|_| !self.entries.is_empty()).map(|at| at.since(now)))
    }

    /// Takes back a fetch that has stopped, or has left at this wait.
    pub fn take_back(&mut self, id: u64, fetch: Box<Fetch>, hold: Option<Hold>, now: Time) {
        let Some(entry) = self.entries.get(&id) else { return };
        let (queue, tried) = (entry.queue, fetch.tries().skip(entry.tries).last());
        let fix = tried.map(|last| last.verdict.fix);
        let failed_probe = fetch.has_probed() && fix.is_some_and(|fix| fix != Fix::Success);
        self.running -= 1;
        self.provider.came_back(id, fix, failed_probe);
        self.queues.edit(queue, |queue| queue.came_back(id, fix, failed_probe));
        match hold {
            Some(hold) if hold.given_up => self.give_up(id, fetch, &hold),
            Some(hold) => self.sit_out(id, fetch, &hold, now),
            None => self.conclude(id, fetch, now),
        }
    }

    fn is_a_duplicate(&mut self, identity: Identity) -> bool {
        let [newer, older] = &mut self.seen;
        if newer.len() >= REMEMBERED {
            *older = std::mem::take(newer);
        }
        !newer.insert(identity) || older.contains(&identity)
    }

    fn wake(&mut self, now: Time) {
        self.provider.until.take_if(|until| *until <= now);
        self.queues.wake(now);
        while let Some(&(_, id)) = self.timers.first().filter(|&&(at, _)| at <= now) {
            self.timers.pop_first();
            self.enqueue(id);
        }
    }

    fn start(&mut self) -> Option<(u64, Box<Fetch>)> {
        let (id, role) = match self.retries.pop_front() {
            Some(id) => (id, Role::Ordinary),
            None if self.provider.lets_one_go() => self.queues.pop(self.provider.is_parked)?,
            None => return None,
        };
        let entry = self.entries.get_mut(&id)?;
        let mut fetch = entry.fetch.take()?;
        match role {
            Role::Ordinary => {}
            Role::Sample => *fetch = fetch.into_sample(),
            Role::SpotCheck => *fetch = self.batch.spot_check(*fetch),
        }
        entry.tries = fetch.tries().count();
        self.running += 1;
        self.provider.went(id);
        self.queues.edit(entry.queue, |queue| queue.went(id));
        Some((id, fetch))
    }

    /// Has a request wait for its turn, unless it is not to be sent.
    fn enqueue(&mut self, id: u64) {
        let Some(entry) = self.entries.get(&id) else { return };
        // A climb counts as a retry, since its host's other requests may be waiting for it.
        let is_a_retry = entry.fetch.as_ref().is_some_and(|fetch| fetch.began().is_some());
        match self.stopped.or(self.queues.closed(entry.queue)) {
            Some(reason) => self.set_aside(id, reason),
            None if is_a_retry => self.retries.push_back(id),
            None => {
                self.queues.edit(entry.queue, |queue| queue.waiting(entry.has_failed).push_back(id))
            }
        }
    }

    /// Keeps a fetch that is to be run again: from this time, or else as its host's next.
    fn keep(&mut self, id: u64, fetch: Box<Fetch>, until: Option<Time>) {
        let Some(entry) = self.entries.get_mut(&id) else { return };
        entry.fetch = Some(fetch);
        match (self.stopped.or(self.queues.closed(entry.queue)), until) {
            (Some(reason), _) => self.set_aside(id, reason),
            (None, Some(until)) => drop(self.timers.insert((until, id))),
            (None, None) => self
                .queues
                .edit(entry.queue, |queue| queue.waiting(entry.has_failed).push_front(id)),
        }
    }

    fn sit_out(&mut self, id: u64, fetch: Box<Fetch>, hold: &Hold, now: Time) {
        if hold.cause.is_about_the_host() {
            self.queues.edit(self.entries[&id].queue, |queue| queue.held.hold(hold, now));
        } else if hold.cause != Cause::Backoff {
            self.provider.hold(hold, now);
        }
        let is_a_retry = !fetch.call().tries().is_empty();
        let has_a_timer = hold.cause == Cause::Backoff || is_a_retry && !hold.cause.is_queued();
        self.keep(id, fetch, has_a_timer.then(|| now.deadline(hold.wait)));
    }

    /// Patience has run out. A parked host's requests are first sampled, as it may be only a bad
    /// stretch of URLs that has kept it parked.
    fn give_up(&mut self, id: u64, fetch: Box<Fetch>, hold: &Hold) {
        let may_be_a_sample = hold.cause == Cause::HostParked && fetch.call().tries().is_empty();
        if may_be_a_sample && self.queues.edit(self.entries[&id].queue, |it| it.sample(hold)) {
            return self.keep(id, fetch, None);
        }
        self.end(id, fetch, hold.cause.reason());
        if !hold.cause.is_about_the_host() {
            self.stop(hold.cause.reason());
        }
    }

    fn conclude(&mut self, id: u64, fetch: Box<Fetch>, now: Time) {
        let Entry { progress, queue, .. } = self.entries[&id];
        // One that its driver left unfinished is not sent again, and no pass can fill a cache.
        let reason = fetch.call().reason().filter(|&reason| reason != Reason::Offline);
        let ending = reason.map(|reason| self.batch.ending(&fetch, reason, progress));
        if let Some(Ending::Again(next)) = ending {
            let last = fetch.call().tries().last();
            if last.is_some_and(|last| last.verdict.signal == Signal::Concurrency) {
                self.provider.until = self.provider.until.max(Some(now + FULL_PLAN_WAIT));
            }
            let wait =
                Batch::pass_wait(next.passes, next.passes, self.batch.streaks.gives_pages(queue.0));
            let until = (next.passes > progress.passes).then(|| now + wait);
            let again = self.next_pass(id, &fetch, next);
            return self.keep(id, again, until);
        }
        let standing = self.batch.standing_after(&fetch, Past::Nothing);
        self.queues.edit(queue, |queue| queue.is_suspect = standing == HostStanding::Suspect);
        self.entries.remove(&id);
        self.ended.push_back((id, fetch));
        match (self.batch.halt(), ending) {
            (Some(Halt::Account), _) => self.stop(Reason::Account),
            (Some(Halt::SpendCap), _) => self.stop(Reason::SpendCap),
            (Some(_), _) => self.stop(Reason::Skipped),
            (None, Some(Ending::HostPending)) => self.close(queue, Reason::Account),
            (None, Some(Ending::DomainRejected)) => self.close(queue, Reason::Skipped),
            (None, _) if standing == HostStanding::Turned => self.close(queue, Reason::Skipped),
            (None, _) => {}
        }
    }

    /// The fetch that follows this one. It takes no route that has been paid for.
    fn next_pass(&mut self, id: u64, last: &Fetch, progress: Progress) -> Box<Fetch> {
        let paid = || last.tries().filter(|each| each.verdict.charge != Charge::No);
        let again = self.batch.enrol(self.entries[&id].new.clone(), progress);
        self.entries
            .entry(id)
            .and_modify(|entry| (entry.progress, entry.has_failed) = (progress, true));
        let bad_page = paid().map(|each| &each.verdict).rfind(|verdict| verdict.is_bad_page());
        let again = again.resumed(|route| paid().any(|each| each.route == route), None);
        again.after_a_bad_page(bad_page).after(last).into()
    }

    /// Sends nothing more to one host. Its requests that have timers end when those are due.
    fn close(&mut self, queue: QueueKey, reason: Reason) {
        let waiting = self.queues.edit(queue, |queue| queue.close(reason));
        waiting.into_iter().for_each(|id| self.set_aside(id, reason));
    }

    fn stop(&mut self, reason: Reason) {
        if self.stopped.is_some() {
            return;
        }
        self.stopped = Some(reason);
        let mut waiting = self.queues.drain();
        waiting.extend(std::mem::take(&mut self.timers).into_iter().map(|(_, id)| id));
        waiting.extend(self.retries.drain(..));
        waiting.sort_unstable();
        waiting.into_iter().for_each(|id| self.set_aside(id, reason));
    }

    fn set_aside(&mut self, id: u64, reason: Reason) {
        if let Some(fetch) = self.entries.get_mut(&id).and_then(|entry| entry.fetch.take()) {
            self.end(id, fetch, reason);
        }
    }

    fn end(&mut self, id: u64, mut fetch: Box<Fetch>, reason: Reason) {
        fetch.end(reason);
        self.entries.remove(&id);
        self.ended.push_back((id, fetch));
    }
}
