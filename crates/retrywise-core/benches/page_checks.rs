//! The verdict on a 200: on ordinary pages of 100 kB, and on hostile ones of 1 MB.

use divan::Bencher;
use divan::counter::BytesCount;
use http::HeaderMap;
use retrywise_core::{Fetch, Fix, Outcome, Policy, Provider, Request, Rules, Time};

fn main() {
    divan::main();
}

/// The part of a page that repeats, with `#` for its number.
const ORDINARY: [(&str, &str); 3] = [
    ("article", "<p>Please check paragraph #, where the window has access to the garden.</p>\n"),
    ("shop", r#"<li class="item" id="p#"><a href="/item/#"><img src="/#.jpg">Item #</a></li>"#),
    ("scripts", r#"<script>window.state[#]={"title":"Item","captcha":false,"id":#}</script>"#),
];
const HOSTILE: [(&str, &str); 10] = [
    ("nested", "<div>"),
    ("nested_hidden", "<div hidden>"),
    ("stray_ends", "<div></p>"),
    ("siblings", "<p></p>"),
    ("tag_names", "<t#></t#>"),
    ("nested_names", "<t#><i></i>"),
    ("most_names", "<i></i>"),
    ("attributes", " a#=b"),
    ("references", "&a&amp&"),
    ("near_markers", "captcha-delivery.co"),
];

fn page(kinds: &[(&str, &str)], kind: &str, start: &str, bytes: usize) -> String {
    let (_, part) = kinds.iter().find(|(name, _)| *name == kind).unwrap();
    let mut page = start.to_owned();
    while page.len() < bytes {
        page += &part.replace('#', &page.len().to_string());
    }
    page
}

fn ordinary_page(kind: &str) -> String {
    page(&ORDINARY, kind, "<!doctype html><meta charset=utf-8><title>A page</title>", 100_000)
}

fn judge(bencher: Bencher<'_, '_>, policy: &Policy, page: &str, expected: Fix) {
    let rules = Rules::new(Provider::ZENROWS, policy).unwrap();
    let fetch = Fetch::new(&rules, Request::get("https://a.test/").unwrap()).unwrap();
    let headers = HeaderMap::new();
    let judge = || fetch.judge(Outcome::answer(200, &headers, page.as_bytes()), Time::default());
    assert_eq!(judge().fix, expected);
    bencher.counter(BytesCount::of_str(page)).bench_local(judge);
}

#[divan::bench(args = ORDINARY.map(|(name, _)| name))]
fn signatures(bencher: Bencher<'_, '_>, kind: &str) {
    judge(bencher, &Policy::default(), &ordinary_page(kind), Fix::Success);
}

/// Both rules read the page to its end.
#[divan::bench(args = ORDINARY.map(|(name, _)| name))]
fn rules(bencher: Bencher<'_, '_>, kind: &str) {
    let policy = Policy::default().reject_text(["sold out"]).expect_selector(["footer"]);
    judge(bencher, &policy, &(ordinary_page(kind) + "<footer>"), Fix::Success);
}

/// A marker in a comment has the signatures parse the page, and then both rules do.
#[divan::bench(args = HOSTILE.map(|(name, _)| name), sample_count = 3)]
fn hostile(bencher: Bencher<'_, '_>, kind: &str) {
    let selector = "div div p > b, :nth-of-type(2n) b, :nth-child(3) :not(.a) b, [z] b";
    let policy = Policy::default().reject_text(["sold out"]).expect_selector([selector]);
    let start = match kind {
        "attributes" => "<p".to_owned(),
        "most_names" => (0..490).map(|number| format!("<t{number}></t{number}>")).collect(),
        _ => String::new(),
    };
    let start = format!("<!-- challenges.cloudflare.com -->{start}");
    judge(bencher, &policy, &(page(&HOSTILE, kind, &start, 1_000_000) + ">"), Fix::Permanent);
}
