//! Which of a page's links a job may follow.

use http::HeaderMap;
use retrywise_core::*;

fn links_of(request: &Request, selector: &str, body: &str) -> Vec<String> {
    let rules = Rules::new(Provider::ZENROWS, &Policy::default().follow([selector])).unwrap();
    let headers = HeaderMap::new();
    let links = rules.read_links(request, Outcome::answer(200, &headers, body.as_bytes())).unwrap();
    links.by_selector.iter().flat_map(|(_, urls)| urls.clone()).collect()
}

fn followed(request: &Request, href: &str) -> Option<String> {
    links_of(request, "a", &format!("<a href='{href}'>")).pop()
}

#[test]
fn a_link_is_made_whole_and_loses_its_tracking_and_its_fragment() {
    let request = Request::get("https://shop.test/c/hats?page=2").unwrap();
    for (href, whole) in [
        ("../p/1?utm_source=a&amp;size=m&amp;GCLID=2#reviews", "https://shop.test/p/1?size=m"),
        (" ?page=3\n", "https://shop.test/c/hats?page=3"),
        ("//www.shop.test/caf\u{e9}?fbclid=1", "https://www.shop.test/caf%C3%A9"),
        ("/app#/p/1", "https://shop.test/app#/p/1"),
        ("http://me:pw@de.shop.test:80/", "http://de.shop.test/"),
    ] {
        assert_eq!(followed(&request, href).as_deref(), Some(whole));
    }
    let page =
        "<base href=/shop/><li><p><a href=1></a><a href=2></a></li><li><a href=1#a></a></li>";
    assert_eq!(links_of(&request, "li", page), ["https://shop.test/shop/1"]);
}

#[test]
fn no_link_leads_to_another_site_or_service_or_back_to_its_own_page() {
    let request = Request::get("https://one.github.io/list?token=hush").unwrap();
    for href in [
        "https://two.github.io/",
        "https://one.github.io.other.test/",
        "https://one.github.io@other.test/",
        "https://one.github.io:6379/",
        "http://127.0.0.1/",
        "http://2130706433/",
        "http://[::1]/",
        "http://localhost/",
        "ftp://one.github.io/",
        "mailto:a@one.github.io",
        "javascript:next()",
        "",
        "#top",
    ] {
        assert_eq!(followed(&request, href), None, "{href}");
    }
    assert_eq!(links_of(&request, "a", "<base href=//other.test><a href=/1>"), [""; 0]);
}

#[test]
fn a_cookie_stays_with_its_host_and_a_login_with_its_origin() {
    let mut request = Request::get("https://me:pw@shop.test/").unwrap();
    request.add_header("Cookie", b"a=1").unwrap();
    let hrefs = ["/1", "https://www.shop.test/2", "https://blog.shop.test/3", "http://shop.test/4"];
    let links: Vec<_> = hrefs.iter().filter_map(|href| followed(&request, href)).collect();
    assert_eq!(links, ["https://me:pw@shop.test/1", "https://www.shop.test/2"]);
}

#[test]
fn a_page_with_links_is_spared_what_is_expected_but_not_what_is_rejected() {
    let policy =
        Policy::default().follow(["a.card"]).expect_text(["Price"]).reject_text(["Denied"]);
    let rules = Rules::new(Provider::ZENROWS, &policy).unwrap();
    let fetch = Fetch::new(&rules, Request::get("https://shop.test/").unwrap()).unwrap();
    let code = |body: &str| {
        fetch.judge(Outcome::answer(200, &HeaderMap::new(), body.as_bytes()), Time::default()).code
    };
    assert_eq!(code("<a class=card href=/1>Hat</a>"), None);
    assert_eq!(code("<a class=card href=//ads.test>Hat</a>").as_deref(), Some("expect_text"));
    assert_eq!(code("<a class=card href=/1>Denied</a>").as_deref(), Some("reject_text"));
}

#[test]
fn a_list_of_selectors_is_split_only_at_its_own_commas() {
    let policy = Policy::default().follow([r#":is(a, area).card , a[title="a, b"]"#, "a.next"]);
    let rules = Rules::new(Provider::ZENROWS, &policy).unwrap();
    let expected = [":is(a, area).card", r#"a[title="a, b"]"#, "a.next"];
    assert_eq!(Vec::from_iter(rules.follows("shop.test")), expected);
}
