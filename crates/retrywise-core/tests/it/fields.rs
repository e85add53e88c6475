//! Fields: their sources, their settings and their limits.

use http::HeaderMap;
use retrywise_core::secrets::Secrets;
use retrywise_core::*;
use serde_json::{Value, json};

use crate::rig::*;

const URL: &str = "https://shop.test/p/a";

fn rules(policy: &Policy) -> Rules {
    Rules::new(Provider::ZENROWS, policy).unwrap()
}

fn from_toml(toml: &str) -> Rules {
    rules(&Policy::from_toml(toml).unwrap())
}

pub(crate) fn read_at(url: &str, policy: &Policy, body: impl AsRef<[u8]>) -> Value {
    let headers = HeaderMap::new();
    let page = Outcome::answer(200, &headers, body.as_ref());
    json!(rules(policy).read_fields(&Request::get(url).unwrap(), page))
}

fn value(source: &str, body: impl AsRef<[u8]>) -> Value {
    read_at(URL, &Policy::default().field("a", source), body)["a"].take()
}

fn refusal(policy: Policy) -> String {
    Rules::new(Provider::ZENROWS, &policy).unwrap_err().to_string()
}

/// A fetch that has had this one answer.
fn fetched(rules: &Rules, request: Request, answer: Outcome<'_>) -> Fetch {
    let (mut engine, now) = (Engine::<()>::new(rules), Time::default());
    let mut fetch = Fetch::new(rules, request).unwrap();
    assert!(matches!(engine.next(&mut fetch, || (), now).0, Action::Send(_)));
    let verdict = fetch.judge(answer, now);
    let _ = engine.settle(&mut fetch, verdict, &mut rng(1), now);
    fetch
}

fn json_ld(json: &str) -> String {
    format!(r#"<script type="application/ld+json">{json}</script>"#)
}

#[test]
fn a_selector_gives_text_an_attribute_a_list_or_markdown() {
    let html = "<h1> A\n red&nbsp; <b>hat</b><script>x</script></h1><a>none</a><a href=b data-Id=7>more</a>\
        <ul><li>S<li>M<p>or L</ul><script id=data>{\"a\": 1}</script>";
    assert_eq!(value("h1", html), "A red hat");
    assert_eq!(value("a::attr(data-Id)", html), "7");
    assert_eq!(value("all:li", html), json!(["S", "M or L"]));
    assert_eq!(value("all:a::attr(href)", html), json!(["https://shop.test/p/b"]));
    assert_eq!(value("#data", html), r#"{"a": 1}"#);
    assert_eq!(
        value("markdown:ul", "<ul><li><b>S</b><li><a href=m>M</a>"),
        "- **S**\n- [M](https://shop.test/p/m)"
    );
    assert_eq!((value("h2", html), value("all:h2", html)), (Value::Null, json!([])));
}

#[test]
fn a_link_is_whole_by_the_final_url_and_the_base_and_has_no_secret() {
    let rules = rules(&Policy::default().field("a", "all:[href]:not(base)::attr(href)"));
    let links = |url: &str, final_url, html| {
        let reply = status(200).body(html);
        let page = reply.outcome().redirected_to(final_url);
        json!(rules.read_fields(&Request::get(url).unwrap(), page))["a"].take()
    };
    let moved = Some("https://www.shop.test/new/a");
    assert_eq!(
        links(URL, moved, "<a href=' b?x=1&amp;y'>"),
        json!(["https://www.shop.test/new/b?x=1&y"])
    );
    assert_eq!(
        links(URL, moved, "<a href=b></a><base href=../c/>"),
        json!(["https://www.shop.test/c/b"])
    );
    let with_secrets = "https://me:hunter2hunter2@shop.test/a?token=hunter2hunter2";
    assert_eq!(
        links(with_secrets, None, "<a href=#top>"),
        json!(["https://shop.test/a?token=***#top"])
    );
}

#[test]
fn json_ld_is_read_through_graphs_references_and_lists() {
    let html = json_ld(
        r##"{"@graph": [{"@type": "Brand", "@id": "#acme", "name": "Acme"},
        {"@type": ["Thing", "https://schema.org/Product"], "brand": {"@id": "#acme"}, "weight": 1.50,
         "image": ["a.jpg", {"@type": "ImageObject", "url": "b.jpg"}], "color": [{"@value": "red"}]}]}"##,
    );
    for (path, expected) in [
        ("ld:Product.brand.name", json!("Acme")),
        ("ld:Product.brand", json!("Acme")),
        ("ld:Product.weight", json!("1.5")),
        ("ld:Product.image", json!(["a.jpg", "b.jpg"])),
        ("ld:Product.image.1", json!("b.jpg")),
        ("ld:Product.color", json!("red")),
        ("all:ld:Product.color", json!(["red"])),
        ("ld:Event.name", Value::Null),
    ] {
        assert_eq!(value(path, &html), expected, "{path}");
    }
}

#[test]
fn only_a_real_script_holds_json_ld() {
    let script = json_ld(r#"{"@type": "Thing", "name": "a"}"#);
    for hidden in
        ["<!-- # -->", "<textarea>#</textarea>", "<p title='#'>", "<script>s = '#'</script>"]
    {
        assert_eq!(value("ld:Thing.name", hidden.replace('#', &script)), Value::Null, "{hidden}");
    }
    for start in [
        "<!-->",
        "1 < 2 <",
        "<svg><title/></svg>",
        "<h1>no end",
        "<p title='<!--'>",
        "<h1><svg></h1>",
    ] {
        assert_eq!(
            value("ld:Thing.name", format!("{start}{}", script.replace("script", "SCRIPT"))),
            "a",
            "{start}"
        );
    }
}

#[test]
fn a_json_path_gives_a_list_if_it_could_match_several() {
    let body = r#"{"items": [{"name": "hat", "n": 2, "tags": ["a", 1], "a:b": {"c": null}}]}"#;
    for (path, expected) in [
        ("$.items[0].name", json!("hat")),
        ("$.items[0].n", json!("2")),
        ("$.items[0].tags", json!(["a", "1"])),
        ("$.items[0]['a:b']", json!(r#"{"c":null}"#)),
        ("$.items[?@.n > 1].name", json!(["hat"])),
        ("$..nothing", json!([])),
        ("$.nothing", Value::Null),
        ("h1", Value::Null),
    ] {
        assert_eq!(value(path, body), expected, "{path}");
    }
    assert_eq!(value("$.items", "<h1>Not JSON</h1>"), Value::Null);
}

#[test]
fn a_page_may_be_in_any_encoding() {
    assert_eq!(value("h1", b"<meta charset=windows-1251><h1>\xf8\xe0\xef\xea\xe0"), "шапка");
    let html = format!("\u{feff}{}", json_ld(r#"{"@type": "Thing", "name": "Café"}"#));
    let utf16: Vec<u8> = html.encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(value("ld:Thing.name", utf16), "Café");
    assert_eq!(value("body", b"%PDF-1.7 <h1>"), Value::Null);
}

#[test]
fn values_and_lists_stop_at_their_limits() {
    let long = value("p", format!("<p>{}", "héllo ".repeat(200_000)));
    let long = long.as_str().unwrap();
    assert!(((1 << 20) - 7..=1 << 20).contains(&long.len()) && long.ends_with("héllo"));
    assert_eq!(value("all:li", "<li>a".repeat(10_001)).as_array().unwrap().len(), 10_000);
    let large_items = format!("<li>{}", "a".repeat(400_000)).repeat(3);
    assert_eq!(value("all:li", large_items).as_array().unwrap().len(), 2);
}

#[test]
fn a_hostile_page_gives_bounded_values_on_a_small_stack() {
    let references = r##"{"@id": "#p"},"##.repeat(3000);
    let pages = [
        "<blockquote><ol start=999999><li>".repeat(400) + &"x<br>".repeat(3000),
        "<table><tr><td>".repeat(2000) + "x",
        format!("<table><tr>{}{}", "<td>x".repeat(3000), "<tr><td>x".repeat(3000)),
        format!("<base href=/{}/>{}", "a".repeat(20_000), "<a href=b>c</a>".repeat(3000)),
        "<div itemscope itemtype=/Product itemprop=offers itemref=a id=a><b itemprop=price>1"
            .repeat(600),
        json_ld(&"[".repeat(100_000)),
        json_ld(&format!(
            r##"{{"@type": "Product", "@id": "#p", "hasVariant": [{references} 1], "offers": [{references} 1]}}"##
        )),
        "[".repeat(100_000),
    ];
    let sources =
        ["markdown:body", "all:*", "all:a::attr(href)", "ld:Product.offers.offers.offers", "$..*"];
    let policy = sources
        .iter()
        .enumerate()
        .fold(Policy::default().schema("product"), |policy, (at, source)| {
            policy.field(format!("f{at}"), source)
        });
    let read = move || pages.map(|page| read_at(URL, &policy, page).to_string().len());
    let sizes =
        std::thread::Builder::new().stack_size(1 << 20).spawn(read).unwrap().join().unwrap();
    assert!(sizes.iter().all(|size| (100..4 << 20).contains(size)), "{sizes:?}");
}

#[test]
fn a_bad_field_is_refused_by_name_with_the_fix() {
    for (name, source, words) in [
        ("title", "//h1", "is XPath; give a CSS selector"),
        ("title", "h1::text", "leave it out"),
        ("title", "", "not a CSS selector"),
        ("title", "a::attr()", "like \"a::attr(href)\""),
        ("title", "ld:Product", "like \"ld:Product.brand.name\""),
        ("title", "$.items[", "like \"$.items[0].name\""),
        ("title", "$[?((((((((((((((((((((@", "may nest 5 brackets"),
        ("title", "all:markdown:p", "leave all: out"),
        ("=1+1", "h1", "rename it"),
    ] {
        let message = refusal(Policy::default().field(name, source));
        assert!(message.contains(&format!("{name:?}")) && message.contains(words), "{message}");
    }
    assert!(refusal(Policy::default().schema("job")).contains("give \"product\""));
    let many = (0..101).fold(Policy::default(), |policy, at| policy.field(format!("f{at}"), "p"));
    assert!(refusal(many).contains("a host may have 100"));
    let in_a_file = Policy::from_toml("[fields]\na = 'h1'\nb = ['h2']").unwrap_err().to_string();
    assert!(in_a_file.starts_with("line 3: fields.b"), "{in_a_file}");
}

#[test]
fn a_field_that_the_answer_could_not_have_is_refused() {
    let refused = |toml, spec| {
        Fetch::new(&from_toml(toml), request(spec)).err().map(|error| error.to_string())
    };
    let markdown = "a response_type=markdown";
    assert!(refused("fields.title = 'h1'", markdown).unwrap().contains("\"title\" needs HTML"));
    assert!(refused("schema = 'product'", "a autoparse=true").unwrap().contains("needs HTML"));
    assert!(refused("fields.title = '$.title'", markdown).unwrap().contains("needs JSON"));
    assert_eq!(refused("fields.title = '$.title'", "a autoparse=true"), None);
    assert_eq!(refused("hosts.b.fields.title = 'h1'", markdown), None);
}

#[test]
fn a_hosts_fields_add_to_the_overall_ones_and_keep_their_order() {
    let toml = "[fields]\nz = 'h1'\nb = 'h2'\n[hosts.'shop.test']\nschema = 'product'\n\
        fields = { y = 'h3', z = 'p', price = 'b' }";
    let policy = Policy::default().field("a", "i").over(Policy::from_toml(toml).unwrap());
    let rules = rules(&policy);
    assert_eq!(
        rules.field_names(),
        ["z", "b", "a", "sku", "name", "price", "currency", "availability", "y"]
    );
    let page = "<h1>1</h1><p>2</p><b>3</b>";
    let (own, other) = (read_at(URL, &policy, page), read_at("https://a.test/", &policy, page));
    assert_eq!((&own["z"], &own["price"]), (&json!("2"), &json!("3")));
    assert_eq!(other, json!({"z": "1", "b": null, "a": null}));
    assert_eq!(from_toml(&rules.to_toml()).field_names(), rules.field_names());
    assert_eq!(read_at(URL, &Policy::from_toml(&rules.to_toml()).unwrap(), page), own);
}

#[test]
fn fields_have_a_digest_of_their_own_and_are_no_part_of_a_request() {
    let tomls =
        ["", "fields.a = 'h1'", "fields.a = 'h2'", "schema = 'product'", "hosts.b.fields.a = 'h1'"];
    let all = tomls.map(|toml| from_toml(&format!("cache = 'c'\n{toml}")));
    let digests: std::collections::HashSet<_> = all.iter().map(Rules::fields_digest).collect();
    assert_eq!((digests.len(), all[0].fields_digest()), (tomls.len(), None));
    assert_eq!(
        from_toml("fields.a = 'h1'\nhosts.b.retries = 0").fields_digest(),
        all[1].fields_digest()
    );
    let of_the_request = |rules: &Rules| {
        let scope = Scope::of([&rules.endpoint(Some("key"), Some("http://127.0.0.1:1/")).unwrap()]);
        let key = Fetch::new(rules, request("b")).unwrap().query(&scope).unwrap().key();
        (rules.checks_digest(), rules.identity(&request("b")), key)
    };
    assert!(all.iter().all(|rules| of_the_request(rules) == of_the_request(&all[0])));
}

#[test]
fn only_a_good_page_has_fields() {
    let rules = from_toml("fields.title = 'h1'\nreject_text = 'Oops'");
    let fields = |request, reply: Reply| {
        let fetch = fetched(&rules, request, reply.outcome());
        assert_eq!(fetch.fields(), fetch.report().fields());
        json!(fetch.report())["fields"].take()
    };
    assert_eq!(fields(request("a"), status(200).body("<h1>Hat")), json!({"title": "Hat"}));
    assert_eq!(fields(request("a POST"), status(200).body("<p>Hat")), json!({"title": null}));
    for reply in [status(200).body("<h1>Oops"), status(404).body("<h1>Gone"), status(304)] {
        assert_eq!(fields(request("a"), reply), Value::Null);
    }
    let direct = Rules::new(Provider::DIRECT, &Policy::default().field("title", "h1")).unwrap();
    assert_eq!(fetched(&direct, request("a HEAD"), status(200).outcome()).fields(), None);
}

#[test]
fn a_page_with_fields_is_read_whole_and_off_the_event_loop() {
    let (headers, page) = (HeaderMap::new(), "<p>Some words.</p>".repeat(1000));
    let needs = |toml| {
        let fetch = Fetch::new(&from_toml(toml), request("a")).unwrap();
        let page = page.as_bytes();
        (fetch.is_slow_to_judge(&headers, page), fetch.bytes_to_check(&headers, page, 1 << 30))
    };
    assert_eq!([needs(""), needs("schema = 'product'")], [(false, 0), (true, 1 << 30)]);
}

#[test]
fn a_key_is_blanked_however_the_page_spells_it() {
    let policy = Policy::default().field("a", "all:p").field("b", "markdown:p");
    let reply = status(200).body("<p>key &#95;0123456789_");
    let fields = rules(&policy).read_fields(&request("a"), reply.outcome()).unwrap();
    let blanked = Secrets::from_iter(["_0123456789_"]).redact_fields(&fields);
    assert_eq!(json!(blanked), json!({"a": ["key ***"], "b": "key ***"}));
}

#[test]
fn fields_keep_their_order_in_json() {
    let text = r#"{"z":"1","a":null,"m":["x"]}"#;
    let fields: Fields = serde_json::from_str(text).unwrap();
    assert_eq!(fields.get("z").and_then(FieldValue::as_str), Some("1"));
    assert_eq!(serde_json::to_string(&fields).unwrap(), text);
}

#[test]
fn json_ld_loses_the_escapes_of_html() {
    let page =
        json_ld(r#"{"@type": "A", "b": "L&#8217;été", "c": "https://a.test/?a&amp;b&copy=1"}"#);
    assert_eq!(
        [value("ld:A.b", &page), value("ld:A.c", &page)],
        ["L’été", "https://a.test/?a&b&copy=1"]
    );
}
