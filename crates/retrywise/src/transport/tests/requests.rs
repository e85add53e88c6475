//! What goes on the wire, and how it is counted.

use std::process::Command;

use retrywise_core::Failure;
use retrywise_testkit::{Relay, Reply, Server};

use super::*;

#[tokio::test]
async fn a_try_can_run_on_another_task() {
    let server = Server::script([Reply::ok("page")]);
    let task = tokio::spawn(answer(settings(), get(server.url())));
    assert_eq!(task.await.unwrap().body, "page");
}

#[tokio::test]
async fn the_request_and_the_answer_arrive_whole() {
    let page: Vec<u8> = (0..3_000_000u32).map(|n| (n % 251) as u8).collect();
    let server = Server::script([Reply::status(503).body(&page).header("retry-after", 7)]);
    let outgoing = Outgoing { timeout: Duration::MAX, ..post(server.base_url() + "?url=a%20b") };
    let outgoing = with_headers(outgoing, &[("content-length", "2"), ("x-mine", "1")]);
    let answer = answer(settings(), outgoing).await;

    assert_eq!((answer.status.as_u16(), answer.final_url), (503, None));
    assert_eq!(answer.headers["retry-after"], "7");
    assert!(answer.body == page);
    let seen = &server.seen()[0];
    assert_eq!((seen.target(), seen.header("x-mine")), ("a b", Some("1")));
    assert_eq!(seen.body, "order=1");
}

#[tokio::test]
async fn an_empty_post_states_its_length() {
    let server = Server::script([Reply::ok("")]);
    answer(settings(), Outgoing { body: Bytes::new(), ..post(server.url()) }).await;
    assert_eq!(server.seen()[0].header("content-length"), Some("0"));
}

#[tokio::test]
async fn a_login_in_the_url_becomes_basic_authentication() {
    let server = Server::script([Reply::ok("")]);
    answer(settings(), get(format!("http://me:p%40ss@{}/", server.addr()))).await;
    assert_eq!(server.seen()[0].header("authorization"), Some("Basic bWU6cEBzcw=="));
}

#[tokio::test]
async fn compression_is_asked_for_unless_the_caller_decides() {
    let server = Server::script([Reply::ok("")]);
    let plain = || get(server.url());
    for outgoing in [
        plain(),
        Outgoing { compress: false, ..plain() },
        with_headers(plain(), &[("accept-encoding", "zstd")]),
        with_headers(plain(), &[("range", "bytes=5-")]),
    ] {
        answer(settings(), outgoing).await;
    }
    let seen = server.seen();
    let asked: Vec<_> = seen.iter().map(|seen| seen.header("accept-encoding")).collect();
    assert_eq!(asked, [Some("gzip, deflate, br"), None, Some("zstd"), None]);
}

#[tokio::test]
async fn plain_http_is_counted_to_the_byte_with_its_hops_and_failures() {
    let server = Server::start(|seen| match seen.target() {
        "/moved" => Reply::status(307).header("location", "/page?a=1").body("moved"),
        "/page" => Reply::ok([b'x'; 50_000]),
        _ => Reply::ok([b'x'; 1000]).cut_body(),
    });
    let relay = Relay::to(server.addr());
    let settings = Settings { follow_redirects: true, ..settings() };
    let (meter, transport) = (settings.meter.clone(), transport(settings));

    let whole = transport.send(post(relay.url() + "/moved")).await;
    assert_eq!(whole.wire_bytes, relay.bytes());
    let cut = transport.send(get(relay.url() + "/cut")).await;
    assert!(whole.result.is_ok() && cut.result.is_err());
    assert_eq!(whole.wire_bytes + cut.wire_bytes, relay.bytes());
    assert_eq!(meter.total(), relay.bytes());
}

#[tokio::test]
async fn the_meter_runs_while_a_try_is_in_flight() {
    let server = Server::script([Reply::ok([b'x'; 20_000]).stall_body()]);
    let settings = settings();
    let (meter, transport) = (settings.meter.clone(), transport(settings));
    let half_counted = async {
        while meter.total() < 10_000 {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    tokio::select! {
        exchange = transport.send(get(server.url())) => panic!("counted too late: {:?}", exchange.result),
        () = half_counted => {}
    }
}

#[test]
fn a_root_that_is_no_certificate_is_refused_at_setup() {
    let extra_roots = vec![Identity::generate().root(), b"junk".to_vec().into()];
    let error = Transport::new(Settings { extra_roots, ..settings() }).err().unwrap();
    assert!(error.to_string().starts_with("extra root certificate 2 "));
}

/// The environment is shared by all tests, so this one runs itself again in a process of its own.
#[tokio::test]
async fn the_environment_needs_no_trust_store_and_its_proxies_are_ignored() {
    const TARGET: &str = "RETRYWISE_TEST_TARGET";
    if let Ok(url) = std::env::var(TARGET) {
        assert_eq!(answer(settings(), get(url)).await.body, "direct");
        let secure = Server::builder().tls(&Identity::generate()).script([Reply::ok("")]);
        assert_eq!(broken(settings(), get(secure.url())).await.failure, Failure::Certificate);
        return;
    }
    let server = Server::script([Reply::ok("direct")]);
    let proxy = Server::script([Reply::ok("proxied")]);
    let child = Command::new(std::env::current_exe().unwrap())
        .arg("the_environment_needs_no_trust_store")
        .env(TARGET, server.url())
        .envs(["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"].map(|name| (name, proxy.url())))
        .envs(["NO_PROXY", "no_proxy"].map(|name| (name, "")))
        .envs(["SSL_CERT_FILE", "SSL_CERT_DIR"].map(|name| (name, "no-such-path")))
        .output()
        .unwrap();
    assert!(child.status.success(), "{}", String::from_utf8_lossy(&child.stdout));
    assert_eq!((server.seen().len(), proxy.seen().len()), (1, 0));
}
