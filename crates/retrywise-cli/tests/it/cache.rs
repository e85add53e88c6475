//! `--cache`, `--max-age`, `--offline` and `retrywise cache`.

use std::fs;
use std::time::Duration;

use retrywise_testkit::{Reply, Server};
use serde_json::json;
use tempfile::tempdir;

use crate::harness::{KEY, Run, URL, against, fetch, retrywise};
use crate::job::{Job, files_under, page};

#[test]
fn pages_that_waited_for_another_to_find_the_route_are_cached_too() {
    let api = Server::start(|seen| match seen.param("premium_proxy") {
        Some(_) => page(seen).delay(Duration::from_millis(100)),
        None => Reply::ok("<html><h1>Slow down</h1></html>"),
    });
    let dir = tempdir().unwrap();
    let flags = ["--escalate", "--reject-text=Slow down", "--cache", dir.path().to_str().unwrap()];
    Job::of(20).run(&api, &flags).exits(0);
    let (sent, again) = (api.seen().len(), Job::of(20));
    again.run(&api, &flags).exits(0);
    assert_eq!((again.count("done"), api.seen().len()), (20, sent));
}

#[test]
fn a_fetch_is_bought_once_until_it_is_too_old() {
    let (api, dir) = (Server::script([Reply::ok("old"), Reply::ok("new")]), tempdir().unwrap());
    let cache = dir.path().to_str().unwrap();
    fetch(&api, &["--cache", cache]).exits(0).prints("old");
    fetch(&api, &["--cache", cache, "--max-age", "1h"]).prints("old").says("from the cache");
    fetch(&api, &["--cache", cache, "--max-age", "0s"]).prints("new");

    let offline = |url| {
        let mut command = against(&api, &["fetch", url, "--cache", cache, "--offline", "--json"]);
        command.env_remove("ZENROWS_API_KEY").run()
    };
    let hit = offline(URL).exits(0).json();
    assert_eq!(json!([hit["body"], hit["cached"], hit["credits"]]), json!(["new", true, 0]));
    assert_eq!(offline("https://shop.test/other").exits(1).json()["reason"], "offline");
    assert_eq!(api.seen().len(), 2);
}

#[test]
fn each_proxy_has_its_own_pages_however_it_is_given() {
    let proxies = ["us", "de"].map(|country| (country, Server::script([Reply::ok(country)])));
    let (dir, site) = (tempdir().unwrap(), Server::script([Reply::ok("no proxy")]));
    let account = "accounts.own = { provider = 'direct', proxy_variable = 'OWN_PROXY' }";
    fs::write(dir.path().join("own.toml"), account).unwrap();
    let command = || {
        let mut command = retrywise(&["fetch", &site.url(), "--provider=direct", "--cache=cache"]);
        command.current_dir(dir.path());
        command
    };
    command().run().prints("no proxy");
    let offline = ["--policy", "own.toml", "--offline"];
    for (country, proxy) in &proxies {
        command().args(["--proxy", &proxy.url()]).run().prints(country);
        command().args(offline).env("OWN_PROXY", proxy.url()).run().prints(country);
        assert_eq!(proxy.seen().len(), 1);
    }
    command().args(offline).run().exits(1).says("offline");
}

#[test]
fn stats_says_what_was_saved_and_prune_drops_pages() {
    let (api, dir) = (Server::script([Reply::ok("page")]), tempdir().unwrap());
    let cache = dir.path().to_str().unwrap();
    let command = |args: &[&str]| retrywise(&["cache"]).args(args).run();
    command(&["stats", cache]).exits(2).says("does not exist");
    for _ in 0..3 {
        fetch(&api, &["--cache", cache, "--js-render", "--price-per-1000", "2"]).exits(0);
    }
    let words = command(&["stats", "--cache", cache]).exits(0).text();
    assert!(words.contains("2 hits saved 10 credits") && words.contains("worth 0.02"), "{words}");

    command(&["prune", cache]).exits(2).says("--max-age or --max-size");
    for (age, dropped, left) in [("1h", 0, 1), ("0s", 1, 0)] {
        let pruned = command(&["prune", cache, "--max-age", age, "--json"]).exits(0).json();
        assert_eq!(json!([pruned["dropped"], pruned["pages"]]), json!([dropped, left]));
    }
}

#[test]
fn no_secret_reaches_the_folder() {
    let reply = Reply::ok("a page").header("set-cookie", "id=CANARY").header("x-echo", KEY);
    let (api, dir) = (Server::script([reply]), tempdir().unwrap());
    let cache = dir.path().to_str().unwrap();
    fetch(&api, &["--cache", cache]).exits(0);
    fetch(&api, &["--cache", cache, "-H", "Cookie: id=CANARY"]).exits(0).hides("from the cache");
    let stored: Vec<_> =
        files_under(dir.path()).iter().flat_map(|it| fs::read(it).unwrap()).collect();
    let stored = String::from_utf8_lossy(&stored);
    assert!(stored.contains("a page") && !stored.contains("CANARY") && !stored.contains(KEY));
}

#[cfg(unix)]
#[test]
fn a_full_disk_costs_no_page_and_leaves_the_cache_usable() {
    let big = "x".repeat(400_000);
    let (api, dir) = (Server::script([Reply::ok("small"), Reply::ok(&big)]), tempdir().unwrap());
    let cache = dir.path().to_str().unwrap();
    fetch(&api, &["--cache", cache]).exits(0);
    let mut limited = std::process::Command::new("sh");
    limited.args(["-c", "ulimit -f 200 && exec \"$@\"", "sh", env!("CARGO_BIN_EXE_retrywise")]);
    limited.args([
        "fetch",
        URL,
        "--base-url",
        &api.base_url(),
        "--cache",
        cache,
        "--max-age",
        "0s",
    ]);
    let output = limited.env("ZENROWS_API_KEY", KEY).output().unwrap();
    assert!(output.status.success() && output.stdout == big.as_bytes());
    assert!(String::from_utf8_lossy(&output.stderr).contains("warning: the cache"));
    fetch(&api, &["--cache", cache, "--offline"]).exits(0).prints("small");
}
