//! Which requests share a page, what is stored, and what may be served.

use std::slice;
use std::time::Duration;

use http::{HeaderMap, StatusCode};
use rand::SeedableRng;
use rand::rngs::Xoshiro256PlusPlus;
use retrywise_core::{
    Action, Endpoint, Engine, Fetch, Identity, Outcome, Page, Policy, Provider, Query, Reason,
    Request, Rules, Scope, Stored, Time,
};

const URL: &str = "https://shop.test/a?b=1";
const KEY: &str = "key-0123456789";
const ZENROWS: Provider = Provider::ZENROWS;

pub(crate) fn request(params: &[(&str, &str)]) -> Request {
    let mut request = Request::get(URL).unwrap();
    params.iter().for_each(|&(name, value)| request.set_param(name, value));
    request
}

fn with_header(name: &str) -> Request {
    let mut request = request(&[]);
    request.add_header(name, b"x").unwrap();
    request
}

pub(crate) fn rules(provider: Provider, toml: &str) -> Rules {
    Rules::new(provider, &Policy::from_toml(toml).unwrap().cache("cache")).unwrap()
}

pub(crate) fn fetch(rules: &Rules, request: Request) -> Fetch {
    Fetch::new(rules, request).unwrap()
}

fn at(base_url: Option<&str>) -> Scope {
    Scope::of([&Endpoint::new(ZENROWS, Some(KEY), base_url).unwrap()])
}

fn query(toml: &str) -> Query {
    fetch(&rules(ZENROWS, toml), request(&[])).query(&at(None)).unwrap()
}

fn key(provider: Provider, toml: &str, request: Request) -> Option<Identity> {
    fetch(&rules(provider, toml), request).query(&Scope::default()).map(|query| query.key())
}

pub(crate) fn page(status: u16, headers: &[(&'static str, &str)], body: &str) -> Page {
    let headers =
        headers.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()));
    let (status, body) = (StatusCode::from_u16(status).unwrap(), body.to_owned().into());
    Page { status, headers: HeaderMap::from_iter(headers), body, final_url: None }
}

/// What is stored, and where, after a fetch whose tries bring these pages.
pub(crate) fn buy(
    rules: &Rules,
    request: Request,
    scope: &Scope,
    pages: &[Page],
) -> Option<(Identity, Stored)> {
    let (mut engine, mut fetch) = (Engine::<()>::new(rules), fetch(rules, request));
    let (query, now) = (fetch.query(scope)?, Time::default());
    for page in pages {
        assert!(matches!(engine.next(&mut fetch, || (), now).0, Action::Send(_)));
        let outcome = Outcome::answer(page.status.as_u16(), &page.headers, &page.body);
        let verdict = fetch.judge(outcome.redirected_to(page.final_url.as_deref()), now);
        let _ = engine.settle(&mut fetch, verdict, &mut Xoshiro256PlusPlus::seed_from_u64(1), now);
    }
    query.to_store(&fetch.report(), pages.last()?.clone(), now)
}

fn store(request: Request, page: Page) -> Option<Stored> {
    buy(&rules(ZENROWS, "retries = 0"), request, &at(None), &[page]).map(|(_, stored)| stored)
}

fn accepts(toml: &str, stored: &Stored, age: u64) -> bool {
    let query = query(toml);
    query.accept(query.key(), stored.clone(), Time::at(Duration::from_secs(age))).is_some()
}

#[test]
fn the_key_leaves_out_the_vendor_and_how_a_page_travels() {
    let plain = key(ZENROWS, "", request(&[])).unwrap();
    for same in [
        key(ZENROWS, "escalate = true", request(&[])),
        key(ZENROWS, "", request(&[("js_render", "false")])),
        key(ZENROWS, "", with_header("accept-encoding")),
        key(ZENROWS, "", request(&[("custom_headers", "true")])),
        key(ZENROWS, "", with_header("proxy-authorization")),
        key(Provider::SCRAPERAPI, "", request(&[])),
        key(Provider::SCRAPINGBEE, "", request(&[("render_js", "false")])),
    ] {
        assert_eq!(same, Some(plain));
    }
}

#[test]
fn an_option_is_one_key_however_it_is_given() {
    let rendered = key(ZENROWS, "", request(&[("js_render", "true")]));
    assert_ne!(rendered, key(ZENROWS, "", request(&[])));
    for same in [
        key(ZENROWS, "hosts.\"shop.test\".js_render = true", request(&[])),
        key(Provider::SCRAPERAPI, "", request(&[("render", "true")])),
        key(Provider::SCRAPINGBEE, "", request(&[])),
    ] {
        assert_eq!(same, rendered);
    }
}

#[test]
fn whatever_may_change_the_page_changes_the_key() {
    let (rules, mobile) = (rules(ZENROWS, ""), [("device", "mobile")]);
    let plain = || fetch(&rules, request(&[]));
    let mut keys = vec![
        key(ZENROWS, "", request(&[])),
        key(ZENROWS, "", Request::get("https://shop.test/a?b=2").unwrap()),
        key(ZENROWS, "", with_header("accept-language")),
        key(ZENROWS, "", request(&mobile)),
        key(Provider::SCRAPEDO, "", request(&mobile)),
        key(Provider::DIRECT, "", request(&[])),
        key(Provider::DIRECT, "", with_header("proxy-authorization")),
        key(ZENROWS, "params = { device = \"desktop\" }", request(&[])),
        plain().query(&at(Some("http://127.0.0.1:1/v1/"))).map(|it| it.key()),
        plain().query(&at(Some("http://127.0.0.1:2/v1/"))).map(|it| it.key()),
        plain().for_caller("one").query(&at(None)).map(|it| it.key()),
        plain().for_caller("other").query(&at(None)).map(|it| it.key()),
    ];
    let own = plain().query(&at(Some("https://api.zenrows.com/v1"))).map(|it| it.key());
    assert_eq!(own, keys[0]);
    keys.sort();
    assert!(keys[0].is_some() && keys.windows(2).all(|pair| pair[0] != pair[1]));
}

#[test]
fn a_request_with_cookies_a_login_or_a_session_has_no_key() {
    let mut post = request(&[]);
    post.set_method("POST").unwrap();
    let urls = ["me:pw@shop.test/", "shop.test/?token=1", "shop.test/?a=1&session_id=2"];
    let urls = urls.map(|url| Request::get(format!("https://{url}")).unwrap());
    let headers = ["cookie", "authorization", "x-api-key"].map(with_header);
    let script = request(&[("js_render", "true"), ("js_instructions", "[]")]);
    let others = [post, script, request(&[("session_id", "7")])];
    for request in urls.into_iter().chain(headers).chain(others) {
        assert_eq!(key(ZENROWS, "", request.clone()), None, "{}", request.query());
    }
    for toml in ["params.session_id = 7", "[[routes]]\nname = \"a\"\nparams.session_id = 7"] {
        assert_eq!(key(ZENROWS, toml, request(&[])), None, "{toml}");
    }
}

#[test]
fn a_relayed_cookie_counts_whoever_has_it_passed_on() {
    let has_a_key = |toml| {
        let fetch = fetch(&rules(ZENROWS, toml), request(&[]));
        fetch.addressed_to_the_api(with_header("cookie").headers()).query(&at(None)).is_some()
    };
    let second_route =
        "routes = [{ name = \"a\" }, { name = \"b\", params.custom_headers = true }]";
    assert_eq!(
        ["", "params.custom_headers = true", second_route].map(has_a_key),
        [true, false, false]
    );
}

#[test]
fn only_a_whole_good_page_is_stored() {
    let is_stored = |params, page| store(request(params), page).is_some();
    assert!(is_stored(&[], page(200, &[], "page")));
    assert!(!is_stored(&[("allowed_status_codes", "404")], page(404, &[], "gone")));
    assert!(!is_stored(&[], page(206, &[], "pa")));
    assert!(!is_stored(&[], page(200, &[], "<script>window._cf_chl_opt = {}</script>")));
    assert!(!is_stored(&[], page(200, &[], &format!("your key is {KEY}"))));
}

#[test]
fn no_preset_stores_or_serves_junk() {
    let html = [("content-type", "text/html")];
    let junk = [
        page(200, &html, "<script>window._cf_chl_opt = {}</script>"),
        page(200, &[], ""),
        page(200, &html, "<body><div id=root></div><script src=/app.js></script></body>"),
        Page { final_url: Some("https://shop.test/".into()), ..page(200, &html, "<p>Home</p>") },
        page(200, &[("zr-final-url", "https://shop.test/")], "<p>Home</p>"),
        page(200, &html, " \n"),
    ];
    let good = store(request(&[]), page(200, &html, "<p>A hat</p>")).unwrap();
    for toml in ["", "preset = 'sdk'", "preset = 'strict'", "detect_blocks = false"] {
        assert!(accepts(toml, &good, 0));
        for (nth, page) in junk.iter().enumerate() {
            let stored = buy(&rules(ZENROWS, toml), request(&[]), &at(None), slice::from_ref(page));
            let from_an_earlier_release = Stored { page: page.clone(), ..good.clone() };
            assert!(
                stored.is_none_or(|(key, _)| key != query(toml).key())
                    && !accepts(toml, &from_an_earlier_release, 0),
                "{toml} {nth}"
            );
        }
    }
}

#[test]
fn a_stored_page_has_no_secret_and_no_bill() {
    let headers = [
        ("zr-set-cookie", "id=1"),
        ("x-request-credits", "5"),
        ("content-encoding", "gzip"),
        ("zr-final-url", "https://shop.test/b?token=hush"),
        ("x-echo", KEY),
    ];
    let final_url = Some("https://shop.test/b?token=hush".to_owned());
    let stored = store(request(&[]), Page { final_url, ..page(200, &headers, "page") }).unwrap();
    let blanked = "https://shop.test/b?token=***";
    assert_eq!(
        stored.page.headers,
        page(200, &[("zr-final-url", blanked), ("x-echo", "***")], "").headers
    );
    assert_eq!((stored.page.final_url.as_deref(), stored.cost.credits), (Some(blanked), 5));
}

#[test]
fn a_hit_is_young_enough_and_passes_todays_checks() {
    let stored = store(request(&[]), page(200, &[], "<p>12</p>")).unwrap();
    assert!(!accepts("", &Stored { fell_back: true, ..stored.clone() }, 0));
    let accepts = |toml, age| accepts(toml, &stored, age);
    assert!(accepts("", u64::MAX) && accepts("max_age = \"1m\"", 60));
    assert!(!accepts("hosts.\"shop.test\".max_age = \"1m\"", 61));
    assert!(accepts("expect_text = \"12\"", 0) && !accepts("expect_text = \"13\"", 0));
    assert!(!accepts("limits.answer = 8", 0));
}

#[test]
fn offline_nothing_is_sent_and_a_hit_takes_nothing() {
    let (rules, now) = (rules(ZENROWS, "offline = true\nescalate = true"), Time::default());
    let (mut engine, mut miss) = (Engine::<()>::new(&rules), fetch(&rules, request(&[])));
    let mut hit = miss.clone();
    assert_eq!(engine.next(&mut miss, || (), now).0, Action::Stop(Reason::Offline));
    hit.serve(&store(request(&[]), page(200, &[], "page")).unwrap());
    assert_eq!(engine.next(&mut hit, || (), now).0, Action::Stop(Reason::Success));
    let report = serde_json::json!(hit.report());
    let fields = ["cached", "cached_at", "credits", "tries"].map(|name| report[name].to_string());
    assert_eq!(fields, ["true", "\"1970-01-01T00:00:00Z\"", "0", "[]"]);
    assert!(rules.endpoint(None, None).is_ok());
}

#[test]
fn a_paid_answer_that_a_page_is_missing_is_served_for_half_a_day() {
    let gone = page(404, &[], "gone");
    let (key, stored) =
        buy(&rules(ZENROWS, ""), request(&[]), &at(None), slice::from_ref(&gone)).unwrap();
    assert_ne!(key, query("").key(), "it would push out the page");
    let accepted = |toml, hours: u64| {
        query(toml).accept(key, stored.clone(), Time::at(Duration::from_secs(hours * 3600)))
    };
    assert!(accepted("", 13).is_none() && accepted("max_age = '1h'", 2).is_none());
    assert!(accepted("max_age = '7d'", 100).is_some());

    let mut fetch = fetch(&rules(ZENROWS, ""), request(&[]));
    fetch.serve(&accepted("", 12).unwrap());
    let report = fetch.report();
    assert!(report.missing() && report.cached() && report.cost().credits_at_most() == 0);
    let free = buy(&rules(Provider::DIRECT, ""), request(&[]), &Scope::default(), &[gone]);
    assert!(free.is_none());
}
