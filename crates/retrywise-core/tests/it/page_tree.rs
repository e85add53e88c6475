//! Selectors and text on the tree that a browser builds, and that tree's limits.

use crate::rig::*;
use retrywise_core::*;

/// What a rule finds wrong with a page, in words.
fn finding(rule: &str, html: &str) -> Option<String> {
    let call = Rig::zenrows(&format!("detect_blocks = false;{rule}")).call("a");
    let verdict = call.judge(status(200).body(html).outcome(), Time::default());
    verdict.is_bad_page().then(|| verdict.to_string())
}

fn selects(selector: &str, html: &str) -> bool {
    finding(&format!("expect_selector = '{selector}'"), html).is_none()
}

fn numbered(count: usize, part: &str) -> String {
    (0..count).map(|number| part.replace('#', &number.to_string())).collect()
}

#[test]
fn selectors_see_the_tree_that_a_browser_builds() {
    let html = "<main><p>Warm<p class=stock>In stock<ul><li>S<li class=chosen>M</ul>\
        <table><tr><td>1<td class=cell>2</table><b><i>x</b>y</i></main>\
        <template><h1>Later</h1></template><noscript><h2>Never</h2></noscript>";
    for selector in [
        "html > body > main > p.stock",
        "table > tbody > tr > td.cell:nth-child(2)",
        "li + li.chosen:last-child",
        "p ~ table",
        "ul:has(> .chosen):not(:has(b))",
        ":is(h1, p):nth-last-of-type(2)",
        "b + i",
        r#"p:contains("In stock")"#,
    ] {
        assert!(selects(selector, html), "{selector}");
    }
    for selector in ["p p", "li li", "table > tr", "li.chosen + li", "p:has(li)", "h1", "h2"] {
        assert!(!selects(selector, html), "{selector}");
    }
}

#[test]
fn text_runs_on_from_one_block_to_the_next() {
    let html = "<table><td>In<td>stock</table><div>12</div><div>€</div>a<br>b";
    assert_eq!(finding("expect_text = ['In stock', '12€', 'a b']", html), None);
}

#[test]
fn an_accent_matches_however_it_is_composed() {
    assert_eq!(finding("expect_text = 'caf\u{e9}'", "<p>cafe\u{301}"), None);
    assert_eq!(finding("expect_text = 'cafe\u{301}'", "<p>caf\u{e9}"), None);
}

#[test]
fn large_and_sloppy_pages_are_read_to_their_end() {
    let json = "{&quot;a b&quot;: 1}, ".repeat(5000);
    for start in [
        "<div>".repeat(1000),
        numbered(600, "<font id=#>x"),
        numbered(2000, "<t#></t#>"),
        format!("<table>{}</table>", numbered(3000, "<tr><td><a href=/#>#</a>")),
        format!("<div data-page=\"{json}\"></div><img src=data:{}>", "Ab/+".repeat(20_000)),
        format!("<!-- {json} --><script>if (a<b) x = {json}</script>"),
        format!("<div{}></div>", numbered(900, " a#=b")),
    ] {
        assert!(selects("p.end:last-of-type", &format!("{start}<p class=end>")), "{start:.40}");
    }
}

#[test]
fn a_hostile_page_is_read_only_as_far_as_the_limits() {
    let many = numbered(900, " a#");
    for (selector, start) in [
        ("p.end", format!("<p{}>", numbered(200_000, " a#"))),
        ("p.end", format!("<!-- <a x=\" --></p{}>", numbered(200_000, "/a#='>'"))),
        ("p.end", numbered(5000, "<body a#>")),
        // Each paragraph opens all the formatting elements again.
        ("p.end", format!("<p>{}{}", numbered(200, "<b id=#>"), "<p>x".repeat(2000))),
        ("p.end", format!("<p><b{many}>{}", "<p>x".repeat(2000))),
        ("p.end", format!("{}{}", "<div>".repeat(500), "</b>".repeat(5000))),
        ("h1 ~ i", "<i></i>".repeat(3000)),
        ("[a*=z] i", format!("<div a={}>{}", "y".repeat(100_000), "<i></i>".repeat(5000))),
    ] {
        let rule = format!("expect_selector = '{selector}'");
        let found = finding(&rule, &format!("{start}<p class=end>")).unwrap_or_default();
        assert!(found.contains("as the limits allow"), "{start:.40}: {found}");
    }
}

#[test]
fn no_depth_of_tree_overflows_the_stack() {
    // Each round leaves the tree deeper and the parser's own stack as it was.
    let deep = "<form><table><a></table>x</form>".repeat(10_000);
    assert!(!selects("body:has(h1)", &deep));
    assert_eq!(finding("reject_text = 'y'", &deep), None);
}
