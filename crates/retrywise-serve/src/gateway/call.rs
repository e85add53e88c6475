//! Runs a caller's fetch for as long as the caller stays, and turns its end into a reply.

use std::ops::ControlFlow;
use std::pin::Pin;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use bytes::Bytes;

use http::header::AGE;
use http::{HeaderName, HeaderValue};
use retrywise::internal::{Cache, Fetched, Fresh, Observer, Sender, Sent, Sharing, Ticket};
use retrywise::{Charge, Fault, Fix, Money, Reason, Report};
use retrywise_core::secrets::Secrets;
use retrywise_core::{Attempt, Cap, Fetch, Hold, Identity, Page};
use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;

use super::allowance::tie;
use super::delivery::Paid;
use super::headers::{self, CACHED, COST, CREDITS, KEPT, MISSING, REASON, ROUTE, TRIES, UNCERTAIN};
use super::keys::Tenant;
use super::problem::{Code, Problem};
use super::room::Reservation;
use super::scrape::Scrape;
use super::{Reply, Shared, lock};

/// One request for a page, and whose it is.
pub(super) struct Call {
    shared: Arc<Shared>,
    account: Arc<Tenant>,
    scrape: Scrape,
    /// Cancelled when the caller leaves, or the gateway drains.
    cancellation: CancellationToken,
    is_in_flight: AtomicBool,
    /// For the answer of the try that is in flight, or next in the queue.
    room: Mutex<Option<Reservation>>,
}

/// The fetch in the executor. It owns all that it needs, so that it can outlive its caller.
type Running = Pin<Box<dyn Future<Output = (Ticket, Fetched<Reply>)> + Send>>;

impl Call {
    pub(super) fn new(shared: Arc<Shared>, account: Arc<Tenant>, scrape: Scrape) -> Arc<Self> {
        let (cancellation, is_in_flight) = (shared.draining.child_token(), false.into());
        Arc::new(Self {
            shared,
            account,
            scrape,
            cancellation,
            is_in_flight,
            room: Mutex::default(),
        })
    }

    /// Dropping this future ends the call, but lets a try in flight finish.
    pub(super) async fn make(self: Arc<Self>, fetch: Fetch) -> Reply {
        let shared = &*self.shared;
        if let Some(mut reply) = shared.orphans.claim(|| self.identity()).await {
            shared.metrics.claimed.inc();
            reply.headers_mut().insert(KEPT, HeaderValue::from_static("true"));
            return reply.map(|body| shared.room.hold(body, None));
        }
        let mut caller = Caller { call: &self, running: None };
        let (ticket, fetched) = caller.running.insert(Box::pin(self.clone().run(fetch))).await;
        self.end(&ticket, fetched)
    }

    async fn run(self: Arc<Self>, fetch: Fetch) -> (Ticket, Fetched<Reply>) {
        let executor = self.account.client.executor();
        let mut ticket = executor.enter(fetch);
        let mut fetched = ticket.run(&mut &*self, &mut &*self).await;
        // The fetch has left for want of room. It waits with no slot, and then queues again.
        while fetched.reason.is_none() {
            let time_left = ticket.fetch().deadline().since(executor.now());
            let room = tokio::time::timeout(time_left, self.shared.room.reserve());
            let Some(Ok(room)) = self.cancellation.run_until_cancelled(room).await else { break };
            *lock(&self.room) = Some(room);
            let later = ticket.run(&mut &*self, &mut &*self).await;
            let was_tried = later.answer.is_some() || later.detail.is_some();
            fetched = if was_tried { later } else { Fetched { reason: later.reason, ..fetched } };
        }
        lock(&self.room).take();
        (ticket, fetched)
    }

    fn end(&self, ticket: &Ticket, Fetched { reason, answer, detail }: Fetched<Reply>) -> Reply {
        let report = ticket.fetch().report();
        let tries = report.tries().len();
        let is_out_of_room = reason.is_none() && !self.cancellation.is_cancelled();
        let unended = if is_out_of_room { report.reason().name() } else { "draining" };
        let (name, host) = (reason.map_or(unended, Reason::name), self.scrape.request.host());
        self.shared.metrics.ended(name);
        if reason == Some(Reason::Success) {
            tracing::debug!(host, tries, reason = name, "call");
        } else {
            let verdict = report.verdict().map(tracing::field::display);
            tracing::info!(host, tries, reason = name, verdict, "call");
        }
        let mut reply = match answer.filter(|_| detail.is_none()) {
            // That answer was one to retry, and would have the caller knock on the cap again.
            Some(mut answer) if reason != Some(Reason::SpendCap) => {
                headers::clean_answer(answer.headers_mut());
                if ticket.fetch().is_worth_keeping() {
                    answer.extensions_mut().insert(Paid);
                }
                answer
            }
            _ => {
                let problem = self.problem(reason, &report, detail);
                self.shared.metrics.problem(problem.code);
                problem.reply()
            }
        };
        for (name, value) in
            [(ROUTE, report.route().map(str::to_owned)), (COST, report.money().map(Money::exact))]
        {
            reply
                .headers_mut()
                .extend(value.and_then(|value| Some((name, value.try_into().ok()?))));
        }
        if report.missing() {
            reply.headers_mut().insert(MISSING, HeaderValue::from_static("true"));
        }
        if let Some(fetched_at) = report.cached_at() {
            let age = fetched_at.elapsed().unwrap_or_default().as_secs();
            reply
                .headers_mut()
                .extend([(CACHED, HeaderValue::from_static("true")), (AGE, age.into())]);
            self.shared.metrics.cached.inc();
        }
        let cost = report.cost();
        reply.headers_mut().insert(CREDITS, cost.credits.into());
        if cost.credits_uncertain > 0 {
            reply.headers_mut().insert(UNCERTAIN, cost.credits_uncertain.into());
        }
        reply.headers_mut().insert(TRIES, tries.into());
        reply.headers_mut().insert(REASON, HeaderValue::from_static(name));
        reply
    }

    /// What to say where the provider's answer cannot speak for us.
    fn problem(&self, reason: Option<Reason>, report: &Report, cause: Option<String>) -> Problem {
        let was_free = report.tries().iter().all(|each| each.verdict.charge == Charge::No);
        let executor = self.account.client.executor();
        let is_cut_off = matches!(executor.sharing(), Sharing::CutOff(_));
        let away = if executor.ledger().is_some() { Code::LEDGER_AWAY } else { Code::FLEET_AWAY };
        let code = match reason {
            _ if !was_free => Code::MAYBE_CHARGED,
            None if self.cancellation.is_cancelled() => return Code::DRAINING.into(),
            None => return Code::TOO_MANY_BYTES.into(),
            Some(Reason::SpendCap) if is_cut_off => return away.into(),
            // The cause would show callers where the operator's files are.
            Some(Reason::SpendCap) => {
                return Code::SPEND_CAP
                    .because(format!("{report} [{}]", Cap::list(&executor.caps())));
            }
            Some(Reason::Offline) => Code::OFFLINE,
            Some(Reason::Parked) => Code::PARKED,
            Some(Reason::QueueTimeout) => Code::QUEUE_TIMEOUT,
            Some(_) => Code::UNREACHABLE,
        };
        let cause = cause.map(|cause| format!(" [{cause}]")).unwrap_or_default();
        code.because(format!("{report}{cause}")).retry_after(report.retry_after())
    }

    fn identity(&self) -> Identity {
        self.scrape.identity(self.account.client.provider(), &self.account.digest)
    }

    /// Sees a try through after its caller has left.
    fn orphan(self: Arc<Self>, running: Running, runtime: &Handle) {
        self.cancellation.cancel();
        let shared = self.shared.clone();
        let id = shared.orphans.adopt(self.identity());
        let finish = async move {
            let (ticket, fetched) = running.await;
            let reply = ticket.fetch().is_worth_keeping().then(|| self.end(&ticket, fetched));
            self.shared.orphans.finish(id, reply, packed);
        };
        shared.metrics.orphaned.inc();
        shared.tasks.spawn_on(finish, runtime);
    }
}

/// A reply that is to be kept, and its size.
fn packed(reply: Reply) -> (Reply, usize) {
    let headers = reply.headers().iter().map(|(name, value)| name.as_str().len() + value.len());
    let bytes = reply.body().len() + headers.sum::<usize>();
    // The body may be a slice of a connection's much larger buffer.
    (reply.map(|body| body.to_vec().into()), bytes)
}

impl Sender for &Call {
    type Answer = Reply;

    async fn send(&mut self, ticket: &Ticket, attempt: Attempt) -> Option<Sent<Reply>> {
        let (client, Scrape { query, headers, .. }) = (&self.account.client, &self.scrape);
        let (mut verdict, result) = client.relay_try(ticket, query, headers.clone(), attempt).await;
        if verdict.code.is_some() {
            // The code goes to the log, and the fetch does not know of the caller's headers.
            let mut secrets = Secrets::default();
            secrets.add_headers(headers);
            secrets.redact_code(&mut verdict);
        }
        if result.is_ok() && verdict.fault != Fault::Account {
            self.account.worked();
        }
        let room = lock(&self.room).take();
        let hold = |body: Bytes| match verdict.fix == Fix::Success || verdict.charge != Charge::No {
            true => self.shared.room.hold(body, room),
            // A free failure is kept through the waits before a retry, and must not stand in its way.
            false => tie(body.clone(), self.shared.bodies.force(body.len() as u64)),
        };
        let result = result.map(|reply| reply.map(hold));
        Some((verdict, result))
    }

    fn cache(&self) -> Option<&Cache> {
        self.account.client.cache()
    }

    fn recall(&mut self, Page { status, headers, body, .. }: Page) -> Option<Reply> {
        let mut reply = Reply::new(self.shared.room.hold(body, None));
        (*reply.status_mut(), *reply.headers_mut()) = (status, headers);
        // A client takes a page that names no cost to have been charged.
        let cost = self.account.client.provider().cost_header().map(HeaderName::from_static);
        reply.headers_mut().extend(cost.map(|name| (name, 0.into())));
        Some(reply)
    }

    fn to_cache(reply: &Reply) -> Option<Fresh> {
        let (status, headers, body) = (reply.status(), reply.headers(), reply.body());
        Some(Page { status, headers: headers.clone(), body: body.clone(), final_url: None }.into())
    }
}

impl Observer for &Call {
    fn cancellation(&self) -> Option<&CancellationToken> {
        Some(&self.cancellation)
    }

    fn waiting(&mut self, hold: &Hold) -> ControlFlow<()> {
        // A park, a pause or a turn may be far off, and others can use the room meanwhile.
        lock(&self.room).take_if(|_| !hold.stays_in_queue());
        ControlFlow::Continue(())
    }

    async fn may_send(&mut self, _: &Fetch) -> bool {
        let mut room = lock(&self.room);
        *room = room.take().or_else(|| self.shared.room.try_reserve());
        room.is_some()
    }

    fn sending(&mut self, _: &Fetch) {
        self.is_in_flight.store(true, Relaxed);
    }

    fn tried(&mut self, fetch: &Fetch) {
        fetch.tries().next_back().inspect(|last| self.shared.metrics.tried(last));
        self.is_in_flight.store(false, Relaxed);
    }
}

/// A fetch runs in its caller's task, and gets one of its own only if that is dropped mid-try.
struct Caller<'a> {
    call: &'a Arc<Call>,
    running: Option<Running>,
}

impl Drop for Caller<'_> {
    fn drop(&mut self) {
        if let Some(running) = self.running.take()
            && self.call.is_in_flight.load(Relaxed)
            && !std::thread::panicking()
            && let Ok(runtime) = Handle::try_current()
        {
            self.call.clone().orphan(running, &runtime);
        }
    }
}
