//! Each row of the tables of ScraperAPI, ScrapingBee and Scrape.do.

use retrywise_core::Fault::{Host, Nobody};
use retrywise_core::*;

use crate::rig::*;

const SCRAPERAPI: Provider = Provider::SCRAPERAPI;
const SCRAPINGBEE: Provider = Provider::SCRAPINGBEE;
const SCRAPEDO: Provider = Provider::SCRAPEDO;
const KEY: &str = "CANARY-KEY";

/// Why a call ends, after how many tries, and whether the last was charged.
type Ending = (Reason, usize, Charge);
const PAGE: Ending = (Reason::Success, 1, Charge::Yes);
const PAID: Ending = (Reason::Permanent, 1, Charge::Yes);
const FREE: Ending = (Reason::Permanent, 1, Charge::No);
const UNCLEAR: Ending = (Reason::Permanent, 1, Charge::Maybe);
const HELD: Ending = (Reason::MaybeCharged, 1, Charge::Maybe);
const ACCOUNT: Ending = (Reason::Account, 1, Charge::No);
const RETRIED: Ending = (Reason::Retries, 3, Charge::No);

/// Statuses, what else the answer has, and the ending, the fault and a part of the meaning.
type Row<'a> = (&'a [u16], &'a dyn Fn(Reply) -> Reply, Ending, Fault, &'a str);

#[track_caller]
fn assert_rows(provider: Provider, spec: &str, rows: &[Row<'_>]) {
    for &(statuses, dress, ending, fault, meaning) in rows {
        for reply in statuses.iter().map(|&code| dress(status(code))) {
            let report = Rig::new(provider, "").run(spec, std::slice::from_ref(&reply));
            let verdict = report.verdict().unwrap();
            let found = (report.reason(), report.tries().len(), verdict.charge);
            assert_eq!((found, verdict.fault), (ending, fault), "{reply:?}");
            assert!(verdict.meaning.contains(meaning), "{verdict} for {reply:?}");
        }
    }
}

fn bare(reply: Reply) -> Reply {
    reply
}

fn with(name: &'static str, value: u16) -> impl Fn(Reply) -> Reply {
    move |reply| reply.header(name, value)
}

fn wire(provider: Provider, spec: &str, headers: &[(&str, &str)]) -> Wire {
    let mut request = request(spec);
    for (name, value) in headers {
        request.add_header(name, value.as_bytes()).unwrap();
    }
    Endpoint::new(provider, Some(KEY), None).unwrap().wire(&request)
}

#[test]
fn each_scraperapi_answer_has_its_verdict() {
    let (cost, site) = (|it| with("sa-credit-cost", it), |it| with("sa-statuscode", it));
    let too_dear = |reply: Reply| reply.body("This would cost more than your max_cost.");
    let small_plan = |reply: Reply| reply.body("Your current plan does not allow premium proxies.");
    let rows: &[Row<'_>] = &[
        (&[200], &bare, PAGE, Nobody, "success"),
        (&[404], &bare, PAID, Nobody, "not exist"),
        (&[410], &bare, UNCLEAR, Nobody, "not exist"),
        (&[400], &bare, FREE, Fault::Request, "parameter"),
        (&[401], &bare, ACCOUNT, Fault::Account, "key"),
        (&[403], &too_dear, FREE, Fault::Request, "max_cost"),
        (&[403], &small_plan, FREE, Fault::Request, "plan lacks"),
        (&[403], &site(403), FREE, Host, "site refused"),
        (&[403], &bare, ACCOUNT, Fault::Account, "credit"),
        (&[429], &bare, RETRIED, Fault::Account, "slots"),
        (&[500], &site(429), RETRIED, Host, "fewer requests"),
        (&[500], &site(403), RETRIED, Host, "site refused"),
        (&[500], &site(504), RETRIED, Host, "could not get"),
        (&[500], &bare, RETRIED, Host, "could not get"),
        (&[500], &cost(1), PAID, Host, "could not get"),
        (&[502, 503, 504], &bare, HELD, Fault::Provider, "unavailable"),
        (&[502, 503, 504], &cost(0), RETRIED, Fault::Provider, "unavailable"),
        (&[302, 422, 613], &bare, UNCLEAR, Fault::Provider, "not document"),
    ];
    assert_rows(SCRAPERAPI, "a", rows);
}

#[test]
fn each_scrapingbee_answer_has_its_verdict() {
    let (cost, site) = (|it| with("spb-cost", it), |it| with("spb-initial-status-code", it));
    let rows: &[Row<'_>] = &[
        (&[200], &bare, PAGE, Nobody, "success"),
        (&[404, 410], &bare, PAID, Nobody, "not exist"),
        (&[401, 429, 500], &cost(5), PAID, Host, "site gave"),
        (&[400], &bare, FREE, Fault::Request, "parameter"),
        (&[401], &bare, ACCOUNT, Fault::Account, "key"),
        (&[403], &bare, UNCLEAR, Fault::Request, "blocked"),
        (&[413], &bare, UNCLEAR, Fault::Request, "too large"),
        (&[429], &bare, RETRIED, Fault::Account, "slots"),
        (&[500], &site(403), RETRIED, Host, "site refused"),
        (&[500], &bare, RETRIED, Host, "could not get"),
        (&[502, 503, 504], &bare, HELD, Fault::Provider, "unavailable"),
        (&[302, 422], &bare, UNCLEAR, Fault::Provider, "not document"),
    ];
    assert_rows(SCRAPINGBEE, "a", rows);
    let passed_through: &[Row<'_>] = &[
        (&[429], &cost(1), PAID, Host, "fewer requests"),
        (&[429], &site(429), HELD, Host, "fewer requests"),
        (&[503], &cost(0), RETRIED, Host, "site is unavailable"),
        (&[503], &bare, HELD, Host, "site is unavailable"),
        (&[500], &bare, UNCLEAR, Host, "site failed"),
        (&[401], &cost(1), PAID, Fault::Request, "site refused"),
        (&[400], &bare, FREE, Fault::Request, "parameter"),
        (&[401], &bare, ACCOUNT, Fault::Account, "key"),
        (&[429], &bare, RETRIED, Fault::Account, "slots"),
    ];
    assert_rows(SCRAPINGBEE, "a transparent_status_code=true", passed_through);
}

#[test]
fn each_scrapedo_answer_has_its_verdict() {
    let cost = |it| with("scrape.do-request-cost", it);
    let site = |it| with("scrape.do-initial-status-code", it);
    let rows: &[Row<'_>] = &[
        (&[200, 204], &bare, PAGE, Nobody, "success"),
        (&[404, 410], &bare, PAID, Nobody, "not exist"),
        (&[302], &cost(1), PAGE, Nobody, "success"),
        (&[403, 429], &cost(1), PAID, Host, "refused access"),
        (&[400, 401, 405, 422], &cost(1), PAID, Fault::Request, "site refused"),
        (&[500, 502], &cost(1), PAID, Host, "site failed"),
        (&[400], &bare, FREE, Fault::Request, "parameter"),
        (&[401, 403], &bare, ACCOUNT, Fault::Account, "key"),
        (&[429], &bare, RETRIED, Fault::Account, "slots"),
        (&[502], &cost(0), RETRIED, Host, "could not get"),
        (&[503, 504, 520, 521, 522, 523, 524], &bare, RETRIED, Fault::Provider, "unavailable"),
        (&[510], &bare, FREE, Fault::Request, "cancelled"),
        (&[302, 500], &bare, UNCLEAR, Fault::Provider, "not document"),
    ];
    assert_rows(SCRAPEDO, "a", rows);
    let passed_through: &[Row<'_>] = &[
        (&[503], &cost(1), PAID, Host, "site is unavailable"),
        (&[503], &site(503), HELD, Host, "site is unavailable"),
        (&[503], &|reply| cost(0)(site(503)(reply)), RETRIED, Host, "site is unavailable"),
        (&[401], &site(401), UNCLEAR, Fault::Request, "site refused"),
        (&[401], &bare, ACCOUNT, Fault::Account, "key"),
        (&[502], &cost(0), RETRIED, Host, "could not get"),
    ];
    assert_rows(SCRAPEDO, "a transparentResponse=true", passed_through);
}

#[test]
fn each_request_has_its_best_and_worst_price() {
    let table = [
        (SCRAPERAPI, "a", 1, 11),
        (SCRAPERAPI, "a render=true", 10, 20),
        (SCRAPERAPI, "a premium=true", 10, 20),
        (SCRAPERAPI, "a premium=true render=true", 25, 35),
        (SCRAPERAPI, "a ultra_premium=true", 30, 40),
        (SCRAPERAPI, "a ultra_premium=true render=true", 75, 85),
        (SCRAPERAPI, "a screenshot=true", 10, 30),
        (SCRAPERAPI, "www.amazon.co.uk", 5, 16),
        (SCRAPERAPI, "walmart.com.:8443", 5, 16),
        (SCRAPERAPI, "ebay.com.au render=true", 10, 25),
        (SCRAPERAPI, "news.google.de", 25, 36),
        (SCRAPERAPI, "bing.com", 25, 36),
        (SCRAPERAPI, "LinkedIn.com", 30, 41),
        (SCRAPERAPI, "amazon.shop.test", 1, 11),
        (SCRAPERAPI, "www.google.off.ai", 25, 36),
        (SCRAPERAPI, "amazon.co.com.de", 1, 11),
        (SCRAPERAPI, "[::1]:8080", 1, 11),
        (SCRAPERAPI, "a max_cost=1", 1, 1),
        (SCRAPERAPI, "linkedin.com max_cost=35", 30, 35),
        (SCRAPERAPI, "a max_cost=0", 1, 11),
        (SCRAPERAPI, "a max_cost=few", 1, 11),
        (SCRAPINGBEE, "a", 5, 5),
        (SCRAPINGBEE, "a render_js=", 5, 5),
        (SCRAPINGBEE, "a render_js=False", 1, 1),
        (SCRAPINGBEE, "a premium_proxy=true", 25, 25),
        (SCRAPINGBEE, "a premium_proxy=true render_js=false", 10, 10),
        (SCRAPINGBEE, "a stealth_proxy=true", 75, 75),
        (SCRAPINGBEE, "a mode=auto", 1, 75),
        (SCRAPINGBEE, "a mode=auto max_cost=25", 1, 25),
        (SCRAPINGBEE, "a mode=auto max_cost=25 ai_query=price", 6, 30),
        (SCRAPINGBEE, "a ai_extract_rules={}", 10, 10),
        (SCRAPINGBEE, "a custom_google=true", 5, 25),
        (SCRAPINGBEE, "a max_cost=1", 5, 5),
        (SCRAPINGBEE, "a scraping_config=saved", 5, 80),
        (SCRAPEDO, "item.jd.com", 1, 75),
        (SCRAPEDO, "www.sainsburys.co.uk super=true", 10, 200),
        (SCRAPEDO, "a Render=true SUPER=true", 25, 25),
        (SCRAPEDO, "a render=false Render=true", 5, 25),
        (SCRAPEDO, "a", 1, 25),
        (SCRAPEDO, "a render=true", 5, 25),
        (SCRAPEDO, "a super=true", 10, 25),
        (SCRAPEDO, "a super=true render=true", 25, 25),
    ];
    for (provider, spec, least, most) in table {
        let price = provider.terms(&request(spec)).price;
        assert_eq!((price.least, price.most), (least, most), "{provider} {spec}");
    }
}

#[test]
fn a_spend_cap_reserves_what_the_api_may_add_unless_max_cost_rules_it_out() {
    let run = |spec| summary(&Rig::new(SCRAPERAPI, "max_credits=10").run(spec, &[status(200)]));
    assert_eq!(run("a"), (Reason::SpendCap, 0, 0, 0));
    assert_eq!(run("a max_cost=1"), (Reason::Success, 1, 1, 0));
}

#[test]
fn the_larger_of_two_reported_costs_counts() {
    let reply = status(200).header("spb-cost", 1).header("spb-auto-cost", 25);
    assert_eq!(Rig::new(SCRAPINGBEE, "").run("a mode=auto", &[reply]).cost().credits, 25);
}

#[test]
fn forwarding_is_asked_for_once_and_only_with_headers() {
    let target = "url=https%3A%2F%2Fa%2F";
    let table = [
        (SCRAPERAPI, "https://api.scraperapi.com/?api_key=CANARY-KEY&", "keep_headers"),
        (SCRAPINGBEE, "https://app.scrapingbee.com/api/v1?", "forward_headers"),
        (SCRAPEDO, "https://api.scrape.do/?token=CANARY-KEY&", "customHeaders"),
    ];
    for (provider, start, param) in table {
        assert_eq!(wire(provider, "a", &[]).url, format!("{start}{target}"));
        assert_eq!(wire(provider, "a", &[("x", "1")]).url, format!("{start}{target}&{param}=true"));
    }
    for (provider, other) in [(SCRAPINGBEE, "forward_headers_pure"), (SCRAPEDO, "extraHeaders")] {
        let url = wire(provider, &format!("a {other}=true"), &[("x", "1")]).url;
        assert!(url.ends_with(&format!("{target}&{other}=true")), "{url}");
    }
}

#[test]
fn a_prefix_keeps_the_targets_headers_apart_from_the_key() {
    let own = [("Authorization", "mine"), ("Spb-Referer", "b"), ("Content-Type", "text/csv")];
    let sent = wire(SCRAPINGBEE, "a", &own).headers;
    let expected = [
        ("authorization", "Bearer CANARY-KEY"),
        ("spb-authorization", "mine"),
        ("spb-referer", "b"),
        ("content-type", "text/csv"),
        ("spb-content-type", "text/csv"),
    ];
    assert_eq!(sent.len(), expected.len());
    for (name, value) in expected {
        assert_eq!(sent[name], value);
    }
    assert!(!format!("{sent:?}").contains(KEY));
}

#[test]
fn no_api_gets_its_key_in_a_header_that_it_would_forward() {
    for &provider in Provider::ALL.iter().filter(|provider| provider.is_api()) {
        let sent = wire(provider, "a", &[("x-mine", "1")]).headers;
        let has_key = sent.values().any(|value| value.to_str().unwrap().contains(KEY));
        assert!(!(has_key && sent.contains_key("x-mine")), "{provider}");
    }
}

#[test]
fn a_key_that_no_header_can_hold_is_refused() {
    let error = Endpoint::new(SCRAPINGBEE, Some("CANARY\nKEY"), None).unwrap_err();
    assert_eq!(error, EndpointError::BadKey("SCRAPINGBEE_API_KEY"));
}

#[test]
fn what_each_api_would_refuse_is_refused_unsent() {
    let check = |provider, spec| Rig::new(provider, "").rules.check(&request(spec));
    let refused = [
        (SCRAPERAPI, "a DELETE"),
        (SCRAPERAPI, "a api_key=k"),
        (SCRAPERAPI, "a premium=true ultra_premium=true"),
        (SCRAPERAPI, "a keep_headers=true ultra_premium=true"),
        (SCRAPERAPI, "a session_number=7 premium=true"),
        (SCRAPERAPI, "a wait_for_selector=h1"),
        (SCRAPINGBEE, "a mode=auto render_js=true"),
        (SCRAPINGBEE, "a mode=auto render_js=false"),
        (SCRAPINGBEE, "a mode=auto premium_proxy=true"),
        (SCRAPINGBEE, "a mode=auto stealth_proxy=true"),
        (SCRAPINGBEE, "a mode=auto transparent_status_code=true"),
        (SCRAPINGBEE, "a POST mode=auto"),
        (SCRAPINGBEE, "a max_cost=25"),
        (SCRAPINGBEE, "a stealth_proxy=true render_js=false"),
        (SCRAPINGBEE, "a screenshot_selector=h1 screenshot_full_page=true"),
        (SCRAPINGBEE, "a PATCH"),
        (SCRAPINGBEE, "a api_key=k"),
        (SCRAPEDO, "a HEAD"),
        (SCRAPEDO, "a token=k"),
        (SCRAPEDO, "a Token=k"),
        (SCRAPEDO, "a URL=b"),
        (SCRAPEDO, "a retrytimeout=5000 RENDER=true"),
        (SCRAPEDO, "a zipCode=10001 super=true"),
        (SCRAPEDO, "a render=true screenshot=true"),
        (SCRAPEDO, "a render=true returnJSON=true screenShot=true fullScreenShot=true"),
        (SCRAPEDO, "a customHeaders=true extraHeaders=true"),
        (SCRAPEDO, "a extraHeaders=true forwardHeaders=true"),
        (SCRAPEDO, "a regionalGeoCode=europe"),
        (SCRAPEDO, "a regionalGeoCode=europe super=true geoCode=de"),
        (SCRAPEDO, "a retryTimeout=5000 render=true"),
    ];
    for (provider, spec) in refused {
        assert!(check(provider, spec).is_err(), "{provider} {spec}");
    }
    assert_eq!(check(SCRAPEDO, "a DELETE regionalGeoCode=europe super=true"), Ok(()));
    assert_eq!(check(SCRAPINGBEE, "a mode=auto max_cost=25 screenshot=true"), Ok(()));
    assert_eq!(check(SCRAPERAPI, "a wait_for_selector=h1 render=true session_number=7"), Ok(()));
}

#[test]
fn a_parameter_in_a_header_counts_as_one_in_the_query() {
    let with = |spec, headers: &[(&str, &str)]| {
        let mut request = request(spec);
        headers
            .iter()
            .for_each(|(name, value)| request.add_header(name, value.as_bytes()).unwrap());
        request
    };
    let most = |spec, headers| SCRAPERAPI.terms(&with(spec, headers)).price.most;
    assert_eq!(most("a", &[("X-Sapi-Ultra_Premium", "true"), ("x-sapi-render", "true")]), 85);
    assert_eq!(most("a", &[("x-sapi-max_cost", "3")]), 3);
    // Given twice, the dearer counts.
    assert_eq!(most("a render=false", &[("x-sapi-render", "true")]), 20);
    assert_eq!(most("a max_cost=1", &[("x-sapi-max_cost", "5")]), 5);

    let both = with("a premium=true", &[("x-sapi-ultra_premium", "true")]);
    assert!(Rig::new(SCRAPERAPI, "").rules.check(&both).is_err());
    assert!(!wire(SCRAPERAPI, "a", &[("x-sapi-render", "true")]).url.contains("keep_headers"));
}

#[test]
fn forwarding_is_not_asked_for_again_in_another_case() {
    let url = wire(SCRAPEDO, "a extraheaders=true", &[("x", "1")]).url;
    assert!(url.ends_with("&extraheaders=true"), "{url}");
}

#[test]
fn each_api_reports_the_final_url_in_its_own_header() {
    let names = [
        (SCRAPERAPI, "sa-final-url"),
        (SCRAPINGBEE, "spb-resolved-url"),
        (SCRAPEDO, "scrape.do-resolved-url"),
    ];
    for (provider, name) in names {
        let mut headers = http::HeaderMap::new();
        headers.insert(name, "https://b.test/".parse().unwrap());
        assert_eq!(provider.final_url(&headers), Some("https://b.test/"));
    }
}
