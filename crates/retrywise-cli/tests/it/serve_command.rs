//! `retrywise serve`: its flags, its log and its signals.

use retrywise_testkit::{Reply, Server};

use crate::harness::{Run, against};

#[cfg(unix)]
#[test]
fn it_lends_no_key_logs_no_secret_and_drains_on_sigterm() {
    use std::io::{BufRead, BufReader, Read, Write};
    use std::net::TcpStream;
    use std::time::Duration;

    use crate::harness::{KEY, retrywise, wait_until};

    const TOKEN: &str = "token-0123456789abcdef";
    let slow = Reply::ok("page").delay(Duration::from_secs(1));
    let api = Server::script([Reply::status(503), slow]);
    let flags = ["serve", "--listen", "127.0.0.1:0", "--log", "debug", "--log-json"];
    let mut gateway = against(&api, &flags).env("RETRYWISE_TOKEN", TOKEN).start();
    let stdout = BufReader::new(gateway.child().stdout.as_mut().unwrap());
    let base_url =
        stdout.lines().next().unwrap().unwrap().replace("/v1/", &format!("/t/{TOKEN}/v1/"));

    let (address, path) = base_url["http://".len()..].split_once('/').unwrap();
    let (mut keyless, mut answer) = (TcpStream::connect(address).unwrap(), String::new());
    write!(keyless, "GET /{path}?url=https://a.test/ HTTP/1.0\r\nhost: localhost\r\n\r\n").unwrap();
    keyless.read_to_string(&mut answer).unwrap();
    assert!(answer.contains("retrywise_no_key") && api.seen().is_empty());

    let fetch = ["fetch", "a.test/?q=private", "-H", "cookie: crumb", "--base-url", &base_url];
    let caller = retrywise(&fetch).start();
    wait_until(|| api.seen().len() == 2);
    gateway.signal(rustix::process::Signal::TERM);
    caller.finish().exits(0).prints("page");

    let ran = gateway.finish().exits(0).hides(KEY).hides(TOKEN).hides("private").hides("crumb");
    let lines = ran.stderr.lines().map(|line| serde_json::from_str(line).unwrap());
    let lines: Vec<serde_json::Value> = lines.collect();
    assert!(lines.iter().any(|line| line["host"] == "a.test" && line["tries"] == 2));
    assert_eq!(lines.last().unwrap()["message"], "drained");
}

#[cfg(unix)]
#[test]
fn sigterm_ends_a_wait_for_a_park() {
    use std::io::{BufRead, BufReader};
    use std::time::Duration;

    use crate::harness::{retrywise, wait_until};

    let api = Server::script([Reply::ok("page"), Reply::status(504)]);
    let park = ["--set=breaker.window=2", "--set=breaker.min_park=9m", "--set=breaker.wait=9m"];
    let mut gateway = against(&api, &["serve", "--listen", "127.0.0.1:0"]).args(park).start();
    let stdout = BufReader::new(gateway.child().stdout.as_mut().unwrap());
    let base_url = stdout.lines().next().unwrap().unwrap();
    let fetch = || retrywise(&["fetch", "a.test", "--retries=0", "--base-url", &base_url]).start();
    fetch().finish().exits(0);
    let mut caller = fetch();
    wait_until(|| api.seen().len() >= 3);
    std::thread::sleep(Duration::from_secs(1));
    assert!(caller.child().try_wait().unwrap().is_none());
    gateway.signal(rustix::process::Signal::TERM);
    caller.finish().exits(1);
    gateway.finish().exits(0).says("reason=\"draining\"");
}

#[test]
fn unsafe_flags_are_bad_usage() {
    let api = Server::script([Reply::ok("")]);
    let serve = |flags: &[&str]| {
        against(&api, &["serve"]).args(flags).env_remove("RETRYWISE_TOKEN").run().exits(2)
    };
    serve(&["--listen", "0.0.0.0:0"]).says("needs a token");
    serve(&["--provider", "direct"]).says("open proxy");
    serve(&["--listen", &api.addr().to_string()]).says("choose another address");
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "too-short\n").unwrap();
    serve(&["--token-file", file.path().to_str().unwrap()]).says("16 or more").hides("too-short");
}
