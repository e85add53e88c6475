//! Opens a connection to a target by way of the proxy.

use std::net::IpAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use http::Uri;
use hyper_util::client::legacy::connect::HttpConnector;
use retrywise_core::Failure;
use rustls::ClientConfig;
use rustls::pki_types::ServerName;
use tokio::time::timeout_at;
use tokio_rustls::TlsConnector;
use tower_service::Service;

use super::address::{Protocol, Proxy};
use super::socket::{Counted, Link, Stream};
use super::socks::{self, Destination};
use super::{tunnel, unreachable};
use crate::transport::{Broken, Meter, Resolver, Settings, deadline_in, diagnose};

#[derive(Clone)]
pub(super) struct Connector(Arc<Dialer>);

struct Dialer {
    proxy: Proxy,
    tcp: HttpConnector<Resolver>,
    tls: TlsConnector,
    resolver: Resolver,
    timeout: Duration,
    meter: Meter,
}

/// A connection that was not made, and the bytes spent on it.
#[derive(Debug, thiserror::Error)]
#[error("{detail}")]
pub(super) struct ConnectError {
    pub(super) failure: Failure,
    pub(super) detail: String,
    pub(super) wire_bytes: u64,
}

impl Connector {
    pub(super) fn new(proxy: &Proxy, settings: &Settings, mut tls: ClientConfig) -> Self {
        tls.alpn_protocols = vec![b"http/1.1".into()];
        let resolver = settings.resolver.clone().unwrap_or_else(Resolver::system);
        let timeout = settings.connect_timeout();
        let mut tcp = HttpConnector::new_with_resolver(resolver.clone());
        tcp.set_nodelay(true);
        // Shared among the proxy's addresses, so that one dead address does not use it all.
        tcp.set_connect_timeout(Some(timeout));
        let (proxy, meter) = (proxy.clone(), settings.meter.clone());
        Self(Arc::new(Dialer { proxy, tcp, tls: Arc::new(tls).into(), resolver, timeout, meter }))
    }
}

impl Service<Uri> for Connector {
    type Response = Link;
    type Error = ConnectError;
    type Future = Pin<Box<dyn Future<Output = Result<Link, ConnectError>> + Send>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), ConnectError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, target: Uri) -> Self::Future {
        let dialer = Arc::clone(&self.0);
        Box::pin(async move {
            let unclaimed = Meter::default();
            let forwarded = dialer.proxy.forwards(target.scheme_str().unwrap_or_default());
            match dialer.connect(&target, forwarded, &unclaimed).await {
                Ok(stream) => Ok(Link::new(stream, forwarded, unclaimed)),
                Err(Broken { failure, detail, .. }) => {
                    Err(ConnectError { failure, detail, wire_bytes: unclaimed.take() })
                }
            }
        })
    }
}

impl Dialer {
    async fn connect(
        &self,
        target: &Uri,
        forwarded: bool,
        unclaimed: &Meter,
    ) -> Result<Stream, Broken> {
        let deadline = deadline_in(self.timeout);
        let stream = timeout_at(deadline, self.reach_proxy(unclaimed)).await;
        let stream = stream.map_err(|_| {
            Broken::new(Failure::ProxyUnreachable, "connecting to the proxy timed out")
        })??;
        if forwarded {
            return Ok(stream);
        }
        timeout_at(deadline, self.reach_target(stream, target)).await.map_err(|_| {
            Broken::new(Failure::ConnectTimeout, "connecting through the proxy timed out")
        })?
    }

    async fn reach_proxy(&self, unclaimed: &Meter) -> Result<Stream, Broken> {
        let tcp = self.tcp.clone().call(self.proxy.address.clone()).await.map_err(unreachable)?;
        let meters = [self.meter.clone(), unclaimed.clone()];
        let stream = Box::new(Counted::new(tcp.into_inner(), meters));
        if self.proxy.protocol != Protocol::Https {
            return Ok(stream);
        }
        let secured = self.secure(stream, &self.proxy.address).await;
        secured.map_err(|broken| Broken { failure: Failure::ProxyUnreachable, ..broken })
    }

    async fn reach_target(&self, mut stream: Stream, target: &Uri) -> Result<Stream, Broken> {
        let is_https = target.scheme_str() == Some("https");
        let port = target.port_u16().unwrap_or(if is_https { 443 } else { 80 });
        let login = self.proxy.login.as_ref();
        match self.proxy.protocol {
            Protocol::Http | Protocol::Https => {
                tunnel::open(&mut stream, target.host().unwrap_or_default(), port, login).await?;
            }
            Protocol::Socks5 | Protocol::Socks5h => {
                let destination = self.destination(bare_host(target)).await?;
                socks::open(&mut stream, destination, port, login).await?;
            }
        }
        if is_https { self.secure(stream, target).await } else { Ok(stream) }
    }

    async fn destination<'a>(&self, host: &'a str) -> Result<Destination<'a>, Broken> {
        if let Ok(ip) = host.parse() {
            return Ok(Destination::Ip(ip));
        }
        if self.proxy.protocol == Protocol::Socks5h {
            return Ok(Destination::Name(host));
        }
        let unresolved = |detail| Broken::new(Failure::Dns, detail);
        let found = self.resolver.lookup(host).await;
        let found = found.map_err(|error| unresolved(diagnose::describe(&error)))?;
        // Only one address can be asked for, and many proxies have no IPv6.
        let ip = found.map(|found| found.ip()).min_by_key(IpAddr::is_ipv6);
        ip.map(Destination::Ip).ok_or_else(|| unresolved("the name has no address".into()))
    }

    async fn secure(&self, stream: Stream, peer: &Uri) -> Result<Stream, Broken> {
        let name = ServerName::try_from(bare_host(peer).to_owned())
            .map_err(|why| Broken::new(Failure::Malformed, why.to_string()))?;
        match self.tls.connect(name, stream).await {
            Ok(stream) => Ok(Box::new(stream)),
            Err(error) => {
                Err(Broken::new(diagnose::connecting(&error), diagnose::describe(&error)))
            }
        }
    }
}

/// The host, without the brackets of an IPv6 address.
fn bare_host(uri: &Uri) -> &str {
    uri.host().unwrap_or_default().trim_matches(['[', ']'])
}
