//! Sends one try and says how it ended.
//!
//! Nothing here resends or holds a retry rule. What the policy needs from this module is an honest
//! [`Failure`]: one that says "not sent" only when that is certain.

mod body;
mod decode;
mod diagnose;
mod direct;
mod message;
mod meter;
mod proxy;
mod redirect;
mod request;
mod resolver;
#[cfg(test)]
mod tests;
mod tls;

use std::sync::Arc;
use std::time::Duration;

use retrywise_core::Failure;
use rustls::pki_types::CertificateDer;
use tokio::time::Instant;

use self::direct::Direct;
pub(crate) use self::message::{Answer, Broken, Exchange, Outgoing};
pub(crate) use self::meter::Meter;
use self::proxy::Proxied;
pub(crate) use self::proxy::Proxy;
use self::request::Request;
pub(crate) use self::resolver::Resolver;

/// Below the 5 s keep-alive of Apache and Node. A request written to a connection that the server
/// is just closing looks like a reset, and so would count as maybe charged.
const POOL_IDLE_TIMEOUT: Duration = Duration::from_secs(4);

/// A longer timeout is as good as none, and could overflow the clock.
const LONGEST_TIMEOUT: Duration = Duration::from_secs(365 * 24 * 60 * 60);

/// What all tries of a [`Transport`] have in common.
#[derive(Clone, Debug)]
pub(crate) struct Settings {
    /// For direct fetches only: following an API's redirect could be billed twice.
    pub(crate) follow_redirects: bool,
    /// The usual timeout of a try, from which the connect timeout is derived.
    pub(crate) timeout: Duration,
    /// The limit on an answer's body, before and after decoding.
    pub(crate) max_answer_bytes: usize,
    /// Replaces the system's resolver.
    pub(crate) resolver: Option<Resolver>,
    /// Trusted besides the system's roots.
    pub(crate) extra_roots: Vec<CertificateDer<'static>>,
    /// The only proxy used: those in the environment are ignored.
    pub(crate) proxy: Option<Proxy>,
    pub(crate) meter: Meter,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            follow_redirects: false,
            timeout: Duration::from_secs(60),
            max_answer_bytes: 128 << 20,
            resolver: None,
            extra_roots: Vec::new(),
            proxy: None,
            meter: Meter::default(),
        }
    }
}

impl Settings {
    /// Below the try's timeout, which cannot tell "still connecting" from "sent".
    fn connect_timeout(&self) -> Duration {
        // A residential proxy may take a while to find an exit.
        let longest = Duration::from_secs(if self.proxy.is_some() { 30 } else { 10 });
        longest.min(self.timeout / 4 * 3)
    }
}

/// Why a transport could not be made.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub(crate) enum SetupError {
    /// The proxy's URL is unusable. It is not quoted, as it may hold a password.
    #[error("the proxy URL {0}; write it as scheme://user:password@host:port")]
    Proxy(&'static str),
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
    route: Route,
    settings: Settings,
}

enum Route {
    Direct(Direct),
    Proxied(Box<Proxied>),
}

impl Transport {
    /// Does no I/O: the system's trust store is read at the first TLS handshake.
    pub(crate) fn new(settings: Settings) -> Result<Self, SetupError> {
        let tls = tls::config(&settings.extra_roots)?;
        let route = match &settings.proxy {
            None => Route::Direct(Direct::new(&settings, tls)?),
            Some(proxy) => Route::Proxied(Box::new(Proxied::new(proxy, &settings, tls))),
        };
        Ok(Self(Arc::new(Inner { route, settings })))
    }

    /// Sends one try. Dropping the future abandons it.
    pub(crate) async fn send(&self, outgoing: Outgoing) -> Exchange {
        let mut wire_bytes = 0;
        let result = self.answer(outgoing, &mut wire_bytes).await;
        Exchange { result, wire_bytes }
    }

    async fn answer(&self, outgoing: Outgoing, wire_bytes: &mut u64) -> Result<Answer, Broken> {
        let Settings { follow_redirects, max_answer_bytes, .. } = self.0.settings;
        let decode = outgoing.decode;
        let request = Request::new(outgoing)?;
        let answer = if follow_redirects {
            self.follow(request, wire_bytes).await?
        } else {
            self.hop(request, wire_bytes).await?
        };
        if decode { decode::decode(answer, max_answer_bytes).await } else { Ok(answer) }
    }

    async fn follow(&self, mut request: Request, wire_bytes: &mut u64) -> Result<Answer, Broken> {
        let repeatable = request.method.is_idempotent();
        let mut answer = self.hop(request.clone(), wire_bytes).await?;
        let mut hops = 0;
        while let Some(location) = redirect::location(&answer) {
            hops += 1;
            if let Err(why) = redirect::retarget(&mut request, answer.status, location, hops) {
                return Err(Broken::new(Failure::Redirects, why).after(answer));
            }
            let hop = self.hop(request.clone(), wire_bytes).await;
            answer = hop.map_err(|broken| redirect::failed_hop(broken, repeatable))?;
        }
        answer.final_url = (hops > 0).then(|| request.url.into());
        Ok(answer)
    }

    /// One request and its answer, still encoded.
    async fn hop(&self, request: Request, wire_bytes: &mut u64) -> Result<Answer, Broken> {
        let limit = self.0.settings.max_answer_bytes;
        match &self.0.route {
            Route::Direct(direct) => direct.send(request, limit, wire_bytes).await,
            Route::Proxied(proxied) => Box::pin(proxied.send(request, limit, wire_bytes)).await,
        }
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
