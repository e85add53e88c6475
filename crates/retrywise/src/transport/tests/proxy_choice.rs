use retrywise_testkit::{Reply, Server, TestProxy};

use super::*;
use crate::Error;
use crate::transport::Proxies;

fn environment(variables: &[(&str, &str)]) -> Result<Proxies, Error> {
    Proxies::from_variables(|name| {
        variables.iter().find(|(set, _)| *set == name).map(|(_, value)| value.to_string())
    })
}

#[test]
fn a_schemes_variable_beats_all_proxy_and_lower_case_beats_upper() {
    let cases: [(&[_], _); 5] = [
        (&[("ALL_PROXY", "me:CANARY@a:1"), ("all_proxy", " ")], "http://***@a:1 (from ALL_PROXY)"),
        (&[("ALL_PROXY", "a:1"), ("all_proxy", "b:1")], "http://b:1 (from all_proxy)"),
        (
            &[("ALL_PROXY", "a:1"), ("HTTPS_PROXY", "b:1")],
            "http://b:1 (from HTTPS_PROXY) for https, http://a:1 (from ALL_PROXY) for http",
        ),
        (&[("HTTP_PROXY", "a:1"), ("REQUEST_METHOD", "GET")], "none"),
        (&[("ALL_PROXY", "a:1"), ("NO_PROXY", "b, *")], "none"),
    ];
    for (variables, shown) in cases {
        assert_eq!(environment(variables).unwrap().to_string(), shown);
    }
}

#[test]
fn an_unusable_variable_is_named_and_not_quoted() {
    let error = environment(&[("https_proxy", "socks4://me:CANARY@a:1")]).unwrap_err();
    assert!(error.to_string().starts_with("https_proxy: "), "{error}");
    assert!(!format!("{error} {error:?}").contains("CANARY"));
}

#[test]
fn no_proxy_covers_domains_addresses_and_networks() {
    let proxies = environment(&[("no_proxy", "shop.test, 127.0.0.0/30,::1")]).unwrap();
    let exempt = |host: &str| proxies.exempts(&format!("https://{host}/").parse().unwrap());
    assert_eq!(["shop.test", "www.SHOP.test:8", "127.0.0.2", "[::1]"].map(exempt), [true; 4]);
    assert_eq!(["myshop.test", "shop.test.test", "127.0.0.4"].map(exempt), [false; 3]);
}

#[tokio::test]
async fn each_hop_of_a_redirect_is_routed_anew() {
    let site = Server::script([Reply::status(302).header("location", "http://target.test/")]);
    let proxy = Server::script([Reply::ok("page")]);
    let proxies = environment(&[("HTTP_PROXY", &proxy.url()), ("NO_PROXY", "127.0.0.1")]).unwrap();
    let settings = Settings { proxies, follow_redirects: true, ..settings() };
    assert_eq!(answer(settings, get(site.url())).await.body, "page");
    assert_eq!((site.seen().len(), proxy.seen().len()), (1, 1));
}

#[tokio::test]
async fn one_schemes_proxy_carries_the_other_scheme_too() {
    let plain = Server::script([Reply::ok("page")]);
    let identity = Identity::generate();
    let moved = Reply::status(302).header("location", plain.url());
    let secure = Server::builder().tls(&identity).script([moved]);
    for variable in ["HTTPS_PROXY", "HTTP_PROXY"] {
        let proxy = TestProxy::http(None);
        let proxies = environment(&[(variable, &proxy.addr().to_string())]).unwrap();
        let settings = Settings { proxies, follow_redirects: true, ..trusting(&identity) };
        assert_eq!(answer(settings, get(secure.url())).await.body, "page");
        assert_eq!(proxy.asked().len(), 2, "{variable}");
    }
}
