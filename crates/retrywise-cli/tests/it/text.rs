//! What a user or a server wrote stays text: it steers no terminal, shell or browser.

#![cfg(unix)]

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::process::Command;

use retrywise_testkit::{Reply, Server};
use serde_json::json;

use crate::harness::{KEY, Ran, Run, against, fetch, retrywise};
use crate::job::Job;

/// Clears the screen in two ways, rings, returns, turns the line round, and is shell and HTML.
const HOSTILE: &str = "\u{1b}[2J\u{9b}2J\u{7}\r\u{202e}\u{7f}$(touch ran)`touch ran`'\"!\\<script>";

#[track_caller]
fn assert_plain(text: &str) {
    let steers = |it: char| it.is_control() && it != '\n' || it == '\u{202e}';
    assert!(!text.contains(steers), "{text:?}");
}

#[track_caller]
fn plain(ran: Ran) -> Ran {
    assert_plain(&(ran.text() + &ran.stderr));
    ran
}

fn refusing() -> Server {
    // JSON lets a server send all but the first 32 characters as they are.
    let problem = json!({ "code": HOSTILE, "title": HOSTILE }).to_string();
    Server::script([Reply::status(422).header("zr-final-url", "\u{9b}2J").body(problem)])
}

#[test]
fn a_servers_words_are_plain_and_json_still_holds_them() {
    let ran = plain(fetch(&refusing(), &["--json"])).exits(1);
    let body: serde_json::Value = ran.json()["body"].as_str().unwrap().parse().unwrap();
    assert_eq!(body["title"], HOSTILE);
}

#[test]
fn a_mistake_is_repeated_plainly() {
    let (api, missing) = (refusing(), format!("/nowhere/{HOSTILE}"));
    for flag in ["--output", "--policy", "--set", "--provider", "--method", "--timeout"] {
        plain(fetch(&api, &[flag, &missing])).exits(2);
    }
    plain(against(&api, &["run", &missing, "--dry-run"]).run()).exits(2);
    plain(retrywise(&["status", &missing]).run()).exits(2);
}

#[test]
fn a_job_is_shown_plainly_and_its_next_command_can_be_pasted() {
    let (job, api) = (Job::of(0), refusing());
    let (input, out) = (format!("{HOSTILE}é.jsonl"), format!("{HOSTILE} job"));
    // Linux also allows a name that is not text at all.
    let input =
        [if cfg!(target_os = "linux") { &b"\xFF"[..] } else { b"" }, input.as_bytes()].concat();
    let rows =
        [json!({ "url": "https://a.test/<script>", "id": HOSTILE }), json!({ "url": HOSTILE })];
    fs::write(job.path(OsStr::from_bytes(&input)), format!("{}\n{}\n", rows[0], rows[1])).unwrap();
    let mut run = against(&api, &["run", "--out", &out, "--css-extractor", HOSTILE]);
    plain(run.arg(OsStr::from_bytes(&input)).current_dir(job.path("")).run()).exits(1);

    let look = |args: &[&str]| plain(retrywise(args).arg(&out).current_dir(job.path("")).run());
    look(&["status"]).exits(0);
    look(&["report"]).exits(0);
    let page = fs::read_to_string(job.path(&out).join("report.html")).unwrap();
    assert_plain(&page);
    assert!(!page.contains("<script"));

    let next = look(&["status", "--json"]).json()["next"][0].as_str().unwrap().to_owned();
    let programs = Path::new(env!("CARGO_BIN_EXE_retrywise")).parent().unwrap();
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", &next]).env("PATH", format!("{}:/usr/bin:/bin", programs.display()));
    let pasted = shell.env("ZENROWS_API_KEY", KEY).current_dir(job.path("")).output().unwrap();
    assert_eq!(pasted.status.code(), Some(1), "{pasted:?}");
    let sent: Vec<_> =
        api.seen().iter().map(|it| it.param("css_extractor") == Some(HOSTILE)).collect();
    assert_eq!((sent, job.path("ran").exists()), (vec![true; 2], false));
}
