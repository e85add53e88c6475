//! What any release stored must open for ever. Never make a fixture again: add one.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use retrywise_testkit::Server;
use serde_json::{Value, json};

use crate::harness::{KEY, Run, URL, against, retrywise, wait_until};
use crate::job::{Job, bought_once, files_under, page};
use crate::table::exported;

const KILLED: [&str; 2] = ["0.1.0/job-killed", "0.2.0/job-killed"];
const STRANDED: [&str; 2] = ["0.1.0/job-stranded", "0.2.0/job-stranded"];
/// It has two priced accounts, three routes, kept pages, a refresh, a sitemap and fragments.
const ROUTED: &str = "0.2.0/job-routed";

pub(crate) fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(name)
}

fn copy_of(name: &str) -> Job {
    let (fixture, job) = (fixture(name), Job::of(0));
    for file in files_under(&fixture) {
        let copy = job.path(file.strip_prefix(&fixture).unwrap());
        fs::create_dir_all(copy.parent().unwrap()).unwrap();
        fs::write(copy, fs::read(file).unwrap()).unwrap();
    }
    job
}

fn read_json(file: &Path) -> Value {
    fs::read_to_string(file).unwrap().parse().unwrap()
}

/// Asserts that `now` is `then`, but for any fields that its objects have gained.
#[track_caller]
pub(crate) fn assert_extends(now: &Value, then: &Value, path: &str) {
    match (now, then) {
        (Value::Object(now), Value::Object(then)) => {
            for (name, then) in then {
                let Some(now) = now.get(name) else { panic!("{path}.{name} is gone") };
                assert_extends(now, then, &format!("{path}.{name}"));
            }
        }
        (Value::Array(now), Value::Array(then)) if now.len() == then.len() => {
            for (now, then) in now.iter().zip(then) {
                assert_extends(now, then, &format!("{path}[]"));
            }
        }
        _ => assert_eq!(now, then, "{path}"),
    }
}

#[test]
fn it_reports_the_same_status() {
    for name in ["job-v1", ROUTED].into_iter().chain(KILLED).chain(STRANDED) {
        let job = copy_of(name);
        let mut then = read_json(&job.path("status.json"));
        // An estimate, which the job does not store.
        then.as_object_mut().unwrap().remove("saved");
        assert_extends(&job.status(&["--json"]).exits(0).json(), &then, name);
    }
}

#[test]
fn looking_at_it_leaves_it_in_its_own_format() {
    let (job, api) = (copy_of("0.1.0/job-killed"), Server::start(page));
    let status = job.status(&["--json"]).exits(0).json();
    let report = retrywise(&["report", "job", "-o", "-"]).current_dir(job.path("")).run();
    assert!(report.exits(0).text().contains("https://shop.test/gone"));
    assert_eq!(job.run(&api, &["--dry-run", "--json"]).json()["pending"], 2);

    assert_eq!(job.status(&["--json"]).json(), status);
    assert_eq!(job.store().pragma_query_value(None, "user_version", |row| row.get(0)), Ok(1));
    assert!(api.seen().is_empty());
}

#[test]
fn it_can_be_exported_with_the_changes_that_it_knew_of() {
    for (name, pages, changed) in [("job-v1", 2, 0), (ROUTED, 16, 1)] {
        let job = copy_of(name);
        let count = |rows: Value, value: Value| {
            rows.as_array().unwrap().iter().filter(|row| row[0] == value).count()
        };
        assert!(count(exported(&job, &[], &["missing"]), json!(false)) >= pages, "{name}");
        let changes = |kind| count(exported(&job, &["--changes"], &["change"]), json!(kind));
        assert_eq!((changes("new"), changes("changed")), (pages, changed), "{name}");
    }
}

#[test]
fn a_kill_in_the_middle_of_a_migration_leaves_the_old_format_whole() {
    for (name, format) in [("job-v1", 1), (ROUTED, 2)] {
        let (job, api) = (copy_of(name), Server::start(page));
        let before = job.status(&["--json"]).json();
        let resume = || {
            let mut run = against(&api, &["run", "--out=job", "--max-credits=1"]);
            if format == 1 {
                run.args(["--js-render", "-H", "Accept-Language: de"]);
            } else {
                run.arg("--expect-selector=p");
            }
            run.current_dir(job.path("")).start()
        };
        // While this reads, the migration can begin and cannot commit.
        let reader = job.store();
        reader.execute_batch("BEGIN; SELECT count(*) FROM requests").unwrap();
        let migrating = resume();
        wait_until(|| job.path("job/job.sqlite-journal").exists());
        drop((migrating, reader));
        let version = || job.store().pragma_query_value(None, "user_version", |row| row.get(0));
        assert_eq!((job.status(&["--json"]).json(), version()), (before.clone(), Ok(format)));

        resume().finish().exits(3);
        let after = job.status(&["--json"]).json();
        assert_eq!((version(), api.seen().len()), (Ok(3), 0));
        assert_eq!([&after["done"], &after["credits"]], [&before["done"], &before["credits"]]);
    }
}

#[test]
fn a_job_of_a_newer_release_is_refused_by_every_command_and_left_alone() {
    let (job, api) = (copy_of("0.1.0/job-killed"), Server::start(page));
    job.store().pragma_update(None, "user_version", 999).unwrap();
    let before = fs::read(job.path("job/job.sqlite")).unwrap();
    let report = retrywise(&["report", "job"]).current_dir(job.path("")).run();
    for ran in [report, job.status(&[]), job.run(&api, &["--dry-run"]), job.run(&api, &[])] {
        ran.exits(2).says("format 999, from a newer retrywise");
    }
    assert!(fs::read(job.path("job/job.sqlite")).unwrap() == before && api.seen().is_empty());
}

#[test]
fn it_resumes_without_buying_a_finished_page_again() {
    let (job, api) = (copy_of("job-v1"), Server::start(page));
    let before = job.results();
    let flags = ["--js-render", "-H", "Accept-Language: de"];
    job.reading("input.jsonl", &api, &flags).run().exits(1);
    assert!(bought_once(&api).iter().eq(["https://shop.test/pending"]));
    assert_eq!(api.seen()[0].param("wait"), Some("5"));
    let after = job.results();
    assert_eq!(after.len(), before.len());
    for (now, then) in after.iter().zip(&before).filter(|(_, then)| then["state"] != "pending") {
        assert_extends(now, then, "results.jsonl");
    }
    assert_eq!(after[0]["ids"], json!(["a", "a-again"]));
    assert_eq!(job.count("done"), 3);
}

#[test]
fn a_job_that_does_not_say_whether_it_is_the_sandbox_s_warns_at_another_address() {
    let job = copy_of("0.2.0/job-killed");
    job.run(&Server::start(page), &[]).exits(1).says("its pages are made up");
}

#[test]
fn a_killed_job_sends_only_what_cannot_have_been_charged() {
    for name in KILLED {
        let (job, api) = (copy_of(name), Server::start(page));
        job.run(&api, &[]).exits(1);
        assert!(bought_once(&api).iter().eq(["https://busy.test/busy", "https://busy.test/next"]));

        let columns = ["state", "tries", "credits", "credits_uncertain"];
        let rows: Vec<_> =
            job.results().iter().map(|row| columns.map(|it| row[it].clone())).collect();
        let expected = json!([
            ["done", 1, 1, 0],
            ["rejected", 1, 1, 0],
            ["exhausted", 1, 0, 0],
            ["uncertain", 1, 0, 1],
            ["done", 2, 1, 0],      // was held
            ["uncertain", 1, 0, 1], // was claimed
            ["done", 1, 1, 0],
            ["done", 1, 1, 0], // was written
            ["done", 1, 1, 0], // was pending
            ["invalid", 0, 0, 0],
        ]);
        assert_eq!(json!(rows), expected);
    }
}

#[test]
fn a_page_that_is_only_in_the_store_is_written_out_and_not_bought() {
    for name in STRANDED {
        let (job, api) = (copy_of(name), Server::start(page));
        job.run(&api, &[]).exits(0);
        assert_eq!((job.count("done"), api.seen().len()), (1, 0));
    }
}

#[test]
fn a_routed_job_keeps_its_pages_its_bill_and_what_it_learned() {
    let (job, api) = (copy_of(ROUTED), Server::start(page));
    let policy = fs::read_to_string(job.path("policy.toml")).unwrap();
    fs::write(job.path("policy.toml"), policy.replace("BASE_URL", &api.base_url())).unwrap();
    let before = job.results();
    let mut run = retrywise(&["run", "urls.txt", "--out=job", "--policy=policy.toml", "--json"]);
    run.arg("--sitemap=https://shop.test/sitemap.xml").env("SPARE_KEY", "spare-0123456789abcdef");
    let totals = run.current_dir(job.path("")).run().exits(1).json();

    let pending = ["https://app.test/shell/new", "https://shop.test/pending"];
    assert!(bought_once(&api).iter().eq(pending));
    for seen in api.seen() {
        assert_eq!(seen.param("js_render").is_some(), seen.target() == pending[0]);
    }
    assert_eq!(json!([totals["credits"], totals["cost"]]), json!([78 + 5 + 1, "0.0282"]));

    let after = job.results();
    assert_eq!((after.len(), job.count("done")), (before.len(), 16 + 2));
    for then in before.iter().filter(|row| row["state"] != "pending") {
        let now = after.iter().find(|row| row["url"] == then["url"]).unwrap();
        assert_extends(now, then, "results.jsonl");
    }
    let kept = after.iter().find_map(|row| row["kept_file"].as_str()).unwrap();
    assert_eq!(fs::read_to_string(job.path("job").join(kept)).unwrap(), "<h1>Sold out</h1>");
}

#[test]
fn an_old_job_finds_its_pages_under_other_spellings() {
    let (job, api) = (copy_of(ROUTED), Server::start(page));
    let urls =
        "https://shop.test/other\nHTTPS://Shop.test:443/%73ame#top\nshop.test/changing?ref=1";
    fs::write(job.path("urls.txt"), urls).unwrap();
    let rows = job.results().len();
    job.run(&api, &["--ignore-param=ref", "--expect-selector=p"]).says("has 3 requests");
    assert!(api.seen().is_empty());
    // The invalid line has left the input.
    assert_eq!(job.results().len(), rows - 1);
}

/// The base URL is part of a page's key, and nothing listens at the fixture's now.
#[test]
fn a_cache_answers_each_request_that_filled_it() {
    let folder = copy_of("0.2.0/cached");
    let run = |command: &mut Command| command.current_dir(folder.path("")).run().exits(0).json();
    let fetches = read_json(&folder.path("fetches.json"));
    for fetch in fetches.as_array().unwrap() {
        let arguments = fetch["arguments"].as_array().unwrap().iter().filter_map(Value::as_str);
        let hit =
            run(retrywise(&["fetch", "--cache=cache", "--offline", "--json"]).args(arguments));
        assert_eq!((&hit["body"], &hit["cached"]), (&fetch["page"], &json!(true)), "{fetch}");
    }
    let stats = run(&mut retrywise(&["cache", "stats", "cache", "--json"]));
    assert_eq!(stats["pages"], read_json(&folder.path("stats.json"))["pages"]);
    assert_eq!(stats["hits"], 11);
}

#[test]
fn a_saved_copy_of_each_built_in_provider_file_still_loads() {
    let files = files_under(&fixture("0.2.0/providers"));
    assert_eq!(files.len(), 9);
    for file in files {
        retrywise(&["policy", "explain", "429", "--provider"]).arg(file).run().exits(0);
    }
}

#[test]
fn a_users_provider_file_sends_and_prices_as_it_did() {
    let api = Server::start(page);
    let mut fetch = against(&api, &["fetch", URL, "--js-render", "--json"]);
    fetch.arg("--provider").arg(fixture("0.2.0/provider.toml"));
    let report = fetch.env("SPARE_KEY", KEY).run().exits(0);
    assert_eq!(report.json()["credits"], 10);
    let sent = &api.seen()[0];
    assert_eq!([sent.param("api_key"), sent.param("render")], [Some(KEY), Some("true")]);
}

/// Each setting that `policy show` printed, with the heading of its host's table.
fn settings(shown: &str) -> BTreeSet<(&str, &str)> {
    let (mut table, mut settings) = ("", BTreeSet::new());
    for line in shown.lines().map(|line| line.split('#').next().unwrap().trim()) {
        if line.starts_with('[') {
            table = line;
        } else if !line.is_empty() {
            settings.insert((table, line));
        }
    }
    settings
}

#[test]
fn a_policy_file_with_every_setting_reads_to_the_same_values() {
    for (release, count) in [("0.1.0", 70), ("0.2.0", 100)] {
        let folder = fixture(release);
        let then = fs::read_to_string(folder.join("policy-shown.toml")).unwrap();
        assert_eq!(settings(&then).len(), count);
        for file in ["policy.toml", "policy-shown.toml"] {
            let now = retrywise(&["policy", "show", "--policy"]).arg(folder.join(file)).run();
            let lost = format!("{:?}", &settings(&then) - &settings(&now.exits(0).text()));
            assert_eq!(lost, "{}", "{release}/{file}");
        }
    }
}
