//! A hit came by a route that its asker could have taken, or by a dearer tier of one.

use retrywise_core::{Cookies, Endpoint, Provider, Query, Request, Scope, Time};

use crate::cache::{buy, fetch, page, request, rules};

const RENDERS: &str = "routes = [{ name = 'js', js_render = true }]";

fn query(provider: Provider, toml: &str, params: &[(&str, &str)]) -> Query {
    fetch(&rules(provider, toml), request(params)).query(&Scope::default()).unwrap()
}

fn zenrows(toml: &str) -> Query {
    query(Provider::ZENROWS, toml, &[])
}

fn direct(scope: impl Fn(Scope) -> Scope) -> Query {
    let scope = scope(Scope::of([&Endpoint::new(Provider::DIRECT, None, None).unwrap()]));
    fetch(&rules(Provider::DIRECT, ""), request(&[])).query(&scope).unwrap()
}

/// Whether the asker looks where the buyer's first route stores its page.
fn answers(buyer: &Query, asker: &Query) -> bool {
    asker.keys().any(|key| key == buyer.key())
}

#[test]
fn countries_and_a_routes_own_parameters_keep_pages_apart() {
    let route =
        |more| zenrows(&format!("routes = [{{ name = 'r', premium_proxy = true {more} }}]"));
    let extras =
        ["", ", proxy_country = 'us'", ", proxy_country = 'de'", ", params.device = 'mobile'"];
    for buyer in extras {
        for asker in extras {
            assert_eq!(answers(&route(buyer), &route(asker)), buyer == asker, "{buyer} {asker}");
        }
    }
    let as_options = zenrows("premium_proxy = true\nproxy_country = 'US'");
    assert!(answers(&route(extras[1]), &as_options));
}

#[test]
fn a_dearer_tier_answers_for_a_cheaper_and_not_the_reverse() {
    let (basic, rendered) = (zenrows(""), zenrows(RENDERS));
    let premium = zenrows("premium_proxy = true");
    assert!(answers(&rendered, &basic) && answers(&premium, &basic));
    assert!(!answers(&basic, &rendered) && !answers(&basic, &premium));
    assert!(!answers(&premium, &rendered) && !answers(&rendered, &premium));
    assert!(!answers(&basic, &zenrows("escalate = true\nroute = 'js'")));
}

#[test]
fn a_browsers_page_is_not_for_a_caller_who_tells_it_from_the_sites_own() {
    let asked_for = zenrows("js_render = true");
    assert!(!answers(&asked_for, &zenrows("")));
    assert!(answers(&asked_for, &zenrows("escalate = true")));
    assert!(answers(&zenrows(RENDERS), &asked_for));
    assert!(!answers(&zenrows(RENDERS), &query(Provider::ZENROWS, "", &[("js_render", "false")])));
    // Its route sends nothing to ask for a browser, and must not pass for a basic one.
    assert!(!answers(&zenrows(""), &query(Provider::FIRECRAWL, RENDERS, &[])));
}

#[test]
fn a_page_is_stored_for_the_route_that_fetched_it() {
    let policy = "expect_text = 'price'\nroutes = [\
                  { name = 'us', premium_proxy = true, proxy_country = 'us' },\
                  { name = 'de', premium_proxy = true, proxy_country = 'de' }]";
    let (rules, pages) = (rules(Provider::ZENROWS, policy), ["wall", "price"]);
    let pages = pages.map(|body| page(200, &[], body));
    let (key, _) = buy(&rules, request(&[]), &Scope::default(), &pages).unwrap();
    let from = |country| zenrows(&format!("premium_proxy = true\nproxy_country = '{country}'"));
    assert!(key == from("de").key() && from("us").keys().all(|other| other != key));
}

#[test]
fn each_proxy_and_each_login_has_its_own_pages() {
    let behind = |proxy| direct(|scope| scope.with_proxies([proxy]));
    let proxies = [None, Some("us.test:1"), Some("de.test:1"), Some("me:country-de@us.test:1")];
    for buyer in proxies {
        for asker in proxies {
            assert_eq!(answers(&behind(buyer), &behind(asker)), buyer == asker);
        }
    }
    assert!(answers(&behind(Some("us.test:1")), &behind(Some("http://US.test:1/"))));
    assert!(!answers(&behind(None), &zenrows("")) && !answers(&zenrows(""), &behind(None)));
}

#[test]
fn one_policys_ignored_parameters_give_no_page_to_another() {
    let ask = |toml, url| {
        let fetch = fetch(&rules(Provider::ZENROWS, toml), Request::get(url).unwrap());
        fetch.query(&Scope::default()).unwrap()
    };
    let ignoring = |url| ask("ignore_params = ['ref']", url);
    let (tagged, bare) = ("https://shop.test/?ref=a", "https://shop.test/");
    for buyer in [ignoring("https://shop.test/?ref=b"), ask("", tagged), ask("", bare)] {
        assert!(answers(&buyer, &ignoring(tagged)));
    }
    assert!(answers(&ignoring(tagged), &ignoring(bare)));
    assert!(!answers(&ignoring(tagged), &ask("", bare)));
    assert!(answers(&ask("", "HTTPS://shop.test:443#top"), &ask("", bare)));
}

#[test]
fn a_client_is_served_no_page_that_its_cookies_would_change() {
    let is_served = |cookies, header| {
        let scope = Scope::default().with_cookies(cookies);
        let page = [page(200, &[header], "page")];
        let stored = buy(&rules(Provider::DIRECT, ""), request(&[]), &scope, &page);
        let query = direct(|scope| scope.with_cookies(cookies));
        stored.is_some_and(|(key, stored)| query.accept(key, stored, Time::default()).is_some())
    };
    for (header, expected) in [
        (("vary", "Accept-Encoding"), [true, true, true]),
        (("set-cookie", "currency=EUR"), [true, false, false]),
        (("cache-control", "max-age=0, Private"), [true, true, false]),
        (("vary", "Accept-Encoding, Cookie"), [true, true, false]),
        (("vary", "Accept-Language"), [true, true, false]),
    ] {
        let clients = [Cookies::Given, Cookies::Jar, Cookies::Hidden];
        assert_eq!(clients.map(|cookies| is_served(cookies, header)), expected, "{header:?}");
    }
    let (hidden, plain) =
        (direct(|scope| scope.with_cookies(Cookies::Hidden)), direct(|same| same));
    assert!(!answers(&hidden, &plain) && !answers(&plain, &hidden));
}

#[test]
fn an_apis_own_cookies_are_not_the_pages() {
    for (name, counts) in [("set-cookie", false), ("zr-cookies", true)] {
        let (rules, page) = (rules(Provider::ZENROWS, ""), [page(200, &[(name, "a=1")], "page")]);
        let (_, stored) = buy(&rules, request(&[]), &Scope::default(), &page).unwrap();
        assert_eq!(stored.set_cookies, counts);
    }
}
