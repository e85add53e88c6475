//! Sends one try and says how it ended.
//!
//! Nothing here resends or holds a retry rule. What the policy needs from this module is an honest
//! [`Failure`]: one that says "not sent" only when that is certain.

mod body;
mod connection;
mod connector;
mod cookies;
mod decode;
mod diagnose;
#[cfg(feature = "middleware")]
pub(crate) mod foreign;
mod lenient;
mod message;
mod meter;
mod pool;
mod proxy;
mod redirect;
mod request;
mod resolver;
mod socket;
mod spool;
mod target;
#[cfg(test)]
mod tests;
mod tls;

use std::sync::Arc;
use std::time::Duration;

use http::StatusCode;
use retrywise_core::Failure;
use rustls::pki_types::CertificateDer;
use tokio::sync::Semaphore;
use tokio::time::{Instant, timeout_at};

use self::connection::Connection;
use self::connector::Connector;
use self::cookies::Cookies;
pub(crate) use self::message::{Answer, Broken, Exchange, Outgoing};
pub(crate) use self::meter::Meter;
use self::pool::{Pool, Pooled};
pub(crate) use self::proxy::Proxies;
use self::proxy::{refusal, tunnel};
use self::request::Request;
pub(crate) use self::resolver::Resolver;
pub(crate) use self::spool::spool;
use self::spool::{Content, Storage};
use crate::error::Error;

/// A redirect's body is read only so that its connection can be used again.
const REDIRECT_BODY_TIMEOUT: Duration = Duration::from_secs(1);

/// A longer timeout is as good as none, and could overflow the clock.
const LONGEST_TIMEOUT: Duration = Duration::from_secs(365 * 24 * 60 * 60);

/// What all tries of a [`Transport`] have in common.
#[derive(Clone)]
pub(crate) struct Settings {
    /// For direct fetches only: following an API's redirect could be billed twice.
    /// Only such a transport offers HTTP/2, which some sites expect and no API needs.
    pub(crate) follow_redirects: bool,
    /// The limit on an answer's body, before and after decoding.
    pub(crate) max_answer_bytes: usize,
    /// Replaces the system's resolver.
    pub(crate) resolver: Option<Resolver>,
    /// Trusted besides the system's roots.
    pub(crate) extra_roots: Vec<CertificateDer<'static>>,
    pub(crate) proxies: Proxies,
    pub(crate) meter: Meter,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            follow_redirects: false,
            max_answer_bytes: 128 << 20,
            resolver: None,
            extra_roots: Vec::new(),
            proxies: Proxies::default(),
            meter: Meter::default(),
        }
    }
}

/// Sends tries. Clones share one connection pool.
#[derive(Clone)]
pub(crate) struct Transport(Arc<Inner>);

struct Inner {
    connector: Connector,
    pool: Arc<Pool>,
    decoders: Semaphore,
    settings: Settings,
}

/// What a try has used so far.
#[derive(Default)]
struct Used {
    wire_bytes: u64,
    /// The one that brought the latest answer.
    connection: Pooled,
}

impl Transport {
    /// Does no I/O: the system's trust store is read at the first TLS handshake.
    pub(crate) fn new(settings: Settings) -> Result<Self, Error> {
        connection::keep_room_for_headers();
        let connector = Connector::new(&settings)?;
        let decoders = Semaphore::new(decode::SPOOLING_DECODERS);
        Ok(Self(Arc::new(Inner { connector, pool: Arc::default(), decoders, settings })))
    }

    pub(crate) fn proxies(&self) -> &Proxies {
        &self.0.settings.proxies
    }

    /// Sends one try. Dropping the future abandons it.
    pub(crate) async fn send(&self, outgoing: Outgoing) -> Exchange {
        let mut used = Used::default();
        let result = self.answer(outgoing, &mut used).await;
        Exchange { result, wire_bytes: used.wire_bytes, connection: used.connection }
    }

    async fn answer(&self, outgoing: Outgoing, used: &mut Used) -> Result<Answer, Broken> {
        let mut request = Request::new(outgoing)?;
        let answer = if self.0.settings.follow_redirects {
            self.follow(&mut request, used).await?
        } else {
            self.hop(&request, used).await?
        };
        let storage = self.storage(&request, answer.status);
        decode::decode(answer, storage, &self.0.decoders).await
    }

    /// Only a page is spooled: an error's text is read whole, to judge it and to blank secrets.
    fn storage(&self, request: &Request, status: StatusCode) -> Storage {
        let folder = request.outgoing.spool.clone().filter(|_| status.is_success());
        Storage { limit: self.0.settings.max_answer_bytes, folder }
    }

    async fn follow(&self, request: &mut Request, used: &mut Used) -> Result<Answer, Broken> {
        let repeatable = request.outgoing.method.is_idempotent();
        let mut answer = self.hop(request, used).await?;
        let (mut hops, mut cookies) = (0, Cookies::default());
        while let Some(location) = redirect::location(answer.status, &answer.headers) {
            hops += 1;
            cookies.store(request.target.url(), &answer.headers);
            if let Err(why) = redirect::retarget(request, answer.status, location, hops) {
                return Err(Broken::new(Failure::Redirects, why).after(answer));
            }
            request.cookie = cookies.header(request.target.url(), &request.outgoing.headers);
            let hop = self.hop(request, used).await;
            answer = hop.map_err(|broken| redirect::failed_hop(broken, repeatable))?;
        }
        answer.final_url = (hops > 0).then(|| request.target.url().to_string());
        Ok(answer)
    }

    /// One request and its answer, still encoded.
    async fn hop(&self, request: &Request, used: &mut Used) -> Result<Answer, Broken> {
        let Inner { connector, pool, settings, .. } = &*self.0;
        // Behind a proxy, the same connection is the same exit, which a redirect may insist on.
        let mut previous = std::mem::take(&mut used.connection).reuse(request.origin());
        let pool = Some(pool).filter(|_| !request.outgoing.new_connection);
        while let Some(mut connection) = previous.take().or_else(|| pool?.take(request.origin())) {
            if connection.is_ready().await {
                match self.exchange(connection, request, used).await {
                    // It was closing, and the request is certain to be unread.
                    Err(Broken { failure: Failure::Refused, .. }) => {}
                    result => return result,
                }
            }
        }
        let proxy = settings.proxies.of(request.target.url());
        let connection = Box::pin(connector.connect(request, proxy, &mut used.wire_bytes)).await?;
        self.exchange(connection, request, used).await
    }

    async fn exchange(
        &self,
        mut connection: Connection,
        request: &Request,
        used: &mut Used,
    ) -> Result<Answer, Broken> {
        let result = self.receive(&mut connection, request).await;
        used.wire_bytes += connection.claim_bytes();
        result.inspect(|_| used.connection = Pooled::new(connection, &self.0.pool))
    }

    async fn receive(
        &self,
        connection: &mut Connection,
        request: &Request,
    ) -> Result<Answer, Broken> {
        let deadline = request.deadline;
        let response = timeout_at(deadline, connection.send(request)).await;
        let (head, chunks) = response.map_err(|_| Broken::unanswered())??.into_parts();
        let (status, headers) = (head.status, head.headers);
        let mut storage = self.storage(request, status);
        storage.limit = storage.limit.min(request.outgoing.max_wire_bytes.unwrap_or(usize::MAX));
        if connection.is_forwarded() && refusal::is_the_proxys(status, &headers) {
            // A refusal's body is billed too, so it is read like any other.
            let _ = body::read((status, headers.clone()), chunks, storage, deadline).await;
            return Err(tunnel::refused(status.as_u16()).with_head(status, headers));
        }
        if self.0.settings.follow_redirects && redirect::location(status, &headers).is_some() {
            let deadline = deadline.min(deadline_in(REDIRECT_BODY_TIMEOUT));
            let _ = body::read((status, headers.clone()), chunks, storage, deadline).await;
            return Ok(Answer::new(status, headers, Content::default()));
        }
        body::read((status, headers), chunks, storage, deadline).await
    }
}

fn deadline_in(timeout: Duration) -> Instant {
    Instant::now() + timeout.min(LONGEST_TIMEOUT)
}
