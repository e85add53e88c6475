//! One request through a proxy, counted at the socket, since that is what a per-GB plan bills.
//!
//! reqwest hides its sockets, so this route uses hyper-util's client with a connector of ours. It
//! speaks only HTTP/1.1: a connection then serves one try at a time, and its bytes are that try's.

mod address;
mod choice;
mod connector;
mod refusal;
mod socket;
mod socks;
mod tunnel;

use bytes::Bytes;
use http::header::{CONNECTION, PROXY_AUTHORIZATION};
use http::{Extensions, HeaderValue};
use http_body_util::{BodyExt, Full};
use hyper::body::{Body, Incoming};
use hyper_util::client::legacy::connect::{CaptureConnection, capture_connection};
use hyper_util::client::legacy::{self, Client};
use hyper_util::rt::{TokioExecutor, TokioTimer};
use retrywise_core::Failure;
use rustls::ClientConfig;
use tokio::time::timeout_at;

pub(super) use self::address::Proxy;
pub(crate) use self::choice::Proxies;
use self::connector::{ConnectError, Connector};
use super::body::{self, Chunks};
use super::request::{Login, Request};
use super::{Answer, Broken, Meter, POOL_IDLE_TIMEOUT, Settings, diagnose};

pub(super) struct Proxied {
    client: Client<Connector, Full<Bytes>>,
    proxy: Proxy,
    authorization: Option<HeaderValue>,
}

impl Proxied {
    pub(super) fn new(proxy: &Proxy, settings: &Settings, tls: ClientConfig) -> Self {
        let client = Client::builder(TokioExecutor::new())
            .pool_timer(TokioTimer::new())
            .pool_idle_timeout(POOL_IDLE_TIMEOUT)
            .build(Connector::new(proxy, settings, tls));
        Self { client, proxy: proxy.clone(), authorization: proxy.login.as_ref().map(Login::basic) }
    }

    pub(super) async fn send(
        &self,
        request: Request,
        limit: usize,
        wire_bytes: &mut u64,
    ) -> Result<Answer, Broken> {
        let deadline = request.deadline;
        let forwarded = self.proxy.forwards(request.url.scheme());
        let mut request = self.convert(request, forwarded)?;
        let connection = capture_connection(&mut request);
        let result = match timeout_at(deadline, self.client.request(request)).await {
            Ok(Ok(response)) => {
                let (head, chunks) = response.into_parts();
                let refused = forwarded && refusal::is_the_proxys(head.status, &head.headers);
                let refusal = refused.then(|| (head.status, head.headers.clone()));
                // A refusal's body is billed too, so it is read like any other.
                let read = body::read((head.status, head.headers), chunks, limit, deadline).await;
                if refused {
                    Err(Broken { head: refusal, ..tunnel::refused(head.status.as_u16()) })
                } else {
                    read
                }
            }
            Ok(Err(error)) => Err(failed(&error, wire_bytes)),
            Err(_) if connection.connection_metadata().is_some() => Err(Broken::unanswered()),
            Err(_) => Err(Broken::new(Failure::ConnectTimeout, "still connecting at the timeout")),
        };
        *wire_bytes += claim_bytes(&connection);
        result
    }

    fn convert(
        &self,
        from: Request,
        forwarded: bool,
    ) -> Result<http::Request<Full<Bytes>>, Broken> {
        let mut request = http::Request::new(Full::new(from.body));
        *request.method_mut() = from.method;
        *request.headers_mut() = from.headers;
        *request.uri_mut() = String::from(from.url)
            .try_into()
            .map_err(|why| Broken::new(Failure::Malformed, format!("bad URL: {why}")))?;
        let headers = request.headers_mut();
        if forwarded {
            // Some proxies (tinyproxy) close after each answer without saying so, and a request
            // written to the dying connection would be lost as a reset.
            headers.insert(CONNECTION, HeaderValue::from_static("close"));
            if let Some(authorization) = &self.authorization {
                headers.insert(PROXY_AUTHORIZATION, authorization.clone());
            }
        } else {
            // Inside a tunnel, the target would read it.
            headers.remove(PROXY_AUTHORIZATION);
        }
        Ok(request)
    }
}

fn failed(error: &legacy::Error, wire_bytes: &mut u64) -> Broken {
    if let Some(connect) = diagnose::find::<ConnectError>(error) {
        *wire_bytes += connect.wire_bytes;
        return Broken::new(connect.failure, &connect.detail);
    }
    Broken::new(diagnose::sending(error), diagnose::describe(error))
}

/// The connection's bytes that no earlier try has claimed, so its first try pays for the handshakes.
///
/// The pool may already have lent it on, in which case the next request's bytes are claimed one try
/// early. None is claimed twice.
fn claim_bytes(connection: &CaptureConnection) -> u64 {
    let mut extras = Extensions::new();
    if let Some(connected) = connection.connection_metadata().as_ref() {
        connected.get_extras(&mut extras);
    }
    extras.get::<Meter>().map_or(0, Meter::take)
}

impl Chunks for Incoming {
    type Error = hyper::Error;

    fn promised(&self) -> u64 {
        self.size_hint().lower()
    }

    async fn next(&mut self) -> hyper::Result<Option<Bytes>> {
        while let Some(frame) = self.frame().await {
            if let Ok(data) = frame?.into_data() {
                return Ok(Some(data));
            }
        }
        Ok(None)
    }
}

/// A proxy that breaks off or talks nonsense is as good as absent, and no fault of the target's.
fn unreachable(error: impl std::error::Error + 'static) -> Broken {
    Broken::new(Failure::ProxyUnreachable, diagnose::describe(&error))
}
