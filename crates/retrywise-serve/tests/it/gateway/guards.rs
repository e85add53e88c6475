//! Who is let in.

use retrywise_serve::gateway::{SetupError, Token};

use super::*;

const TOKEN: &str = "token-0123456789abcdef";

fn with_token(api: &Server) -> Running {
    let settings = Settings { token: Some(TOKEN.parse().unwrap()), ..settings() };
    Running::start(upstream(api, quick()), &settings)
}

#[tokio::test]
async fn unsafe_settings_are_refused_before_a_port_is_taken() {
    let api = pages();
    let bind = |client: ClientBuilder, settings| Gateway::bind(client.build().unwrap(), &settings);
    let client = || upstream(&api, quick());

    assert!(matches!(gateway::client(Provider::DIRECT, quick()), Err(SetupError::OpenProxy)));
    let direct = retrywise::Client::builder(Provider::DIRECT);
    assert!(matches!(bind(direct, settings()), Err(SetupError::OpenProxy)));
    let plain = client().base_url("http://api.invalid/v1/");
    assert!(matches!(bind(plain, settings()), Err(SetupError::PlainUpstream)));
    let open = Settings { listen: "0.0.0.0:0".parse().unwrap(), ..settings() };
    assert!(matches!(bind(client(), open), Err(SetupError::NoToken(_))));
    let with_port = Settings { allowed_hosts: vec!["gw.test:80".into()], ..settings() };
    assert!(matches!(bind(client(), with_port), Err(SetupError::BadHost(_))));
    for token in ["", "short", "0123456789abcdef/x"] {
        assert!(token.parse::<Token>().is_err());
    }
}

#[test]
fn only_our_own_names_may_be_in_host() {
    let api = pages();
    let settings = Settings { allowed_hosts: vec!["gw.test".into()], ..settings() };
    let gateway = Running::start(upstream(&api, quick()), &settings);
    for host in ["other.test", "127.0.0.1.other.test", "gw.test.other.test:80", "localhost:x", ""] {
        gateway.get_with(&page("a"), &[&format!("host: {host}")]).problem(421, "bad_host");
    }
    gateway.get_with("/metrics", &["host: localhost", "host: a.test"]).problem(421, "bad_host");
    assert!(api.seen().is_empty());
    for host in ["localhost:1", "[::1]:8788", "[::1]", "127.0.0.1", "GW.test:8788"] {
        gateway.get_with(&page("a"), &[&format!("host: {host}")]).is(200, "page");
    }
}

#[test]
fn web_pages_are_refused_and_get_no_cors_headers() {
    let api = Server::script([Reply::ok("page").header("access-control-allow-origin", "*")]);
    let gateway = Running::before(&api);
    for header in ["origin: https://a.test", "origin: null", "sec-fetch-site: cross-site"] {
        gateway.get_with(&page("a"), &[header]).problem(403, "cross_site");
    }
    let preflight = ["origin: https://a.test", "access-control-request-headers: retrywise-token"];
    gateway.send("OPTIONS", &page("a"), &preflight, "").answer().problem(403, "cross_site");
    assert!(api.seen().is_empty());

    gateway.get_with(&page("a"), &["sec-fetch-site: none"]).is(200, "page");
    let scraper = gateway.get_with(&page("a"), &["origin: https://a.test", "retrywise-token: -"]);
    assert_eq!(scraper.is(200, "page").header("access-control-allow-origin"), None);
}

#[test]
fn a_wrong_or_missing_token_is_refused_everywhere_but_healthz() {
    let api = pages();
    let gateway = with_token(&api);
    let (short, long) = (&TOKEN[1..], format!("{TOKEN}0"));
    for target in [page("a"), "/metrics".into(), "/v1/usage".into(), format!("/t/{long}/metrics")] {
        gateway.get(&target).problem(403, "bad_token");
    }
    let wrong = format!("retrywise-token: {short}");
    gateway.get_with(&page("a"), &[&wrong]).problem(403, "bad_token");
    gateway.get("/healthz").is(200, "ok\n");
    assert!(api.seen().is_empty());
}

#[test]
fn the_token_comes_in_a_header_or_the_path_and_goes_no_further() {
    let api = pages();
    let gateway = with_token(&api);
    gateway.get_with(&page("a"), &[&format!("retrywise-token: {TOKEN}")]).is(200, "page");
    gateway.get(&format!("/t/{TOKEN}{}", page("a"))).is(200, "page");
    assert_eq!(gateway.get(&format!("/t/{TOKEN}/metrics")).status, 200);
    assert_eq!(api.seen().len(), 2);
    assert!(!format!("{:?}", api.seen()).contains(TOKEN));
}

#[test]
fn no_request_leaves_the_upstreams_base_path() {
    let (api, other) = (pages(), pages());
    let gateway = Running::before(&api);
    let paths =
        ["/", "/v1x", "/v2/", "/v1/a//b", "/v1/.", "/v1/../a", "/v1/%2e%2e/a", "/v1/a\\..\\b"];
    for path in paths {
        gateway.get(&format!("{path}?apikey={KEY}")).problem(404, "no_route");
    }
    gateway.get(&(other.url() + &page("a"))).problem(400, "not_a_proxy");
    let tunnel = gateway.send("CONNECT", &other.addr().to_string(), &[], "");
    tunnel.answer().problem(400, "not_a_proxy");
    assert!(api.seen().is_empty() && other.seen().is_empty());
}

#[test]
fn a_slash_too_many_after_the_base_url_changes_nothing() {
    let api = pages();
    let gateway = Running::before(&api);
    gateway.get(&page("a").replacen("/v1/", "/v1//", 1)).is(200, "page").ended("success", 1);
    gateway.get(&format!("/v1//usage?apikey={KEY}")).is(200, "page");
    assert_eq!(api.seen().len(), 2);
    assert!(!format!("{:?}", api.seen()).contains("/v1//"));
}

#[test]
fn only_zenrows_cli_gets_a_type_by_which_it_knows_an_error() {
    let api = pages();
    let gateway = Running::with(&api, quick().max_credits(1), |_| {});
    let cli = "user-agent: zenrows-cli/1.13.1";
    let type_of = |answer: super::Answer| {
        let document: serde_json::Value = serde_json::from_str(&answer.body).unwrap();
        document["type"].as_str().unwrap().replace("docs.zenrows.com/api-error-codes", "LIST")
    };
    gateway.get_with(&page("a"), &[cli]).is(200, "page");
    let capped = gateway.get_with(&page("b"), &[cli]).problem(402, "spend_cap");
    assert_eq!(type_of(capped), "urn:retrywise:spend_cap#LIST");
    let guarded = gateway.get_with(&page("b"), &[cli, "host: a.test"]).problem(421, "bad_host");
    assert_eq!(type_of(guarded), "urn:retrywise:bad_host#LIST");
    assert_eq!(type_of(gateway.get(&page("b"))), "urn:retrywise:spend_cap");
}

#[test]
fn a_request_needs_one_key_and_one_url() {
    let api = pages();
    let gateway = Running::before(&api);
    gateway.get("/v1/?url=https://shop.test/").problem(401, "no_key").ended("refused", 0);
    gateway.get("/v1/usage").problem(401, "no_key");
    for extra in ["&url=https://b.test/", "&%75rl=https://b.test/", "&apikey=b", "&APIKEY=b"] {
        gateway.get(&(page("a") + extra)).problem(400, "bad_request");
    }
    for target in
        ["/v1/?apikey=k".into(), "/v1/?apikey=k&url=a".into(), page_for(&"k".repeat(2000), "")]
    {
        gateway.get(&target).problem(400, "bad_request");
    }
    assert!(api.seen().is_empty());
}
