//! Bad pages in a job: set aside, kept, judged again, and not bought without end.

use std::fs;

use retrywise_testkit::{Reply, Seen, Server};
use serde_json::{Value, json};

use crate::harness::{Run, fetch, retrywise};
use crate::job::{Job, bought_once, files_under, page};

const CHALLENGE: &str = "<script>window._cf_chl_opt = {}</script>";

fn first_is(reply: Reply) -> Server {
    Server::start(
        move |seen: &Seen| if seen.target().ends_with("/1") { reply.clone() } else { page(seen) },
    )
}

fn kept(job: &Job, row: &Value) -> String {
    fs::read_to_string(job.path("job").join(row["kept_file"].as_str().unwrap())).unwrap()
}

#[test]
fn a_fetch_names_the_rule_and_prints_no_bad_page() {
    let api = Server::script([Reply::ok("<p>1,299</p>")]);
    fetch(&api, &["--expect-text", "1,299", "--expect-selector", "h1, p"]).exits(0);
    let ran = fetch(&api, &["--expect-text", "299,1"]);
    assert!(ran.stdout.is_empty());
    ran.exits(1).says(r#"200 expect_text: the page lacks "299,1" (charged 1 credit)"#);
    fetch(&api, &["--expect-selector", "p["]).exits(2).says("not a CSS selector");
    assert_eq!(api.seen().len(), 2);
}

#[test]
fn explain_checks_the_body_that_it_is_given() {
    let ran = retrywise(&["policy", "explain", "200", "--answer-body", CHALLENGE]).run();
    let text = String::from_utf8(ran.stdout).unwrap();
    assert!(text.contains("block page") && text.contains("bad_page"), "{text}");
}

#[test]
fn a_block_page_is_kept_and_bought_again_only_when_named() {
    let (job, api) = (Job::of(3), first_is(Reply::ok(CHALLENGE)));
    job.run(&api, &[]).exits(1).says("--resend bad_page");
    let row = &job.results()[0];
    let fields = ["state", "reason", "code", "credits", "file"].map(|name| row[name].clone());
    assert_eq!(json!(fields), json!(["rejected", "bad_page", "cloudflare", 1, null]));
    assert_eq!(kept(&job, row), CHALLENGE);

    job.run(&api, &["--resend", "500,RESP001,datadome,read-timeout,parked"]).exits(1);
    job.run(&api, &["--resend", "bad_page,bad_pgae"]).exits(2).says("bad_pgae");
    assert_eq!(bought_once(&api).len(), 3);
    for word in ["cloudflare", "200", "bad_page"] {
        job.run(&api, &["--resend", word]).exits(1);
    }
    assert_eq!(api.seen().len(), 6);
}

#[test]
fn changed_checks_judge_the_pages_on_disk_for_nothing() {
    let (job, api) = (Job::of(3), Server::start(page));
    let sides = || ["job/pages", "job/kept"].map(|folder| files_under(&job.path(folder)).len());
    job.run(&api, &[]).exits(0);
    job.run(&api, &["--reject-text", "/2", "--dry-run"]).exits(0).says("1 no longer");
    assert_eq!(files_under(&job.path("job/pages")).len(), 3);

    job.run(&api, &["--reject-text", "/2"]).exits(1).says("1 of it for no page");
    assert_eq!((job.count("done"), sides()), (2, [2, 1]));
    assert_eq!(kept(&job, &job.results()[1]), "<p>https://shop.test/2</p>");
    job.run(&api, &["--resend", "bad_page"]).exits(0).says("1 now pass").hides("for no page");
    assert_eq!((job.count("done"), sides(), bought_once(&api).len()), (3, [3, 0], 3));
}

#[test]
fn a_page_is_judged_again_in_its_own_charset_and_by_the_header_that_it_had() {
    let latin = Reply::ok(b"caf\xe9").header("content-type", "text/html; charset=latin1");
    let (job, api) = (Job::of(1), first_is(latin));
    job.run(&api, &[]).exits(0);
    job.run(&api, &["--expect-text", "café"]).exits(0);

    let (job, api) =
        (Job::of(1), first_is(Reply::ok("wait").header("zr-cf-mitigated", "challenge")));
    job.run(&api, &[]).exits(1);
    job.run(&api, &["--expect-text", "wait"]).exits(1);
    job.run(&api, &["--set", "detect_blocks=false"]).exits(0);
}

#[test]
fn a_file_that_could_not_follow_its_row_does_so_in_the_next_run() {
    let (job, api) = (Job::of(1), Server::start(page));
    job.run(&api, &[]).exits(0);
    fs::write(job.path("job/kept"), "").unwrap();
    job.run(&api, &["--expect-text", "absent"]).exits(3).says("cannot write");
    fs::remove_file(job.path("job/kept")).unwrap();
    job.run(&api, &[]).exits(0);
    assert_eq!((job.count("done"), bought_once(&api).len()), (1, 1));
}

#[test]
fn rules_read_all_of_a_big_page() {
    let big = format!("{CHALLENGE}{}<p>{}</p><footer>", " ".repeat(600_000), "word ".repeat(9000));
    let (job, api) = (Job::of(1), first_is(Reply::ok(big)));
    job.run(&api, &["--expect-selector", "footer"]).exits(0);
}

#[test]
fn a_wrong_expectation_stops_the_run_and_the_right_one_loses_nothing() {
    let (job, api) = (Job::of(40), Server::start(page));
    let ran = job.run(&api, &["--expect-text", "misspelt", "-c", "1"]);
    ran.exits(3).says(r#"the page lacks "misspelt""#).says("One is kept as job");
    assert_eq!((job.count("rejected"), job.count("pending")), (18, 22));
    job.run(&api, &["--expect-text", "shop"]).exits(0);
    assert_eq!((job.count("done"), bought_once(&api).len()), (40, 40));
}

#[test]
fn a_host_of_bad_pages_is_left_while_the_others_go_on() {
    let (job, api) = (Job::of(1), Server::start(page));
    let flags = ["--reject-text", "other.test", "-c", "1"];
    job.run(&api, &flags).exits(0);
    let urls = (1..=30).map(|it| format!("https://other.test/{it}\nhttps://shop.test/{it}\n"));
    fs::write(job.path("urls.txt"), urls.collect::<String>()).unwrap();
    job.run(&api, &flags).exits(3).says("from other.test");
    assert_eq!(["done", "rejected", "pending"].map(|state| job.count(state)), [30, 18, 12]);
}

#[test]
fn a_missing_page_is_a_rejected_row_that_can_be_an_answer() {
    let home = Reply::ok("Welcome").header("zr-final-url", "https://shop.test/");
    for (reply, body) in [(home, "Welcome"), (Reply::ok("Gone"), "Gone")] {
        let (job, api) = (Job::of(3), first_is(reply));
        job.run(&api, &["--missing-text", "Gone", "--escalate"]).exits(1);
        let rows = job.results();
        let (missing, pages): (Vec<_>, Vec<_>) =
            rows.iter().partition(|row| row["missing"] == true);
        assert!(pages.iter().all(|row| row["missing"] == false && row["state"] == "done"));
        assert_eq!((missing.len(), &missing[0]["state"]), (1, &json!("rejected")));
        assert_eq!(kept(&job, missing[0]), body);
        job.run(&api, &["--missing-text", "Gone", "--missing-ok"]).exits(0);
        assert_eq!(job.status(&["--json"]).json()["missing"], 1);
        assert_eq!(bought_once(&api).len(), 3);
    }
}

#[test]
fn changed_missing_rules_judge_the_pages_on_disk() {
    let (job, api) = (Job::of(3), Server::start(page));
    for (flags, done, missing) in [
        (&[][..], 3, 0),
        (&["--missing-text", "test/1"], 2, 1),
        (&["--reject-text", "test/1"], 2, 0),
        (&["--reject-text", "test/1", "--missing-selector", "body:contains('test/1')"], 2, 1),
        (&[], 3, 0),
    ] {
        job.run(&api, flags);
        let found = job.results().iter().filter(|row| row["missing"] == true).count();
        assert_eq!((job.count("done"), found), (done, missing), "{flags:?}");
    }
    assert_eq!(bought_once(&api).len(), 3);
}

#[test]
fn a_wall_that_a_refresh_met_never_takes_the_pages_place() {
    let job = Job::of(3);
    job.run(&Server::start(page), &[]).exits(0);
    job.a_day_passes();
    let api = first_is(Reply::ok("Sign in").header("zr-final-url", "https://shop.test/login"));
    job.run(&api, &["--max-age", "1h"]).exits(1);
    job.run(&api, &["--reject-text", "other"]);
    let mut pages = files_under(&job.path("job/pages")).into_iter();
    assert!(pages.all(|file| fs::read_to_string(file).unwrap() != "Sign in"));
    assert_eq!(job.count("done"), 3);
}

#[test]
fn a_selector_on_what_is_not_html_is_refused_unsent() {
    let (job, api) = (Job::of(3), Server::start(page));
    for param in ["response_type=markdown", "response_type=plaintext", "autoparse=true"] {
        let flags = ["--param", param, "--expect-selector", "h1"];
        fetch(&api, &flags).exits(2).says("expect_selector needs HTML");
        job.run(&api, &flags).exits(2).says("expect_selector needs HTML");
    }
    fetch(&api, &["--param", "autoparse=true", "--missing-selector", "h1"]).exits(2);
    assert_eq!(api.seen().len(), 0);
    fetch(&api, &["--param", "response_type=markdown", "--reject-text", "Gone"]).exits(0);
}
