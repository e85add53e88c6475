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
use self::spool::{Content, Storage};
pub(crate) use self::spool::{Spooled, spool};

/// A redirect's body is read only so that its connection can be used again.
const REDIRECT_BODY_TIMEOUT: Duration = Duration::from_secs(1);

/// A longer timeout is as good as none, and could overflow the clock.
const LONGEST_TIMEOUT: Duration = Duration::from_secs(365 * 24 * 60 * 60);

/// What all tries of a [`Transport`] have in common.
#[derive(Clone, Debug)]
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

/// Why a transport could not be made.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub(crate) enum SetupError {
    /// The proxy's URL is unusable. It is not quoted, as it may hold a password.
    #[error("the proxy URL {0}; write it as scheme://user:password@host:port")]
    Proxy(&'static str),
    /// This environment variable is unusable.
    #[error("{0}: {1}")]
    Variable(String, Box<Self>),
    /// An extra root is not a certificate.
    #[error("extra root certificate {0} is not a valid X.509 certificate in DER")]
    Root(usize),
    /// The HTTP or TLS library refused its configuration.
    #[error("the HTTP client could not be set up: {0}")]
    Client(String),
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

impl Transport {
    /// Does no I/O: the system's trust store is read at the first TLS handshake.
    pub(crate) fn new(settings: Settings) -> Result<Self, SetupError> {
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
        let mut wire_bytes = 0;
        let result = self.answer(outgoing, &mut wire_bytes).await;
        Exchange { result, wire_bytes }
    }

    async fn answer(&self, outgoing: Outgoing, wire_bytes: &mut u64) -> Result<Answer, Broken> {
        let mut request = Request::new(outgoing)?;
        let answer = if self.0.settings.follow_redirects {
            self.follow(&mut request, wire_bytes).await?
        } else {
            self.hop(&request, None, wire_bytes).await?
        };
        let storage = self.storage(&request, answer.status);
        decode::decode(answer, storage, &self.0.decoders).await
    }

    /// Only a page is spooled: an error's text is read whole, to judge it and to blank secrets.
    fn storage(&self, request: &Request, status: StatusCode) -> Storage {
        let folder = request.spool.clone().filter(|_| status.is_success());
        Storage { limit: self.0.settings.max_answer_bytes, folder }
    }

    async fn follow(&self, request: &mut Request, wire_bytes: &mut u64) -> Result<Answer, Broken> {
        let repeatable = request.method.is_idempotent();
        let mut answer = self.hop(request, None, wire_bytes).await?;
        let (mut hops, mut cookies) = (0, Cookies::default());
        while let Some(location) = redirect::location(answer.status, &answer.headers) {
            hops += 1;
            cookies.store(request.target.url(), &answer.headers);
            if let Err(why) = redirect::retarget(request, answer.status, location, hops) {
                return Err(Broken::new(Failure::Redirects, why).after(answer));
            }
            request.cookie = cookies.header(request.target.url(), &request.headers);
            // Behind a proxy, the same connection is the same exit, which the site may insist on.
            let previous = answer.connection.reuse(request.origin());
            let hop = self.hop(request, previous, wire_bytes).await;
            answer = hop.map_err(|broken| redirect::failed_hop(broken, repeatable))?;
        }
        answer.final_url = (hops > 0).then(|| request.target.url().to_string());
        Ok(answer)
    }

    /// One request and its answer, still encoded.
    async fn hop(
        &self,
        request: &Request,
        mut previous: Option<Connection>,
        wire_bytes: &mut u64,
    ) -> Result<Answer, Broken> {
        let Inner { connector, pool, settings, .. } = &*self.0;
        let pooled = || if request.new_connection { None } else { pool.take(request.origin()) };
        while let Some(mut connection) = previous.take().or_else(pooled) {
            if connection.is_ready().await {
                match self.exchange(connection, request, wire_bytes).await {
                    // It was closing, and the request is certain to be unread.
                    Err(Broken { failure: Failure::Refused, .. }) => {}
                    result => return result,
                }
            }
        }
        let proxy = settings.proxies.of(request.target.url());
        let connection = Box::pin(connector.connect(request, proxy, wire_bytes)).await?;
        self.exchange(connection, request, wire_bytes).await
    }

    async fn exchange(
        &self,
        mut connection: Connection,
        request: &Request,
        wire_bytes: &mut u64,
    ) -> Result<Answer, Broken> {
        let result = self.receive(&mut connection, request).await;
        *wire_bytes += connection.claim_bytes();
        result.map(|answer| Answer { connection: Pooled::new(connection, &self.0.pool), ..answer })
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
        let storage = self.storage(request, status);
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

impl std::fmt::Debug for Transport {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Transport").field(&self.0.settings).finish()
    }
}

fn deadline_in(timeout: Duration) -> Instant {
    Instant::now() + timeout.min(LONGEST_TIMEOUT)
}
