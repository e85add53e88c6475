//! HTTP/2, with its refusals written frame by frame.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use http_body_util::Full;
use hyper::server::conn::http2;
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use retrywise_core::Failure;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpListener;

use super::*;

const HEADERS: u8 = 1;
const RST_STREAM: u8 = 3;
const SETTINGS: u8 = 4;
const GOAWAY: u8 = 7;
const NO_ERROR: u32 = 0;
const INTERNAL_ERROR: u32 = 2;
const REFUSED_STREAM: u32 = 7;

fn frame(kind: u8, stream: u32, words: &[u32]) -> Vec<u8> {
    let mut frame = vec![0, 0, 4 * words.len() as u8, kind, 0];
    frame.extend([stream].iter().chain(words).flat_map(|word| word.to_be_bytes()));
    frame
}

fn for_sites(identity: &Identity) -> Settings {
    Settings { follow_redirects: true, ..trusting(identity) }
}

/// How a try ends, and how many requests arrive, when each is answered with `reply(stream)`.
async fn outcome(reply: fn(u32) -> Vec<u8>) -> (Failure, usize) {
    let identity = Identity::generate();
    let acceptor = identity.acceptor("h2");
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.unwrap();
    let url = secret(&format!("https://{}", listener.local_addr().unwrap()));
    let requests = Arc::new(AtomicUsize::new(0));
    let counter = Arc::clone(&requests);
    let serve = async move |tcp| -> std::io::Result<()> {
        let mut tls = acceptor.accept(tcp).await?;
        let mut preface = [0; 24];
        tls.read_exact(&mut preface).await?;
        tls.write_all(&frame(SETTINGS, 0, &[])).await?;
        loop {
            let [_, high, low, kind] = tls.read_u32().await?.to_be_bytes();
            let (_flags, stream) = (tls.read_u8().await?, tls.read_u32().await?);
            tls.read_exact(&mut vec![0; u16::from_be_bytes([high, low]).into()]).await?;
            if kind == HEADERS {
                counter.fetch_add(1, Ordering::SeqCst);
                let reply = reply(stream);
                tls.write_all(&reply).await?;
                if reply[3] == GOAWAY {
                    tls.shutdown().await?;
                }
            }
        }
    };
    let accept = async {
        loop {
            let _ = serve(listener.accept().await.unwrap().0).await;
        }
    };
    tokio::select! {
        broken = broken(for_sites(&identity), get(url)) => {
            (broken.failure, requests.load(Ordering::SeqCst))
        }
        never = accept => never,
    }
}

#[tokio::test]
async fn a_refused_stream_is_unsent_and_not_resent() {
    let refuse = |stream| frame(RST_STREAM, stream, &[REFUSED_STREAM]);
    assert_eq!(outcome(refuse).await, (Failure::Refused, 1));
}

#[tokio::test]
async fn a_goaway_that_excludes_the_stream_is_unsent_and_not_resent() {
    assert_eq!(outcome(|_| frame(GOAWAY, 0, &[0, NO_ERROR])).await, (Failure::Refused, 1));
}

#[tokio::test]
async fn a_goaway_that_includes_the_stream_is_maybe_sent() {
    assert_eq!(outcome(|stream| frame(GOAWAY, 0, &[stream, NO_ERROR])).await, (Failure::Reset, 1));
}

#[tokio::test]
async fn any_other_stream_reset_is_maybe_sent() {
    let fail = |stream| frame(RST_STREAM, stream, &[INTERNAL_ERROR]);
    assert_eq!(outcome(fail).await, (Failure::Reset, 1));
    assert_eq!(outcome(|stream| frame(RST_STREAM, stream, &[NO_ERROR])).await, (Failure::Reset, 1));
}

#[tokio::test]
async fn a_frame_that_breaks_the_protocol_is_a_malformed_answer() {
    assert_eq!(outcome(|_| frame(HEADERS, 0, &[0])).await, (Failure::MalformedAnswer, 1));
}

/// A server of HTTP/2 alone, whose page is the request's number on its connection.
async fn site(identity: &Identity) -> String {
    let acceptor = identity.acceptor("h2");
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.unwrap();
    let url = format!("https://{}", listener.local_addr().unwrap());
    tokio::spawn(async move {
        while let Ok(tls) = acceptor.accept(listener.accept().await.unwrap().0).await {
            let served = AtomicUsize::new(0);
            let service = service_fn(move |_| {
                let page = Full::<Bytes>::from(served.fetch_add(1, Ordering::SeqCst).to_string());
                let large = (0..100).fold(http::Response::builder(), |head, nth| {
                    head.header("set-cookie", format!("c{nth}={}", "x".repeat(2000)))
                });
                std::future::ready(large.body(page))
            });
            let builder = http2::Builder::new(TokioExecutor::new());
            tokio::spawn(builder.serve_connection(TokioIo::new(tls), service));
        }
    });
    url
}

#[tokio::test]
async fn a_site_is_fetched_over_one_connection_with_headers_as_large_as_browsers_take() {
    let identity = Identity::generate();
    let (url, transport) = (site(&identity).await, transport(for_sites(&identity)));
    for nth in ["0", "1"] {
        let answer = transport.send(get(&url)).await.result.unwrap();
        assert_eq!(answer.body, nth);
        assert_eq!(answer.headers.get_all("set-cookie").iter().count(), 100);
    }
}

#[tokio::test]
async fn an_api_is_not_offered_http2() {
    let identity = Identity::generate();
    let broken = broken(trusting(&identity), get(site(&identity).await)).await;
    assert!(broken.detail.contains("not HTTP/1.1"), "{broken:?}");
}
