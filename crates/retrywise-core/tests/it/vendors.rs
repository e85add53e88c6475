//! The vendors' own outputs, prices, limits, links and secrets.

use retrywise_core::*;
use serde_json::{Value, json};

use crate::envelopes::{
    BRIGHTDATA, FIRECRAWL, KEY, Pairs, SCRAPFLY, URL, ZYTE, read, sent, start, wire,
};
use crate::rig::*;

const CAP: &str = "max_credits = 999";
const SAVED_COPIES: &str =
    concat!(env!("CARGO_MANIFEST_DIR"), "/../retrywise-cli/tests/fixtures/0.2.0/providers");

fn answer(fetch: &Fetch, envelope: Value) -> (Verdict, Unwrapped) {
    let (headers, body) = (Default::default(), envelope.to_string());
    let (verdict, page) =
        fetch.read(Outcome::answer(200, &headers, body.as_bytes()), Time::default());
    (verdict, page.unwrap())
}

fn firecrawl(mut data: Value) -> Value {
    data["metadata"] = json!({ "statusCode": 200, "contentType": "text/html" });
    json!({ "success": true, "data": data })
}

fn scrapfly(mut result: Value) -> Value {
    result["status_code"] = 200.into();
    result["response_headers"] = json!({ "content-type": "text/html" });
    json!({ "context": { "cost": { "total": 31 } }, "result": result })
}

#[test]
fn outputs_that_were_asked_for_come_as_one_object_with_the_page() {
    let hat = json!({ "name": "Hat" });
    let with_page = |mut outputs: Value| {
        (outputs["page"], outputs["page_content_type"]) = ("<p>Hat".into(), "text/html".into());
        outputs
    };
    let cases: [(_, Pairs<'_>, _, _); 7] = [
        (ZYTE, &[("product", "true")], json!({ "product": hat }), json!({ "product": hat })),
        (
            ZYTE,
            &[("screenshot", "true"), ("article", "true"), ("httpResponseBody", "false")],
            json!({ "screenshot": "AA==", "article": hat, "httpResponseBody": "/w==" }),
            json!({ "screenshot": "AA==", "article": hat, "page_base64": "/w==", "page_content_type": null }),
        ),
        (
            SCRAPFLY,
            &[("extraction_model", "product")],
            scrapfly(json!({ "content": "<p>Hat", "extracted_data": hat, "screenshots": {} })),
            with_page(json!({ "extracted_data": hat })),
        ),
        (
            SCRAPFLY,
            &[("screenshots[top]", "fullpage"), ("render_js", "true")],
            scrapfly(json!({ "content": "<p>Hat", "screenshots": { "top": hat } })),
            with_page(json!({ "screenshots": { "top": hat } })),
        ),
        (
            FIRECRAWL,
            &[("formats", r#"["rawHtml", {"type": "json", "prompt": "links"}]"#)],
            firecrawl(json!({ "rawHtml": "<p>Hat", "json": hat })),
            with_page(json!({ "json": hat })),
        ),
        (
            FIRECRAWL,
            &[("formats", r#"["markdown", "rawHtml"]"#)],
            firecrawl(json!({ "rawHtml": "<p>Hat", "markdown": "p" })),
            with_page(json!({ "markdown": "p" })),
        ),
        (
            FIRECRAWL,
            &[("actions", r#"[{"type": "pdf"}]"#)],
            firecrawl(json!({ "rawHtml": "<p>Hat", "actions": { "pdfs": ["a"] } })),
            with_page(json!({ "actions": { "pdfs": ["a"] } })),
        ),
    ];
    for (provider, params, envelope, expected) in cases {
        let (verdict, page) = answer(&start(provider, "", params).unwrap(), envelope);
        assert_eq!(verdict.fix, Fix::Success, "{params:?}: {verdict}");
        assert_eq!(page.headers["content-type"], "application/json; retrywise=outputs");
        assert_eq!(serde_json::from_slice::<Value>(&page.body.unwrap()).unwrap(), expected);
    }
    let markdown = start(FIRECRAWL, "", &[("formats", r#"["markdown"]"#)]).unwrap();
    assert_eq!(
        answer(&markdown, firecrawl(json!({ "markdown": "# Hat" }))).1.body.unwrap(),
        "# Hat"
    );
}

#[test]
fn an_answer_that_lacks_an_output_is_no_page_and_is_kept() {
    let fetch = start(FIRECRAWL, "", &[("formats", r#"["rawHtml","json"]"#)]).unwrap();
    let (verdict, kept) = answer(&fetch, firecrawl(json!({ "rawHtml": "<p>Hat", "json": null })));
    assert!(verdict.to_string().contains("left out an output"), "{verdict}");
    assert_eq!((verdict.fault, verdict.charge), (Fault::Request, Charge::Yes));
    assert!(verdict.has_unusable_page() && kept.is_unreadable);
}

#[test]
fn the_checks_read_the_page_that_comes_with_the_outputs() {
    let params = [("product", "true"), ("js_render", "true")];
    let fetch = start(ZYTE, "expect_selector = '.price'", &params).unwrap();
    let judge = |page| answer(&fetch, json!({ "product": {}, "browserHtml": page })).0;
    assert_eq!(judge("<p class=\"price\">5</p>").fix, Fix::Success);
    assert!(judge("<p>Sold out</p>").is_bad_page());
}

#[test]
fn zyte_is_not_asked_for_a_plain_body_with_a_browsers_outputs() {
    for output in ["screenshot", "product", "articleList"] {
        let expected = json!({ "url": URL, output: true, "httpResponseHeaders": true });
        assert_eq!(sent(&wire(ZYTE, &[(output, "true")])), expected);
    }
    assert_eq!(sent(&wire(ZYTE, &[("serp", "true")])), json!({ "url": URL, "serp": true }));
}

#[test]
fn what_an_api_would_refuse_or_ignore_is_not_sent() {
    let browser = ("js_render", "true");
    let cases: [(_, Pairs<'_>, _); 11] = [
        (ZYTE, &[browser, ("wait", "15001")], "zyte takes a wait from 0 to 15000"),
        (ZYTE, &[("actions", "[{}]")], "add js_render=true"),
        (ZYTE, &[("screenshot", "true"), ("httpResponseBody", "true")], "cannot go with"),
        (ZYTE, &[browser, ("actions", "[{}]"), ("wait_for", "a")], "cannot go with wait_for"),
        (FIRECRAWL, &[("timeout", "300001")], "from 1000 to 300000"),
        (FIRECRAWL, &[("wait", "61000")], "from 0 to 60000"),
        (FIRECRAWL, &[("parsers", r#"["pdf"]"#)], "maxPages under a spend cap"),
        (SCRAPFLY, &[("unblocker", "true")], "unblocker needs cost_budget"),
        (SCRAPFLY, &[("screenshots[a]", "fullpage")], "screenshots needs render_js"),
        (Provider::SCRAPINGBEE, &[("timeout", "140001")], "from 1000 to 140000"),
        (Provider::SCRAPEDO, &[("TIMEOUT", "100")], "from 5000 to 120000"),
    ];
    for (provider, params, why) in cases {
        let refusal = start(provider, &format!("{CAP}\nprice_per_1000 = 1"), params).unwrap_err();
        assert!(refusal.contains(why), "{refusal}");
    }
    assert!(start(ZYTE, "", &[browser, ("wait", "15000")]).is_ok());
}

#[test]
fn a_try_outlasts_the_longest_timeout_that_its_api_takes() {
    let longest = [
        (FIRECRAWL, 300),
        (SCRAPFLY, 150),
        (Provider::SCRAPINGBEE, 140),
        (Provider::SCRAPEDO, 120),
    ];
    for (provider, seconds) in longest {
        let mut rig = Rig::new(provider, "");
        let step = rig.next(&mut rig.call(&format!("a timeout={seconds}000")), Turn::Alone);
        assert!(
            matches!(step, Action::Send(attempt) if attempt.timeout > secs(seconds + 5)),
            "{provider}"
        );
    }
}

#[test]
fn extras_are_reserved_and_stack() {
    let json_and_more =
        r#"formats=[{"type":"json"},"question","audio"] redactPII=true zeroDataRetention=true"#;
    for (provider, spec, most) in [
        (FIRECRAWL, r#"a formats=["markdown"]"#, 1),
        (FIRECRAWL, "x.com", 30),
        (FIRECRAWL, r#"mobile.twitter.com formats=["json"]"#, 34),
        (FIRECRAWL, &format!("a {json_and_more}"), 18),
        (FIRECRAWL, r#"a parsers=[{"type":"pdf","maxPages":20}] formats=["json"]"#, 24),
        (FIRECRAWL, "a lockdown=true", 5),
        (SCRAPFLY, "a unblocker=true", 30),
        (SCRAPFLY, "a unblocker=true cost_budget=55", 55),
        (SCRAPFLY, "a render_js=true extraction_prompt=name", 11),
        (Provider::SCRAPINGBEE, "a ai_query=name ai_extract_rules={}", 15),
    ] {
        assert_eq!(provider.terms(&request(spec)).price.most, most, "{spec}");
    }
}

#[test]
fn a_failed_action_is_billed_and_no_page_unless_it_was_allowed_to_fail() {
    let with = |site: u16, second: &str| {
        let actions = json!([{ "status": "success" }, { "status": second }]);
        read(
            ZYTE,
            200,
            &[],
            json!({ "statusCode": site, "browserHtml": "<p>Hats", "actions": actions }),
        )
    };
    let (verdict, kept) = with(200, "returned");
    let said = "200: a browser action or a wait failed on the page (charged 1 credit)";
    assert_eq!((&*verdict.to_string(), verdict.fault), (said, Fault::Request));
    assert!(verdict.has_unusable_page() && kept.unwrap().is_unreadable);
    assert_eq!(with(200, "continued").0.fix, Fix::Success);
    assert_eq!(with(404, "returned").0.fault, Fault::Nobody);
}

#[test]
fn a_miss_in_firecrawls_cache_is_that_requests_trouble() {
    assert_eq!(sent(&wire(FIRECRAWL, &[("lockdown", "true")])).get("maxAge"), None);
    let mut rig = Rig::new(FIRECRAWL, "");
    let mut end = |spec, code| summary(&rig.run(spec, &[problem(404, code)]));
    assert_eq!(end("a lockdown=true", "SCRAPE_LOCKDOWN_CACHE_MISS"), (Reason::Permanent, 1, 1, 0));
    assert_eq!(end("a minAge=1", "SCRAPE_NO_CACHED_DATA"), (Reason::Permanent, 1, 0, 1));
    assert_eq!(end("a", "NOT_FOUND").0, Reason::Account);

    // The page may well exist, so no front end may see a 404.
    let (verdict, answer) = read(FIRECRAWL, 404, &[], json!({ "code": "SCRAPE_NO_CACHED_DATA" }));
    assert_eq!((verdict.status, answer.unwrap().status.as_u16()), (Some(502), 502));
}

#[test]
fn an_envelope_may_hold_any_json_that_javascript_writes() {
    let deep = "[".repeat(5000) + &"]".repeat(5000);
    let body = format!(
        r#"{{"\udead": 1e999, "deep": {deep}, "data": {{"metadata": {{"title": "cut \ud83d",
        "statusCode": 200}}, "rawHtml": "<p>\ud83d\n\ud83d\ud83d\ude00\ude00 \ud83d"}}}}"#
    );
    let (verdict, page) = read(FIRECRAWL, 200, &[], body);
    assert_eq!(verdict.fix, Fix::Success, "{verdict}");
    assert_eq!(page.unwrap().body.unwrap(), "<p>\u{fffd}\n\u{fffd}😀\u{fffd} \u{fffd}");

    let error = r#"{"code": "AUTH004", "detail": "cut \ud83d"}"#;
    assert_eq!(read(Provider::ZENROWS, 402, &[], error).0.code.unwrap(), "AUTH004");
}

#[test]
fn an_envelopes_headers_are_bounded() {
    let headers = json!([{ "name": "a", "value": "\n".repeat(100_000) }]);
    let envelope = json!({ "browserHtml": "<p>Hats", "httpResponseHeaders": headers });
    assert_eq!(read(ZYTE, 200, &[], envelope).1.unwrap().headers.get_all("a").iter().count(), 1000);
}

/// A try in flight, whose envelope has this link, and its download if there may be one.
fn linked(link: &str) -> (Fetch, String, Option<Download>) {
    let (mut rig, mut fetch) = (Rig::new(SCRAPFLY, ""), start(SCRAPFLY, "", &[]).unwrap());
    let records = rig.table.records(fetch.host(), rig.now);
    assert!(matches!(fetch.next(&mut [records], &[Turn::Alone], rig.now), Action::Send(_)));
    let envelope = scrapfly(json!({ "format": "clob", "content": link }));
    let (verdict, kept) = answer(&fetch, envelope.clone());
    assert_eq!((verdict.fix, verdict.cost.credits), (Fix::Permanent, 31));
    let download = fetch.download(&kept, &Endpoint::new(SCRAPFLY, Some(KEY), None).unwrap());
    (fetch, envelope.to_string(), download)
}

#[test]
fn a_link_is_followed_with_the_key_only_to_the_apis_own_origin() {
    let (fetch, envelope, download) = linked("https://api.scrapfly.io/scrape/large_object/1?a=b");
    let url = "https://api.scrapfly.io/scrape/large_object/1?a=b&key=CANARY-KEY";
    assert_eq!(download.unwrap().wire().url, url);
    let headers = Default::default();
    let whole =
        Outcome::answer(200, &headers, envelope.as_bytes()).with_download("<p>é".as_bytes());
    let (verdict, page) = fetch.read(whole, Time::default());
    assert_eq!((verdict.fix, verdict.cost.credits), (Fix::Success, 31));
    let page = page.unwrap();
    assert_eq!(page.headers["content-type"], "text/html; charset=utf-8");
    assert_eq!(page.body.unwrap(), "<p>é");

    for elsewhere in [
        "http://api.scrapfly.io/1",
        "https://api.scrapfly.io:8443/1",
        "https://api.scrapfly.io.shop.test/1",
        "https://api.scrapfly.io@shop.test/1",
        "//shop.test/1",
        "blob:https://api.scrapfly.io/1",
    ] {
        assert!(linked(elsewhere).2.is_none(), "{elsewhere}");
    }
}

#[test]
fn a_download_is_repeated_a_few_times_if_that_can_help() {
    let gets = |reply: Reply| {
        let (mut download, mut now, mut gets) = (linked("/1").2.unwrap(), Time::default(), 0);
        loop {
            match download.next(now) {
                Action::Send(_) => {
                    gets += 1;
                    download.settle(reply.outcome(), now);
                }
                Action::Wait(hold) => now = now + hold.wait.unwrap(),
                Action::Stop(_) => return gets,
            }
        }
    };
    let replies = [status(200), status(404), status(302), fails(Failure::TooLarge)];
    assert_eq!(replies.map(gets), [1; 4]);
    assert_eq!([status(503), fails(Failure::CutBody)].map(gets), [4; 2]);
}

#[test]
fn an_api_whose_links_are_dead_is_not_paid_for_a_probe_every_second() {
    let mut rig = Rig::new(SCRAPFLY, "");
    let dead =
        status(200).body(&scrapfly(json!({ "format": "clob", "content": "/1" })).to_string());
    rig.repeat(20, "a", &dead);
    for _ in 0..300 {
        rig.pass(secs(1));
        if let Some(mut probe) = rig.try_send("a", Turn::Alone) {
            assert_eq!(rig.settle(&mut probe, &dead), Err(Reason::Permanent));
        }
    }
    assert_eq!(rig.usage().spent.credits, (20 + 5) * 31);
}

/// A secret that says which page is meant, and so is stored with its request.
fn is_script(provider: Provider, name: &str) -> bool {
    provider.is_secret_param(name) && !provider.is_credential(name)
}

#[test]
fn each_vendors_headers_and_scripts_are_secret_and_keep_a_page_out_of_the_cache() {
    for (provider, credentials, scripts) in [
        (FIRECRAWL, "headers headers.X-Mine", "actions"),
        (
            ZYTE,
            "customHttpRequestHeaders requestCookies experimental",
            "actions httpRequestText sessionContextParameters",
        ),
        (SCRAPFLY, "headers[x-mine]", "js js_scenario"),
        (BRIGHTDATA, "headers", ""),
        (Provider::ZENROWS, "", "js_instructions"),
        (Provider::SCRAPERAPI, "", "instruction_set"),
        (Provider::SCRAPINGBEE, "cookies own_proxy", "js_scenario js_snippet"),
        (Provider::SCRAPEDO, "setCookies", "playWithBrowser"),
    ] {
        assert!(credentials.split_whitespace().all(|name| provider.is_credential(name)));
        assert!(scripts.split_whitespace().all(|name| is_script(provider, name)));
        let rules = Rules::new(provider, &Policy::default().cache("unused")).unwrap();
        for name in credentials.split_whitespace().chain(scripts.split_whitespace()) {
            let fetch = Fetch::verbatim(
                &rules,
                request(&format!(r#"a {name}=[{{"a":"sid=hunter2hunter2"}}]"#)),
            )
            .unwrap();
            assert_eq!(fetch.secrets().blank("bad hunter2hunter2"), "bad ***", "{name}");
            assert!(fetch.query(&Scope::default()).is_none(), "{name}");
        }
    }
    assert!(
        !Provider::ZENROWS.is_secret_param("actions") && !SCRAPFLY.is_secret_param("js_render")
    );
}

#[test]
fn a_copy_saved_from_an_earlier_release_keeps_its_pages_and_gains_the_secrets() {
    for (provider, script) in [(ZYTE, "actions"), (SCRAPFLY, "js"), (FIRECRAWL, "actions")] {
        let saved = std::fs::read_to_string(format!("{SAVED_COPIES}/{provider}.toml")).unwrap();
        let copy = Provider::from_toml(&saved).unwrap();
        let entry = |provider| {
            let rules = Rules::new(provider, &Policy::default().cache("unused")).unwrap();
            let endpoint = Endpoint::new(provider, Some(KEY), None).unwrap();
            Fetch::verbatim(&rules, request("a"))
                .unwrap()
                .query(&Scope::of([&endpoint]))
                .unwrap()
                .key()
        };
        assert_eq!(entry(copy), entry(provider));
        assert!(is_script(copy, script));
    }
}
