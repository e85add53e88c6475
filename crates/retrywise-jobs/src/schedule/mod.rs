//! Keeps the slots full, host by host.
//!
//! A request goes round this loop: its host's turn comes (`host_queues`), the store claims it
//! (`claims`), and the executor runs it (`task`). It comes back to sit out a wait (`waits`), or for
//! its result to be stored (`completion`). Each decision on the way is the core's.

mod claims;
mod completion;
mod events;
mod host_queues;
mod lookahead;
mod task;
mod waits;

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use futures_util::future::LocalBoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use retrywise::Client;
use retrywise::internal::Sharing;
use retrywise_core::Batch;
use retrywise_input::Defaults;
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, sleep_until};

pub use self::events::{Event, Interrupt, Progress, Stopped, Waiting};
use self::host_queues::{HostQueue, HostQueues, Sleep, Stage};
use self::lookahead::Lookahead;
pub(crate) use self::task::Outlet;
use self::task::{Notice, Returned, Task};
use crate::state::State;
use crate::store::{Bound, Loaded, Mark, Op, Tally, Writer};

const PROGRESS_EVERY: Duration = Duration::from_millis(200);
/// A shorter wait for another process's slot is only the two taking turns.
const WORTH_SAYING: Duration = Duration::from_secs(2);

/// Why nothing more is sent.
enum Closing {
    Stopped(Stopped),
    /// Patience with the provider has run out, so all that is left gets this mark.
    GaveUp(Mark),
}

impl Closing {
    /// A second cause may come while the last tries end. The weightier is the one to report.
    fn weight(&self) -> u8 {
        match self {
            Self::GaveUp(_) => 0,
            Self::Stopped(Stopped::Disk(_)) => 3,
            Self::Stopped(Stopped::Interrupted) => 2,
            Self::Stopped(_) => 1,
        }
    }
}

pub(crate) struct Scheduler<'a> {
    client: &'a Client,
    outlet: Outlet<'a>,
    batch: Batch,
    defaults: &'a Defaults,
    fall_back: bool,
    on_event: &'a mut dyn FnMut(Event<'_>),
    tally: Tally,
    queues: HostQueues,
    lookahead: Lookahead,
    /// The most that any one try of the job can cost.
    dearest: Bound,
    /// How many claims the disk has room for.
    most_claims: usize,
    /// Ops for the store, sent together once per turn of the loop.
    ops: Vec<Op>,
    reclaiming: VecDeque<Box<Task>>,
    /// The tasks in the executor. They run on the scheduler's own task, so that it hears of an
    /// answer that stops the run before the freed slot is used.
    running: FuturesUnordered<LocalBoxFuture<'a, Returned>>,
    notices: (mpsc::UnboundedSender<Notice>, mpsc::UnboundedReceiver<Notice>),
    backing_off: BTreeMap<(Instant, i64), Box<Task>>,
    /// Since when requests have been ready, with none of this run's own in flight.
    held_up_since: Option<Instant>,
    /// The provider is parked or paused.
    sleep: Option<Sleep>,
    provider_parked: bool,
    fleet_is_away: bool,
    closing: Option<Closing>,
    /// What to report if nothing else stops the run.
    closed_host: Option<Stopped>,
}

impl<'a> Scheduler<'a> {
    pub(crate) fn new(
        outlet @ Outlet { client, .. }: Outlet<'a>,
        batch: Batch,
        defaults: &'a Defaults,
        fall_back: bool,
        pending_queues: Vec<i64>,
        &Loaded { estimate, tally, .. }: &Loaded,
        on_event: &'a mut dyn FnMut(Event<'_>),
    ) -> Self {
        // With only an earlier run's prices, the cost would stand still.
        let cost = tally.cost.filter(|_| client.executor().rules().has_prices());
        Self {
            client,
            outlet,
            batch,
            defaults,
            fall_back,
            on_event,
            tally: Tally { cost, ..tally },
            queues: HostQueues::new(pending_queues),
            lookahead: Lookahead::new(Instant::now()),
            dearest: estimate.dearest,
            most_claims: 0,
            ops: Vec::new(),
            reclaiming: VecDeque::new(),
            running: FuturesUnordered::new(),
            notices: mpsc::unbounded_channel(),
            backing_off: BTreeMap::new(),
            held_up_since: None,
            sleep: None,
            provider_parked: false,
            fleet_is_away: false,
            closing: None,
            closed_host: None,
        }
    }

    pub(crate) async fn run(
        mut self,
        writer: &mut Writer,
        mut interrupt: watch::Receiver<Interrupt>,
    ) -> Option<Stopped> {
        let bytes_before = self.tally.bytes.saturating_sub(self.client.executor().bytes());
        let mut next_progress = Instant::now();
        loop {
            self.heed(*interrupt.borrow_and_update());
            let now = Instant::now();
            self.most_claims = writer.most_claims();
            self.advance(now);
            if now >= next_progress {
                next_progress = now + PROGRESS_EVERY;
                self.show_progress(bytes_before, now);
            }
            if !writer.send(std::mem::take(&mut self.ops)) || self.is_over() {
                break;
            }
            let alarm = self.next_alarm().map_or(next_progress, |at| at.min(next_progress));
            tokio::select! {
                Some(returned) = self.running.next() => self.take_back(returned),
                Some(notice) = self.notices.1.recv() => self.note(notice),
                replies = writer.replies.recv() => match replies {
                    Some(replies) => replies.into_iter().for_each(|reply| self.take_reply(reply)),
                    None => break,
                },
                Ok(()) = interrupt.changed() => {}
                () = sleep_until(alarm) => {}
            }
            self.catch_up();
        }
        self.show_progress(bytes_before, Instant::now());
        let stopped = self.closing.and_then(|closing| match closing {
            Closing::Stopped(stopped) => Some(stopped),
            Closing::GaveUp(mark) => {
                self.ops.push(Op::SetAside(None, mark));
                None
            }
        });
        writer.send(self.ops);
        stopped.or(self.closed_host)
    }

    /// Does all that can be done without waiting.
    fn advance(&mut self, now: Instant) {
        self.queues.wake(now);
        self.sleep.take_if(|sleep| sleep.until <= now);
        if self.closing.is_some() {
            std::mem::take(&mut self.backing_off).values().for_each(|task| self.put_back(task));
        } else {
            self.claim_retries(now);
            self.claim_ahead(now);
        }
        let is_claiming = self.queues.counts.of(&[Stage::Claiming]) > 0;
        self.client.executor().set_backlog(is_claiming || self.queues.have_work());
    }

    /// Hands a claimed task to the executor.
    fn start(&mut self, task: Box<Task>) {
        let cancellation = match task.ticket.fetch().tries().next() {
            Some(_) => self.queues.cancellation(task.queue),
            None => self.queues.recall(task.queue),
        };
        self.running
            .push(task.run(self.outlet, cancellation, self.notices.0.clone()).boxed_local());
    }

    /// Lets the tasks in the executor do what they can, and hears of all that they have done.
    fn catch_up(&mut self) {
        while let Some(Some(returned)) = self.running.next().now_or_never() {
            self.take_back(returned);
        }
        self.read_notices();
    }

    fn read_notices(&mut self) {
        while let Ok(notice) = self.notices.1.try_recv() {
            self.note(notice);
        }
    }

    fn note(&mut self, notice: Notice) {
        match notice {
            Notice::Moved { queue, from, to } => {
                self.queues.shift(queue, Some(from), Some(to), |queue| queue.moved(from, to));
                if to != Stage::Crowded {
                    self.lookahead.try_started();
                    self.held_up_since = None;
                }
            }
            Notice::Failed(error) => self.stop(Stopped::Disk(error)),
            Notice::Late { queue } => {
                (self.on_event)(Event::Late(self.queues.get(queue).map_or("", |it| &it.host)));
            }
        }
    }

    fn restage(&mut self, task: &mut Task, stage: Stage) {
        let from = std::mem::replace(&mut task.stage, stage);
        self.queues.shift(task.queue, Some(from), Some(stage), |_| {});
    }

    fn back_off(&mut self, mut task: Box<Task>, wait: Duration) {
        self.restage(&mut task, Stage::BackingOff);
        self.backing_off.insert((after(wait), task.id), task);
    }

    /// Returns a request to the store, unsent.
    fn put_back(&mut self, task: &Task) {
        self.unclaim(task.id, task.queue, task.stage);
    }

    fn unclaim(&mut self, id: i64, queue: i64, stage: Stage) {
        self.ops.push(Op::Unclaim(id, State::Pending));
        self.queues.shift(queue, Some(stage), None, HostQueue::put_back);
    }

    fn heed(&mut self, interrupt: Interrupt) {
        if interrupt != Interrupt::None {
            self.stop(Stopped::Interrupted);
        }
        if interrupt == Interrupt::Leave {
            // Their requests stay claimed, and so end as they would after a crash.
            self.catch_up();
            self.running.clear();
        }
    }

    fn stop(&mut self, why: Stopped) {
        self.close(Closing::Stopped(why));
    }

    fn close(&mut self, closing: Closing) {
        if self.closing.as_ref().is_none_or(|earlier| closing.weight() > earlier.weight()) {
            self.closing = Some(closing);
        }
        self.queues.cancel_all();
    }

    fn is_over(&self) -> bool {
        let at_rest = self.running.is_empty() && self.queues.counts.of(&[Stage::Claiming]) == 0;
        self.queues.are_finished() || self.closing.is_some() && at_rest
    }

    fn next_alarm(&self) -> Option<Instant> {
        let retry = self
            .backing_off
            .keys()
            .next()
            .filter(|_| self.has_room_for_a_retry())
            .map(|&(at, _)| at);
        let sleep = self.sleep.map(|sleep| sleep.until);
        [retry, sleep, self.queues.next_alarm()].into_iter().flatten().min()
    }

    fn watch_the_fleet(&mut self) {
        let outage = match self.client.executor().sharing() {
            Sharing::CutOff(cause) => Some(cause),
            Sharing::Alone | Sharing::Shared => None,
        };
        if std::mem::replace(&mut self.fleet_is_away, outage.is_some()) != outage.is_some() {
            (self.on_event)(outage.as_deref().map_or(Event::FleetBack, Event::FleetAway));
        }
    }

    fn show_progress(&mut self, bytes_before: u64, now: Instant) {
        self.watch_the_fleet();
        let bytes = bytes_before + self.client.executor().bytes();
        if std::mem::replace(&mut self.tally.bytes, bytes) != bytes {
            self.ops.push(Op::Bytes(bytes));
        }
        let is_idle =
            self.queues.counts.of(&[Stage::InFlight, Stage::Ready, Stage::BackingOff]) == 0;
        let waiting = self.sleep.map(|sleep| sleep.waiting(None, 0, now));
        let waiting = waiting.or_else(|| self.queues.waiting(now)).filter(|_| is_idle);
        let waiting = waiting.filter(|it| !it.cause.is_pace() || it.next >= WORTH_SAYING);
        let in_flight = self.queues.counts.of(&[Stage::InFlight, Stage::Probing]);
        let is_held_up = in_flight == 0 && !self.running.is_empty();
        self.held_up_since = is_held_up.then(|| self.held_up_since.unwrap_or(now));
        let held_up = self.held_up_since.map(|since| now - since).filter(|&it| it >= WORTH_SAYING);
        let waiting = waiting.or(held_up.map(Waiting::for_a_slot));
        let progress = Progress { tally: &self.tally, in_flight, waiting };
        (self.on_event)(Event::Progress(progress));
    }
}

/// A wait that would overflow the clock is as good as one that is asked about again in a year.
fn after(wait: Duration) -> Instant {
    Instant::now() + wait.min(Duration::from_secs(365 * 24 * 3600))
}
