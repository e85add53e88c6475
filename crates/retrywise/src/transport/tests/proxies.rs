use retrywise_core::Failure;
use retrywise_testkit::{CutHandshake, DeadPort, Relay, Reply, Server, TestProxy, Tinyproxy};

use super::*;
use crate::transport::proxy::{Proxies, Proxy};

const LOGIN: Option<&str> = Some("me:CANARY@/");
const ENCODED_LOGIN: &str = "me:CANARY%40%2F";
const HTTPS_TARGET: &str = "https://target.test/v1/?apikey=CANARY";

fn via(proxy: impl AsRef<str>, settings: Settings) -> Settings {
    Settings { proxies: Proxies::only(proxy.as_ref()).unwrap(), ..settings }
}

fn each_kind(login: Option<&str>) -> [(&'static str, TestProxy); 2] {
    [("http", TestProxy::http(login)), ("socks5h", TestProxy::socks5(login))]
}

#[test]
fn a_proxy_is_shown_without_its_login() {
    for (url, shown) in [
        ("http://CANARY:CANARY@proxy.test:8080/", "http://***@proxy.test:8080"),
        ("me:CANARY@proxy.test:3128", "http://***@proxy.test:3128"),
        ("HTTPS://proxy.test", "https://proxy.test:443"),
        ("socks5://[::1]", "socks5://[::1]:1080"),
        ("socks5h://CANARY@127.0.0.1:9050", "socks5h://***@127.0.0.1:9050"),
    ] {
        let proxy = Proxy::parse(url).unwrap();
        assert_eq!(format!("{proxy} {proxy:?}"), format!("{shown} Proxy({shown})"));
    }
}

#[test]
fn a_bad_proxy_url_is_refused_without_being_quoted() {
    let long = format!("socks5://me:{}@proxy.test", "CANARY".repeat(50));
    for url in
        ["", "socks5://", "ftp://me:CANARY@h", "http://me:1/CANARY@h", "h:1:me:CANARY", &long]
    {
        let error = Proxy::parse(url).unwrap_err();
        assert!(!format!("{error} {error:?}").contains("CANARY"));
    }
}

#[tokio::test]
async fn plain_http_goes_to_the_proxy_in_absolute_form() {
    let identity = Identity::generate();
    for builder in [Server::builder(), Server::builder().tls(&identity)] {
        let proxy = builder.script([Reply::ok("page")]);
        let settings = via(proxy.url().replace("://", "://me:p%40ss@"), trusting(&identity));
        assert_eq!(answer(settings, post("http://target.test/a?b=c#d")).await.body, "page");
        let seen = &proxy.seen()[0];
        assert_eq!(seen.uri, "http://target.test/a?b=c");
        assert_eq!(seen.header("proxy-authorization"), Some("Basic bWU6cEBzcw=="));
        assert_eq!(seen.body, "order=1");
    }
}

#[tokio::test]
async fn a_tunnel_is_counted_to_the_byte_and_its_first_try_pays_for_the_handshakes() {
    let identity = Identity::generate();
    for (scheme, proxy) in each_kind(LOGIN) {
        let page = Reply::ok([b'x'; 40_000]);
        let server = Server::builder().tls(&identity).script([page]);
        let relay = Relay::to(proxy.addr());
        let settings =
            via(format!("{scheme}://{ENCODED_LOGIN}@{}", relay.addr()), trusting(&identity));
        let (meter, transport) = (settings.meter.clone(), transport(settings));

        let first = transport.send(get(server.url())).await;
        assert_eq!(first.result.unwrap().body.len(), 40_000);
        assert_eq!(first.wire_bytes, relay.bytes());
        drop(first.connection);
        let second = transport.send(get(server.url())).await;
        assert!((40_000..first.wire_bytes - 1000).contains(&second.wire_bytes));
        assert_eq!(first.wire_bytes + second.wire_bytes, relay.bytes());
        assert_eq!(meter.total(), relay.bytes());
        assert_eq!(proxy.asked(), [server.addr().to_string()]);
        assert_eq!(server.seen()[0].header("proxy-authorization"), None);
    }
}

#[tokio::test]
async fn a_refused_connect_keeps_its_status_and_its_bytes() {
    for status in [403, 407, 502, 503] {
        let proxy = Server::script([Reply::status(status)]);
        let relay = Relay::to(proxy.addr());
        let exchange = transport(via(relay.url(), settings())).send(get(HTTPS_TARGET)).await;
        assert_eq!(exchange.result.unwrap_err().failure, Failure::ProxyRefused(status));
        assert_eq!(exchange.wire_bytes, relay.bytes());
        assert_eq!(proxy.seen()[0].uri, "target.test:443");
    }
}

#[tokio::test]
async fn a_wrong_or_missing_login_is_407() {
    for (scheme, proxy) in each_kind(LOGIN) {
        for login in ["", "me:CANARY@"] {
            for target in [HTTPS_TARGET, "http://target.test/"] {
                let settings = via(format!("{scheme}://{login}{}", proxy.addr()), settings());
                assert_eq!(broken(settings, get(target)).await.failure, Failure::ProxyRefused(407));
            }
        }
    }
}

#[tokio::test]
async fn a_407_from_inside_a_tunnel_is_the_targets_answer() {
    let (server, proxy) = (Server::script([Reply::status(407)]), TestProxy::socks5(None));
    let settings = via(format!("socks5://{}", proxy.addr()), settings());
    assert_eq!(answer(settings, get(server.url())).await.status, 407);
}

#[tokio::test]
async fn a_proxy_that_cannot_be_used_is_unreachable() {
    let (closed, silent) = (DeadPort::refusing(), DeadPort::silent());
    let resetting = Server::script([Reply::reset()]);
    let untrusted = Server::builder().tls(&Identity::generate()).script([Reply::ok("")]);
    for (proxy, timeout) in [
        (closed.url(), PATIENT),
        (silent.url(), BRIEF),
        (resetting.url(), PATIENT),
        (untrusted.url(), PATIENT),
        ("socks5://nowhere.test".into(), PATIENT),
    ] {
        let settings = via(proxy.replace("://", "://me:CANARY@"), settings());
        let broken = broken(settings, Outgoing { timeout, ..get(HTTPS_TARGET) }).await;
        assert_eq!(broken.failure, Failure::ProxyUnreachable, "{proxy}");
    }
}

#[tokio::test]
async fn a_timeout_before_the_tunnel_opens_is_unsent() {
    let proxy = Server::script([Reply::hang()]);
    let outgoing = Outgoing { timeout: BRIEF, ..get(HTTPS_TARGET) };
    let broken = broken(via(proxy.url(), settings()), outgoing).await;
    assert_eq!(broken.failure, Failure::ConnectTimeout);
}

#[tokio::test]
async fn failures_beyond_the_proxy_keep_their_names() {
    let identity = Identity::generate();
    let serving = |reply| Server::builder().tls(&identity).script([reply]);
    let (resetting, cutting) = (serving(Reply::reset()), serving(Reply::ok("page").cut_body()));
    let untrusted = Server::builder().tls(&Identity::generate()).script([Reply::ok("")]);
    let (closed, cutter) = (DeadPort::refusing(), CutHandshake::start());
    for (scheme, proxy) in each_kind(None) {
        for (origin, expected) in [
            (format!("https://{}", closed.addr()), Failure::ProxyRefused(502)),
            (cutter.url(), Failure::Handshake),
            (untrusted.url(), Failure::Certificate),
            (resetting.url(), Failure::Reset),
            (cutting.url(), Failure::CutBody),
        ] {
            let settings = via(format!("{scheme}://{}", proxy.addr()), trusting(&identity));
            assert_eq!(broken(settings, get(secret(&origin))).await.failure, expected, "{scheme}");
        }
    }
    assert_eq!(resetting.seen().len(), 2);
}

#[tokio::test]
async fn silence_after_sending_through_a_proxy_is_a_read_timeout() {
    let proxy = Server::script([Reply::hang()]);
    let outgoing = Outgoing { timeout: 3 * BRIEF, ..get("http://target.test/") };
    let exchange = transport(via(proxy.url(), settings())).send(outgoing).await;
    assert_eq!(exchange.result.unwrap_err().failure, Failure::ReadTimeout);
    assert!(exchange.wire_bytes > 0);
}

#[tokio::test]
async fn socks5_resolves_here_and_socks5h_at_the_proxy() {
    let (server, proxy) = (Server::script([Reply::ok("page")]), TestProxy::socks5(None));
    let port = server.addr().port();
    let through = |scheme| via(format!("{scheme}://{}", proxy.addr()), settings());
    let unknown_here = || get(format!("http://target.test:{port}/"));
    answer(through("socks5"), get(format!("http://localhost:{port}/"))).await;
    answer(through("socks5h"), unknown_here()).await;
    assert_eq!(broken(through("socks5"), unknown_here()).await.failure, Failure::Dns);
    assert_eq!(proxy.asked(), [format!("127.0.0.1:{port}"), format!("target.test:{port}")]);
    assert_eq!(server.seen()[0].uri, "/");
}

#[tokio::test]
async fn an_http_proxy_passes_plain_requests_on_without_its_login() {
    let (server, proxy) = (Server::script([Reply::ok("page")]), TestProxy::http(LOGIN));
    let transport = transport(via(format!("{ENCODED_LOGIN}@{}", proxy.addr()), settings()));
    for nth in 0..2 {
        assert_eq!(transport.send(post(server.url())).await.result.unwrap().body, "page");
        assert_eq!(server.seen()[nth].header("proxy-authorization"), None);
    }
}

#[tokio::test]
async fn a_connection_that_the_proxy_may_close_unannounced_is_not_reused() {
    let proxy = Server::script([Reply::ok("page").then_close()]);
    let transport = transport(via(proxy.url(), settings()));
    for nth in 0..20 {
        transport.send(get("http://target.test/")).await.result.unwrap();
        assert_eq!(proxy.seen()[nth].header("connection"), Some("close"));
    }
}

#[tokio::test]
async fn over_plain_http_a_marker_makes_an_error_the_proxys() {
    for (status, name, value) in [
        (401, "proxy-authenticate", "Basic"),
        (502, "proxy-status", "exit; details=\"a;b\"; error=connection_refused"),
        (522, "x-error-description", "timeout"),
        (403, "x-brd-err-code", "policy_20050"),
        (503, "x-squid-error", "ERR_CONNECT_FAIL 111"),
    ] {
        let reply = || Reply::status(status).header(name, value).body("refused");
        for reply in [reply(), reply().cut_body()] {
            let proxy = Server::script([reply]);
            let broken = broken(via(proxy.url(), settings()), get("http://target.test/")).await;
            assert_eq!(broken.failure, Failure::ProxyRefused(status), "{name}");
        }
    }
}

#[tokio::test]
async fn over_plain_http_any_other_answer_is_the_targets() {
    for (status, name, value) in [
        (401, "www-authenticate", "Basic"),
        (401, "x-error-description", "the token has expired"),
        (503, "proxy-status", "exit; received-status=503; details=\"no; error=here\""),
        (200, "x-squid-error", "ERR_NONE 0"),
    ] {
        let proxy = Server::script([Reply::status(status).header(name, value)]);
        let answer = answer(via(proxy.url(), settings()), get("http://target.test/")).await;
        assert_eq!(answer.status, status);
    }
}

#[tokio::test]
async fn tinyproxys_own_errors_are_told_from_the_targets() {
    let Some(proxy) = Tinyproxy::start("me", "CANARY") else { return };
    let through = || via(format!("me:CANARY@{}", proxy.addr()), settings());
    let closed = DeadPort::refusing();
    for scheme in ["http", "https"] {
        let broken = broken(through(), get(format!("{scheme}://{}/", closed.addr()))).await;
        assert!(matches!(broken.failure, Failure::ProxyRefused(500..)), "{broken:?}");
    }
    for status in [401, 500] {
        let site = Server::script([Reply::status(status)]);
        assert_eq!(answer(through(), get(site.url())).await.status, status);
    }
}
