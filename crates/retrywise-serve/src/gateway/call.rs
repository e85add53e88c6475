//! Makes a caller's call: sends each try that the gate admits, for as long as the caller stays.

use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use http::HeaderValue;
use retrywise::internal::Ticket;
use retrywise::{Charge, Fault, Fix, Reason, Report};
use tokio::runtime::Handle;

use super::headers::{self, KEPT, REASON, TRIES};
use super::keys::Account;
use super::problem::{Code, Problem};
use super::scrape::Scrape;
use super::{Digest, Reply, Shared};

/// One request for a page, and whose it is.
pub(super) struct Call {
    pub(super) shared: Arc<Shared>,
    pub(super) account: Arc<Account>,
    pub(super) scrape: Scrape,
}

/// A whole answer, or the transport's account of why none came.
type Outcome = Result<Reply, String>;

impl Call {
    /// Dropping this future ends the call, but lets a try in flight finish.
    pub(super) async fn make(self: Arc<Self>) -> Reply {
        let shared = &*self.shared;
        if let Some(mut reply) = shared.orphans.claim(|| self.identity()).await {
            shared.metrics.page_claimed();
            reply.headers_mut().insert(KEPT, HeaderValue::from_static("true"));
            return reply;
        }
        let gate = self.account.client.gate();
        let mut ticket = Box::new(gate.enter(gate.rules().call(&self.scrape.request)));
        let mut last = None;
        while ticket.call().reason().is_none() {
            let admitted = shared.draining.run_until_cancelled(ticket.admitted(|_| {})).await;
            let Some(Ok(timeout)) = admitted else { break };
            let landing = Box::pin(self.clone().send_try(ticket, timeout));
            let (back, outcome) = Flight { call: &self, landing: Some(landing) }.land().await;
            (ticket, last) = (back, Some(outcome));
        }
        self.end(&ticket, last)
    }

    async fn send_try(
        self: Arc<Self>,
        mut ticket: Box<Ticket>,
        timeout: Duration,
    ) -> (Box<Ticket>, Outcome) {
        let (client, Scrape { request, query, headers }) = (&self.account.client, &self.scrape);
        let (verdict, outcome) =
            client.relay_try(&ticket, request, query, headers.clone(), timeout).await;
        if outcome.is_ok() && verdict.fault != Fault::Account {
            self.account.worked();
        }
        self.shared.metrics.tried(&verdict);
        // The ticket remembers the decision.
        let _ = ticket.settle(verdict).await;
        (ticket, outcome)
    }

    fn end(&self, ticket: &Ticket, last: Option<Outcome>) -> Reply {
        let report = ticket.report();
        let (reason, tries) = (ticket.call().reason(), report.tries().len());
        let (name, host) = (reason.map_or("draining", Reason::name), self.scrape.request.host());
        self.shared.metrics.ended(name);
        if reason == Some(Reason::Success) {
            tracing::debug!(host, tries, reason = name, "call");
        } else {
            let verdict = report.verdict().map(tracing::field::display);
            tracing::info!(host, tries, reason = name, verdict, "call");
        }
        let mut reply = match last {
            // That answer was one to retry, and would have the caller knock on the cap again.
            Some(Ok(mut answer)) if reason != Some(Reason::SpendCap) => {
                headers::clean_answer(answer.headers_mut());
                answer
            }
            last => {
                let problem = self.problem(reason, &report, last.and_then(Result::err));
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
        let is_cut_off = self.account.client.gate().fleet().is_some_and(|it| !it.is_connected());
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

    fn identity(&self) -> Digest {
        self.scrape.identity(self.account.client.provider(), &self.account.digest)
    }

    /// Sees a try through after its caller has left, and starts no other.
    fn orphan(self: Arc<Self>, landing: Landing, runtime: &Handle) {
        let shared = self.shared.clone();
        let id = shared.orphans.adopt(self.identity());
        let finish = async move {
            let (ticket, outcome) = landing.await;
            // A free failure is not kept: the next caller is better served by a try of its own.
            let is_paid = ticket.call().tries().last().is_some_and(|last| {
                last.verdict.fix == Fix::Success || last.verdict.charge != Charge::No
            });
            self.shared.orphans.land(id, is_paid.then(|| self.end(&ticket, Some(outcome))));
        };
        shared.metrics.try_orphaned();
        shared.tasks.spawn_on(finish, runtime);
    }
}

type Landing = Pin<Box<dyn Future<Output = (Box<Ticket>, Outcome)> + Send>>;

/// A try in flight. It runs in its caller's task, and gets one of its own only if that is dropped.
struct Flight<'a> {
    call: &'a Arc<Call>,
    landing: Option<Landing>,
}

impl Flight<'_> {
    async fn land(mut self) -> (Box<Ticket>, Outcome) {
        let landed = self.landing.as_mut().expect("a flight starts with its landing").await;
        self.landing = None;
        landed
    }
}

impl Drop for Flight<'_> {
    fn drop(&mut self) {
        if let Some(landing) = self.landing.take()
            && !std::thread::panicking()
            && let Ok(runtime) = Handle::try_current()
        {
            self.call.clone().orphan(landing, &runtime);
        }
    }
}
