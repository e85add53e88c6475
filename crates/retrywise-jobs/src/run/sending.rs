//! Starts the requests that the scheduler names, and lets each try leave once its intent is on disk.

use std::collections::HashMap;

use retrywise::Client;
use retrywise::internal::Ticket;
use tokio::runtime::Handle;
use tokio::task::AbortHandle;
use tokio_util::sync::CancellationToken;

use super::Run;
use super::task::{Intent, Task};
use crate::error::Error;
use crate::store::{self, Change, StoredRequest};

/// The requests whose fetches have been made.
pub(super) struct Sending {
    /// None until the job's owner wants tries sent.
    pub(super) runtime: Option<Handle>,
    for_sitemaps: Client,
    pub(super) running: HashMap<i64, Running>,
    /// Those that sit out a wait between two tries.
    pub(super) waiting: HashMap<i64, (StoredRequest, Ticket)>,
    pub(super) intents: Vec<Intent>,
    pub(super) in_flight: usize,
    /// Calls back the tasks that have no try in flight.
    cancellation: CancellationToken,
}

pub(super) struct Running {
    pub(super) request: StoredRequest,
    pub(super) sent: Option<Sent>,
    task: AbortHandle,
}

/// A try that has left.
pub(super) struct Sent {
    pub(super) id: i64,
    pub(super) route: i64,
    pub(super) variant: String,
}

impl Sending {
    pub(super) fn new(client: &Client) -> Self {
        Self {
            runtime: None,
            for_sitemaps: client.caching_only(store::is_a_whole_sitemap),
            running: HashMap::new(),
            waiting: HashMap::new(),
            intents: Vec::new(),
            in_flight: 0,
            cancellation: CancellationToken::new(),
        }
    }

    pub(super) fn is_running(&self) -> bool {
        !self.running.is_empty()
    }

    pub(super) fn cancel(&self) {
        self.cancellation.cancel();
    }

    /// Their tries stay open, and so end as they would after a crash.
    pub(super) fn leave(&mut self) {
        self.running.drain().for_each(|(_, running)| running.task.abort());
        self.in_flight = 0;
    }
}

impl Run {
    pub(super) fn start_requests(&mut self) -> Result<(), Error> {
        let (slots, now) = (self.client.usage().slots, self.client.executor().now());
        // One answer tells whether another address is the sandbox's.
        let most = if self.findings.doubts_its_address { 1 } else { self.writer.most_running() };
        self.scheduler.wake(slots, now);
        while self.scheduler.running() < most
            && let Some(id) = self.scheduler.next(slots, now)
        {
            self.start(id.cast_signed())?;
        }
        Ok(())
    }

    fn start(&mut self, id: i64) -> Result<(), Error> {
        if self.writer.has_changes_to(id) && !self.sending.waiting.contains_key(&id) {
            self.commit(false)?;
        }
        let (request, mut ticket) = match self.sending.waiting.remove(&id) {
            Some(waiting) => waiting,
            None => {
                let (request, fetch) = StoredRequest::read(&self.writer.db, id, &self.setup)?;
                (request, self.client.executor().enter(fetch))
            }
        };
        self.scheduler.prepare(id.cast_unsigned(), ticket.fetch_mut(), request.past);
        let Sending { runtime: Some(runtime), for_sitemaps, cancellation, running, .. } =
            &mut self.sending
        else {
            return Ok(());
        };
        let client = if request.is_sitemap { for_sitemaps } else { &self.client };
        let task = Task::new(id, self.messages.clone(), cancellation.clone());
        let task = runtime.spawn(task.run(ticket, client.clone())).abort_handle();
        running.insert(id, Running { request, sent: None, task });
        Ok(())
    }

    /// An intent that is dropped is refused.
    pub(super) fn grant_intents(&mut self) -> Result<(), Error> {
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
        // A try that would be sent again anyway is not worth a wait for the disk.
        let (mut granted, mut must_last) = (Vec::new(), false);
        for (Intent { request, most_credits: most, variant, reply, .. }, route) in
            intents.into_iter().zip(routes)
        {
            let Some(running) = self.sending.running.get(&request) else { continue };
            let (id, lane) = (self.writer.next_try(), running.request.lane);
            must_last |= !running.request.is_repeatable || most > 0;
            self.writer.push(Change::Intent { id, request, lane, route, most });
            granted.push((request, Sent { id, route, variant }, reply));
        }
        self.commit(must_last)?;
        for (request, sent, reply) in granted {
            self.sending.running.entry(request).and_modify(|running| running.sent = Some(sent));
            self.sending.in_flight += 1;
            let _ = reply.send(Ok(()));
        }
        Ok(())
    }
}
