//! Tells a run's listener, and `status`, how the run stands.

use std::time::{Duration, Instant};

use retrywise::Client;
use retrywise::internal::Sharing;
use retrywise_core::{Cause, Outlook, Try, Wait};

use super::{Listener, Run};
use crate::events::{Event, Progress};
use crate::state::State;
use crate::store::{self, Change, Rereading, Tally};

const PROGRESS_EVERY: Duration = Duration::from_millis(250);
/// The shortest wait for another process's slot that is reported. Shorter waits are normal sharing.
const WORTH_SAYING: Duration = Duration::from_secs(2);

pub(super) struct Reporter {
    pub(super) listener: Option<Listener>,
    tally: Tally,
    pages: u64,
    pub(super) set_aside: u64,
    outlook: Outlook,
    next: Instant,
    /// When a try of this run's own last ended or was in flight.
    last_busy: Instant,
    store_is_away: bool,
    /// How many of the client's bytes are already on the bill, or came before this run.
    bytes_counted: u64,
    /// The id and the byte count of the row of `tries` that holds the bytes which belong to no try.
    unowned: Option<(i64, u64)>,
}

impl Reporter {
    pub(super) fn new(tally: Tally, client: &Client) -> Self {
        // If this run has no prices, show no cost, since the earlier runs' figure would never move.
        let cost = tally.cost.filter(|_| client.executor().rules().has_prices());
        Self {
            listener: None,
            tally: Tally { cost, ..tally },
            pages: 0,
            set_aside: 0,
            outlook: Outlook::default(),
            next: Instant::now(),
            last_busy: Instant::now(),
            store_is_away: false,
            bytes_counted: client.executor().bytes(),
            unowned: None,
        }
    }

    pub(super) fn time_to_next(&self) -> Duration {
        self.next.saturating_duration_since(Instant::now())
    }

    pub(super) fn tell(&mut self, event: Event<'_>) {
        if let Some(listener) = &mut self.listener {
            listener(event);
        }
    }

    pub(super) fn tell_of_rereading(&mut self, rereading: Rereading) {
        self.last_busy = Instant::now();
        self.tell(Event::Rereading(rereading));
    }

    pub(super) fn add_to_the_bill(&mut self, Try { verdict, money, .. }: &Try) {
        let tally = &mut self.tally;
        tally.cost = tally.cost.map(|cost| cost + money.unwrap_or_default());
        tally.tries += 1;
        tally.credits = tally.credits.saturating_add(verdict.cost.credits);
        tally.credits_uncertain += verdict.cost.credits_uncertain;
        tally.bytes += verdict.cost.bytes;
        self.bytes_counted += verdict.cost.bytes;
        self.last_busy = Instant::now();
    }

    pub(super) fn add_an_ending(&mut self, state: State, had_a_page: bool) {
        if state != State::Done {
            return self.set_aside += 1;
        }
        self.pages += 1;
        *if had_a_page { &mut self.tally.refreshes } else { &mut self.tally.done } += 1;
    }
}

impl Run {
    pub(super) fn report_progress(&mut self) {
        if !self.reporter.time_to_next().is_zero() {
            return;
        }
        self.reporter.next = Instant::now() + PROGRESS_EVERY;
        if self.sending.runtime.is_none() || self.is_idle() {
            self.reporter.last_busy = Instant::now();
            return;
        }
        self.watch_the_fleet();
        let outlook = self.look_ahead();
        if self.reporter.outlook != outlook {
            self.reporter.outlook = outlook;
            self.save_progress();
        }
        self.tell_of_progress();
    }

    pub(super) fn report_the_end(&mut self) {
        if self.intake.awaits_sitemaps() && self.intake.loaded.sitemaps > 0 {
            self.reporter.tell(Event::Loaded(&self.intake.loaded));
        }
        self.reporter.outlook = self.look_ahead();
        self.reporter.outlook.end();
        self.save_progress();
        self.tell_of_progress();
    }

    /// Queues the learned routes, the outlook and the bytes that belong to no try. This always
    /// changes the store, so a durable commit after it makes all earlier commits durable too.
    pub(super) fn save_progress(&mut self) {
        for (host, learned_route) in self.findings.learned_routes.drain() {
            self.writer.push(Change::LearnedRoute(host, learned_route));
        }
        let Reporter { outlook, bytes_counted, unowned, .. } = &mut self.reporter;
        let mut json = serde_json::json!(outlook);
        json["at"] = store::now_millis().into();
        json["last_page"] = self.writer.last_page.into();
        self.writer.push(Change::Outlook(json.to_string()));

        let bytes = self.client.executor().bytes().saturating_sub(*bytes_counted);
        if bytes != unowned.map_or(0, |(_, saved)| saved)
            && let Ok(route) = self.writer.route(self.writer.dearest_in_bytes, "")
        {
            let id = unowned.map_or_else(|| self.writer.next_try(), |(id, _)| id);
            *unowned = Some((id, bytes));
            self.writer.push(Change::Unowned { id, route, bytes });
        }
    }

    pub(super) fn tell_of_lateness(&mut self, request: i64) {
        let lane = self.sending.running.get(&request).map(|running| running.request.lane);
        if let Some(Ok((host, _))) = lane.map(|lane| store::lane(&self.writer.db, lane)) {
            self.reporter.tell(Event::Late(&host));
        }
    }

    fn look_ahead(&mut self) -> Outlook {
        let ended = self.reporter.pages + self.reporter.set_aside;
        let affordable = self.backlog.affordable(&self.setup.rules, &self.client.usage(), ended);
        let to_go = affordable.min(self.requests_left());
        let mut outlook = self.scheduler.outlook(to_go, self.client.executor().now());
        if self.sending.in_flight > 0
            || !self.sending.is_running()
            || !outlook.waiting_for.is_empty()
        {
            self.reporter.last_busy = Instant::now();
        }
        let idle = self.reporter.last_busy.elapsed();
        outlook.waiting_for.extend((idle >= WORTH_SAYING).then_some(Wait {
            host: None,
            cause: Cause::Slot,
            requests: to_go,
            seconds_so_far: idle.as_secs(),
            seconds_left: None,
            interval_ms: None,
        }));
        outlook.seconds_left.take_if(|_| idle >= WORTH_SAYING || self.intake.awaits_sitemaps());
        outlook
    }

    fn requests_left(&self) -> u64 {
        (self.scheduler.unfinished() + self.backlog.len()) as u64 + self.upkeep.ahead
    }

    fn tell_of_progress(&mut self) {
        let left = self.requests_left();
        let Reporter { listener: Some(listener), tally, pages, set_aside, outlook, .. } =
            &mut self.reporter
        else {
            return;
        };
        let (pages, set_aside, in_flight) = (*pages, *set_aside, self.sending.in_flight);
        listener(Event::Progress(Progress { pages, set_aside, left, in_flight, tally, outlook }));
    }

    fn watch_the_fleet(&mut self) {
        let outage = match self.client.executor().sharing() {
            Sharing::CutOff(cause) => Some(cause),
            Sharing::Alone | Sharing::Shared => None,
        };
        if std::mem::replace(&mut self.reporter.store_is_away, outage.is_some()) != outage.is_some()
        {
            self.reporter.tell(outage.as_deref().map_or(Event::StoreBack, Event::StoreAway));
        }
    }
}
