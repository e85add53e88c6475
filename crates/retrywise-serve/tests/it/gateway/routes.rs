//! Routes: with the caller's key, and with the gateway's own.

use retrywise::{Policy, Provider};
use retrywise_serve::gateway::{self, Gateway, SetupError};
use retrywise_testkit::{Reply, Server};

use super::{KEY, Running, page, quick, settings};

#[test]
fn it_climbs_with_the_callers_key_and_says_the_route_and_the_cost() {
    let api = Server::script([Reply::problem(422, "RESP001"), Reply::ok("page")]);
    let policy = quick().escalate(true).price_per_1000("2".parse().unwrap());
    let gateway = Running::with(&api, policy, |_| {});
    let answer = gateway.ask(&page("a")).until_closed().to_ascii_lowercase();
    assert!(answer.contains("retrywise-route: js\r") && answer.contains("retrywise-cost: 0.01\r"));
    let second = api.seen().remove(1);
    assert_eq!((second.param("js_render"), second.param("apikey")), (Some("true"), Some(KEY)));
    assert_eq!(gateway.metric("route_pages_total{route=\"js\"}"), 1);
}

#[tokio::test]
async fn a_gateway_that_holds_keys_needs_a_token_and_takes_no_direct_route() {
    let policy = |account| Policy::from_toml(&format!("[accounts.a]\n{account}")).unwrap();
    let direct = gateway::client(Provider::ZENROWS, policy("provider = 'direct'"));
    assert!(matches!(direct, Err(SetupError::OpenProxy)));
    // Cargo sets this variable for every test, and any value will do for a key.
    let account =
        "provider = 'zenrows'\nkey_variable = 'CARGO_PKG_NAME'\nbase_url = 'http://127.0.0.1:1/'";
    let upstream = gateway::client(Provider::ZENROWS, policy(account)).unwrap().build().unwrap();
    assert!(matches!(Gateway::bind(upstream, &settings()), Err(SetupError::KeysWithoutToken)));
}

#[test]
fn it_fails_over_with_its_own_keys_and_never_passes_on_the_callers() {
    let (main, spare) =
        (Server::script([Reply::problem(402, "AUTH004")]), Server::script([Reply::ok("page")]));
    let account = |name, provider, variable, api: &Server| {
        let url = api.base_url();
        format!(
            "[accounts.{name}]\nprovider='{provider}'\nkey_variable='{variable}'\nbase_url='{url}'\n"
        )
    };
    let text = account("main", "zenrows", "CARGO_PKG_NAME", &main)
        + &account("spare", "scraperapi", "CARGO_PKG_VERSION", &spare);
    let upstream =
        gateway::client(Provider::ZENROWS, super::in_memory(Policy::from_toml(&text).unwrap()))
            .unwrap();
    let (mut settings, token) = (settings(), "0123456789abcdef");
    settings.token = Some(token.parse().unwrap());
    let gateway = Running::start(upstream, &settings);
    assert_eq!(gateway.get(&format!("/t/{token}{}&js_render=true", page("a"))).body, "page");
    assert_eq!(gateway.get(&format!("/t/{token}/v1/?url=https://shop.test/b")).body, "page");
    assert_eq!(main.seen()[0].param("apikey"), Some(env!("CARGO_PKG_NAME")));
    let first = spare.seen().remove(0);
    let sent = ["api_key", "render", "apikey"].map(|name| first.param(name));
    assert_eq!(sent, [Some(env!("CARGO_PKG_VERSION")), Some("true"), None]);
}
