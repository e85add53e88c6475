//! Sends one try and says how it ended.
//!
//! Nothing here resends or holds a retry rule. What the policy needs from this module is an honest
//! [`Failure`]: one that says "not sent" only when that is certain.

mod body;
mod decode;
mod diagnose;
mod direct;
#[cfg(feature = "middleware")]
pub(crate) mod foreign;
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
pub(crate) use self::proxy::Proxies;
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
    pub(crate) proxies: Proxies,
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
            proxies: Proxies::default(),
            meter: Meter::default(),
        }
    }
}

impl Settings {
    /// Below the try's timeout, which cannot tell "still connecting" from "sent".
    fn connect_timeout(&self) -> Duration {
        // A residential proxy may take a while to find an exit.
        let longest = Duration::from_secs(if self.proxies.is_empty() { 10 } else { 30 });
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
    direct: Direct,
    http_proxy: Option<Proxied>,
    https_proxy: Option<Proxied>,
    settings: Settings,
}

impl Transport {
    /// Does no I/O: the system's trust store is read at the first TLS handshake.
    pub(crate) fn new(settings: Settings) -> Result<Self, SetupError> {
        let tls = tls::config(&settings.extra_roots)?;
        let [http_proxy, https_proxy] =
            [&settings.proxies.http, &settings.proxies.https].map(|chosen| {
                chosen.as_ref().map(|it| Proxied::new(&it.proxy, &settings, tls.clone()))
            });
        let direct = Direct::new(&settings, tls)?;
        Ok(Self(Arc::new(Inner { direct, http_proxy, https_proxy, settings })))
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
        let Settings { follow_redirects, max_answer_bytes, .. } = self.0.settings;
        let request = Request::new(outgoing)?;
        let answer = if follow_redirects {
            self.follow(request, wire_bytes).await?
        } else {
            self.hop(request, wire_bytes).await?
        };
        decode::decode(answer, max_answer_bytes).await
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
        let Inner { direct, http_proxy, https_proxy, settings } = &*self.0;
        let limit = settings.max_answer_bytes;
        let proxy = if request.url.scheme() == "https" { https_proxy } else { http_proxy };
        match proxy.as_ref().filter(|_| !settings.proxies.exempts(&request.url)) {
            None => direct.send(request, limit, wire_bytes).await,
            Some(proxied) => Box::pin(proxied.send(request, limit, wire_bytes)).await,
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
