//! Runs a caller's fetch for as long as the caller stays, and turns its end into a reply.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use http::HeaderValue;
use retrywise::internal::{Fetched, Observer, Sender, Sent, Sharing, Ticket};
use retrywise::{Charge, Fault, Reason, Report};
use retrywise_core::secrets::Secrets;
use retrywise_core::{Attempt, Fetch, Identity};
use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;

use super::headers::{self, KEPT, REASON, TRIES};
use super::keys::Account;
use super::problem::{Code, Problem};
use super::scrape::Scrape;
use super::{Reply, Shared};

/// One request for a page, and whose it is.
pub(super) struct Call {
    shared: Arc<Shared>,
    account: Arc<Account>,
    scrape: Scrape,
    /// Cancelled when the caller leaves, or the gateway drains.
    cancellation: CancellationToken,
    is_in_flight: AtomicBool,
}

/// The fetch in the executor. It owns all that it needs, so that it can outlive its caller.
type Running = Pin<Box<dyn Future<Output = (Ticket, Fetched<Reply>)> + Send>>;

impl Call {
    pub(super) fn new(shared: Arc<Shared>, account: Arc<Account>, scrape: Scrape) -> Arc<Self> {
        let (cancellation, is_in_flight) = (shared.draining.child_token(), false.into());
        Arc::new(Self { shared, account, scrape, cancellation, is_in_flight })
    }

    /// Dropping this future ends the call, but lets a try in flight finish.
    pub(super) async fn make(self: Arc<Self>) -> Reply {
        let shared = &*self.shared;
        if let Some(mut reply) = shared.orphans.claim(|| self.identity()).await {
            shared.metrics.page_claimed();
            reply.headers_mut().insert(KEPT, HeaderValue::from_static("true"));
            return reply;
        }
        let mut caller = Caller { call: &self, running: None };
        let (ticket, fetched) = caller.running.insert(Box::pin(self.clone().run())).await;
        self.end(&ticket, fetched)
    }

    async fn run(self: Arc<Self>) -> (Ticket, Fetched<Reply>) {
        let executor = self.account.client.executor();
        let mut ticket = executor.enter(executor.rules().fetch(self.scrape.request.clone()));
        let fetched = ticket.run(&mut &*self, &mut &*self).await;
        (ticket, fetched)
    }

    fn end(&self, ticket: &Ticket, Fetched { reason, answer, detail }: Fetched<Reply>) -> Reply {
        let report = ticket.fetch().report();
        let tries = report.tries().len();
        let (name, host) = (reason.map_or("draining", Reason::name), self.scrape.request.host());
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
                answer
            }
            _ => {
                let problem = self.problem(reason, &report, detail);
                self.shared.metrics.problem(problem.code);
                problem.reply()
            }
        };
        reply.headers_mut().insert(TRIES, tries.into());
        reply.headers_mut().insert(REASON, HeaderValue::from_static(name));
        reply
    }

    /// What to say where the provider's answer cannot speak for us.
    fn problem(&self, reason: Option<Reason>, report: &Report, cause: Option<String>) -> Problem {
        let was_free = report.tries().iter().all(|each| each.verdict.charge == Charge::No);
        let is_cut_off = matches!(self.account.client.executor().sharing(), Sharing::CutOff(_));
        let code = match reason {
            _ if !was_free => Code::MaybeCharged,
            None => return Code::Draining.into(),
            Some(Reason::SpendCap) if is_cut_off => return Code::FleetAway.into(),
            Some(Reason::SpendCap) => Code::SpendCap,
            Some(Reason::Parked) => Code::Parked,
            Some(Reason::QueueTimeout) => Code::QueueTimeout,
            Some(_) => Code::Unreachable,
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
            self.shared.orphans.finish(id, reply);
        };
        shared.metrics.try_orphaned();
        shared.tasks.spawn_on(finish, runtime);
    }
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
        self.shared.metrics.tried(&verdict);
        Some((verdict, result))
    }
}

impl Observer for &Call {
    fn cancellation(&self) -> Option<&CancellationToken> {
        Some(&self.cancellation)
    }

    fn sending(&mut self, _: &Fetch) {
        self.is_in_flight.store(true, Relaxed);
    }

    fn tried(&mut self, _: &Fetch) {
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
