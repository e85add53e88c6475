//! The policy as a [`reqwest_middleware`] middleware, for a client that you already have.

use std::sync::Arc;

use http::Extensions;
use http::header::CONTENT_ENCODING;
use reqwest_middleware::{Middleware, Next};
use retrywise_core::{
    Attempt, Cookies, Fetch, Page, Policy, PolicyError, Provider, Report, Request, RequestError,
    Rules, Usage,
};
use tracing::Instrument;
use url::Url;

use crate::cache::{self, Cache, Fresh};
use crate::error::{Error, Failed};
use crate::executor::{Executor, Fetched, Sender, Sent, Ticket};
use crate::page_rules::PageRules;
use crate::response::Answer;
use crate::transport;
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
/// Use no other retry middleware, and no `timeout` below the policy's, which would cut off tries
/// that an API still charges for. A middleware added after this one runs on each try, and its error
/// ends the call as maybe charged. reqwest's own errors show the URL, key included, so call
/// `without_url()` on them.
///
/// Only bodies count as bytes here, so for a per-GB proxy use [`Client`](crate::Client). APIs that
/// wrap the page in an envelope are refused.
///
/// The inner client adds its default headers and its cookie store after the middleware, which
/// cannot see them. So a [`cache`](Policy::cache) gives it no page that is `private`, that varies by
/// a header which the request does not show, or that set a cookie or came by a redirect.
///
/// Clones are cheap, and share the slots, the budget, the breakers and the spend cap.
#[derive(Clone, Debug)]
pub struct RetryMiddleware {
    executor: Executor,
    page_rules: PageRules,
    cache: Option<Cache>,
}

impl RetryMiddleware {
    /// Use [`Provider::DIRECT`] for any site. Name an API if your requests already address it,
    /// with your key and a `url` parameter, whose host they then count against.
    pub fn new(provider: Provider, policy: &Policy) -> Result<Self, PolicyError> {
        let executor = Executor::new(Rules::new(provider, policy)?)?;
        let cache = Cache::new(executor.rules(), [], cache::Warn::default());
        Ok(Self { executor, page_rules: PageRules::default(), cache })
    }

    /// Adds a page check of your own, for answers that have passed the policy's. If `is_bad`, the
    /// response's report has [`Reason::BadPage`](crate::Reason::BadPage), and `rule` as its code.
    #[must_use]
    pub fn reject_if(
        mut self,
        rule: impl Into<String>,
        is_bad: impl Fn(&Answer) -> bool + Send + Sync + 'static,
    ) -> Self {
        self.page_rules.add(rule.into(), Arc::new(is_bad));
        self
    }

    /// What this middleware and its clones have spent, and what they hold now.
    pub fn usage(&self) -> Usage {
        self.executor.usage()
    }

    /// The report of the call that ended in this error, if the error is such a call's.
    pub fn report_of(error: &reqwest_middleware::Error) -> Option<&Report> {
        let reqwest_middleware::Error::Middleware(error) = error else { return None };
        error.downcast_ref::<Error>()?.report()
    }

    async fn call(
        &self,
        described: Request,
        request: reqwest::Request,
        extensions: &mut Extensions,
        next: Next<'_>,
    ) -> reqwest_middleware::Result<reqwest::Response> {
        let fetch = Fetch::relayed(self.executor.rules(), described).map_err(ours)?;
        let mut fetch = fetch.addressed_to_the_api(request.headers());
        if request.body().is_some_and(|body| body.as_bytes().is_none()) {
            tracing::debug!("the body is a stream, so it is sent once");
            fetch = fetch.with_retries(0);
        }
        let cache = self.cache_for(&request);
        let mut ticket = self.executor.enter(fetch);
        let (Self { executor, page_rules, .. }, unsent) = (self, Some(request));
        let mut chain =
            Chain { executor, page_rules, cache, unsent, extensions, next, error: None };
        let Fetched { answer, detail, .. } = ticket.run(&mut chain, &mut ()).await;
        if let Some(error) = chain.error {
            return Err(error);
        }
        let report = ticket.fetch().report();
        match answer {
            // An earlier 429, say, must not hide a later try that may have been acted on.
            Some(buffered) if detail.is_none() => {
                let mut response = reqwest::Response::from(buffered);
                response.extensions_mut().insert(report);
                Ok(response)
            }
            earlier => {
                let answer = earlier.map(|buffered| shown(&self.executor, &buffered));
                let secrets = ticket.fetch().secrets();
                Err(ours(Failed { report, answer, detail, secrets }))
            }
        }
    }

    /// The cache as it is for the address and the key that this request names.
    fn cache_for(&self, request: &reqwest::Request) -> Option<Cache> {
        let cache = self.cache.as_ref().filter(|_| request.body().is_none())?;
        let endpoint = self.executor.rules().endpoint_of(request.url().as_str(), request.headers());
        Some(cache.at(&endpoint.ok()?, Cookies::Hidden))
    }
}

/// Sends each try down the rest of the middleware chain.
struct Chain<'a, 'next> {
    executor: &'a Executor,
    page_rules: &'a PageRules,
    cache: Option<Cache>,
    unsent: Option<reqwest::Request>,
    extensions: &'a mut Extensions,
    next: Next<'next>,
    /// A later middleware's, which says nothing of what was sent.
    error: Option<reqwest_middleware::Error>,
}

impl Sender for Chain<'_, '_> {
    type Answer = Buffered;

    async fn send(&mut self, ticket: &Ticket, attempt: Attempt) -> Option<Sent<Buffered>> {
        let request = self.unsent.take()?;
        self.unsent = request.try_clone();
        let mut bytes = 0;
        let mut count = |more: usize| {
            bytes += more as u64;
            self.executor.meter(0).add(more);
        };
        let url = request.url().clone();
        let sent = request.body().and_then(reqwest::Body::as_bytes).map_or(0, <[u8]>::len);
        let limit = ticket.max_wire_bytes();
        let sending = self.next.clone().run(request, self.extensions);
        let received = foreign::receive(sending, &url, attempt.timeout, limit, &mut count).await;
        let result = received.map_err(|error| self.error = Some(error)).ok()?;
        if result.as_ref().err().is_none_or(|broken| broken.failure.maybe_sent()) {
            count(sent);
        }
        let mut verdict = match &result {
            Ok(Buffered { answer, .. }) => {
                ticket.read_answer(answer, Some(answer.body.clone()), None, bytes).await.0
            }
            Err(broken) => ticket.judge_failure(broken, bytes),
        };
        if let Ok(buffered) = &result {
            verdict = self.page_rules.amend(verdict, || shown(self.executor, buffered));
        }
        Some((verdict, result.map_err(|broken| broken.detail)))
    }

    fn cache(&self) -> Option<&Cache> {
        self.cache.as_ref()
    }

    fn recall(&mut self, mut page: Page) -> Option<Buffered> {
        let provider = self.executor.rules().provider();
        // Through an API, the response's URL is the API's.
        let final_url = page.final_url.take().filter(|_| !provider.is_api());
        let url = final_url.and_then(|url| url.parse().ok());
        let url = url.or_else(|| Some(self.unsent.as_ref()?.url().clone()))?;
        Some(Buffered::of(page, url))
            .filter(|page| self.page_rules.pass(&shown(self.executor, page)))
    }

    fn to_cache(Buffered { answer, .. }: &Buffered) -> Option<Fresh> {
        let (status, headers, body) = (answer.status, answer.headers.clone(), answer.body.clone());
        // The inner client takes this header away if it has decoded the body.
        let is_decoded = !headers.contains_key(CONTENT_ENCODING);
        // A redirect that it followed may have set a cookie.
        let was_not_redirected = answer.final_url.is_none();
        (is_decoded && was_not_redirected)
            .then(|| Page { status, headers, body, final_url: None }.into())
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
        let described = describe(self.executor.rules().provider(), &request).map_err(ours)?;
        let span = tracing::info_span!("call", method = %request.method(), host = described.host());
        self.call(described, request, extensions, next).instrument(span).await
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

/// Leaves out where any redirects led, since that URL may hold the key.
fn shown(executor: &Executor, Buffered { answer, .. }: &Buffered) -> Answer {
    let received = transport::Answer { final_url: None, ..answer.clone() };
    Answer { provider: executor.rules().provider(), received }
}

fn ours(error: impl Into<Error>) -> reqwest_middleware::Error {
    reqwest_middleware::Error::middleware(error.into())
}
