//! One page is one request, however its URL is spelt.

use proptest::prelude::*;
use retrywise_core::{Policy, Provider, Request, Rules};

fn rules(provider: Provider, toml: &str) -> Rules {
    Rules::new(provider, &Policy::from_toml(toml).unwrap()).unwrap()
}

fn are_one(rules: &Rules, urls: [&str; 2]) -> bool {
    let [one, other] = urls.map(|url| rules.identity(&Request::get(url).unwrap()));
    one == other
}

#[test]
fn a_spelling_does_not_make_another_request() {
    for urls in [
        ["HTTPS://Shop.TEST:443", "https://shop.test/"],
        ["http://shop.test:80?a=1", "http://shop.test/?a=1"],
        ["https://shop.test/%7e%41?q=%2d", "https://shop.test/~A?q=-"],
        ["https://shop.test/a%2fb", "https://shop.test/a%2Fb"],
        ["https://bücher.test/é?a[]=x y", "https://xn--bcher-kva.test/%c3%a9?a%5B%5D=x%20y"],
        ["https://shop.test/a/../p#reviews", "https://shop.test/p#"],
        ["https://shop.test/#/%61", "https://shop.test#/a"],
    ] {
        for provider in [Provider::ZENROWS, Provider::DIRECT] {
            assert!(are_one(&rules(provider, ""), urls), "{urls:?}");
        }
    }
}

#[test]
fn whatever_a_site_may_tell_apart_is_another_request() {
    let rules = rules(Provider::ZENROWS, "");
    for [one, other] in [
        ["/p", "/P"],
        ["/p", "/p/"],
        ["/", ":8443/"],
        ["/a/b", "/a%2Fb"],
        ["/%2F", "/%%32%46"],
        ["/?a=1&b=2", "/?a=1%26b=2"],
        ["/?a=1&b=2", "/?b=2&a=1"],
        ["/?q=a+b", "/?q=a%2Bb"],
        ["/#/a", "/#/b"],
        ["/#!a", "/"],
    ] {
        let urls = [one, other].map(|rest| format!("https://shop.test{rest}"));
        assert!(!are_one(&rules, [&urls[0], &urls[1]]), "{urls:?}");
    }
}

#[test]
fn an_apps_route_counts_only_where_a_browser_may_read_it() {
    let urls = ["https://shop.test/#/a", "https://shop.test/#/b"];
    assert!(are_one(&rules(Provider::DIRECT, ""), urls));
    assert!(!are_one(&rules(Provider::DIRECT, "accounts.api.provider = 'zenrows'"), urls));
}

#[test]
fn ignored_parameters_do_not_count_on_their_hosts_pages() {
    let rules = rules(Provider::ZENROWS, "hosts.'shop.test'.ignore_params = ['ref', 'utm_*']");
    let one_page = |one, other| are_one(&rules, [one, other]);
    assert!(one_page("https://shop.test/?ref=a&utm%5Fsource=b", "https://shop.test"));
    assert!(one_page("https://shop.test/?ref&id=1", "https://shop.test/?id=1&utm_id=2"));
    assert!(!one_page("https://shop.test/?reference=a", "https://shop.test/"));
    assert!(!one_page("https://other.test/?ref=a", "https://other.test/"));

    let sitemap = Provider::ZENROWS.for_sitemap(Request::get("https://shop.test/?ref=2").unwrap());
    assert_eq!(rules.standard_url(&sitemap), sitemap.url());
    let refusal = Policy::from_toml("ignore_params = ['token=hush']").unwrap_err().to_string();
    assert!(refusal.contains("name alone") && !refusal.contains("hush"), "{refusal}");
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        ..ProptestConfig::default()
    })]

    /// Jobs rely on it, to find a row that is written in the standard form.
    #[test]
    fn a_standard_url_is_its_own_standard_form(rest in "([/?#!&=.'é a\\[\\\\]|%|%2[eEfF57]|%41|2e){0,12}") {
        let rules = rules(Provider::ZENROWS, "ignore_params = ['a']");
        let standard = |url: &str| rules.standard_url(&Request::get(url).unwrap());
        let once = standard(&format!("https://shop.test/{rest}"));
        prop_assert_eq!(standard(&once), once);
    }
}
