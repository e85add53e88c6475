//! For the gateway: sends what a caller wrote in the API's own protocol, and adds nothing to it.

use std::time::Duration;

use bytes::Bytes;
use http::{HeaderMap, Method, Response, StatusCode};
use retrywise_core::Attempt;

use super::Client;
use crate::executor::{Sent, Ticket};
use crate::transport::Outgoing;

#[doc(hidden)]
impl Client {
    /// The API's address.
    pub fn base_url(&self) -> &str {
        self.0.accounts[0].endpoint.base_url()
    }

    /// Sends one try with the caller's own query and headers, less its key.
    pub async fn relay_try(
        &self,
        ticket: &Ticket,
        query: &str,
        headers: HeaderMap,
        attempt: Attempt,
    ) -> Sent<Response<Bytes>> {
        let request = ticket.fetch().request();
        let wire = self.account(ticket).endpoint.relay(query, headers);
        let (method, body) = (request.method().clone(), request.body().clone());
        let outgoing = as_written(method, wire.url, wire.headers, body, attempt.timeout);
        let (verdict, answer) = self.exchange(ticket, outgoing).await;
        (verdict, answer.map(|answer| response(answer.status, answer.headers, answer.body)))
    }

    /// Sends one request to a route under the API's address, past the gate. The error says
    /// whether it may have been sent, and what went wrong.
    pub async fn relay_once(
        &self,
        method: Method,
        route_and_query: &str,
        headers: HeaderMap,
        body: Bytes,
    ) -> Result<Response<Bytes>, (bool, String)> {
        let url = format!("{}/{route_and_query}", self.base_url().trim_end_matches('/'));
        let timeout = self.0.executor.rules().shortest_timeout();
        let account = &self.0.accounts[0];
        match account.transport.send(as_written(method, url, headers, body, timeout)).await.result {
            Ok(mut answer) => {
                account.redact_answer(&mut answer);
                Ok(response(answer.status, answer.headers, answer.body))
            }
            Err(broken) => Err((broken.failure.maybe_sent(), broken.detail)),
        }
    }
}

fn as_written(
    method: Method,
    url: String,
    headers: HeaderMap,
    body: Bytes,
    timeout: Duration,
) -> Outgoing {
    Outgoing {
        method,
        url,
        headers,
        body,
        timeout,
        compress: false,
        new_connection: false,
        spool: None,
    }
}

fn response(status: StatusCode, headers: HeaderMap, body: Bytes) -> Response<Bytes> {
    let mut response = Response::new(body);
    (*response.status_mut(), *response.headers_mut()) = (status, headers);
    response
}
