//! Providers that are read from a user's file.

use http::HeaderMap;
use retrywise_core::*;
use serde_json::{Value, json};

const FORMAT_1: &str = include_str!("../fixtures/provider-format-1.toml");
const OXYLABS: &str = include_str!("../../../../examples/oxylabs.toml");

fn zenrows_with(old: &str, new: &str) -> Provider {
    assert!(Provider::ZENROWS.to_toml().contains(old));
    Provider::from_toml(&Provider::ZENROWS.to_toml().replacen(old, new, 1)).unwrap()
}

fn page() -> Request {
    Request::get("https://shop.test/a.png").unwrap()
}

#[test]
fn a_saved_copy_of_a_built_in_file_is_that_provider() {
    for &provider in Provider::ALL {
        let saved = format!("\u{feff}# Mine.\n{}", provider.to_toml()).replace('\n', "\r\n");
        assert_eq!(Provider::from_toml(&saved), Ok(provider));
        assert_eq!(provider.name().parse(), Ok(provider));
    }
}

#[test]
fn a_text_is_kept_once_however_often_it_is_read() {
    let read = || Provider::from_toml(OXYLABS).unwrap().to_toml().as_ptr();
    let first = read();
    assert!((0..2000).all(|_| read() == first));
}

#[test]
fn format_1_still_reads_and_means_what_it_did() {
    let provider = Provider::from_toml(FORMAT_1).unwrap();
    let mut request = page();
    request.set_method("POST").unwrap();
    request.set_body("a=1");
    request.add_header("x-mine", b"1").unwrap();
    for (name, value) in
        [("proxy_country", "de"), ("wait", "1500"), ("wait_for", "1"), ("a.b", "2")]
    {
        request.set_param(name, value);
    }
    let wire = Endpoint::new(provider, Some("hush"), None).unwrap().wire(&request);
    assert_eq!(wire.url, "https://api.fixture.test/v1");
    assert_eq!(
        serde_json::from_slice::<Value>(&wire.json.unwrap()).unwrap(),
        json!({
            "auth": { "token": "hush" },
            "page": { "url": "https://shop.test/a.png", "method": "POST", "body": "a=1" },
            "headers": { "x-mine": "1" },
            "forward": true,
            "as": "bytes",
            "country": "DE",
            "steps": [{ "sleep": 1.5 }, { "find": "1" }],
            "a": { "b": 2 },
        })
    );

    let call =
        Fetch::verbatim(&Rules::new(provider, &Policy::default()).unwrap(), request).unwrap();
    assert_eq!((call.terms().price.least, call.terms().price.most), (2, 4));
    let headers = HeaderMap::from_iter([("x-why".parse().unwrap(), "load".parse().unwrap())]);
    let judge = |status, body: Value| {
        call.judge(Outcome::answer(status, &headers, body.to_string().as_bytes()), Time::default())
    };
    let full = json!({ "errors": [{ "kind": "FULL7" }], "again": true });
    assert_eq!(judge(503, full.clone()).to_string(), "503 FULL7: it is full (not charged)");
    assert_eq!(judge(200, json!({ "page": { "data": "hi" }, "cost": 3 })).cost.credits, 3);
    let uncovered = judge(418, full);
    assert_eq!((uncovered.fix, uncovered.charge), (Fix::Permanent, Charge::Maybe));
}

#[test]
fn a_mistake_is_refused_with_its_line_and_the_fix() {
    // What is replaced, by what, the text on the line that is named, and a part of the fix.
    for (old, new, at, fix) in [
        ("format = 1", "format = 2", "format", "only format = 1"),
        ("format = 1", "", "# Oxylabs", "begin a provider file with format = 1"),
        ("\"oxylabs\"", "\"Oxy Labs\"", "name =", "lower-case"),
        ("\"180s\"", "\"soon\"", "timeout", "like \"90s\""),
        ("json = true", "json = ", "json", "not valid TOML"),
        ("json = true", "jsno = true", "jsno", "there is no key `jsno`; use one of"),
        ("target = \"url\"\n", "", "[api]", "`target` is missing from this table; add it"),
        ("\"basic\"", "\"digest\"", "digest", "`bearer`"),
        ("https://realtime", "ftp://realtime", "ftp:", "write the url like"),
        ("\"OXYLABS_LOGIN\"", "\"a b\"", "key_variable", "environment variable"),
        ("[\"GET\"]", "[\"GET\", \"POST\"]", "methods", "add method_field"),
        ("json = true", "headers = {}", "headers = {}", "pass the key's header on"),
        ("\"results.0.status_code\"", "\"results[0]\"", "results[0]", "with dots"),
        ("when = \"js_render\"", "when = \"js render\"", "js render", "is not a condition"),
        ("credits = 1", "credits = [5, 1]", "[5, 1]", "the least and the most"),
        ("[[tiers]]\ncredits", "[[tiers]] #\nwhen = \"a\"\ncredits", "]] #", "no price"),
        ("status = 429", "status = 42", "= 42 ", "is not a status"),
        ("charged = \"yes\"", "charged = \"often\"", "often", "`maybe`"),
        ("the API failed", "\\u001b[2J", "[2J", "one line"),
        (
            "[[rows]]\nwhen = { site_status = \"500-599\" }\nfix = \"site\"",
            "[[rows]] #\nfix = \"permanent\"",
            "]] #",
            "needs a fault and a meaning",
        ),
    ] {
        let text = OXYLABS.replacen(old, new, 1);
        let line = 1 + text.lines().position(|line| line.contains(at)).unwrap();
        let error = Provider::from_toml(&text).unwrap_err().to_string();
        assert!(error.starts_with(&format!("line {line}: ")) && error.contains(fix), "{error}");
    }
    let huge = Provider::from_toml(&format!("{OXYLABS}{}", "#\n".repeat(40_000))).unwrap_err();
    assert!(huge.to_string().contains("it is over 64"), "{huge}");
}

#[test]
fn a_namesake_gets_no_key_account_or_page_that_is_not_its_own() {
    let amended = zenrows_with("credits = 5", "credits = 6");
    let moved = zenrows_with("api.zenrows.com", "elsewhere.test");
    let converting =
        zenrows_with("[api.options]", "defaults = [{ set = { a = 1 } }]\n[api.options]");
    assert!([amended, moved, converting].iter().all(|&it| it != Provider::ZENROWS));

    let endpoint = |provider| Endpoint::new(provider, Some("key"), None).unwrap();
    let account = |provider| endpoint(provider).account_secret(None);
    assert_eq!(account(amended), account(Provider::ZENROWS));
    assert_ne!(account(moved), account(Provider::ZENROWS));

    let entry = |provider| {
        let rules = Rules::new(provider, &Policy::default().cache("unused")).unwrap();
        let fetch = Fetch::verbatim(&rules, page()).unwrap();
        fetch.query(&Scope::of([&endpoint(provider)])).unwrap().key()
    };
    assert_eq!(entry(amended), entry(Provider::ZENROWS));
    assert!([moved, converting].iter().all(|&it| entry(it) != entry(Provider::ZENROWS)));

    let policy = Policy::from_toml("[accounts.a]\nprovider = 'moved.toml'").unwrap();
    let unread = Rules::new(Provider::ZENROWS, &policy).unwrap_err().to_string();
    assert!(unread.contains("load_policy"), "{unread}");
    let policy = policy.with_provider_files("".as_ref(), |_| Ok(moved.to_toml().as_bytes()));
    let rules = Rules::new(Provider::ZENROWS, &policy.unwrap()).unwrap();
    let given = Some((Provider::ZENROWS, "the real key"));
    assert!(rules.named_accounts()[0].connect(|_| None, given).is_err());

    let announce = || rules.announcements([&endpoint(moved)], true);
    let line = "the provider file for zenrows sends the key in ZENROWS_API_KEY to \
                https://elsewhere.test/v1/";
    assert_eq!((announce(), announce()), (vec![line.to_owned()], vec![]));
}
