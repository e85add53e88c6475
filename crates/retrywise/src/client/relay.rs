//! For the gateway: sends what a caller wrote in the API's own protocol, and adds to it only
//! what the policy's routes do.

use std::borrow::Cow;
use std::time::Duration;

use bytes::Bytes;
use futures_core::future::BoxFuture;
use http::header::{ACCEPT_ENCODING, CONTENT_TYPE};
use http::{HeaderMap, Method, Response, StatusCode};
use retrywise_core::Attempt;

use super::Client;
use super::send::method_and_body;
use crate::cache::Cache;
use crate::executor::{Sent, Ticket};
use crate::transport::Outgoing;

#[doc(hidden)]
impl Client {
    /// The API's address.
    pub fn base_url(&self) -> &str {
        self.0.accounts[0].endpoint.base_url()
    }

    /// The address of each account's API.
    pub fn base_urls(&self) -> impl Iterator<Item = &str> {
        self.0.accounts.iter().map(|account| account.endpoint.base_url())
    }

    /// Where its pages are kept, if anywhere.
    pub fn cache(&self) -> Option<&Cache> {
        self.0.cache.as_ref()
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
        let (method, body) = method_and_body(request, wire.json);
        let outgoing = as_written(method, wire.url, wire.headers, body, attempt.timeout);
        let outgoing = Outgoing { compress: !provider.is_plain(), ..outgoing };
        let (verdict, answer) = self.exchange(ticket, outgoing).await;
        (verdict, answer.map(|answer| self.response(answer.status, answer.headers, answer.body)))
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
        let url = format!("{}/{route_and_query}", self.base_url().trim_end_matches('/'));
        let timeout = self.0.executor.rules().shortest_timeout();
        let account = &self.0.accounts[0];
        let sending = account.transport.send(as_written(method, url, headers, body, timeout));
        Box::pin(async {
            let sent = sending.await.result;
            let mut answer = sent.map_err(|broken| (broken.failure.maybe_sent(), broken.detail))?;
            account.redact_answer(&mut answer);
            Ok(self.response(answer.status, answer.headers, answer.body))
        })
    }

    /// A gateway's caller may hold only its token, so even a page must not hand it the key.
    fn response(&self, status: StatusCode, headers: HeaderMap, body: Bytes) -> Response<Bytes> {
        let body =
            if let Cow::Owned(redacted) = self.redact(&body) { redacted.into() } else { body };
        let mut response = Response::new(body);
        (*response.status_mut(), *response.headers_mut()) = (status, headers);
        response
    }
}

pub(super) fn as_written(
    method: Method,
    url: String,
    headers: HeaderMap,
    body: Bytes,
    timeout: Duration,
) -> Outgoing {
    Outgoing {
        method,
        url,
        is_normalised: true,
        headers,
        body,
        timeout,
        compress: false,
        new_connection: false,
        spool: None,
        old_page: None,
    }
}
