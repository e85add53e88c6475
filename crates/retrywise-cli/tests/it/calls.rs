//! What `fetch` and `extract` send, and what they say about it.

use std::process::Stdio;

use retrywise_testkit::{Reply, Server, TestProxy};
use serde_json::json;

use crate::harness::{KEY, Run, URL, against, fetch, retrywise, wait_until};

#[test]
fn a_retry_and_the_cost_are_said_unless_quiet() {
    let api = || Server::script([Reply::status(503), Reply::ok(b"\xff\x00page")]);
    let ran = fetch(&api(), &["--max-wait", "10ms"]).exits(0).prints(b"\xff\x00page");
    ran.says("503").says("retrying in 10ms").says("2 tries, 1 credit");
    assert_eq!(fetch(&api(), &["--max-wait", "10ms", "-q"]).exits(0).stderr, "");
}

#[test]
fn a_failure_gives_its_cause_its_charge_and_the_next_step() {
    let api = Server::script([Reply::problem(422, "RESP001").header("x-request-id", "r-1")]);
    let ran = fetch(&api, &["-q"]).exits(1).prints("").says("422 RESP001").says("not charged");
    ran.says("js_render=true").says("was told to answer").says("r-1");
}

#[test]
fn the_providers_words_are_short_plain_and_free_of_secrets() {
    let detail = format!("\x1b[2J{KEY} sid=hunter2\n{}", "long ".repeat(10_000));
    let api = Server::script([Reply::status(400).body(json!({ "detail": detail }).to_string())]);
    let ran = fetch(&api, &["-H", "Cookie: sid=hunter2"]).exits(1).says("long long");
    assert!(ran.hides("\x1b").hides(KEY).hides("hunter2").stderr.len() < 1000);
}

#[test]
fn data_implies_a_posted_form_and_is_resent_whole() {
    let api = Server::script([Reply::status(503), Reply::ok("")]);
    let mut command = against(&api, &["fetch", URL, "-d", "a=1", "-d", "@-", "--max-wait", "1ms"]);
    command.stdin(Stdio::piped()).start().feed(b"b=\xff\n").finish().exits(0);
    assert_eq!(api.seen().len(), 2);
    for seen in api.seen() {
        assert_eq!((seen.method.as_str(), &seen.body[..]), ("POST", &b"a=1&b=\xff\n"[..]));
        assert_eq!(seen.header("content-type"), Some("application/x-www-form-urlencoded"));
    }
}

#[test]
fn a_given_method_and_content_type_win() {
    let api = Server::script([Reply::ok("")]);
    fetch(&api, &["-X", "put", "-d", "{}", "-H", "content-type: application/json"]).exits(0);
    let seen = &api.seen()[0];
    assert_eq!(seen.method, "PUT");
    assert_eq!(
        seen.headers.get_all("content-type").iter().collect::<Vec<_>>(),
        ["application/json"]
    );
}

#[test]
fn flags_become_parameters_and_a_bare_host_gets_https() {
    let api = Server::script([Reply::ok("page")]);
    let args = ["fetch", "shop.test:8/?to=http://b", "--auto", "--wait", "50", "--param", "x=a=b"];
    against(&api, &args).run().exits(0);
    let seen = &api.seen()[0];
    assert_eq!(
        ["url", "mode", "wait", "x"].map(|name| seen.param(name).unwrap()),
        ["https://shop.test:8/?to=http://b", "auto", "50", "a=b"]
    );
}

#[test]
fn a_fallback_is_said_and_can_be_turned_off() {
    let api = || Server::script([Reply::problem(403, "REQS007"), Reply::ok("{}")]);
    against(&api(), &["extract", URL]).run().exits(0).prints("{}").says("fell back to Autoparse");
    against(&api(), &["extract", URL, "--no-fallback"]).run().exits(1).prints("");
}

#[test]
fn a_short_timeout_is_warned_of() {
    let api = Server::script([Reply::ok("page")]);
    fetch(&api, &["--timeout", "100s"]).exits(0).says("abandons paid pages");
    fetch(&api, &[]).exits(0).hides("warning");
}

#[test]
fn direct_needs_no_key_and_goes_through_the_proxy() {
    let (site, proxy) = (Server::script([Reply::ok("page")]), TestProxy::http(Some("me:hunter2")));
    let proxy_url = format!("http://me:hunter2@{}", proxy.addr());
    let mut command =
        retrywise(&["fetch", &site.url(), "--provider", "direct", "--proxy", &proxy_url]);
    let ran = command.env_remove("ZENROWS_API_KEY").run();
    ran.exits(0).prints("page").says("on the wire").hides("hunter2");
    assert_eq!(proxy.asked(), [site.addr().to_string()]);
}

#[cfg(unix)]
#[test]
fn ctrl_c_exits_130() {
    let api = Server::script([Reply::hang()]);
    let mut running = against(&api, &["fetch", URL]).start();
    wait_until(|| !api.seen().is_empty());
    running.signal(rustix::process::Signal::INT);
    running.finish().exits(130).prints("").says("may still be charged");
}
