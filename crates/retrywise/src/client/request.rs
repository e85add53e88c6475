//! Builds one request, and makes the call when awaited.

use std::collections::BTreeMap;
use std::fmt;
use std::marker::PhantomData;
use std::pin::Pin;

use bytes::Bytes;
use retrywise_core::{Fetch, Hold, Policy, Reason, Request, RequestError};
use tokio::sync::watch;
use tracing::Span;

use super::Client;
use crate::error::{Error, Failed};
use crate::executor::Fetched;
use crate::marker::{AnyProvider, Async};
use crate::response::{Answer, Response};

/// One request, from any of the clients. Await it, or `send` it if the client is a blocking one.
/// A mistake in it is reported then, with nothing sent.
///
/// `P` says whose typed parameters it has, and `M` whether it blocks: see [`marker`](crate::marker).
#[derive(Clone)]
#[must_use = "nothing is sent until the request is awaited, or sent by a blocking client"]
pub struct RequestBuilder<P = AnyProvider, M = Async> {
    parts: Parts,
    provider: PhantomData<P>,
    mode: M,
}

#[derive(Clone)]
struct Parts {
    client: Client,
    /// Holds the first mistake, so that setters can be chained.
    request: Result<Request, RequestError>,
    /// None for one that the user turned off, which extraction must not turn on again.
    params: BTreeMap<String, Option<String>>,
    extract: Option<String>,
    fall_back: bool,
    /// Has the fields of this request alone, if there are any.
    fields: Option<Box<Policy>>,
    waits: Option<watch::Sender<Option<Hold>>>,
}

impl<P, M> RequestBuilder<P, M> {
    pub(super) fn new(client: Client, url: String, mode: M) -> Self {
        let (request, params) = (Request::get(url), BTreeMap::new());
        let parts = Parts {
            client,
            request,
            params,
            extract: None,
            fall_back: true,
            fields: None,
            waits: None,
        };
        Self { parts, provider: PhantomData, mode }
    }

    /// The method, such as `POST`.
    pub fn method(self, method: impl AsRef<str>) -> Self {
        self.edit(|request| request.set_method(method.as_ref()))
    }

    /// Any of the provider's parameters, passed on as it is, in place of an earlier value.
    pub fn param(mut self, name: impl Into<String>, value: impl ToString) -> Self {
        self.parts.params.insert(name.into(), Some(value.to_string()));
        self
    }

    /// A header for the target. An API is told to pass it on.
    pub fn header(self, name: impl AsRef<str>, value: impl AsRef<[u8]>) -> Self {
        self.edit(|request| request.add_header(name.as_ref(), value.as_ref()))
    }

    /// The body. Every try sends the same bytes.
    pub fn body(self, body: impl Into<Bytes>) -> Self {
        self.edit(|request| {
            request.set_body(body);
            Ok(())
        })
    }

    /// Asks for the provider's structured extraction in this mode, such as `auto`.
    /// Parameters that you set yourself win over those that this implies.
    pub fn extract(mut self, mode: impl Into<String>) -> Self {
        self.parts.extract = Some(mode.into());
        self
    }

    /// Whether an extraction that is refused falls back to the provider's simpler one, as a call
    /// of its own. It does by default.
    pub fn fallback(mut self, fall_back: bool) -> Self {
        self.parts.fall_back = fall_back;
        self
    }

    /// Reads a field from this page, besides the policy's. See [`Policy::field`].
    pub fn field(self, name: impl AsRef<str>, source: impl AsRef<str>) -> Self {
        self.edit_fields(|fields| fields.field(name, source))
    }

    /// Reads a built-in set of fields from this page. See [`Policy::schema`].
    pub fn schema(self, name: impl Into<String>) -> Self {
        self.edit_fields(|fields| fields.schema(name))
    }

    /// Has the call say what it waits for.
    #[doc(hidden)]
    pub fn watch(mut self, waits: watch::Sender<Option<Hold>>) -> Self {
        self.parts.waits = Some(waits);
        self
    }

    pub(crate) fn without(mut self, param: &str) -> Self {
        self.parts.params.insert(param.to_owned(), None);
        self
    }

    pub(crate) fn refuse(self, problem: String) -> Self {
        self.edit(|_| Err(RequestError::Params(problem)))
    }

    fn edit_fields(mut self, edit: impl FnOnce(Policy) -> Policy) -> Self {
        self.parts.fields = Some(edit(*self.parts.fields.unwrap_or_default()).into());
        self
    }

    fn edit(mut self, edit: impl FnOnce(&mut Request) -> Result<(), RequestError>) -> Self {
        if let Ok(request) = &mut self.parts.request
            && let Err(mistake) = edit(request)
        {
            self.parts.request = Err(mistake);
        }
        self
    }
}

impl<P> RequestBuilder<P, Async> {
    /// Makes the call. Unlike awaiting the request itself, this gives a future that is not boxed.
    pub async fn send(self) -> Result<Response, Error> {
        self.parts.send().await
    }

    /// The fetch that it would make.
    #[doc(hidden)]
    pub fn into_fetch(self) -> Result<Fetch, Error> {
        self.parts.fetch()
    }
}

#[cfg(feature = "blocking")]
impl<P> RequestBuilder<P, crate::marker::Blocking> {
    /// Makes the call, and blocks until it has ended.
    pub fn send(self) -> Result<Response, Error> {
        self.mode.run(Box::pin(self.parts.send()))
    }
}

impl<P> IntoFuture for RequestBuilder<P, Async> {
    type Output = Result<Response, Error>;
    type IntoFuture = Pin<Box<dyn Future<Output = Self::Output> + Send>>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(self.parts.send())
    }
}

/// Leaves out the parameters' values: `js_instructions` may type a password.
impl<P, M: fmt::Debug> fmt::Debug for RequestBuilder<P, M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RequestBuilder")
            .field("request", &self.parts.request)
            .field("params", &self.parts.params.keys())
            .field("mode", &self.mode)
            .finish_non_exhaustive()
    }
}

impl Parts {
    async fn send(mut self) -> Result<Response, Error> {
        let (client, waits) = (self.client.clone(), self.waits.take());
        let (fetch, fetched) = client.call(self.fetch()?, waits).await;
        result_of(&fetch, fetched)
    }

    fn fetch(self) -> Result<Fetch, Error> {
        let Self { client, request, params, extract, fall_back, fields, .. } = self;
        let mut request = request?;
        for (name, value) in &params {
            value.iter().for_each(|value| request.set_param(name, value));
        }
        // Only now is it known whether the user chose a tier.
        if let Some(mode) = extract {
            let mut extracting = request.clone();
            client.provider().extract(&mut extracting, &mode)?;
            let implied = extracting.params().iter().filter(|(name, _)| !params.contains_key(name));
            implied.for_each(|(name, value)| request.set_param(name, value));
        }
        let fetch = Fetch::new(client.executor().rules(), request)?.with_fallback(fall_back);
        Ok(fields.as_deref().into_iter().try_fold(fetch, Fetch::with_fields)?)
    }
}

pub(super) fn span_of(fetch: &Fetch) -> Span {
    let request = fetch.request();
    tracing::info_span!("call", method = %request.method(), host = request.host())
}

pub(super) fn result_of(fetch: &Fetch, fetched: Fetched<Answer>) -> Result<Response, Error> {
    let (report, Fetched { reason, answer, detail }) = (fetch.report(), fetched);
    match answer {
        Some(answer) if reason == Some(Reason::Success) => Ok(Response { answer, report }),
        answer => Err(Failed { report, answer, detail, secrets: fetch.secrets() }.into()),
    }
}
