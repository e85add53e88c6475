//! Flags, policy files and mistakes in them.

use std::fs;

use retrywise_testkit::{Reply, Server};

use crate::harness::{KEY, Run, URL, against, fetch, retrywise};

#[test]
fn with_no_key_the_ways_forward_are_named() {
    let api = Server::script([Reply::ok("")]);
    let ran = against(&api, &["fetch", URL]).env_remove("ZENROWS_API_KEY").run().exits(2);
    ran.says("ZENROWS_API_KEY").says("retrywise demo").says("--provider direct");
}

#[test]
fn a_mistake_exits_2_with_nothing_sent_and_no_secret_shown() {
    let api = Server::script([Reply::ok("")]);
    let mistakes: [(&[&str], &str); 12] = [
        (&["--proxy", "http://me:hunter2@127.0.0.1:1"], "--provider direct"),
        (&["--prxy=http://me:hunter2@127.0.0.1:1"], "--proxy"),
        (&["-H", "Cookie:", "sid=hunter2"], "quotes"),
        (&["-H", "sid=hunter2"], "Name: value"),
        (&["-H", "Cookie: hunter2\nx"], "line break"),
        (&["--provider", KEY], "zenrows"),
        (&["--param", "hunter2"], "--param"),
        (&["--retries", "-1"], "0 or more"),
        (&["--max-wait", "soon"], "500ms"),
        (&["--set", "retrys=1"], "\"retries\""),
        (&["--auto", "--js-render"], "cannot go with"),
        (&["-d", "@no-such-file"], "no-such-file"),
    ];
    for (flags, words) in mistakes {
        fetch(&api, flags).exits(2).prints("").says(words).hides("hunter2").hides(KEY);
    }
    assert!(api.seen().is_empty());
}

fn tries_under(file: &[u8], flags: &[&str]) -> usize {
    let (dir, api) = (tempfile::tempdir().unwrap(), Server::script([Reply::status(503)]));
    let path = dir.path().join("policy.toml");
    fs::write(&path, file).unwrap();
    against(&api, &["fetch", URL, "--policy", path.to_str().unwrap()]).args(flags).run().exits(1);
    api.seen().len()
}

#[test]
fn a_policy_file_reads_the_same_however_it_was_saved() {
    let plain = "retries = 1 # é\r\nmax_wait = \"1ms\"\r\n";
    let marked = format!("\u{feff}{plain}");
    let utf16 = |bytes: fn(u16) -> [u8; 2]| marked.encode_utf16().flat_map(bytes).collect();
    for file in [
        plain.into(),
        marked.clone().into_bytes(),
        utf16(u16::to_le_bytes),
        utf16(u16::to_be_bytes),
    ] {
        assert_eq!(tries_under(&file, &[]), 2);
    }
}

#[test]
fn flags_lie_over_the_file() {
    let file = b"max_wait = '1ms'\n[hosts.'shop.test']\nretries = 1";
    assert_eq!(tries_under(file, &["--set", "retries=3"]), 4);
    assert_eq!(tries_under(file, &["--set", "hosts.\"shop.test\".retries=4"]), 5);
    assert_eq!(tries_under(file, &["--retries", "0", "--set", "retries=3"]), 1);
}

#[test]
fn a_bad_policy_file_is_named_with_its_line() {
    let (dir, api) = (tempfile::tempdir().unwrap(), Server::script([Reply::ok("")]));
    let path = dir.path().join("policy.toml");
    fs::write(&path, "retries = 1\r\nmax_wait = 'soon'\r\n").unwrap();
    fetch(&api, &["--policy", path.to_str().unwrap()]).exits(2).says("policy.toml: line 2");
}

#[test]
fn completions_know_the_flags() {
    for shell in ["bash", "zsh", "fish", "powershell", "elvish"] {
        assert!(retrywise(&["completions", shell]).run().exits(0).text().contains("js-render"));
    }
}

#[test]
fn a_file_given_for_a_url_and_the_reverse_send_nothing() {
    let (api, folder) = (Server::script([Reply::ok("")]), tempfile::tempdir().unwrap());
    fs::write(folder.path().join("urls.txt"), URL).unwrap();
    let run = |args: &[&str]| against(&api, args).current_dir(folder.path()).run().exits(2);
    run(&["fetch", "urls.txt"]).says("retrywise run urls.txt");
    run(&["run", URL, "--out", "job"]).says("retrywise fetch");
    run(&["run", "urls.txt", "--out", "urls.txt"]).says("give it a folder");
    run(&["run", "urls.txt", "--out", "job", "-c", "0"]).says("1 or more");
    assert!(api.seen().is_empty());
}

#[test]
fn a_wrong_base_url_is_not_taken_for_a_missing_page() {
    let api = Server::script([Reply::status(404).body(r#"{"status":404}"#)]);
    fetch(&api, &[]).exits(1).says("not charged").says("Check the base URL");
}
