//! A scheduler for a crawling framework's requests. The framework has its own order, retry counts
//! and limits, and it starts and ends some requests without asking the scheduler.

use std::collections::VecDeque;
use std::time::Duration;

use hashbrown::HashMap;

use super::{Batch, Fate, Halt, Input, News, Past, Priority, QueueKey, Rank, Scheduler, Started};
use crate::fetch::Fetch;
use crate::policy::Rules;
use crate::types::{Hold, Reason, Time};

/// What a crawl tells its driver to do. It is exhaustive on purpose: a driver cannot skip one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub enum CrawlTask {
    /// Take a request from the framework's queue, and [`add`](Crawl::add) it.
    Read,
    /// Give the framework this request. When it arrives, have its fetch
    /// [`prepare`](Crawl::prepare)d, run and [taken back](Crawl::take_back). If it never does,
    /// [`forget`](Crawl::forget) it.
    Run(u64),
    /// Wait for a fetch or for a new request, this long at most.
    Wait(Option<Duration>),
}

/// A [`Scheduler`] for Scrapy or Crawlee.
///
/// A request gets one fetch and no later pass, so that the framework's retry count holds. That
/// fetch outlasts a park or a spent budget. A request that is set aside is run once more, with a
/// fetch that is over already, since only then can the framework hear of its failure.
#[derive(Debug)]
pub struct Crawl {
    scheduler: Scheduler,
    /// The reason with which each set-aside request must end.
    refused: HashMap<u64, Reason>,
    /// The set-aside requests that have not yet been run to report their failure.
    to_refuse: VecDeque<u64>,
    runs_since_a_read: u32,
}

impl Crawl {
    /// The framework's queue is read past requests that must wait, until this many are held.
    pub const MOST_HELD: usize = Batch::MOST_HELD;

    /// For a crawl that starts now.
    pub fn new(rules: &Rules, patience: Option<Duration>, now: Time) -> Self {
        Self {
            scheduler: Scheduler::new(rules, Some(1), patience, now),
            refused: HashMap::new(),
            to_refuse: VecDeque::new(),
            runs_since_a_read: 0,
        }
    }

    /// Adds a request under a unique id. `fetch` is used only for its host and price tier, and is
    /// None for a request that the policy will not send. `host_slots` is the framework's own limit
    /// per host.
    pub fn add(&mut self, id: u64, fetch: Option<&Fetch>, rank: Rank, host_slots: Option<u32>) {
        let key = self.queue_of(fetch);
        self.scheduler.hosts.edit(key, |queue| {
            queue.drivers_slots = fetch.and(host_slots);
            queue.push(id, Priority::Ranked(rank));
        });
        self.scheduler.drain_if_closed(key);
    }

    /// Holds back a fetch's host until this time, to finish a wait from before the crawl was
    /// resumed.
    pub fn hold_host(&mut self, fetch: &Fetch, until: Time) {
        let key = self.queue_of(Some(fetch));
        self.scheduler
            .hosts
            .edit(key, |queue| queue.held.until = queue.held.until.max(Some(until)));
    }

    /// Registers a request that the framework runs on its own initiative, such as a robots.txt.
    pub fn start(&mut self, id: u64, fetch: &Fetch, now: Time) {
        let key = self.queue_of(Some(fetch));
        let Scheduler { hosts, running, .. } = &mut self.scheduler;
        if let Some(closure) = &hosts.get(key).closed {
            self.refused.insert(id, closure.reason);
            return;
        }
        let (pick, past) = (hosts.start(id, key, now), Past::Nothing);
        running
            .insert(id, Started { pick, since: now, past, tries: 0, probes_the_provider: false });
    }

    /// Says what to do now, with this many slots. After a [`halt`](Self::halt) nothing is run, and
    /// the requests are the framework's to keep.
    pub fn next(&mut self, slots: u32, input: Input, now: Time) -> CrawlTask {
        if self.halt().is_some() {
            return CrawlTask::Wait(None);
        }
        self.scheduler.wake(slots, now);
        while let Some(unsent) = self.scheduler.set_aside() {
            self.refused.extend(unsent.ids.iter().map(|&id| (id, unsent.reason)));
            self.to_refuse.extend(unsent.ids);
        }
        let may_read = input != Input::Closed && self.has_room();
        let reads_first = match input {
            Input::Listed => self.reads_ahead(),
            // Alternate between held requests and the framework's queue, which may have gained a
            // request of higher priority.
            Input::Lazy | Input::Closed => may_read && self.runs_since_a_read >= 2,
        };
        if !reads_first
            && let Some(id) = self.scheduler.next(slots, now).or_else(|| self.to_refuse.pop_front())
        {
            self.runs_since_a_read = self.runs_since_a_read.saturating_add(1);
            return CrawlTask::Run(id);
        }
        if reads_first || may_read {
            self.runs_since_a_read = 0;
            return CrawlTask::Read;
        }
        CrawlTask::Wait(self.scheduler.alarm().map(|at| at.since(now)))
    }

    /// Whether to read more from a queue that allows reading ahead, even with no slot free.
    pub fn reads_ahead(&self) -> bool {
        self.held() < Batch::READ_AHEAD
    }

    /// Whether another request could go now, unless its own host holds it back.
    pub fn has_room(&self) -> bool {
        let is_open = self.scheduler.takes_new_requests() && self.halt().is_none();
        is_open && self.scheduler.has_room() && self.held() < Self::MOST_HELD
    }

    /// Whether this request will end with nothing more sent.
    pub fn is_refused(&self, id: u64) -> bool {
        self.refused.contains_key(&id)
    }

    /// As [`Scheduler::prepare`], but ends the fetch if the request was set aside.
    pub fn prepare(&mut self, id: u64, fetch: &mut Fetch) {
        if let Some(reason) = self.refused.remove(&id) {
            return fetch.end(reason);
        }
        self.scheduler.prepare(id, fetch, Past::Nothing);
        fetch.change_calls(|call| {
            (call.options.requeues, call.options.keeps_late) = (false, false);
            call.set_patience(self.scheduler.patience);
        });
    }

    /// As [`Scheduler::take_back`].
    pub fn take_back(
        &mut self,
        id: u64,
        fetch: &mut Fetch,
        hold: Option<Hold>,
        now: Time,
    ) -> (Fate, Option<News>) {
        self.scheduler.take_back(id, fetch, hold, now)
    }

    /// Forgets a running request that will not come back: the framework has dropped it, say, or
    /// has answered it from a cache of its own.
    pub fn forget(&mut self, id: u64, now: Time) {
        self.refused.remove(&id);
        let Scheduler { hosts, provider, running, under_way, .. } = &mut self.scheduler;
        let Some(Started { pick, probes_the_provider, .. }) = running.remove(&id) else { return };
        under_way.remove(&id);
        provider.note_return(probes_the_provider, None, false);
        hosts.note_return(pick, now, |queue| {
            queue.note_return(pick, None, false, queue.limits, now)
        });
    }

    /// Why the crawl must stop, once there is a reason.
    pub fn halt(&self) -> Option<Halt> {
        self.scheduler.halt()
    }

    fn held(&self) -> usize {
        self.scheduler.unfinished() + self.refused.len()
    }

    fn queue_of(&mut self, fetch: Option<&Fetch>) -> QueueKey {
        let (host, tier) =
            fetch.map_or(("", 0), |fetch| (fetch.request().host(), fetch.terms().tier));
        self.scheduler.hosts.queue_for(host, tier, &self.scheduler.rules)
    }
}
