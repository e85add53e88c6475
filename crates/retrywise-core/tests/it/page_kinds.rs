//! Missing pages, and the bad ones that need no signature: empty pages, shells, stubs and walls.

use retrywise_core::*;

use crate::rig::*;

const PAGE: &str = "<html><h1>Hat</h1><p class=price>9.99";
const SHELL: &str =
    "<!doctype html><title>Shop</title><div id=root></div><script src=/app.js></script>";
const PRODUCT: &str = "https://shop.test/p/1";

fn html(body: &str) -> Reply {
    status(200).header("content-type", "text/html").body(body)
}

fn judge(policy: &str, url: &str, reply: &Reply) -> Verdict {
    let call = Rig::zenrows(policy).fetch(Request::get(url).unwrap());
    call.judge(reply.outcome(), Time::default())
}

fn code_of(body: &str) -> Option<String> {
    judge("", PRODUCT, &html(body)).code
}

/// The code of a request for one URL that ends at another, with this page.
fn after_redirect(from: &str, to: &str, body: &str) -> Option<String> {
    let whole = |url: &str| {
        url.strip_prefix('/').map_or(url.into(), |path| format!("https://shop.test/{path}"))
    };
    judge("", &whole(from), &html(body).header("zr-final-url", whole(to))).code
}

#[test]
fn a_missing_page_keeps_its_charge_and_never_climbs() {
    let policy = "escalate = true;bad_page_retries = 2;expect_selector = '.price';\
        missing_text = 'no longer sell';missing_selector = '.gone'";
    for (reply, code) in [
        (status(404), None),
        (problem(410, "RESP002"), Some("RESP002")),
        (html("We no <b>longer</b> sell this"), Some("missing_text")),
        (html("<p class=gone>Sorry"), Some("missing_selector")),
        (html("<h1>Welcome").header("zr-final-url", "https://shop.test/"), Some("redirected_home")),
    ] {
        let mut rig = Rig::zenrows(policy);
        let request = Request::get(PRODUCT).unwrap();
        let mut fetch = Fetch::new(&rig.rules, request).unwrap();
        let mut engine = Engine::<()>::new(&rig.rules);
        assert!(matches!(engine.next(&mut fetch, || (), rig.now).0, Action::Send(_)));
        let verdict = fetch.judge(reply.outcome(), rig.now);
        let (action, _) = engine.settle(&mut fetch, verdict.clone(), &mut rig.rng, rig.now);
        assert_eq!(action, Action::Stop(Reason::Permanent));
        assert_eq!((verdict.fault, verdict.code.as_deref()), (Fault::Nobody, code));
        assert_eq!(summary(&fetch.report()), (Reason::Permanent, 1, 1, 0));
        assert_eq!(serde_json::json!(fetch.report())["missing"], true);
    }
}

#[test]
fn only_the_sites_own_word_makes_a_page_missing() {
    let wrong_base_url = status(404).body(r#"{"status":404}"#);
    let block = html("no longer sell<script>window._cf_chl_opt = {}</script>");
    for reply in [html(PAGE), status(400), wrong_base_url, block] {
        assert!(!judge("missing_text = 'no longer sell'", PRODUCT, &reply).is_missing());
    }
    assert!(!Verdict::success().reject("missing_text").is_missing());
}

#[test]
fn a_deep_url_that_ends_at_its_home_page_is_missing() {
    for (from, to) in [
        ("/p/1", "/"),
        ("/blue-hat.html", "https://www.shop.test"),
        ("/de/p/1", "/de/"),
        ("/p/1", "/en-GB/index.html"),
        ("/p/1", "/?utm_source=404"),
        ("/index.php?product_id=7", "/"),
    ] {
        assert_eq!(
            after_redirect(from, to, PAGE).as_deref(),
            Some("redirected_home"),
            "{from} {to}"
        );
    }
    for (from, to) in [
        ("/index.html", "/"),
        ("/Default.aspx", "/"),
        ("/home", "/"),
        ("/en", "/"),
        ("/pt-br/home/", "/"),
        ("/", "/en/"),
        ("/?gclid=1&utm_id=2", "/"),
        ("/logout", "/"),
        ("/p/1", "/p/1-hat"),
        ("/p/1", "/?p=1"),
        ("/p/1", "/#/p/1"),
        ("/television", "/tv"),
        ("/blog", "https://blog.shop.test/"),
        ("https://short.test/x7Gq", "/"),
    ] {
        assert_eq!(after_redirect(from, to, PAGE), None, "{from} {to}");
    }
}

#[test]
fn a_redirect_to_a_login_or_a_consent_page_is_a_wall() {
    let form = "<h1>Hello</h1><form><input type=password></form>";
    let article = "<p>How our customers sign in.</p>".repeat(100);
    for (from, to, body, code) in [
        ("/p/1", "/login", form, Some("login_wall")),
        ("/p/1", "/users/sign_in", &format!("{article}{form}"), Some("login_wall")),
        ("/p/1", "https://login.idp.test/?state=x", "<h1>Your e-mail", Some("login_wall")),
        ("/p/1", "/konto?weiter=%2Fp%2F1", form, Some("login_wall")),
        ("/p/1", "/?next=/p/1", form, Some("login_wall")),
        ("/p/1", "https://consent.shop.test/m?continue=/p/1", &article, Some("consent_wall")),
        ("/p/1", "/cookie-consent", "<button>Accept", Some("consent_wall")),
        ("/login", "/login/", form, None),
        ("/signin", "/account/login", form, None),
        ("/p/1", "/p/1-hat", form, None),
        ("/p/1", "/p/login-box", form, None),
        ("/help/7", "/help/login", &article, None),
    ] {
        assert_eq!(after_redirect(from, to, body).as_deref(), code, "{from} {to}");
    }
}

#[test]
fn html_with_nothing_of_its_own_is_a_bad_page() {
    let tags =
        "<script>(function(w,l){w[l].push({'gtm.start':1,event:'gtm.js'})})(window,'d')</script>";
    let next =
        r#"<script type=application/json>{"props":{"pageProps":{}},"page":"/p/[id]"}</script>"#;
    for (code, body) in [
        ("empty", ""),
        ("empty", "\u{feff} \r\n"),
        ("empty", "<html><head><title>Shop</title></head><body><div> </div></body></html>"),
        ("js_shell", SHELL),
        ("js_shell", &format!("{SHELL}{tags}{next}<meta name=description content='A shop'>")),
        ("js_shell", &format!("{SHELL}<noscript>You need to enable JavaScript.</noscript>")),
        ("js_shell", &format!("{SHELL}<noscript><iframe src=//gtm.test></iframe></noscript>")),
        ("js_shell", &format!("{SHELL}<app-root><img src=logo.svg>Loading…</app-root>")),
        ("js_shell", &format!("{SHELL}<p>Please enable JavaScript to shop with us.")),
        ("js_shell", &format!("{SHELL}<style>{}</style>", "a>b{color:red}".repeat(5000))),
        ("js_shell", "<script>location.href = '/lander'</script>"),
        ("refresh_stub", "<meta http-equiv=Refresh content='0; url=/new'>"),
        ("refresh_stub", "<meta http-equiv=refresh content=3><a href=/new>Click here</a> to go on"),
    ] {
        let verdict = judge("expect_text = 'price'", PRODUCT, &html(body));
        assert_eq!(verdict.code.as_deref(), Some(code), "{body:.200}");
        assert!(verdict.is_bad_page() && verdict.is_known_bad_page() && Rules::is_page_check(code));
    }
    assert!(!judge("expect_text = 'cap'", PRODUCT, &html(PAGE)).is_known_bad_page());
}

#[test]
fn any_text_picture_or_data_makes_it_a_page() {
    for own in [
        "ok",
        "<div hidden id=S:0>Hat</div>",
        "<h1>JavaScript tips</h1>",
        "<img src=hat.jpg>",
        "<iframe src=/viewer></iframe>",
        "<noscript><h1>Hat</h1></noscript>",
        "<template shadowrootmode=open>Hat</template>",
        r#"<script type=application/ld+json>{"name":"Hat"}</script>"#,
        r#"<script>window.__STATE__ = {"price": 9.99}</script>"#,
        r#"<script>self.__next_f.push([1,"Hat"])</script>"#,
        "<script>var price = 9.99</script>",
        r#"<div data-page='{"price":9.99}'></div>"#,
        "<meta property=og:title content=Hat>",
        "<meta itemprop=price content=9.99>",
        "<meta http-equiv=refresh content=5><h1>Score: 2 to 1</h1>",
    ] {
        assert_eq!(code_of(&format!("{SHELL}{own}")), None, "{own}");
    }
    for other in ["<?xml version='1.0'?><stock count='3'/>", "<stock count='3'/>", "[]"] {
        assert_eq!(code_of(other), None, "{other}");
    }
}

#[test]
fn an_answer_that_need_not_have_a_body_may_be_empty() {
    let empty = |code, kind| status(code).header("content-type", kind);
    for (spec, reply) in [
        ("a POST", empty(200, "text/html")),
        ("a HEAD", empty(200, "text/html")),
        ("a", empty(202, "text/html")),
        ("a", empty(204, "text/html")),
        ("a", empty(200, "text/plain")),
        ("a", empty(200, "text/csv")),
    ] {
        assert_eq!(Rig::direct("").run(spec, &[reply]).reason(), Reason::Success, "{spec}");
    }
    let plain = empty(200, "text/plain");
    assert!(judge("", PRODUCT, &plain).is_bad_page());
    assert!(!judge("", "https://shop.test/robots.txt", &plain).is_bad_page());
    let headers =
        http::HeaderMap::from_iter([(http::header::CONTENT_TYPE, "text/html".try_into().unwrap())]);
    let unread = Rig::direct("").call("a").judge(Outcome::head(200, &headers), Time::default());
    assert_eq!(unread.fix, Fix::Success);
}

#[test]
fn sdk_takes_junk_for_a_page_and_still_keeps_it_from_the_cache() {
    let rules = crate::cache::rules(Provider::ZENROWS, "preset = 'sdk'");
    let request = Request::get(PRODUCT).unwrap();
    let call = Fetch::new(&rules, request.clone()).unwrap();
    for (body, final_url, is_junk) in
        [("", PRODUCT, true), (SHELL, PRODUCT, true), (PAGE, "/", true), (PAGE, PRODUCT, false)]
    {
        let reply = html(body);
        let outcome = reply.outcome().redirected_to(Some(final_url));
        assert_eq!(call.judge(outcome, Time::default()).fix, Fix::Success);
        let page = crate::cache::page(200, &[("content-type", "text/html")], body);
        let page = Page { final_url: Some(final_url.to_owned()), ..page };
        let stored = crate::cache::buy(&rules, request.clone(), &Scope::default(), &[page]);
        assert_eq!(stored.is_none(), is_junk);
    }
}

#[test]
fn a_stored_page_is_judged_by_its_final_url_or_else_by_what_was_found_then() {
    let (request, reply) = (Request::get(PRODUCT).unwrap(), html(PAGE));
    for (policy, final_url, earlier, code) in [
        ("", Some("https://shop.test/"), None, Some("redirected_home")),
        ("", None, Some("redirected_home"), Some("redirected_home")),
        ("", None, Some("login_wall"), Some("login_wall")),
        ("detect_blocks = false", None, Some("login_wall"), None),
        ("", None, Some("missing_text"), None),
        ("missing_text = 'Hat'", None, Some("expect_text"), Some("missing_text")),
    ] {
        let stored = reply.outcome().redirected_to(final_url);
        let verdict = Rig::zenrows(policy).rules.check_again(&request, stored, earlier);
        assert_eq!(verdict.code.as_deref(), code, "{policy} {earlier:?}");
    }
}

#[test]
fn a_selector_is_refused_where_any_provider_would_give_markdown() {
    let policy = Policy::default().expect_selector(["h1"]);
    for &provider in Provider::ALL.iter() {
        let Some((name, value)) = provider.markdown_param() else { continue };
        let rules = Rules::new(provider, &policy).unwrap();
        let mut request = Request::get(PRODUCT).unwrap();
        assert!(rules.as_sent(request.clone()).is_ok(), "{provider}");
        request.set_param(name, value);
        assert!(matches!(rules.as_sent(request), Err(RequestError::NotHtml { .. })), "{provider}");
    }
}

#[test]
fn an_ordinary_page_is_not_parsed_unless_a_rule_needs_it() {
    let (headers, article) = (http::HeaderMap::new(), "<html><p>A warm hat.</p>".repeat(2000));
    let is_slow =
        |policy| Rig::zenrows(policy).call("a").is_slow_to_judge(&headers, article.as_bytes());
    assert!(!is_slow("") && is_slow("expect_selector = 'p'"));
}
