//! A job that format 1 wrote must open for ever. Never make `fixtures/job-v1` again: add another.

use std::fs;
use std::path::Path;

use retrywise_testkit::Server;
use serde_json::{Value, json};

use crate::harness::Run;
use crate::job::{Job, bought_once, files_under, page};

fn job_of_format_1() -> Job {
    let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/job-v1");
    let job = Job::of(0);
    for file in files_under(&fixture) {
        let copy = job.path(file.strip_prefix(&fixture).unwrap());
        fs::create_dir_all(copy.parent().unwrap()).unwrap();
        fs::write(copy, fs::read(file).unwrap()).unwrap();
    }
    job
}

#[test]
fn it_reports_the_same_status() {
    let job = job_of_format_1();
    let then: Value = fs::read_to_string(job.path("status.json")).unwrap().parse().unwrap();
    let now = job.status(&["--json"]).exits(0).json();
    for (name, value) in then.as_object().unwrap() {
        assert_eq!(&now[name], value, "{name}");
    }
}

#[test]
fn it_resumes_without_buying_a_finished_page_again() {
    let (job, api) = (job_of_format_1(), Server::start(page));
    let before = job.results();
    let flags = ["--js-render", "-H", "Accept-Language: de"];
    job.reading("input.jsonl", &api, &flags).run().exits(1);
    assert!(bought_once(&api).iter().eq(["https://shop.test/pending"]));
    assert_eq!(api.seen()[0].param("wait"), Some("5"));
    let after = job.results();
    assert_eq!(after.len(), before.len());
    assert!(before.iter().all(|row| row["state"] == "pending" || after.contains(row)));
    assert_eq!(after[0]["ids"], json!(["a", "a-again"]));
    assert_eq!(job.count("done"), 3);
}
