//! Block pages, the user's own rules, and what a bad page does to its call and its run.

use encoding_rs::{SHIFT_JIS, WINDOWS_1252};
use http::HeaderMap;
use retrywise_core::*;

use crate::rig::*;

const CHALLENGE: &str = "<title>Um momento</title><script>window._cf_chl_opt = {}</script>";

fn page(body: &str) -> Reply {
    status(200).body(body)
}

fn prose() -> String {
    "<p>Some sites ask for a CAPTCHA, or say Access Denied.</p>".repeat(60)
}

/// The rule that a reply breaks.
fn broken(policy: &str, reply: &Reply) -> Option<String> {
    let verdict = Rig::zenrows(policy).call("a").judge(reply.outcome(), Time::default());
    verdict.is_bad_page().then(|| verdict.code.unwrap())
}

fn passes(policy: &str, content_type: &str, body: &[u8]) -> bool {
    let headers =
        HeaderMap::from_iter([("content-type".parse().unwrap(), content_type.parse().unwrap())]);
    let outcome = Outcome::answer(200, &headers, body);
    Rig::zenrows(policy).call("a").judge(outcome, Time::default()).fix == Fix::Success
}

#[test]
fn each_kind_of_block_page_is_named() {
    let image = format!("<img src='data:image/png;base64,{}'>", "A".repeat(500_000));
    for (name, body) in [
        ("cloudflare", CHALLENGE),
        ("cloudflare", &format!("{image}{CHALLENGE}")),
        (
            "cloudflare",
            &format!("<div style='DISPLAY: none'><div></div>{}</div>{CHALLENGE}", prose()),
        ),
        ("cloudflare", "# Just a moment...\n\nEnable JavaScript and cookies to continue"),
        ("aws_waf", "<script>window.gokuProps = {}</script>"),
        ("datadome", "<script src='https://ct.captcha-delivery.com/c.js'></script>"),
        ("akamai", "<H1>Access Denied</H1>https&#58;&#47;&#47;errors&#46;edgesuite&#46;net"),
        ("human", r#"<h1>Hold the button</h1><div id="px-captcha"></div>"#),
        ("imperva", "<script src='/_Incapsula_Resource?SWJIYLWA=1'></script><body></body>"),
        ("kasada", "<script>KPSDK.scriptStart = KPSDK.now()</script>"),
        ("anubis", "<script id='anubis_challenge' type='application/json'>{}</script>"),
        ("amazon", "<form action='/errors/validateCaptcha'><button>Weiter</button></form>"),
        ("duckduckgo", "<div class='anomaly-modal__title'>Select all the ducks</div>"),
        (
            "consent_wall",
            "<form class=consent-form action='https://consent.yahoo.com/v2/c'></form>",
        ),
        ("f5", "The requested URL was rejected.<br>Your support ID is: 1"),
        ("robot_check", "<title>\n Shop - Are you a robot?</title><svg><title>Logo</title></svg>"),
    ] {
        assert_eq!(broken("", &page(body)).as_deref(), Some(name), "{body:.80}");
    }
}

#[test]
fn a_challenge_header_is_enough_under_any_apis_prefix() {
    for name in ["cf-mitigated", "zr-cf-mitigated", "spb-cf-mitigated"] {
        let reply = page(&prose()).header(name, "Challenge");
        assert_eq!(broken("", &reply).as_deref(), Some("cloudflare_header"));
    }
    let sensors = page("ok").header("x-datadome", "protected").header("x-kpsdk-ct", "1");
    assert_eq!(broken("", &sensors), None);
}

#[test]
fn a_page_that_only_resembles_a_block_raises_no_alarm() {
    for body in [
        &format!("{CHALLENGE}{}", prose()),
        &format!("<title>Are you a robot?</title>{}", prose()),
        "<p>Look for <code>window._cf_chl_opt</code> in the source.</p>",
        "<form><div class='g-recaptcha'></div><div class='cf-turnstile'></div></form>",
        "<div id=app>Hats</div><script src='/cdn-cgi/challenge-platform/scripts/jsd/main.js'></script>",
        "<title>Shop</title><div id=app>Hats</div><script src='/_Incapsula_Resource?SWJIYLWA=1'></script>",
        "<title>Shop</title><style>#px-captcha { margin: 0 }</style><div id=app>Hats</div>",
        &format!(r#"{{"html": "{CHALLENGE}"}}"#),
        &format!("\u{89}PNG\0{CHALLENGE}"),
    ] {
        assert_eq!(broken("", &page(body)), None, "{body:.80}");
    }
}

#[test]
fn blocks_are_detected_unless_the_preset_or_the_host_says_otherwise() {
    for policy in ["preset = 'sdk'", "preset = 'strict'", "[hosts.'a'];detect_blocks = false"] {
        assert_eq!(broken(policy, &page(CHALLENGE)), None, "{policy}");
    }
}

#[test]
fn a_bad_page_keeps_its_charge_and_is_bought_again_only_if_allowed() {
    let replies = [page(CHALLENGE).credits(5)];
    let report = Rig::zenrows("").run("a", &replies);
    assert_eq!(summary(&report), (Reason::BadPage, 1, 5, 0));
    assert_eq!(report.verdict().unwrap().fault, Fault::Host);
    let mut rig = Rig::zenrows("bad_page_retries = 3");
    assert_eq!(summary(&rig.run("a", &replies)), (Reason::BadPage, 4, 20, 0));
    let second_is_good = [page(CHALLENGE), page("ok")];
    assert_eq!(summary(&rig.run("a", &second_is_good)), (Reason::Success, 2, 2, 0));
    let capped = Rig::zenrows("bad_page_retries = 3;max_credits = 1").run("a", &second_is_good);
    assert_eq!(summary(&capped), (Reason::BadPage, 1, 1, 0));
    let order = Rig::direct("bad_page_retries = 3").run("a POST", &replies);
    assert_eq!(summary(&order), (Reason::BadPage, 1, 0, 0));
}

#[test]
fn a_sites_refusal_is_named_and_keeps_its_free_retries() {
    for (refusal, reason, tries) in [
        (status(403), Reason::BadPage, 1),
        (status(429), Reason::BadPage, 4),
        (status(503), Reason::BadPage, 4),
        (status(429).retry_after(1), Reason::Retries, 4),
    ] {
        let report = Rig::direct("").run("a", &[refusal.body(CHALLENGE)]);
        let verdict = report.verdict().unwrap();
        assert_eq!(
            (summary(&report), verdict.code.as_deref()),
            ((reason, tries, 0, 0), Some("cloudflare"))
        );
        assert!(verdict.retires_connection());
    }
    assert!(broken("", &status(403).body(CHALLENGE)).is_some());
    // An account's problem stays one, whatever page comes with it.
    assert_eq!(broken("", &status(401).body(CHALLENGE)), None);
}

#[test]
fn a_caller_can_reject_only_a_success() {
    let rejected = Verdict::success().charged(5).reject("sold_out");
    assert_eq!(rejected.to_string(), "the page failed a check (charged 5 credits)");
    assert_eq!(rejected.code.as_deref(), Some("sold_out"));
    assert_eq!(Verdict::transient().reject("sold_out"), Verdict::transient());
}

#[test]
fn text_is_found_in_the_source_or_as_it_is_shown() {
    let body =
        page("<p class=price>1,299&nbsp;&euro;, <b>in</b>\n  stock</p><script>sku(7)</script>");
    for (policy, rule) in [
        ("expect_text = ['1,299 €, in stock', 'sku(7)', 'class=price']", None),
        ("expect_text = ['in stock', '299,1']", Some("expect_text")),
        ("expect_text = 'In Stock'", Some("expect_text")),
        ("reject_text = ['sold out', 'in stock']", Some("reject_text")),
        ("reject_text = 'sold out, stock'", None),
        ("expect_selector = ['h1, p.price > b', '[class=price]']", None),
        ("expect_selector = ['p', 'div.price']", Some("expect_selector")),
        ("expect_text = 'no';[hosts.'a'];expect_text = []", None),
        ("[hosts.'b'];expect_text = 'no'", None),
    ] {
        assert_eq!(broken(policy, &body).as_deref(), rule, "{policy}");
    }
    assert!(broken("expect_selector = 'p'", &page("<script>'<p>'</script><!-- <p> -->")).is_some());
}

#[test]
fn text_is_compared_in_the_pages_own_charset() {
    let policy = "expect_text = 'café';expect_selector = '.café'";
    let html = |meta: &str| format!("{meta}<p class=café>café</p>");
    let latin = |meta| WINDOWS_1252.encode(&html(meta)).0.into_owned();
    let utf16 = html("\u{feff}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for (content_type, body) in [
        ("text/html; charset=ISO-8859-1", latin("")),
        ("text/html", latin("<meta charset='windows-1252'>")),
        ("", latin("<META HTTP-EQUIV=Content-Type CONTENT='text/html; charset=latin1'>")),
        ("text/html; charset=utf-8", html("<meta charset=latin1>").into_bytes()),
        ("text/html", html("<meta charset=utf-16>").into_bytes()),
        ("text/html; charset=latin1", utf16),
        ("text/html", latin("")),
        ("text/html", html("<meta charset=latin1>").into_bytes()),
    ] {
        assert!(passes(policy, content_type, &body), "{content_type}");
    }
    let japanese = SHIFT_JIS.encode("<meta charset=shift_jis>売り切れ").0;
    assert!(!passes("reject_text = '売り切れ'", "text/html", &japanese));
}

#[test]
fn text_is_found_in_json_whatever_its_escapes() {
    let json =
        br#"{"a": "\ud83d", "size": "Gr\u00f6\u00dfe \ud83d\ude00", "b": "<b>1\/2<\/b> kg"}"#;
    for text in [r#""size": "Größe 😀""#, r"Gr\u00f6", "1/2 kg"] {
        assert!(passes(&format!("expect_text = '{text}'"), "text/plain", json), "{text}");
    }
    assert!(!passes("reject_text = 'Größe'", "application/json", json));
}

#[test]
fn a_signature_is_looked_for_under_every_status() {
    for code in [202, 400, 404, 410, 418, 451, 500] {
        let report = Rig::direct("").run("a", &[status(code).body(CHALLENGE)]);
        assert_eq!((report.reason(), report.missing()), (Reason::BadPage, false), "{code}");
    }
}

#[test]
fn rules_spare_what_they_cannot_be_about() {
    let both = "expect_text = 'price';expect_selector = 'p'";
    assert!(passes(both, "image/svg+xml", b"<svg/>") && passes(both, "text/plain", b"%PDF-1.7"));
    assert!(passes(both, "text/plain", br#"{"price": 1}"#) && !passes(both, "text/plain", b"{}"));
    for (spec, reason) in [("a HEAD", Reason::Success), ("a", Reason::BadPage)] {
        assert_eq!(Rig::direct(both).run(spec, &[status(200)]).reason(), reason);
    }
    let (mut rig, mut conditional) = (Rig::direct(both), request("a"));
    conditional.add_header("if-none-match", b"1").unwrap();
    assert_eq!(rig.finish(&mut rig.fetch(conditional), &[status(304)]).reason(), Reason::Success);
}

#[test]
fn a_body_on_disk_is_checked_whole_or_not_at_all() {
    for (policy, start, length, needed) in [
        ("", "<p>", 500_000, 500_000),
        ("", "<p>", 5_000_000, 0),
        ("expect_text = 'a'", "<p>", 5_000_000, 5_000_000),
        ("expect_text = 'a'", "%PDF-", 5_000_000, 5),
    ] {
        let call = Rig::zenrows(policy).call("a");
        assert_eq!(call.bytes_to_check(&HeaderMap::new(), start.as_bytes(), length), needed);
    }
}

#[test]
fn a_rule_that_cannot_work_is_refused_with_its_line() {
    for (setting, problem) in [
        ("expect_selector = ['p', 'p[']", r#""p[" is not a CSS selector"#),
        ("expect_selector = '//div[@id]'", "is XPath"),
        ("missing_selector = '(.//h1)[1]'", "is XPath"),
        ("expect_selector = 'h1::text'", "has a pseudo-element"),
        (&format!("expect_selector = '{}'", ":not(".repeat(999)), "shorten it"),
        ("reject_text = [' ']", "an empty text"),
        ("expect_text = 'caf\u{fffd}'", "has lost a character"),
    ] {
        let error = Policy::from_toml(&format!("retries = 1\n{setting}")).unwrap_err().to_string();
        assert!(error.starts_with("line 2: ") && error.contains(problem), "{error}");
    }
}

#[test]
fn rules_come_back_whole_from_the_policy_that_is_shown() {
    let policy =
        Policy::default().expect_text([" a, \"b\"\n'c' \\", "[]"]).expect_selector(["a, b"]);
    let rules = Rules::new(Provider::ZENROWS, &policy).unwrap();
    let again = Rules::new(Provider::ZENROWS, &Policy::from_toml(&rules.to_toml()).unwrap());
    assert_eq!(again.unwrap().checks_digest(), rules.checks_digest());
    assert_ne!(Rig::zenrows("").rules.checks_digest(), rules.checks_digest());
    assert_eq!(Rig::zenrows("preset = 'sdk'").rules.checks_digest(), None);
}
