//! The vendors' large pages, outputs and secrets, through the command.

use std::fs;

use retrywise_testkit::{Reply, Server};
use serde_json::{Value, json};

use crate::harness::{KEY, Run, URL};
use crate::job::Job;
use crate::provider_files::{rows, run, with_keys};

const HUSH: &str = "hunter2hunter2";

fn link_to(link: &str) -> Reply {
    let result = json!({ "status_code": 200, "format": "blob", "content": link });
    Reply::ok(json!({ "result": result }).to_string()).header("X-Scrapfly-Api-Cost", 31)
}

fn read(job: &Job, file: &Value) -> Vec<u8> {
    fs::read(job.path("job").join(file.as_str().unwrap())).unwrap()
}

#[test]
fn a_large_page_is_downloaded_and_paid_for_once() {
    let big: Vec<u8> = (0..6_000_000_u32).map(|at| (at % 251) as u8).collect();
    let page = Reply::ok(&big);
    let api = Server::start(move |seen| match (seen.param("url"), seen.nth) {
        (Some(_), _) => link_to("/large/1"),
        (None, 0) => page.clone().cut_body(),
        (None, _) => page.clone(),
    });
    let job = Job::of(1);
    let flags = ["--provider", "scrapfly", "--base-url", &api.base_url(), "--data", "a=1"];
    run(&job, &flags).args(["--max-credits", "1"]).run().exits(0);

    let row = &rows(&job)[0];
    assert!(read(&job, &row["file"]) == big);
    assert_eq!([&row["credits"], &row["tries"]], [31, 1]);
    assert!(row["bytes"].as_u64() > Some(6_000_000));
    let seen = api.seen();
    assert_eq!(
        seen.iter().map(|seen| seen.method.as_str()).collect::<Vec<_>>(),
        ["POST", "GET", "GET"]
    );
    assert_eq!(seen[2].uri.to_string(), format!("/large/1?key={KEY}"));
}

#[test]
fn a_link_to_another_host_is_kept_and_gets_no_request() {
    let (job, elsewhere) = (Job::of(1), Server::script([Reply::ok("page")]));
    let api = Server::script([link_to(&elsewhere.url())]);
    for _ in 0..2 {
        run(&job, &["--provider", "scrapfly", "--base-url", &api.base_url()]).run().exits(1);
    }
    let kept = String::from_utf8(read(&job, &rows(&job)[0]["kept_file"])).unwrap();
    assert!(kept.contains(&elsewhere.url()), "{kept}");
    assert_eq!((api.seen().len(), elsewhere.seen().len()), (1, 0));
}

#[test]
fn a_job_saves_the_outputs_that_it_paid_for() {
    let api = Server::script([Reply::ok(r#"{"statusCode": 200, "product": {"name": "Hat"}}"#)]);
    let flags = ["--provider", "zyte", "--base-url", &api.base_url(), "--param", "product=true"];
    let job = Job::of(1);
    run(&job, &flags).run().exits(0);
    assert_eq!(read(&job, &rows(&job)[0]["file"]), br#"{"product":{"name": "Hat"}}"#);
}

#[test]
fn checks_and_the_cache_read_the_page_that_is_stored_with_outputs() {
    let envelope = json!({ "product": {}, "browserHtml": "<p class=\"price\">5</p>" });
    let api = Server::script([Reply::ok(envelope.to_string())]);
    let flags = ["--provider", "zyte", "--base-url", &api.base_url(), "--cache", "cache"];
    let job = Job::of(1);
    let run_expecting = |selector| {
        let asked = ["--js-render", "--param", "product=true", "--expect-selector", selector];
        run(&job, &flags).args(asked).run()
    };
    run_expecting(".price").exits(0);
    run_expecting("p.price").exits(0);
    fs::remove_dir_all(job.path("job")).unwrap();
    run_expecting(".price").exits(0);
    assert!(rows(&job)[0]["file"].as_str().unwrap().ends_with(".json"));
    assert_eq!(api.seen().len(), 1);
}

#[test]
fn a_vendors_secret_parameters_are_shown_nowhere() {
    let api = Server::script([
        Reply::status(400).body(json!({ "detail": format!("cannot use {HUSH}") }).to_string())
    ]);
    let value = format!(r#"[{{"value":"sid={HUSH}"}}]"#);
    // A script says which page is meant, so the private list of requests to send again has it.
    for (provider, name, is_a_script) in [
        ("firecrawl", "headers", false),
        ("firecrawl", "actions", true),
        ("zyte", "customHttpRequestHeaders", false),
        ("zyte", "actions", true),
        ("scrapfly", "js", true),
    ] {
        let (job, param) = (Job::of(1), format!("{name}={value}"));
        let browser = format!("js_render={is_a_script}");
        let flags = [
            "--provider",
            provider,
            "--base-url",
            &api.base_url(),
            "--param",
            &param,
            "--param",
            &browser,
        ];
        with_keys(&["fetch", URL]).args(flags).run().says("cannot use ***").hides(HUSH);
        run(&job, &flags).run().exits(1).hides(HUSH);
        for command in [&["status", "job", "--json"][..], &["report", "job", "-o", "-"]] {
            let shown = with_keys(command).current_dir(job.path("")).run().text();
            assert!(!shown.is_empty() && !shown.contains(HUSH), "{name}: {command:?}");
        }
        let holds =
            |file| String::from_utf8_lossy(&fs::read(job.path(file)).unwrap()).contains(HUSH);
        let held = ["job/results.jsonl", "job/job.sqlite", "job/failed.jsonl"].map(holds);
        assert_eq!(held, [false, false, is_a_script], "{name}");
    }
}

#[test]
fn a_secret_parameter_in_a_setting_is_not_in_the_stored_command() {
    let (job, api) = (Job::of(1), Server::script([Reply::status(400)]));
    let setting = format!("params={{ mobile = true, actions = '{HUSH}' }}");
    let flags = ["--provider", "firecrawl", "--base-url", &api.base_url(), "--set", &setting];
    run(&job, &flags).run().exits(1).says("'params=***'").hides(HUSH);
}

#[test]
fn a_column_that_is_a_secret_parameter_is_blanked_in_the_results() {
    let (job, api) = (Job::of(0), Server::script([Reply::status(400)]));
    fs::write(job.path("urls.txt"), format!("url,actions,js\n{URL},{HUSH},kept\n")).unwrap();
    let flags = ["--provider", "firecrawl", "--base-url", &api.base_url()];
    run(&job, &flags).args(["--param-columns", "actions"]).run().exits(1).hides(HUSH);
    assert_eq!(rows(&job)[0]["columns"], json!({ "actions": "***", "js": "kept" }));
}
