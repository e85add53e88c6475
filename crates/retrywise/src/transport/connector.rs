//! Opens a connection to a target, directly or by way of a proxy.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use http::Uri;
use hyper_util::client::legacy::connect::HttpConnector;
use retrywise_core::Failure;
use rustls::pki_types::ServerName;
use tokio::time::{Instant, timeout_at};
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;
use tower_service::Service;

use super::connection::Connection;
use super::proxy::socks::{self, Destination};
use super::proxy::{Protocol, Proxy, tunnel};
use super::request::{Form, Login, Request};
use super::socket::{Stream, counted};
use super::{Broken, Meter, Resolver, Settings, diagnose, tls};
use crate::error::Error;

const DIRECT_TIMEOUT: Duration = Duration::from_secs(10);
/// A residential proxy may take a while to find an exit.
const PROXY_TIMEOUT: Duration = Duration::from_secs(30);
/// A page can take minutes to render, and a router forgets a connection that is silent so long.
const TCP_KEEPALIVE: Duration = Duration::from_secs(15);

pub(super) struct Connector {
    resolver: Resolver,
    /// For a proxy, and for whatever lies beyond it.
    proxied_tls: TlsConnector,
    direct_tls: TlsConnector,
    meter: Meter,
}

/// The making of one connection.
struct Attempt<'a> {
    connector: &'a Connector,
    deadline: Instant,
    bytes: Meter,
}

impl Connector {
    pub(super) fn new(settings: &Settings) -> Result<Self, Error> {
        let config = tls::config(&settings.extra_roots)?;
        let offering = |protocols: &[&str]| {
            let mut config = config.clone();
            config.alpn_protocols = protocols.iter().map(|&name| name.into()).collect();
            TlsConnector::from(Arc::new(config))
        };
        let is_for_sites = settings.follow_redirects;
        Ok(Self {
            resolver: settings.resolver.clone().unwrap_or_else(Resolver::system),
            proxied_tls: offering(&["http/1.1"]),
            direct_tls: offering(if is_for_sites { &["h2", "http/1.1"] } else { &["http/1.1"] }),
            meter: settings.meter.clone(),
        })
    }

    /// Nothing of the request is sent. The bytes of a failed attempt are added to `wire_bytes`.
    pub(super) async fn connect(
        &self,
        request: &Request,
        proxy: Option<&Proxy>,
        wire_bytes: &mut u64,
    ) -> Result<Connection, Broken> {
        // A request sent with no time left for its answer could be charged for nothing.
        let longest = if proxy.is_some() { PROXY_TIMEOUT } else { DIRECT_TIMEOUT };
        let now = Instant::now();
        let deadline = now + longest.min((request.deadline - now) / 4 * 3);
        let attempt = Attempt { connector: self, deadline, bytes: Meter::default() };
        attempt.run(request, proxy).await.inspect_err(|_| *wire_bytes += attempt.bytes.take())
    }
}

impl Attempt<'_> {
    async fn run(&self, request: &Request, proxy: Option<&Proxy>) -> Result<Connection, Broken> {
        let target = request.target.uri();
        let (stream, form) = match proxy {
            None => self.in_time("connecting", self.direct(target)).await?,
            Some(proxy) => {
                let reaching = self.in_time("connecting to the proxy", self.reach(proxy));
                let stream = reaching.await.map_err(|broken| match broken.failure {
                    Failure::NoSocket => broken,
                    _ => Broken { failure: Failure::ProxyUnreachable, ..broken },
                })?;
                let passing = self.pass(stream, proxy, target);
                self.in_time("connecting through the proxy", passing).await?
            }
        };
        let starting = Connection::start(stream, request.origin(), form, self.bytes.clone());
        self.in_time("starting HTTP", async { starting.await.map_err(unconnected) }).await
    }

    async fn in_time<T>(
        &self,
        doing: &str,
        step: impl Future<Output = Result<T, Broken>>,
    ) -> Result<T, Broken> {
        let late = |_| Broken::new(Failure::ConnectTimeout, format!("{doing} timed out"));
        timeout_at(self.deadline, step).await.map_err(late)?
    }

    async fn direct(&self, target: &Uri) -> Result<(Stream, Form), Broken> {
        let stream = self.tcp(target).await?;
        if !is_https(target) {
            return Ok((stream, Form::Origin));
        }
        let stream = secure(&self.connector.direct_tls, stream, target).await?;
        let is_http2 = stream.get_ref().1.alpn_protocol() == Some(b"h2");
        Ok((Box::new(stream), if is_http2 { Form::Http2 } else { Form::Origin }))
    }

    async fn reach(&self, proxy: &Proxy) -> Result<Stream, Broken> {
        let stream = self.tcp(&proxy.address).await?;
        if proxy.protocol != Protocol::Https {
            return Ok(stream);
        }
        Ok(Box::new(secure(&self.connector.proxied_tls, stream, &proxy.address).await?))
    }

    /// Takes a stream that has reached the proxy on to the target.
    async fn pass(
        &self,
        mut stream: Stream,
        proxy: &Proxy,
        target: &Uri,
    ) -> Result<(Stream, Form), Broken> {
        let port = target.port_u16().unwrap_or(if is_https(target) { 443 } else { 80 });
        let login = proxy.login.as_ref();
        match proxy.protocol {
            Protocol::Http | Protocol::Https if !is_https(target) => {
                return Ok((stream, Form::Forwarded { authorization: login.map(Login::basic) }));
            }
            Protocol::Http | Protocol::Https => {
                tunnel::open(&mut stream, target.host().unwrap_or_default(), port, login).await?;
            }
            Protocol::Socks5 | Protocol::Socks5h => {
                let destination = self.destination(proxy, bare_host(target)).await?;
                socks::open(&mut stream, destination, port, login).await?;
            }
        }
        if is_https(target) {
            stream = Box::new(secure(&self.connector.proxied_tls, stream, target).await?);
        }
        Ok((stream, Form::Tunnelled))
    }

    async fn destination<'a>(
        &self,
        proxy: &Proxy,
        host: &'a str,
    ) -> Result<Destination<'a>, Broken> {
        if let Ok(ip) = host.parse() {
            return Ok(Destination::Ip(ip));
        }
        if proxy.protocol == Protocol::Socks5h {
            return Ok(Destination::Name(host));
        }
        let found = self.connector.resolver.lookup(host).await.map_err(unconnected)?;
        // Only one address can be asked for, and many proxies have no IPv6.
        let ip = found.map(|found| found.ip()).min_by_key(IpAddr::is_ipv6);
        Ok(ip.map_or(Destination::Name(host), Destination::Ip))
    }

    /// hyper-util's connector races IPv6 against IPv4, and shares the time among the addresses.
    async fn tcp(&self, peer: &Uri) -> Result<Stream, Broken> {
        let mut tcp = HttpConnector::new_with_resolver(self.connector.resolver.clone());
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        tcp.set_keepalive(Some(TCP_KEEPALIVE));
        tcp.set_keepalive_interval(Some(TCP_KEEPALIVE));
        tcp.set_connect_timeout(Some(self.deadline - Instant::now()));
        let socket = tcp.call(peer.clone()).await.map_err(unconnected)?.into_inner();
        Ok(counted(socket, [self.connector.meter.clone(), self.bytes.clone()]))
    }
}

async fn secure(
    tls: &TlsConnector,
    stream: Stream,
    peer: &Uri,
) -> Result<TlsStream<Stream>, Broken> {
    let name = ServerName::try_from(bare_host(peer).to_owned())
        .map_err(|why| Broken::new(Failure::Malformed, why.to_string()))?;
    tls.connect(name, stream).await.map_err(unconnected)
}

fn unconnected(error: impl std::error::Error + 'static) -> Broken {
    Broken::new(diagnose::connecting(&error), diagnose::describe(&error))
}

fn is_https(uri: &Uri) -> bool {
    uri.scheme_str() == Some("https")
}

/// The host, without the brackets of an IPv6 address.
fn bare_host(uri: &Uri) -> &str {
    uri.host().unwrap_or_default().trim_matches(['[', ']'])
}
