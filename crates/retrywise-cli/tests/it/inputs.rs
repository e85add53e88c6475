//! Several inputs in one job, and what its rows say.

use std::fs;

use retrywise_testkit::{Reply, Server};
use serde_json::{Value, json};

use crate::harness::Run;
use crate::job::{Job, bought_once, page};

fn with_files(files: &[(&str, &str)]) -> Job {
    let job = Job::of(2);
    files.iter().for_each(|(name, text)| fs::write(job.path(name), text).unwrap());
    job
}

fn fields<const N: usize>(job: &Job, names: [&str; N]) -> Value {
    job.results().iter().map(|row| json!(names.map(|name| &row[name]).to_vec())).collect()
}

#[test]
fn several_inputs_make_one_job_and_each_row_names_its_own() {
    let more = "[\"https://shop.test/2\",\n\"https://shop.test/3\",\n\"oops\"]";
    let (job, api) = (with_files(&[("more.json", more), ("none.txt", "")]), Server::start(page));
    let ran = job.run(&api, &["more.json", "none.txt"]).exits(1);
    ran.says("more.json, line 3: not a URL").says("none.txt: it has no URLs").says("1 duplicate");
    assert_eq!(bought_once(&api).len(), 3);
    assert_eq!(
        fields(&job, ["input", "line"]),
        json!([["urls.txt", 1], ["urls.txt", 2], ["more.json", 2], ["more.json", 3]])
    );
}

#[test]
fn one_refused_input_or_a_misspelt_column_sends_nothing() {
    let (job, api) =
        (with_files(&[("cut.json", "[\"https://shop.test/3\",")]), Server::start(page));
    job.run(&api, &["cut.json"]).exits(2).says("cut.json: the JSON array is not valid on line 1");
    job.run(&api, &["--param-columns", "js_rendr"]).exits(2).says("\"js_rendr\"");
    assert!(api.seen().is_empty());
}

#[test]
fn a_row_says_where_and_when_its_page_came_from() {
    let api = Server::start(|seen| match seen.target().ends_with("/1") {
        true => page(seen).header("Zr-Final-Url", "https://shop.test/new?token=hush"),
        false => page(seen).header("Content-Type", "text/plain"),
    });
    let job = Job::of(2);
    job.run(&api, &[]).exits(0);
    let rows = job.results();
    assert_eq!(
        fields(&job, ["host", "final_url", "columns"]),
        json!([
            ["shop.test", "https://shop.test/new?token=***", {}],
            ["shop.test", "https://shop.test/2", {}]
        ])
    );
    assert_eq!(rows[1]["content_type"], "text/plain");
    let time = rows[0]["fetched_at"].as_str().unwrap();
    assert_eq!(time.replace(|c: char| c.is_ascii_digit(), "0"), "0000-00-00T00:00:00.000Z");

    job.run(&api, &[]).exits(0);
    assert_eq!(job.results(), rows);
}

#[test]
fn columns_follow_the_input_and_travel_through_failed_jsonl() {
    let table = |colour| format!("url,js_render,colour\nhttps://shop.test/1,TRUE,{colour}\n");
    let job = with_files(&[("urls.txt", &table("red"))]);
    let (broken, api) = (Server::start(|_| Reply::problem(404, "RESP002")), Server::start(page));
    let flags = ["--param-columns", "js_render"];
    job.run(&api, &["--dry-run"]).exits(0).says("add --param-columns js_render");
    job.run(&broken, &flags).exits(1);
    fs::write(job.path("urls.txt"), table("blue")).unwrap();
    job.run(&broken, &flags).exits(1);
    assert_eq!(broken.seen().len(), 1);

    let again = with_files(&[]);
    let failed = job.path("job/failed.jsonl");
    let ran = again.reading(failed.to_str().unwrap(), &api, &[]).run();
    ran.exits(0).hides("--param-columns");
    assert_eq!(api.seen()[0].param("js_render"), Some("true"));
    assert_eq!(fields(&again, ["columns"]), json!([[{"js_render": "TRUE", "colour": "blue"}]]));
}

#[test]
fn a_missing_page_can_be_an_answer() {
    let api = Server::start(|seen| match seen.target().rsplit('/').next() {
        Some("1") => Reply::problem(404, "RESP002"),
        Some("3") => Reply::problem(400, "REQS004"),
        _ => page(seen),
    });
    let job = Job::of(2);
    let failed = || fs::read_to_string(job.path("job/failed.jsonl")).unwrap().lines().count();
    job.run(&api, &["--missing-ok"]).exits(0).hides("--resend");
    assert_eq!((job.count("rejected"), failed()), (1, 0));
    assert_eq!(job.status(&["--json"]).json()["missing"], 1);
    job.run(&api, &[]).exits(1);
    assert_eq!(failed(), 1);

    job.list(3);
    job.run(&api, &["--missing-ok", "--resend", "rejected"]).exits(1);
    assert_eq!((bought_once(&api).len(), failed()), (3, 1));
    job.run(&api, &["--missing-ok", "--resend", "404"]).exits(1);
    assert_eq!(api.seen().len(), 4);
}
