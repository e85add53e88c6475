//! Makes a call: sends each try that the gate admits, until the policy says stop.

use std::borrow::Cow;
use std::time::Duration;

use http::header::{HeaderValue, USER_AGENT};
use retrywise_core::{Outcome, Reason, Request, Verdict};

use super::watch::Watch;
use super::{Client, Inner};
use crate::error::Failed;
use crate::gate::Ticket;
use crate::response::{Answer, Response};
use crate::transport::{self, Exchange, Outgoing};

const OUR_USER_AGENT: &str = concat!("retrywise/", env!("CARGO_PKG_VERSION"));

impl Client {
    /// Makes the call, and then its fallback if it has one.
    pub(super) async fn call_with_fallback(
        &self,
        request: &Request,
        watch: &Watch,
    ) -> Result<Response, Failed> {
        let refused = match self.call(request, watch).await {
            Ok(response) => return Ok(response),
            Err(failed) => failed,
        };
        let Some(fallback) = self.provider().fallback(request, &refused.report) else {
            return Err(refused);
        };
        tracing::info!("falling back");
        match self.call(&fallback, watch).await {
            Ok(Response { answer, report }) => {
                Ok(Response { answer, report: refused.report.followed_by(report) })
            }
            Err(Failed { report, answer, detail }) => Err(Failed {
                report: refused.report.followed_by(report),
                answer: answer.or(refused.answer),
                detail,
            }),
        }
    }

    pub(super) async fn call(&self, request: &Request, watch: &Watch) -> Result<Response, Failed> {
        let Inner { gate, on_retry, .. } = &*self.0;
        let mut ticket = gate.enter(gate.rules().call(request));
        let (mut answer, mut detail) = (None, None);
        loop {
            let timeout = match watch.admitted(&mut ticket).await {
                Ok(timeout) => timeout,
                Err(reason) => {
                    tracing::debug!(tries = ticket.call().tries().len(), %reason, "ended");
                    break;
                }
            };
            let (verdict, result) = self.send_try(&ticket, request, timeout).await;
            match result {
                Ok(whole) => (answer, detail) = (Some(whole), None),
                Err(words) => detail = Some(words),
            }
            if ticket.settle(verdict).await.is_err() {
                break;
            }
            if let (Some(on_retry), Some(failed)) = (on_retry, ticket.call().tries().last()) {
                on_retry(failed);
            }
        }
        let report = ticket.report();
        match answer {
            Some(answer) if report.reason() == Reason::Success => Ok(Response { answer, report }),
            answer => Err(Failed { report, answer, detail }),
        }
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
        self.exchange(ticket, self.outgoing(request, timeout)).await
    }

    pub(super) async fn exchange(
        &self,
        ticket: &Ticket,
        outgoing: Outgoing,
    ) -> (Verdict, Result<Answer, String>) {
        let Inner { endpoint, transport, .. } = &*self.0;
        let Exchange { result, wire_bytes } = transport.send(outgoing).await;
        if self.0.is_guest {
            self.0.gate.meter().add(usize::try_from(wire_bytes).unwrap_or(usize::MAX));
        }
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
            let transport::Answer { status, headers, body, final_url } = answer;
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
        let compress = !through_api || request.headers().is_empty();
        if !through_api {
            wire.headers.entry(USER_AGENT).or_insert(HeaderValue::from_static(OUR_USER_AGENT));
        }
        let (method, body) = (request.method().clone(), request.body().clone());
        Outgoing { method, url: wire.url, headers: wire.headers, body, timeout, compress }
    }
}
