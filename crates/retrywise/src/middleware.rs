//! The policy as a [`reqwest_middleware`] middleware, for a client that you already have.

use std::time::Duration;

use http::Extensions;
use reqwest_middleware::{Middleware, Next};
use retrywise_core::{
    Cost, Outcome, Policy, PolicyError, Provider, Report, Request, RequestError, Rules, Usage,
    Verdict,
};
use tracing::Instrument;
use url::Url;

use crate::error::{Error, Failed};
use crate::gate::{Gate, Ticket};
use crate::response::Answer;
use crate::transport::Broken;
use crate::transport::foreign::{self, Buffered};

/// Puts a `reqwest_middleware` client's requests under a policy.
///
/// ```
/// use retrywise::{Policy, Provider, RetryMiddleware};
///
/// let inner = reqwest::Client::builder()
///     .retry(reqwest::retry::never()) // its resends would go uncounted
///     .redirect(reqwest::redirect::Policy::none()) // a second hop could be billed again
///     .connect_timeout(std::time::Duration::from_secs(10)) // tells "unsent" from "maybe charged"
///     .build()?;
/// let retries = RetryMiddleware::new(Provider::ZENROWS, &Policy::default())?;
/// let client = reqwest_middleware::ClientBuilder::new(inner).with(retries).build();
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// If the last try brings a whole answer, of any status, that is the response, and its extensions
/// hold the [`Report`]. Otherwise the error is a `Middleware` one that holds an [`Error`].
///
/// Every response body is read into memory before it is returned, within the policy's `timeout`
/// and `limits.answer`, so a cut one is never a success. A request body that is a stream is not
/// buffered: it is sent once, with no retries.
///
/// Clones are cheap, and share the slots, the budget, the breakers and the spend cap.
#[derive(Clone, Debug)]
pub struct RetryMiddleware {
    gate: Gate,
}

impl RetryMiddleware {
    /// Use [`Provider::DIRECT`] for any site. Name an API if your requests already address it,
    /// with your key and a `url` parameter, whose host they then count against.
    pub fn new(provider: Provider, policy: &Policy) -> Result<Self, PolicyError> {
        Ok(Self { gate: Gate::new(Rules::new(provider, policy)?) })
    }

    /// What this middleware and its clones have spent, and what they hold now.
    pub fn usage(&self) -> Usage {
        self.gate.usage()
    }

    /// The report of the call that ended in this error, if the error is such a call's.
    pub fn report_of(error: &reqwest_middleware::Error) -> Option<&Report> {
        let reqwest_middleware::Error::Middleware(error) = error else { return None };
        error.downcast_ref::<Error>()?.report()
    }

    async fn call(
        &self,
        described: &Request,
        request: reqwest::Request,
        extensions: &mut Extensions,
        next: Next<'_>,
    ) -> reqwest_middleware::Result<reqwest::Response> {
        let mut call = self.gate.rules().call(described);
        if request.body().is_some_and(|body| body.as_bytes().is_none()) {
            tracing::debug!("the body is a stream, so it is sent once");
            call = call.with_retries(0);
        }
        let mut ticket = self.gate.enter(call);
        let (mut unsent, mut whole, mut detail) = (Some(request), None, None);
        while let Some(request) = unsent.take()
            && let Ok(timeout) = ticket.admitted(|_| {}).await
        {
            unsent = request.try_clone();
            let (verdict, result) =
                self.send_try(&ticket, request, extensions, next.clone(), timeout).await?;
            match result {
                Ok(buffered) => (whole, detail) = (Some(buffered), None),
                Err(broken) => detail = Some(broken.detail),
            }
            if ticket.settle(verdict).await.is_err() {
                break;
            }
        }
        let report = ticket.report();
        match whole {
            // An earlier 429, say, must not hide a later try that may have been acted on.
            Some(buffered) if detail.is_none() => {
                let mut response = reqwest::Response::from(buffered);
                response.extensions_mut().insert(report);
                Ok(response)
            }
            earlier => {
                let answer = earlier.map(|buffered| self.answer(buffered));
                Err(ours(Failed { report, answer, detail }))
            }
        }
    }

    /// Sends one try and judges it. The outer error is a later middleware's.
    async fn send_try(
        &self,
        ticket: &Ticket,
        request: reqwest::Request,
        extensions: &mut Extensions,
        next: Next<'_>,
        timeout: Duration,
    ) -> reqwest_middleware::Result<(Verdict, Result<Buffered, Broken>)> {
        let mut bytes = 0;
        let mut count = |more: usize| {
            bytes += more as u64;
            self.gate.spend(Cost::new(0, 0, more as u64));
        };
        let url = request.url().clone();
        let sent = request.body().and_then(reqwest::Body::as_bytes).map_or(0, <[u8]>::len);
        let limit = self.gate.rules().max_answer_bytes().try_into().unwrap_or(usize::MAX);
        let sending = next.run(request, extensions);
        let result = foreign::receive(sending, &url, timeout, limit, &mut count).await?;
        if result.as_ref().err().is_none_or(|broken| broken.failure.maybe_sent()) {
            count(sent);
        }
        let outcome = match &result {
            Ok(Buffered { answer, .. }) => {
                Outcome::answer(answer.status.as_u16(), &answer.headers, &answer.body)
                    .redirected(answer.final_url.is_some())
            }
            Err(broken) => {
                let head = broken.head.as_ref().map(|(status, headers)| (status.as_u16(), headers));
                Outcome::failure(broken.failure, head)
            }
        };
        Ok((ticket.judge(outcome.wire_bytes(bytes)), result))
    }

    /// Leaves out where any redirects led, since that URL may hold the key.
    fn answer(&self, Buffered { answer, .. }: Buffered) -> Answer {
        Answer {
            provider: self.gate.rules().provider(),
            status: answer.status,
            headers: answer.headers,
            body: answer.body,
            redirected_to: None,
        }
    }
}

#[async_trait::async_trait]
impl Middleware for RetryMiddleware {
    async fn handle(
        &self,
        request: reqwest::Request,
        extensions: &mut Extensions,
        next: Next<'_>,
    ) -> reqwest_middleware::Result<reqwest::Response> {
        let described = describe(self.gate.rules().provider(), &request).map_err(ours)?;
        let span = tracing::info_span!("call", method = %request.method(), host = described.host());
        self.call(&described, request, extensions, next).instrument(span).await
    }
}

/// What the policy needs to know about a request. This is never sent.
fn describe(provider: Provider, request: &reqwest::Request) -> Result<Request, RequestError> {
    let url = request.url();
    let mut described =
        if provider.is_api() { target(provider, url)? } else { Request::get(url.as_str())? };
    described.set_method(request.method().as_str())?;
    for (name, value) in request.headers() {
        described.add_header(name.as_str(), value.as_bytes())?;
    }
    Ok(described)
}

/// The page that an API's URL asks for, with the parameters that set its price.
fn target(provider: Provider, api: &Url) -> Result<Request, RequestError> {
    let (pages, params): (Vec<_>, Vec<_>) = api.query_pairs().partition(|(name, _)| name == "url");
    let [(_, page)] = &pages[..] else {
        return Err(RequestError::Params(format!(
            "a request to {provider} needs one url parameter, and this has {}; \
             send other requests through a client without this middleware",
            pages.len()
        )));
    };
    let mut target = Request::get(page.as_ref())?;
    params.into_iter().for_each(|(name, value)| target.set_param(name, value));
    Ok(target)
}

fn ours(error: impl Into<Error>) -> reqwest_middleware::Error {
    reqwest_middleware::Error::middleware(error.into())
}
