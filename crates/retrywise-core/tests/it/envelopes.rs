//! What Zyte, Scrapfly, Firecrawl and Bright Data are sent, and what their answers come to.

use retrywise_core::*;
use serde_json::{Value, json};

pub(crate) const ZYTE: Provider = Provider::ZYTE;
pub(crate) const SCRAPFLY: Provider = Provider::SCRAPFLY;
pub(crate) const FIRECRAWL: Provider = Provider::FIRECRAWL;
pub(crate) const BRIGHTDATA: Provider = Provider::BRIGHTDATA;
pub(crate) const URL: &str = "https://shop.test/a";
pub(crate) const KEY: &str = "CANARY-KEY";

pub(crate) type Pairs<'a> = &'a [(&'a str, &'a str)];

pub(crate) fn start(provider: Provider, policy: &str, params: Pairs<'_>) -> Result<Fetch, String> {
    let rules = Rules::new(provider, &Policy::from_toml(policy).unwrap());
    let (rules, mut request) = (rules.map_err(|it| it.to_string())?, Request::get(URL).unwrap());
    params.iter().for_each(|&(name, value)| request.set_param(name, value));
    Fetch::new(&rules, request).map_err(|it| it.to_string())
}

pub(crate) fn wire(provider: Provider, params: Pairs<'_>) -> Wire {
    let fetch = start(provider, "", params).unwrap();
    Endpoint::new(provider, Some(KEY), None).unwrap().wire(fetch.request())
}

pub(crate) fn sent(wire: &Wire) -> Value {
    serde_json::from_slice(wire.json.as_ref().unwrap()).unwrap()
}

pub(crate) fn read(
    provider: Provider,
    status: u16,
    headers: Pairs<'_>,
    body: impl ToString,
) -> (Verdict, Option<Unwrapped>) {
    let (headers, body) = (binding::header_map(headers.iter().copied()), body.to_string());
    let outcome = Outcome::answer(status, &headers, body.as_bytes());
    start(provider, "", &[]).unwrap().read(outcome, Time::default())
}

#[test]
fn the_neutral_options_come_in_each_apis_words() {
    let all = &[("js_render", "true"), ("premium_proxy", "true"), ("proxy_country", "de")];
    let plain = wire(ZYTE, &[]);
    assert_eq!(plain.headers["authorization"], "Basic Q0FOQVJZLUtFWTo=");
    assert_eq!(
        sent(&plain),
        json!({ "url": URL, "httpResponseBody": true, "httpResponseHeaders": true })
    );
    assert_eq!(
        sent(&wire(ZYTE, all)),
        json!({
            "url": URL, "browserHtml": true, "httpResponseHeaders": true,
            "ipType": "residential", "geolocation": "DE",
        })
    );
    assert_eq!(
        wire(SCRAPFLY, all).url,
        "https://api.scrapfly.io/scrape?key=CANARY-KEY&url=https%3A%2F%2Fshop.test%2Fa\
         &country=de&render_js=true&proxy_pool=public_residential_pool"
    );
    assert_eq!(
        sent(&wire(FIRECRAWL, all)),
        json!({
            "url": URL, "formats": ["rawHtml"], "maxAge": 0, "parsers": [],
            "proxy": "enhanced", "location": { "country": "DE" },
        })
    );
    assert_eq!(
        sent(&wire(BRIGHTDATA, &[all[0], all[2], ("zone", "mine")])),
        json!({ "url": URL, "zone": "mine", "format": "raw", "country": "DE" })
    );
}

#[test]
fn a_climb_leaves_out_tiers_that_are_the_same_on_the_wire() {
    for (provider, routes) in [(ZYTE, 4), (SCRAPFLY, 4), (FIRECRAWL, 2), (BRIGHTDATA, 1)] {
        assert_eq!(start(provider, "escalate = true", &[]).unwrap().offers().len(), routes);
    }
}

#[test]
fn a_method_a_body_and_headers_travel_or_are_refused() {
    let mut request = Request::get(URL).unwrap();
    request.set_method("POST").unwrap();
    request.set_body(&b"\xff"[..]);
    request.add_header("cookie", b"id=hush-hush").unwrap();
    let wire = |provider| Endpoint::new(provider, Some(KEY), None).unwrap().wire(&request);
    let zyte = sent(&wire(ZYTE));
    assert_eq!([&zyte["httpRequestMethod"], &zyte["httpRequestBody"]], ["POST", "/w=="]);
    assert_eq!(
        zyte["customHttpRequestHeaders"],
        json!([{ "name": "cookie", "value": "id=hush-hush" }])
    );
    let url = wire(SCRAPFLY).url;
    assert!(url.ends_with("&headers%5Bcookie%5D=id%3Dhush-hush"), "{url}");
    assert!(!secrets::blank_url(&url).contains("hush"));
    for (provider, why) in [(FIRECRAWL, "use GET"), (BRIGHTDATA, "cannot send this body")] {
        let refusal = Rules::new(provider, &Policy::default()).unwrap().check(&request);
        assert!(refusal.unwrap_err().to_string().contains(why));
    }
}

#[test]
fn the_targets_status_headers_and_bytes_come_out() {
    let headers = json!([
        { "name": "Set-Cookie", "value": "a=1" },
        { "name": "Set-Cookie", "value": "b=2" },
        { "name": "Content-Encoding", "value": "gzip" },
        { "name": "Request-Id", "value": "the site's" },
    ]);
    let envelope = json!({
        "url": "https://shop.test/b", "statusCode": 404,
        "httpResponseBody": "AP8=", "httpResponseHeaders": headers,
    });
    let (verdict, page) = read(ZYTE, 200, &[("request-id", "7")], envelope);
    assert_eq!(verdict.to_string(), "404: the page does not exist (charged 1 credit)");
    let page = page.unwrap();
    let pairs = binding::header_pairs(&page.headers)
        .into_iter()
        .map(|(name, value)| format!("{name}: {value}"));
    let mut pairs: Vec<_> = pairs.collect();
    pairs.sort();
    assert_eq!(pairs, ["request-id: 7", "set-cookie: a=1", "set-cookie: b=2"]);
    assert_eq!((page.status.as_u16(), &*page.body.unwrap()), (404, &b"\0\xff"[..]));
    assert_eq!(page.final_url.unwrap(), "https://shop.test/b");

    let headers = json!({ "content-type": "text/html; charset=latin1" });
    let result = json!({ "status_code": 200, "content": "café", "response_headers": headers });
    let (verdict, page) =
        read(SCRAPFLY, 200, &[("x-scrapfly-api-cost", "6")], json!({ "result": result }));
    assert_eq!((verdict.fix, verdict.cost.credits), (Fix::Success, 6));
    assert_eq!(page.unwrap().headers["content-type"], "text/html; charset=utf-8");

    let metadata = json!({ "statusCode": 200, "contentType": "application/pdf", "creditsUsed": 2 });
    let data = json!({ "rawHtml": "JVBERg==", "metadata": metadata });
    let (verdict, page) = read(FIRECRAWL, 200, &[], json!({ "data": data }));
    assert_eq!((verdict.cost.credits, &*page.unwrap().body.unwrap()), (2, &b"%PDF"[..]));
}

#[test]
fn the_page_checks_read_the_page_and_not_its_envelope() {
    let challenge = "<title>Um momento</title><script>window._cf_chl_opt = {}</script>";
    let (verdict, _) = read(ZYTE, 200, &[], json!({ "browserHtml": challenge }));
    assert!(verdict.is_bad_page() && verdict.charge == Charge::Yes, "{verdict}");
}

#[test]
fn an_envelope_that_cannot_be_read_is_maybe_charged_no_page_and_kept() {
    for (provider, body) in [
        (ZYTE, "<html>"),
        (ZYTE, "[]"),
        (ZYTE, r#"{"statusCode": 200}"#),
        (ZYTE, r#"{"statusCode": 200, "httpResponseBody": "not base64!"}"#),
        (ZYTE, r#"{"statusCode": 7, "httpResponseBody": ""}"#),
        (FIRECRAWL, r#"{"success": true, "data": {"rawHtml": "CANARY-KEY"}}"#),
    ] {
        let (verdict, kept) = read(provider, 200, &[], body);
        assert_eq!(verdict.failure, Some(Failure::UnreadableEnvelope), "{body}");
        assert_eq!((verdict.fix, verdict.charge), (Fix::Permanent, Charge::Maybe));
        let mut kept = kept.unwrap();
        assert!(verdict.has_unusable_page() && kept.is_unreadable);
        kept.redact(Endpoint::new(provider, Some(KEY), None).unwrap().secrets());
        assert_eq!(kept.body.unwrap(), body.replace(KEY, "**********"));
    }
}

#[test]
fn each_kind_of_failure_has_its_verdict() {
    let zyte = |status, kind: &str| read(ZYTE, status, &[], json!({ "type": kind }));
    let scrapfly = |status, code: &str, site: u16, cost| {
        let result = json!({ "status_code": site, "content": "", "error": { "code": code } });
        read(SCRAPFLY, status, &[("x-scrapfly-api-cost", cost)], json!({ "result": result }))
    };
    let firecrawl = |status| read(FIRECRAWL, status, &[], json!({ "success": false }));
    let brightdata = |status, code| {
        let headers =
            [("x-brd-status-code", status), ("x-brd-error", "x"), ("x-brd-error-code", code)];
        read(BRIGHTDATA, 200, &headers, "")
    };
    let upstream = "ERR::SCRAPE::BAD_UPSTREAM_RESPONSE";
    for ((verdict, _), expected) in [
        (zyte(401, "/auth/key-not-found"), "401 permanent no account"),
        (zyte(429, "/limits/over-user-limit"), "429 transient no account"),
        (zyte(429, "/limits/over-domain-limit"), "429 transient no host"),
        (zyte(451, "/download/domain-forbidden"), "451 permanent no host"),
        (zyte(503, "/limits/over-global-limit"), "503 transient no provider"),
        (zyte(520, "/download/temporary-error"), "520 transient no host"),
        (zyte(418, ""), "418 permanent maybe provider"),
        (scrapfly(200, upstream, 404, "1"), "404 permanent yes nobody"),
        (scrapfly(200, upstream, 503, "0"), "503 transient no host"),
        (scrapfly(200, upstream, 407, "0"), "407 permanent no request"),
        (scrapfly(429, "ERR::SCRAPE::QUOTA_LIMIT_REACHED", 0, "0"), "429 permanent no account"),
        (scrapfly(422, "ERR::ASP::TIMEOUT", 403, "0"), "422 transient no host"),
        (scrapfly(422, "ERR::SCRAPE::UPSTREAM_TIMEOUT", 0, "1"), "422 permanent yes host"),
        (firecrawl(200), "502 permanent no host"),
        (firecrawl(402), "402 permanent no account"),
        (firecrawl(408), "408 transient no host"),
        (brightdata("502", "reject_block"), "502 transient no host"),
        (brightdata("502", "proxy_error"), "502 permanent no host"),
        (brightdata("407", "client_10000"), "407 permanent no account"),
        (brightdata("200", "new"), "200 permanent maybe provider"),
        (read(BRIGHTDATA, 200, &[("x-brd-status-code", "404")], ""), "404 permanent maybe nobody"),
        (read(BRIGHTDATA, 200, &[], "<p>"), "200 success yes nobody"),
    ] {
        let Verdict { status, fix, charge, fault, .. } = verdict;
        let found =
            format!("{} {} {} {}", status.unwrap(), fix.name(), charge.name(), fault.name());
        assert_eq!(found, expected, "{verdict}");
    }
}

#[test]
fn a_cap_is_refused_without_a_worst_case() {
    let two = "max_cost = 1\nprice_per_1000 = 1\n[accounts.a]\nprovider = 'zenrows'\n\
               [accounts.b]\nprovider = 'zyte'\n";
    for (provider, policy) in [(ZYTE, "max_cost = 1"), (BRIGHTDATA, "max_credits = 1"), (ZYTE, two)]
    {
        let refusal = start(provider, policy, &[]).unwrap_err();
        assert!(refusal.contains("needs a worst case; set price_per_1000"), "{refusal}");
        assert!(start(provider, &format!("{policy}\nprice_per_1000 = 16"), &[]).is_ok());
    }
    let asp = [("asp", "true"), ("cost_budget", "55")];
    assert!(start(SCRAPFLY, "", &asp[..1]).is_ok());
    let refusal = start(SCRAPFLY, "max_credits = 99", &asp[..1]).unwrap_err();
    assert!(refusal.contains("asp needs cost_budget under a spend cap"), "{refusal}");
    assert_eq!(start(SCRAPFLY, "max_credits = 99", &asp).unwrap().terms().price.most, 55);
}
