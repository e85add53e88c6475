//! For the gateway: sends what a caller wrote in the API's own protocol, and adds to it only
//! what the policy's routes do.

use std::borrow::Cow;
use std::env;
use std::time::Duration;

use bytes::Bytes;
use futures_core::future::BoxFuture;
use http::header::{ACCEPT_ENCODING, CONTENT_TYPE};
use http::{HeaderMap, Method, Response, StatusCode};
use retrywise_core::{Attempt, Provider, Wire};
use url::Url;

use super::send::outgoing;
use super::{Client, Upstream};
use crate::cache::Cache;
use crate::executor::{Sent, Ticket};
use crate::transport::{Answer, Broken, Outgoing};

const COUNT_TIMEOUT: Duration = Duration::from_secs(30);

#[doc(hidden)]
impl Client {
    /// The address of each account's API.
    pub fn base_urls(&self) -> impl Iterator<Item = &str> {
        self.inner.accounts.iter().map(|account| account.endpoint.base_url())
    }

    /// Where its pages are kept, if anywhere.
    pub fn cache(&self) -> Option<&Cache> {
        self.inner.cache.as_ref()
    }

    /// Sends one try with the caller's own query and headers, less its key.
    pub async fn relay_try(
        &self,
        ticket: &Ticket,
        query: &str,
        headers: HeaderMap,
        attempt: Attempt,
    ) -> Sent<Response<Bytes>> {
        let (request, endpoint) = (ticket.fetch().request(), &self.account(ticket).endpoint);
        let (provider, content_type) = (endpoint.provider(), headers.get(CONTENT_TYPE));
        let wire = match self.executor().rules().shapes_requests() {
            _ if !provider.is_plain() => {
                endpoint.wire_with(request, request.body().clone(), content_type.map(AsRef::as_ref))
            }
            false => endpoint.relay(query, headers),
            true if provider.speaks_like(self.provider()) => {
                endpoint.relay(&request.query(), headers)
            }
            true => {
                // Another API gets none of the caller's headers, but those that describe the bytes.
                let mut wire = endpoint.wire(request);
                for name in [ACCEPT_ENCODING, CONTENT_TYPE] {
                    wire.headers.extend(headers.get(&name).map(|value| (name, value.clone())));
                }
                wire
            }
        };
        let outgoing =
            Outgoing { compress: !provider.is_plain(), ..outgoing(request, wire, attempt.timeout) };
        let (verdict, answer) = self.exchange(ticket, outgoing).await;
        (verdict, answer.map(|answer| self.response(answer.received)))
    }

    /// Sends one request to a route under the API's address, past the gate. The error says
    /// whether it may have been sent, and what went wrong.
    pub fn relay_once(
        &self,
        method: Method,
        route_and_query: &str,
        headers: HeaderMap,
        body: Bytes,
    ) -> BoxFuture<'_, Result<Response<Bytes>, (bool, String)>> {
        let account = &self.inner.accounts[0];
        let url =
            format!("{}/{route_and_query}", account.endpoint.base_url().trim_end_matches('/'));
        let timeout = self.inner.executor.rules().shortest_timeout();
        let outgoing = Outgoing { method, url, headers, body, timeout, ..Outgoing::default() };
        let sending = account.transport.send(Outgoing { is_normalised: true, ..outgoing });
        Box::pin(async {
            let sent = sending.await.result;
            let mut answer = sent.map_err(|broken| (broken.failure.maybe_sent(), broken.detail))?;
            account.redact_answer(&mut answer);
            Ok(self.response(answer))
        })
    }

    /// Asks an account's vendor for its own count, past the gate. `announce` is first told where
    /// the key goes, if a user's file says so.
    pub async fn ask_the_vendor(
        &self,
        account: usize,
        announce: impl FnOnce(String),
    ) -> Result<(StatusCode, Bytes), String> {
        let Upstream { endpoint, transport } = &self.inner.accounts[account];
        let (Wire { url, headers, .. }, secrets) =
            endpoint.for_the_count(|variable| env::var(variable).ok())?;
        let origin = |url: &str| Url::parse(url).ok().map(|url| url.origin().ascii_serialization());
        if !Provider::ALL.contains(&endpoint.provider())
            && origin(&url) != origin(endpoint.base_url())
        {
            announce(format!(
                "the provider file asks {} for the count, with a key",
                origin(&url).unwrap_or_default()
            ));
        }
        let get = Outgoing {
            url,
            headers,
            timeout: COUNT_TIMEOUT,
            is_normalised: true,
            ..Outgoing::default()
        };
        let answer = transport.send(get).await.result;
        let unreached = |broken: Broken| {
            format!("the vendor could not be asked: {}", secrets.blank(&broken.detail))
        };
        answer.map(|answer| (answer.status, answer.body)).map_err(unreached)
    }

    /// A gateway's caller may hold only its token, so even a page must not hand it the key.
    fn response(&self, Answer { status, headers, body, .. }: Answer) -> Response<Bytes> {
        let body =
            if let Cow::Owned(redacted) = self.redact(&body) { redacted.into() } else { body };
        let mut response = Response::new(body);
        (*response.status_mut(), *response.headers_mut()) = (status, headers);
        response
    }
}
