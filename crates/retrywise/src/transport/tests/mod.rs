//! The transport against real loopback sockets.

mod cookies;
mod decoding;
mod failures;
mod http2;
mod leniency;
mod pooling;
mod proxies;
mod proxy_choice;
mod redirects;
mod requests;
mod spooling;
mod tls;

use std::io::Write;
use std::net::Ipv4Addr;
use std::time::Duration;

use bytes::Bytes;
use flate2::Compression;
use flate2::write::GzEncoder;
use http::{HeaderMap, Method};
use retrywise_testkit::Identity;

use super::{Answer, Broken, Outgoing, Resolver, Settings, Transport};

/// Long enough never to pass on a loaded machine.
const PATIENT: Duration = Duration::from_secs(30);
/// For timeouts that are meant to pass.
const BRIEF: Duration = Duration::from_millis(800);

/// Only `localhost` resolves, so no test can reach a name server.
fn settings() -> Settings {
    let resolver = Resolver::new(|host| async move {
        match host.as_str() {
            "localhost" => Ok(vec![Ipv4Addr::LOCALHOST.into()]),
            _ => Err(std::io::Error::other("no such host")),
        }
    });
    Settings { resolver: Some(resolver), ..Settings::default() }
}

fn following() -> Settings {
    Settings { follow_redirects: true, ..settings() }
}

fn trusting(identity: &Identity) -> Settings {
    Settings { extra_roots: vec![identity.root()], ..settings() }
}

fn transport(settings: Settings) -> Transport {
    Transport::new(settings).unwrap()
}

fn gzip(plain: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(plain).unwrap();
    encoder.finish().unwrap()
}

fn get(url: impl Into<String>) -> Outgoing {
    Outgoing {
        max_wire_bytes: None,
        stays_on_its_site: false,
        method: Method::GET,
        url: url.into(),
        is_normalised: false,
        headers: HeaderMap::new(),
        body: Bytes::new(),
        timeout: PATIENT,
        compress: true,
        new_connection: false,
        spool: None,
        old_page: None,
    }
}

fn post(url: impl Into<String>) -> Outgoing {
    Outgoing { method: Method::POST, body: Bytes::from("order=1"), ..get(url) }
}

fn with_headers(mut outgoing: Outgoing, headers: &[(&'static str, &str)]) -> Outgoing {
    for (name, value) in headers {
        outgoing.headers.append(*name, value.parse().unwrap());
    }
    outgoing
}

async fn answer(settings: Settings, outgoing: Outgoing) -> Answer {
    transport(settings).send(outgoing).await.result.unwrap()
}

/// Every failing test also checks that a secret, always spelled `CANARY`, did not leak.
async fn broken(settings: Settings, outgoing: Outgoing) -> Broken {
    let exchange = transport(settings).send(outgoing).await;
    let shown = format!("{:?}", exchange.result);
    assert!(!shown.contains("CANARY"), "{shown}");
    let broken = exchange.result.unwrap_err();
    assert!(!broken.detail.is_empty() && !broken.detail.contains("/v1"), "{broken:?}");
    broken
}

/// `origin` with a password and a key in it.
fn secret(origin: &str) -> String {
    origin.replacen("://", "://user:CANARY@", 1) + "/v1/?apikey=CANARY"
}
