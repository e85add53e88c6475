//! Keeps the slots full, host by host.
//!
//! A request goes round this loop: its lane's turn comes, the store claims it (`claims`), the gate
//! lets it through (`dispatch`), it flies, and its result goes to the store (`landing`). Each
//! decision on the way is the core's.

mod claims;
mod dispatch;
mod events;
mod landing;
mod lanes;
mod lookahead;

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use retrywise::internal::Ticket;
use retrywise::{Answer, Client};
use retrywise_core::{Bulk, Reason, Request, Turn, Verdict};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};

pub use self::events::{Event, Interrupt, Progress, Stopped, Waiting};
use self::lanes::{Lane, Lanes, Sleep, Stage};
use self::lookahead::Lookahead;
use crate::row::Defaults;
use crate::state::State;
use crate::store::{Loaded, Mark, Op, Tally, Writer};

const PROGRESS_EVERY: Duration = Duration::from_millis(200);
/// A shorter wait for another process's slot is only the two taking turns.
const WORTH_SAYING: Duration = Duration::from_secs(2);

/// A request that the scheduler has taken from the store.
struct Task {
    id: i64,
    lane: i64,
    stage: Stage,
    progress: retrywise_core::Progress,
    request: Request,
    ticket: Ticket,
    /// The request is the fallback of the one in the store.
    fell_back: bool,
}

/// A try that has ended, and that the gate has settled.
struct Landed {
    task: Box<Task>,
    verdict: Verdict,
    answer: Option<Answer>,
    decision: Result<Duration, Reason>,
}

/// Why nothing more is sent.
enum Closing {
    Stopped(Stopped),
    /// Patience with the provider has run out, so all that is left gets this mark.
    GaveUp(Mark),
}

impl Closing {
    /// A second cause may come while the last tries land. The weightier is the one to report.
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
    bulk: Bulk,
    defaults: &'a Defaults,
    on_event: &'a mut dyn FnMut(Event<'_>),
    tally: Tally,
    lanes: Lanes,
    lookahead: Lookahead,
    /// The most that any one try of the job can cost.
    dearest: u64,
    /// Ops for the store, sent together once per turn of the loop.
    ops: Vec<Op>,
    reclaiming: VecDeque<Box<Task>>,
    ready: VecDeque<Box<Task>>,
    flights: JoinSet<Landed>,
    backing_off: BTreeMap<(Instant, i64), Box<Task>>,
    /// When time alone may open the gate for the first ready request.
    gate_alarm: Option<Instant>,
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
        client: &'a Client,
        bulk: Bulk,
        defaults: &'a Defaults,
        pending_lanes: Vec<i64>,
        &Loaded { dearest, tally, .. }: &Loaded,
        on_event: &'a mut dyn FnMut(Event<'_>),
    ) -> Self {
        Self {
            client,
            bulk,
            defaults,
            on_event,
            tally,
            lanes: Lanes::new(pending_lanes),
            lookahead: Lookahead::new(Instant::now()),
            dearest,
            ops: Vec::new(),
            reclaiming: VecDeque::new(),
            ready: VecDeque::new(),
            flights: JoinSet::new(),
            backing_off: BTreeMap::new(),
            gate_alarm: None,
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
        let bytes_before = self.tally.bytes.saturating_sub(self.client.gate().bytes());
        let mut next_progress = Instant::now();
        loop {
            self.heed(*interrupt.borrow_and_update());
            let now = Instant::now();
            self.advance(now).await;
            if now >= next_progress {
                next_progress = now + PROGRESS_EVERY;
                self.show_progress(bytes_before, now);
            }
            if !writer.send(std::mem::take(&mut self.ops)) || self.is_over() {
                break;
            }
            let alarm = self.next_alarm().map_or(next_progress, |at| at.min(next_progress));
            tokio::select! {
                Some(flight) = self.flights.join_next() => self.land(flight),
                replies = writer.replies.recv() => match replies {
                    Some(replies) => replies.into_iter().for_each(|reply| self.take_reply(reply)),
                    None => break,
                },
                Ok(()) = interrupt.changed() => {}
                () = sleep_until(alarm) => {}
            }
            // Every answer that has come is heard before anything more is sent.
            while let Some(flight) = self.flights.try_join_next() {
                self.land(flight);
            }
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
    async fn advance(&mut self, now: Instant) {
        self.lanes.wake(now);
        self.sleep.take_if(|sleep| sleep.until <= now);
        let gate_is_open = self.dispatch(Turn::Contested).await;
        if gate_is_open && !self.lanes.have_work() && self.lanes.counts.of(&[Stage::Claiming]) == 0
        {
            // No other host wants the free slots.
            self.dispatch(Turn::Alone).await;
        }
        if self.closing.is_some() {
            let backing_off = std::mem::take(&mut self.backing_off).into_values();
            std::mem::take(&mut self.ready)
                .into_iter()
                .chain(backing_off)
                .for_each(|it| self.put_back(&it));
        } else {
            self.claim_retries(now);
            self.claim_ahead(now);
        }
    }

    fn ticket(&self, request: &Request, progress: retrywise_core::Progress) -> Ticket {
        let gate = self.client.gate();
        gate.enter(self.bulk.enrol(gate.rules().call(request), progress))
    }

    fn restage(&mut self, task: &mut Task, stage: Stage) {
        let from = std::mem::replace(&mut task.stage, stage);
        self.lanes.shift(task.lane, Some(from), Some(stage), |_| {});
    }

    fn back_off(&mut self, mut task: Box<Task>, wait: Duration) {
        self.restage(&mut task, Stage::BackingOff);
        self.backing_off.insert((after(wait), task.id), task);
    }

    /// Returns a request to the store, unsent.
    fn put_back(&mut self, task: &Task) {
        self.ops.push(Op::Unclaim(task.id, State::Pending));
        self.lanes.shift(task.lane, Some(task.stage), None, Lane::put_back);
    }

    fn heed(&mut self, interrupt: Interrupt) {
        if interrupt != Interrupt::None {
            self.stop(Stopped::Interrupted);
        }
        if interrupt == Interrupt::Leave {
            // Their requests stay claimed, and so end as they would after a crash.
            self.flights.abort_all();
        }
    }

    fn stop(&mut self, why: Stopped) {
        let closing = Closing::Stopped(why);
        if self.closing.as_ref().is_none_or(|earlier| closing.weight() > earlier.weight()) {
            self.closing = Some(closing);
        }
    }

    fn is_over(&self) -> bool {
        let at_rest = self.flights.is_empty() && self.lanes.counts.of(&[Stage::Claiming]) == 0;
        self.lanes.are_finished() || self.closing.is_some() && at_rest
    }

    fn next_alarm(&self) -> Option<Instant> {
        let retry = self
            .backing_off
            .keys()
            .next()
            .filter(|_| self.has_room_for_a_retry())
            .map(|&(at, _)| at);
        let sleep = self.sleep.map(|sleep| sleep.until);
        [retry, sleep, self.gate_alarm, self.lanes.next_alarm()].into_iter().flatten().min()
    }

    fn watch_the_fleet(&mut self) {
        let outage = self.client.gate().outage();
        if std::mem::replace(&mut self.fleet_is_away, outage.is_some()) != outage.is_some() {
            (self.on_event)(outage.as_deref().map_or(Event::FleetBack, Event::FleetAway));
        }
    }

    fn show_progress(&mut self, bytes_before: u64, now: Instant) {
        self.watch_the_fleet();
        let bytes = bytes_before + self.client.gate().bytes();
        if std::mem::replace(&mut self.tally.bytes, bytes) != bytes {
            self.ops.push(Op::Bytes(bytes));
        }
        let is_idle = self.lanes.counts.of(&[Stage::Flying, Stage::Ready, Stage::BackingOff]) == 0;
        let waiting = self.sleep.map(|sleep| sleep.waiting(None, 0, now));
        let waiting = waiting.or_else(|| self.lanes.waiting(now)).filter(|_| is_idle);
        let is_held_up = self.flights.is_empty() && !self.ready.is_empty();
        self.held_up_since = is_held_up.then(|| self.held_up_since.unwrap_or(now));
        let held_up = self.held_up_since.map(|since| now - since).filter(|&it| it >= WORTH_SAYING);
        let waiting = waiting.or(held_up.map(Waiting::for_a_slot));
        let progress = Progress { tally: &self.tally, in_flight: self.flights.len(), waiting };
        (self.on_event)(Event::Progress(progress));
    }
}

/// A wait that would overflow the clock is as good as one that is asked about again in a year.
fn after(wait: Duration) -> Instant {
    Instant::now() + wait.min(Duration::from_secs(365 * 24 * 3600))
}
