//! Was it sent?

use http_body_util::Empty;
use hyper_util::client::legacy::Client;
use retrywise_core::Failure;
use retrywise_testkit::{CutHandshake, DeadPort, Reply, Server};

use super::*;
use crate::transport::diagnose;

async fn failure(settings: Settings, origin: &str) -> Failure {
    broken(settings, get(secret(origin))).await.failure
}

#[tokio::test]
async fn a_bad_url_or_scheme_is_malformed() {
    let too_long = format!("http://localhost/{}", "CANARY".repeat(20_000));
    for url in ["", "CANARY", "http://", "ftp://localhost/CANARY", "http://{CANARY}/", &too_long] {
        assert_eq!(broken(settings(), get(url)).await.failure, Failure::Malformed);
    }
}

#[tokio::test]
async fn a_name_that_does_not_resolve_is_dns() {
    assert_eq!(failure(settings(), "http://nowhere.test").await, Failure::Dns);
    let empty = Settings { resolver: Some(Resolver::new(|_| async { Ok(vec![]) })), ..settings() };
    assert_eq!(failure(empty, "http://nowhere.test").await, Failure::Dns);
}

#[tokio::test]
async fn a_closed_port_is_refused_and_moves_no_bytes() {
    let port = DeadPort::refusing();
    assert_eq!(failure(settings(), &port.url()).await, Failure::Refused);
    assert_eq!(transport(settings()).send(get(port.url())).await.wire_bytes, 0);

    let _server = Server::builder().port(port.port()).script([Reply::ok("up")]);
    assert_eq!(answer(settings(), get(port.url())).await.body, "up");
}

#[tokio::test]
async fn the_connect_timeout_fires_before_that_of_the_try() {
    let port = DeadPort::silent();
    let outgoing = Outgoing { timeout: BRIEF, ..get(secret(&port.url())) };
    let broken = broken(settings(), outgoing).await;
    assert_eq!(broken.failure, Failure::ConnectTimeout);
}

#[tokio::test]
async fn a_short_timeout_shortens_the_connecting_of_its_own_try_alone() {
    let resolver = Resolver::new(|_| async {
        tokio::time::sleep(2 * BRIEF).await;
        Ok(vec![Ipv4Addr::LOCALHOST.into()])
    });
    let transport = transport(Settings { resolver: Some(resolver), ..settings() });
    let server = Server::script([Reply::ok("page")]);
    let slow = || get(format!("http://slow.test:{}/", server.addr().port()));
    let hurried = transport.send(Outgoing { timeout: BRIEF, ..slow() }).await;
    assert_eq!(hurried.result.unwrap_err().failure, Failure::ConnectTimeout);
    assert_eq!(transport.send(slow()).await.result.unwrap().body, "page");
}

#[tokio::test]
async fn a_bad_certificate_is_told_from_a_cut_handshake() {
    let identity = Identity::generate();
    let server = Server::builder().tls(&identity).script([Reply::ok("secure")]);
    assert_eq!(failure(settings(), &server.url()).await, Failure::Certificate);
    assert_eq!(failure(trusting(&Identity::generate()), &server.url()).await, Failure::Certificate);
    assert!(server.seen().is_empty());
    assert_eq!(answer(trusting(&identity), get(server.url())).await.body, "secure");

    let cutter = CutHandshake::start();
    assert_eq!(failure(settings(), &cutter.url()).await, Failure::Handshake);
    assert_eq!(cutter.connections(), 1);
}

#[tokio::test]
async fn a_trusted_certificate_for_another_name_is_bad() {
    let identity = Identity::generate();
    let server = Server::builder().tls(&identity).script([Reply::ok("")]);
    let resolver = Some(Resolver::new(|_| async { Ok(vec![Ipv4Addr::LOCALHOST.into()]) }));
    let origin = format!("https://other.test:{}", server.addr().port());
    let settings = Settings { resolver, ..trusting(&identity) };
    assert_eq!(failure(settings, &origin).await, Failure::Certificate);
}

#[tokio::test]
async fn silence_after_sending_is_a_read_timeout() {
    let server = Server::script([Reply::hang()]);
    let broken =
        broken(settings(), Outgoing { timeout: BRIEF, ..get(secret(&server.url())) }).await;
    assert_eq!(broken.failure, Failure::ReadTimeout);
    assert!(broken.head.is_none());
}

#[tokio::test]
async fn a_reset_is_maybe_sent_and_never_resent() {
    let server = Server::script([Reply::reset(), Reply::ok("resent")]);
    assert_eq!(failure(settings(), &server.url()).await, Failure::Reset);
    assert_eq!(server.seen().len(), 1);
}

#[tokio::test]
async fn a_pooled_connection_that_dies_after_the_write_is_not_resent() {
    let server = Server::script([Reply::ok("first"), Reply::reset(), Reply::ok("resent")]);
    let transport = transport(settings());
    transport.send(get(server.url())).await.result.unwrap();
    let broken = transport.send(get(server.url())).await.result.unwrap_err();
    assert_eq!(broken.failure, Failure::Reset);
    let connections: Vec<_> = server.seen().iter().map(|seen| seen.connection).collect();
    assert_eq!(connections, [0, 0]);
}

#[tokio::test]
async fn a_request_dropped_from_the_queue_of_an_http1_connection_is_unsent() {
    /// Never runs a connection, and drops it with the request queued.
    #[derive(Clone)]
    struct Abandon;

    impl<F: Future + Send + 'static> hyper::rt::Executor<F> for Abandon {
        fn execute(&self, connection: F) {
            tokio::spawn(async move {
                tokio::time::sleep(BRIEF).await;
                drop(connection);
            });
        }
    }

    let server = Server::script([Reply::ok("")]);
    let client = Client::builder(Abandon).build_http::<Empty<Bytes>>();
    let error = client.get(server.url().parse().unwrap()).await.unwrap_err();
    assert_eq!(diagnose::sending(&error), Failure::Refused, "{error:?}");
    assert!(server.seen().is_empty());
}

#[test]
fn an_unknown_error_counts_as_maybe_sent() {
    assert!(diagnose::sending(&std::fmt::Error).maybe_sent());
}

#[tokio::test]
async fn a_body_that_is_cut_or_stalls_keeps_its_head() {
    let page = Reply::ok([b'x'; 1000]).header("x-cost", 5).header("set-cookie", "id=CANARY");
    let cases = [
        (page.clone().cut_body(), PATIENT, Failure::CutBody),
        (page.stall_body(), 3 * BRIEF, Failure::ReadTimeout),
    ];
    for (reply, timeout, expected) in cases {
        let server = Server::script([reply]);
        let broken = broken(settings(), Outgoing { timeout, ..get(secret(&server.url())) }).await;
        assert_eq!(broken.failure, expected);
        let (status, headers) = broken.head.unwrap();
        assert_eq!((status.as_u16(), headers["x-cost"].as_bytes()), (200, &b"5"[..]));
        assert_eq!(server.seen().len(), 1);
    }
}
