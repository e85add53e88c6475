//! From the input's rows to requests, and on to the results.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use retrywise::Provider;
use retrywise_core::Request;
use retrywise_jobs::Plan;
use retrywise_testkit::{Reply, Seen};
use serde_json::json;

use crate::support::{Rig, ms, page, urls};

const OWN_FIELDS: &str = r#"{"url": "https://shop.test/a", "id": "x", "method": "PUT", "params": {"js_render": "true"}, "headers": {"x-own": "1"}, "body_base64": "AP8K"}"#;

fn assert_own_fields(seen: &Seen) {
    assert_eq!((seen.method.as_str(), &seen.body[..]), ("PUT", &b"\x00\xFF\n"[..]));
    assert_eq!((seen.param("js_render"), seen.header("x-own")), (Some("true"), Some("1")));
}

#[tokio::test]
async fn duplicates_are_bought_once_and_keep_all_their_ids() {
    let input = "id,url\na,https://shop.test/0\nb,https://shop.test/1\nc,https://shop.test/0\n";
    let rig = Rig::new(input, page);
    rig.run().await;
    let ids: Vec<_> = rig.results().iter().map(|row| row["ids"].clone()).collect();
    assert_eq!((ids, rig.sent()), (vec![json!(["a", "c"]), json!(["b"])], 2));
}

#[tokio::test]
async fn a_result_says_what_happened_and_where_the_page_is() {
    let rig = Rig::new("# pages\nhttps://shop.test/a\nftp://shop.test/\n", |seen| {
        if seen.nth == 0 { Reply::status(503) } else { page(seen) }
    });
    rig.run().await;
    let [done, invalid] = &rig.results()[..] else { panic!("two rows") };
    let expected = json!({
        "url": "https://shop.test/a", "line": 2, "ids": [], "state": "done", "reason": "success",
        "status": 200, "code": null, "missing": false, "listed": true, "tries": 2, "credits": 1, "credits_uncertain": 0,
        "bytes": done["bytes"], "file": done["file"], "kept_file": null, "fell_back": false,
        "route": "basic", "cached": false, "changed": null, "refresh_failure": null,
        "cost": null, "host": "shop.test", "input": done["input"], "columns": {}, "fields": null,
        "final_url": "https://shop.test/a", "content_type": null, "fetched_at": done["fetched_at"],
        "depth": 0, "parent": null,
    });
    assert_eq!(done, &expected);
    assert!(done["bytes"].as_u64() > Some(0));
    assert_eq!(rig.read(done["file"].as_str().unwrap()), "https://shop.test/a");
    assert_eq!((&invalid["state"], &invalid["line"]), (&json!("invalid"), &json!(3)));
}

#[tokio::test]
async fn a_row_s_own_fields_win_over_the_defaults_and_make_it_another_request() {
    let rig = Rig::new(&format!("{OWN_FIELDS}\n{}\n", json!({"url": "https://shop.test/a"})), page);
    let mut plan = rig.plan();
    plan.defaults.headers.push(("X-Own".into(), "default".into()));
    assert_eq!(rig.run_plan(plan).await.status.total.done, 2);
    let (plain, own): (Vec<_>, _) =
        rig.server.seen().into_iter().partition(|it| it.method == "GET");
    assert_own_fields(&own[0]);
    assert_eq!((plain[0].header("x-own"), plain[0].param("js_render")), (Some("default"), None));
}

#[tokio::test]
async fn failed_jsonl_as_input_makes_the_same_requests() {
    let first = Rig::new(OWN_FIELDS, |_| Reply::problem(422, "RESP001"));
    first.run().await;
    let second = Rig::new(&first.read("failed.jsonl"), page);
    assert_eq!(second.run().await.status.total.done, 1);
    assert_own_fields(&second.server.seen()[0]);
    assert_eq!(second.results()[0]["ids"], json!(["x"]));
}

#[tokio::test]
async fn a_second_job_inherits_the_first_s_flags_under_its_own() {
    let with = |rig: &Rig, params: &[(&str, &str)]| {
        let mut plan = rig.plan();
        plan.defaults.params = params.iter().map(|&(a, b)| (a.into(), b.into())).collect();
        plan
    };
    let blocked = |_: &Seen| Reply::problem(422, "RESP001");
    let first = Rig::new("id,url\na,https://shop.test/\nb,https://shop.test/\n", blocked);
    first.run_plan(with(&first, &[("premium_proxy", "true"), ("proxy_country", "us")])).await;

    let mut failed = first.read("failed.jsonl");
    for country in ["de", "fr"] {
        let next = Rig::new(&failed, blocked);
        next.run_plan(with(&next, &[("proxy_country", country)])).await;
        let seen = &next.server.seen()[0];
        assert_eq!(
            [seen.param("premium_proxy"), seen.param("proxy_country")],
            [Some("true"), Some(country)]
        );
        assert_eq!(next.results()[0]["ids"], json!(["a", "b"]));
        failed = next.read("failed.jsonl");
    }

    let automatic = Rig::new(&first.read("failed.jsonl"), page);
    automatic.run_plan(with(&automatic, &[("mode", "auto")])).await;
    let seen = &automatic.server.seen()[0];
    assert_eq!([seen.param("premium_proxy"), seen.param("proxy_country")], [None, Some("us")]);

    let mut elsewhere = Rig::new(&failed, page);
    elsewhere.provider = Provider::SCRAPERAPI;
    assert_eq!(elsewhere.run().await.status.total.done, 1);
    assert_eq!(elsewhere.server.seen()[0].param("premium_proxy"), None);
}

#[tokio::test]
async fn a_body_implies_post() {
    let rig = Rig::new(r#"{"url": "https://shop.test/", "body": "q=hat"}"#, page);
    rig.run().await;
    let mut spelled_out = rig.plan();
    spelled_out.defaults.method = Some("GET".into());
    rig.run_plan(spelled_out).await;
    assert_eq!((rig.sent(), rig.server.seen()[0].method.as_str()), (1, "POST"));
}

#[tokio::test]
async fn extract_falls_back_to_autoparse() {
    let rig = Rig::new(&urls("shop", 30), |seen| {
        seen.param("autoparse").map_or(Reply::problem(403, "REQS007"), |_| page(seen))
    });
    let mut plan = rig.plan();
    plan.defaults.params.push(("extract".into(), "auto".into()));
    let status = rig.run_plan(plan).await.status;
    let total = status.total;
    assert_eq!((total.done, total.tries, total.credits_on_failures), (30, 60, 0));
    assert_eq!((status.fell_back, &rig.results()[0]["fell_back"]), (30, &json!(true)));
}

#[tokio::test]
async fn the_fallback_can_be_turned_off() {
    let rig = Rig::new(&urls("shop", 3), |_| Reply::problem(403, "REQS007"));
    let mut plan = Plan { fall_back: false, ..rig.plan() };
    plan.defaults.params.push(("extract".into(), "auto".into()));
    assert_eq!((rig.run_plan(plan).await.status.total.rejected, rig.sent()), (3, 3));
}

#[tokio::test]
async fn failed_jsonl_leaves_out_what_may_have_bought_its_page() {
    let rig = Rig::new(&urls("shop", 4), |seen| match seen.target().rsplit('/').next() {
        Some("0") => Reply::problem(404, "RESP002"),
        Some("1") => Reply::problem(422, "RESP001"),
        Some("2") => Reply::problem(413, "RESP005"),
        _ => Reply::ok("x".repeat(2000)).header("x-request-credits", "1"),
    });
    let rig = rig.set(&[("limits.answer", "1KiB")]);
    assert_eq!(rig.run().await.status.total.rejected, 4);
    let failed = rig.read("failed.jsonl");
    let listed = [0, 1, 2, 3].map(|row| failed.contains(&format!("shop.test/{row}")));
    assert_eq!(listed, [true, true, false, false]);
}

fn spellings(origin: &str) -> String {
    format!("id,url\na,{origin}/p#one\nb,{origin}/p\nc,{origin}/p#two\nd,{origin}/./p\n")
}

#[tokio::test]
async fn the_spellings_of_a_url_are_one_request_and_the_first_is_sent() {
    let mut direct = Rig::new("", |_| Reply::ok("page"));
    direct.provider = Provider::DIRECT;
    direct.write_input(&spellings(&direct.server.url()));
    direct.run().await;
    direct.run().await;
    assert_eq!((direct.sent(), &direct.results()[0]["ids"]), (1, &json!(["a", "b", "c", "d"])));

    let rendered = Rig::new(&spellings("https://shop.test"), page);
    assert_eq!(rendered.run().await.status.total.done, 1);
    assert_eq!(rendered.server.seen()[0].target(), "https://shop.test/p#one");
    rendered.write_input("HTTPS://shop.test:443/%70");
    assert_eq!((rendered.run().await.status.total.requests, rendered.sent()), (1, 1));
}

/// Runs one URL, then makes its row what the first release would have stored for this request.
async fn stored_by_the_first_release(rig: &Rig, url: &str, request: &Request) {
    rig.write_input(url);
    rig.run().await;
    rig.store().execute("UPDATE requests SET identity = ?", [request.identity().0]).unwrap();
}

#[tokio::test]
async fn a_page_stored_under_its_fragment_is_not_fetched_again() {
    let mut rig = Rig::new("", |_| Reply::ok("page"));
    rig.provider = Provider::DIRECT;
    let url = format!("{}/p#one", rig.server.url());
    stored_by_the_first_release(&rig, &url, &Request::get(&url).unwrap()).await;
    assert_eq!((rig.run().await.status.total.requests, rig.sent()), (1, 1));
}

#[tokio::test]
async fn a_stored_request_that_would_now_be_refused_still_resumes() {
    let mut rig = Rig::new("", page);
    rig.provider = Provider::SCRAPERAPI;
    let mut request = Request::get("https://shop.test/").unwrap();
    request.set_param("wait_for_selector", "h1");
    stored_by_the_first_release(&rig, request.url(), &request).await;
    rig.write_input(r#"{"url": "https://shop.test/", "params": {"wait_for_selector": "h1"}}"#);
    let total = rig.run().await.status.total;
    assert_eq!((total.done, total.invalid, rig.sent()), (1, 0, 1));
}

#[tokio::test]
async fn shards_partition_the_input_whatever_each_machine_s_flags() {
    let mut sent = Vec::new();
    for shard in ["1/3", "2/3", "3/3"] {
        let rig = Rig::new(&urls("shop", 40).repeat(2), page);
        let mut plan = Plan { shard: shard.parse().unwrap(), ..rig.plan() };
        plan.defaults.headers.push(("Cookie".into(), format!("machine={shard}")));
        rig.run_plan(plan).await;
        assert!(rig.sent() > 0);
        sent.extend(rig.server.seen().iter().map(|seen| seen.target().to_owned()));
    }
    assert_eq!((sent.len(), BTreeSet::from_iter(&sent).len()), (40, 40));
}

/// Extract's refusal says nothing of the host's health, so only the fallback can end the park.
#[tokio::test]
async fn a_fallback_is_kept_through_a_park() {
    let failures = AtomicUsize::new(0);
    let rig = Rig::new(&urls("shop", 10), move |seen| match seen.param("autoparse") {
        None => Reply::problem(403, "REQS007"),
        Some(_) if failures.fetch_add(1, Relaxed) < 2 => Reply::status(503),
        Some(_) => page(seen),
    });
    let rig = rig.set(&[("breaker.window", "2"), ("concurrency", "1")]).patience(ms(10_000));
    let mut plan = rig.plan();
    plan.defaults.params.push(("extract".into(), "auto".into()));
    assert_eq!(rig.run_plan(plan).await.status.total.done, 10);
}

#[tokio::test]
async fn an_input_that_is_read_again_corrects_its_ids() {
    let rig = Rig::new("url,id\nhttps://shop.test/1,a\nhttps://shop.test/2,b\n", page);
    rig.run().await;
    rig.write_input(
        "url,id\nhttps://shop.test/1,b\nhttps://shop.test/2,a\nhttps://shop.test/2,c\n",
    );
    rig.run().await;
    let ids: Vec<_> = rig.results().iter().map(|row| row["ids"].clone()).collect();
    assert_eq!(ids, [json!(["b"]), json!(["a", "c"])]);
}
