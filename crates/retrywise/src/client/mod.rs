//! The async client.

mod builder;
mod request;

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use http::header::{HeaderValue, USER_AGENT};
use retrywise_core::{Endpoint, Outcome, Provider, Reason, Request, Try, Usage, Verdict};
use tracing::Instrument;

pub use self::builder::ClientBuilder;
pub use self::request::RequestBuilder;
use crate::error::{Error, Failed};
use crate::gate::{Gate, Ticket};
use crate::response::{Answer, Response};
use crate::transport::{Exchange, Outgoing, Transport};

const OUR_USER_AGENT: &str = concat!("retrywise/", env!("CARGO_PKG_VERSION"));

type OnRetry = Arc<dyn Fn(&Try) + Send + Sync>;

/// Makes calls through one provider, under one policy.
///
/// Clones are cheap, and share the slots, the budget, the breakers and the spend cap. Make one
/// client for each key, and clone it. Dropping a call's future cancels it; if a try was in flight
/// it counts as maybe charged.
#[derive(Clone)]
pub struct Client(Arc<Inner>);

struct Inner {
    gate: Gate,
    endpoint: Endpoint,
    transport: Transport,
    on_retry: Option<OnRetry>,
}

impl Client {
    /// Starts a client for this provider.
    pub fn builder(provider: Provider) -> ClientBuilder {
        ClientBuilder::new(provider)
    }

    /// A GET for this URL. Await it to make the call.
    pub fn get(&self, url: impl Into<String>) -> RequestBuilder {
        RequestBuilder::new(self.clone(), Request::get(url))
    }

    /// A POST for this URL.
    pub fn post(&self, url: impl Into<String>) -> RequestBuilder {
        self.get(url).method("POST")
    }

    /// A PUT for this URL.
    pub fn put(&self, url: impl Into<String>) -> RequestBuilder {
        self.get(url).method("PUT")
    }

    /// What this client and its clones have spent, and what they hold now.
    pub fn usage(&self) -> Usage {
        self.0.gate.usage()
    }

    #[doc(hidden)]
    pub fn gate(&self) -> &Gate {
        &self.0.gate
    }

    /// Sends the one try that the ticket has been admitted for, and judges it. The error is the
    /// transport's account of a try that brought no whole answer.
    #[doc(hidden)]
    pub async fn send_try(
        &self,
        ticket: &Ticket,
        request: &Request,
        timeout: Duration,
    ) -> (Verdict, Result<Answer, String>) {
        let Inner { endpoint, transport, .. } = &*self.0;
        let Exchange { result, wire_bytes } = transport.send(self.outgoing(request, timeout)).await;
        let outcome = match &result {
            Ok(answer) => Outcome::answer(answer.status.as_u16(), &answer.headers, &answer.body)
                .redirected(answer.final_url.is_some()),
            Err(broken) => {
                let head = broken.head.as_ref().map(|(status, headers)| (status.as_u16(), headers));
                Outcome::failure(broken.failure, head)
            }
        };
        let verdict = ticket.judge(outcome.wire_bytes(wire_bytes));
        let answer = result.map_err(|broken| broken.detail).map(|mut answer| {
            if !answer.status.is_success()
                && let Cow::Owned(redacted) = endpoint.redact(&answer.body)
            {
                answer.body = redacted.into();
            }
            let crate::transport::Answer { status, headers, body, final_url } = answer;
            Answer {
                provider: endpoint.provider(),
                status,
                headers,
                body,
                redirected_to: final_url,
            }
        });
        (verdict, answer)
    }

    fn outgoing(&self, request: &Request, timeout: Duration) -> Outgoing {
        let mut wire = self.0.endpoint.wire(request);
        let through_api = self.0.endpoint.provider().is_api();
        // With custom headers, an API passes all of ours on to the target.
        let compress = !through_api || wire.headers.is_empty();
        if !through_api {
            wire.headers.entry(USER_AGENT).or_insert(HeaderValue::from_static(OUR_USER_AGENT));
        }
        let (method, body) = (request.method().clone(), request.body().clone());
        Outgoing {
            method,
            url: wire.url,
            headers: wire.headers,
            body,
            timeout,
            compress,
            decode: true,
        }
    }

    /// Makes the call, and then its fallback if it has one.
    async fn send(&self, request: &Request, fall_back: bool) -> Result<Response, Error> {
        let rules = self.0.gate.rules();
        rules.check(request)?;
        let span = tracing::debug_span!("call", method = %request.method(), host = request.host());
        let mut ended = self.call(request).instrument(span.clone()).await;
        if fall_back && let Some(other) = rules.provider().fallback(request, &ended.report) {
            tracing::info!(parent: &span, "falling back");
            let fallback = self.call(&other).instrument(span).await;
            let report = ended.report.followed_by(fallback.report);
            ended = Failed { report, answer: fallback.answer.or(ended.answer), ..fallback };
        }
        match ended {
            Failed { report, answer: Some(answer), .. } if report.reason() == Reason::Success => {
                Ok(Response { answer, report })
            }
            failed => Err(Error::Failed(Box::new(failed))),
        }
    }

    async fn call(&self, request: &Request) -> Failed {
        let gate = &self.0.gate;
        let mut ticket = gate.enter(gate.rules().call(request));
        let (mut answer, mut detail) = (None, None);
        while let Ok(timeout) = ticket.admitted(|_| {}).await {
            let (verdict, result) = self.send_try(&ticket, request, timeout).await;
            match result {
                Ok(whole) => (answer, detail) = (Some(whole), None),
                Err(words) => detail = Some(words),
            }
            if ticket.settle(verdict).await.is_err() {
                break;
            }
            if let Some((on_retry, failed)) =
                self.0.on_retry.as_ref().zip(ticket.call().tries().last())
            {
                on_retry(failed);
            }
        }
        Failed { report: ticket.report(), answer, detail }
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let provider = self.0.endpoint.provider();
        f.debug_struct("Client").field("provider", &provider).finish_non_exhaustive()
    }
}
