//! Starts the requests that the scheduler picks, and lets each try be sent once its intent is on
//! disk.

use std::collections::HashMap;
use std::iter;
use std::time::{Duration, Instant};

use retrywise::Client;
use retrywise::internal::Ticket;
use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;

use super::Run;
use super::task::{Intent, Task};
use crate::error::Error;
use crate::store::{self, Change, StoredRequest};

/// The gap between commits of intents is a try's usual time divided by this, so that on a busy run
/// one sync serves several tries.
const GAP_SHARE: u32 = 50;
/// The longest gap between commits of intents.
const LONGEST_GAP: Duration = Duration::from_millis(5);

/// The requests whose fetches have been made.
pub(super) struct Sending {
    /// None until the job's owner wants tries sent.
    pub(super) runtime: Option<Handle>,
    for_sitemaps: Client,
    pub(super) running: HashMap<i64, Running>,
    /// The requests that are waiting between two tries.
    pub(super) waiting: HashMap<i64, (StoredRequest, Ticket)>,
    pub(super) intents: Vec<Intent>,
    /// When the next batch of `intents` may be committed.
    next_grant: Instant,
    pub(super) in_flight: usize,
    /// Cancels the tasks that have no try in flight.
    cancellation: CancellationToken,
    /// Drops every task, including those with a try in flight.
    leaving: CancellationToken,
}

pub(super) struct Running {
    pub(super) request: StoredRequest,
    pub(super) sent: Option<Sent>,
}

/// A try that has been sent.
pub(super) struct Sent {
    pub(super) id: i64,
    pub(super) route: i64,
    pub(super) variant: String,
    /// The try's row would survive a power cut.
    pub(super) is_durable: bool,
}

impl Sending {
    pub(super) fn new(client: &Client) -> Self {
        Self {
            runtime: None,
            for_sitemaps: client.caching_only(store::is_a_whole_sitemap),
            running: HashMap::new(),
            waiting: HashMap::new(),
            intents: Vec::new(),
            next_grant: Instant::now(),
            in_flight: 0,
            cancellation: CancellationToken::new(),
            leaving: CancellationToken::new(),
        }
    }

    pub(super) fn is_running(&self) -> bool {
        !self.running.is_empty()
    }

    /// The time until the waiting intents may be committed. None if there are none.
    pub(super) fn time_to_grant(&self) -> Option<Duration> {
        (!self.intents.is_empty())
            .then(|| self.next_grant.saturating_duration_since(Instant::now()))
    }

    pub(super) fn cancel(&self) {
        self.cancellation.cancel();
    }

    /// Drops every task. Their tries stay open in the store, and are settled as after a crash.
    pub(super) fn leave(&mut self) {
        self.leaving.cancel();
        self.running.clear();
        self.in_flight = 0;
    }

    /// Runs `work` on the runtime's own thread, which is then woken once and not for each task.
    fn on_the_runtime(&self, work: impl FnOnce() + Send + 'static) {
        let _ = self.runtime.as_ref().map(|runtime| runtime.spawn(async { work() }));
    }
}

impl Run {
    pub(super) fn start_requests(&mut self) -> Result<(), Error> {
        let (slots, now) = (self.client.usage().slots, self.client.executor().now());
        // Send one request first, since its answer shows whether the new address is the sandbox.
        let most = if self.findings.is_address_unverified { 1 } else { self.writer.most_running() };
        self.scheduler.wake(slots, now);
        let room = most.saturating_sub(self.scheduler.running());
        let ids = iter::from_fn(|| self.scheduler.next(slots, now)).take(room);
        let ids: Vec<_> = ids.map(u64::cast_signed).collect();
        if ids.is_empty() {
            return Ok(());
        }
        let Self { writer, sending, .. } = &*self;
        if ids.iter().any(|id| !sending.waiting.contains_key(id) && writer.has_changes_to(*id)) {
            self.commit(false)?;
        }
        let (tasks, leaving) = (self.tasks_for(ids)?, self.sending.leaving.clone());
        self.sending.on_the_runtime(move || {
            for task in tasks {
                tokio::spawn(leaving.clone().run_until_cancelled_owned(task));
            }
        });
        Ok(())
    }

    fn tasks_for(&mut self, ids: Vec<i64>) -> Result<Vec<impl Future<Output = ()> + use<>>, Error> {
        let Self { writer, sending, scheduler, setup, client, messages, upkeep, intake, .. } = self;
        // One transaction avoids locking the store once for each request.
        let db = writer.db.unchecked_transaction()?;
        let read = |id| StoredRequest::read(&db, id, setup);
        let enter = |(request, fetch)| (request, client.executor().enter(fetch));
        let tickets = ids
            .into_iter()
            .map(|id| sending.waiting.remove(&id).map_or_else(|| read(id).map(enter), Ok));
        let tickets = tickets.collect::<Result<Vec<_>, _>>()?;
        let tasks = tickets.into_iter().map(|(request, mut ticket)| {
            let id = request.id;
            scheduler.prepare(id.cast_unsigned(), ticket.fetch_mut(), upkeep.past_of(&request));
            if let Some(delay) = intake.crawl.crawl_delay(ticket.fetch().request().host()) {
                ticket.fetch_mut().set_crawl_delay(delay);
            }
            let is_a_sitemap = request.is_sitemap && !request.is_robots;
            let client = if is_a_sitemap { &sending.for_sitemaps } else { &*client };
            let task = Task::new(id, messages.clone(), sending.cancellation.clone());
            sending.running.insert(id, Running { request, sent: None });
            task.run(ticket, client.clone())
        });
        Ok(tasks.collect())
    }

    /// Commits the waiting intents, and lets their tries be sent. Dropping an intent refuses its
    /// try.
    pub(super) fn grant_intents(&mut self) -> Result<(), Error> {
        if self.sending.time_to_grant() != Some(Duration::ZERO) {
            return Ok(());
        }
        let mut intents = Vec::new();
        for intent in std::mem::take(&mut self.sending.intents) {
            match self.scheduler.recall(intent.request.cast_unsigned()) {
                Some(hold) => drop(intent.reply.send(Err(Some(hold)))),
                None => intents.push(intent),
            }
        }
        if intents.is_empty() {
            return Ok(());
        }
        self.writer.make_room((self.sending.in_flight + intents.len()) as u64)?;
        let routes = intents.iter().map(|intent| self.writer.route(intent.account, &intent.route));
        let routes = routes.collect::<Result<Vec<_>, _>>()?;
        // A free try that would be resent anyway is not worth waiting for a durable commit.
        let (mut granted, mut replies) = (Vec::new(), Vec::new());
        for (Intent { request, most, variant, reply, .. }, route) in intents.into_iter().zip(routes)
        {
            let Some(running) = self.sending.running.get(&request) else { continue };
            let (id, lane) = (self.writer.next_try(), running.request.lane);
            let is_durable = !running.request.is_repeatable || most.credits_at_most() > 0;
            self.writer.push(Change::Intent { id, request, lane, route, most });
            granted.push((request, Sent { id, route, variant, is_durable }));
            replies.push(reply);
        }
        let gap = self.scheduler.usual_try().unwrap_or_default() / GAP_SHARE;
        self.sending.next_grant = Instant::now() + gap.min(LONGEST_GAP);
        self.commit(granted.iter().any(|(_, sent)| sent.is_durable))?;
        self.sending.in_flight += granted.len();
        for (request, sent) in granted {
            self.sending.running.entry(request).and_modify(|running| running.sent = Some(sent));
        }
        self.sending.on_the_runtime(|| {
            for reply in replies {
                let _ = reply.send(Ok(()));
            }
        });
        Ok(())
    }
}
