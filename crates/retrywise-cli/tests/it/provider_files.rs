//! Provider files, and the APIs that wrap their pages, through the command.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};
use retrywise::Provider;
use retrywise_lab::{Model, Scenario};
use retrywise_testkit::{Reply, Server};
use serde_json::{Value, json};

use crate::harness::{KEY, Run, Running, URL, fetch, retrywise};
use crate::job::{Job, files_under};

const OXYLABS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/oxylabs.toml");
const WRAPPING: [&str; 5] = ["zyte", "scrapfly", "firecrawl", "brightdata", OXYLABS];

pub(crate) fn with_keys(args: &[&str]) -> Command {
    let mut command = retrywise(args);
    command.envs(Provider::key_variables().into_iter().map(|variable| (variable, KEY)));
    command.env("OXYLABS_LOGIN", format!("me:{KEY}"));
    command
}

/// A server that prints its address first, and that address.
pub(crate) fn serving(command: &mut Command) -> (Running, String) {
    let mut server = command.args(["--listen", "127.0.0.1:0"]).start();
    let stdout = BufReader::new(server.child().stdout.as_mut().unwrap());
    let base_url = stdout.lines().next().unwrap().unwrap();
    (server, base_url)
}

fn sandbox(provider: &str, scenario: &str) -> (Running, String) {
    let api = if provider == OXYLABS { "oxylabs" } else { provider };
    serving(&mut retrywise(&["sandbox", scenario, "--api", api, "--latency", "1ms"]))
}

/// The head and the body of a GET for this path at a URL's host.
fn get(url: &str, path: &str) -> (String, Vec<u8>) {
    let host = url.split('/').nth(2).unwrap();
    let (mut socket, mut answer) = (TcpStream::connect(host).unwrap(), Vec::new());
    write!(socket, "GET {path} HTTP/1.1\r\nhost: {host}\r\nconnection: close\r\n\r\n").unwrap();
    socket.read_to_end(&mut answer).unwrap();
    let body = answer.split_off(4 + answer.windows(4).position(|it| it == b"\r\n\r\n").unwrap());
    (String::from_utf8(answer).unwrap(), body)
}

pub(crate) fn bill(sandbox: &str) -> Value {
    serde_json::from_slice(&get(sandbox, "/bill").1).unwrap()
}

fn zyte(status: u16, page: &[u8]) -> Reply {
    let envelope =
        json!({ "statusCode": status, "httpResponseBody": BASE64_STANDARD.encode(page) });
    Reply::ok(envelope.to_string())
}

pub(crate) fn rows(job: &Job) -> Vec<Value> {
    let text = fs::read_to_string(job.path("job/results.jsonl")).unwrap();
    text.lines().map(|row| row.parse().unwrap()).collect()
}

pub(crate) fn run(job: &Job, flags: &[&str]) -> Command {
    let mut command = with_keys(&["run", "urls.txt", "--out", "job"]);
    command.args(flags).current_dir(job.path(""));
    command
}

#[test]
fn a_shown_file_loads_and_says_where_its_key_goes() {
    let list = retrywise(&["provider", "list"]).run().exits(0).text();
    let names = list.lines().map(|line| line.split(' ').next().unwrap());
    assert!(names.eq(Provider::ALL.iter().map(|provider| provider.name())));

    let (job, api) = (Job::of(0), Server::script([Reply::ok("page")]));
    let (path, shown) = (job.path("mine.toml"), retrywise(&["provider", "show", "zenrows"]).run());
    fs::write(&path, shown.text()).unwrap();
    let flags = ["--provider", path.to_str().unwrap(), "--js-render", "--response-type=markdown"];
    fetch(&api, &flags[2..]).exits(0).hides("provider file");
    let notice = format!("sends the key in ZENROWS_API_KEY to {}", api.base_url());
    fetch(&api, &flags).exits(0).prints("page").says(&notice).hides(KEY);
    assert_eq!(api.seen()[0].uri, api.seen()[1].uri);

    fs::write(&path, shown.text().replace("\"200s\"", "200")).unwrap();
    fetch(&api, &flags).exits(2).says("mine.toml: line 4: ");
    fetch(&api, &["--provider", "lost.toml"]).exits(2).says("provider file lost.toml");
    assert_eq!(api.seen().len(), 2);
}

#[test]
fn each_api_gives_the_sandboxs_pages_and_the_cache_keeps_them() {
    let (_zenrows, plain) = sandbox("zenrows", "healthy");
    let pages = ["https://shop.test/a", "https://shop.test/a.png"]
        .map(|url| (url, retrywise(&["fetch", url, "--base-url", &plain]).run().exits(0).stdout));
    for provider in WRAPPING {
        let ((_sandbox, base_url), cache) = (sandbox(provider, "healthy"), Job::of(0));
        for (url, page) in pages.iter().chain(&pages) {
            let flags = ["--provider", provider, "--base-url", &base_url, "--cache"];
            let ran = with_keys(&["fetch", url]).args(flags).arg(cache.path("cache")).run();
            ran.exits(0).prints(page).hides(KEY);
        }
        assert_eq!(bill(&base_url)["tries"], 2, "{provider}");
    }
}

#[test]
fn a_job_outlasts_each_apis_failures_and_buys_no_page_twice() {
    for provider in WRAPPING {
        let ((_sandbox, base_url), job) = (sandbox(provider, "flaky"), Job::of(20));
        let flags = ["--provider", provider, "--base-url", &base_url, "--expect-text", "stand-in"];
        let patient = ["--max-wait", "5ms", "--retries", "9", "--set", "breaker.enabled=false"];
        run(&job, &flags).args(patient).args(["-c", "2"]).run().exits(0);
        let bill = bill(&base_url);
        assert!(bill["credits"] == 20 && bill["tries"].as_u64() > Some(20), "{provider}: {bill}");
    }
}

#[test]
fn a_run_saves_a_big_page_and_keeps_an_envelope_that_it_cannot_read() {
    let big: Vec<u8> = (0..3_000_000_u32).map(|it| (it % 251) as u8).collect();
    let login = BASE64_STANDARD.encode(format!("{KEY}:"));
    let torn = format!("{{\"echo\": \"{login} {KEY}\", \"browserHtml\": \"{}", "x".repeat(2 << 20));
    let api = Server::script([zyte(200, &big), Reply::ok(&torn), zyte(404, b"gone")]);
    let job = Job::of(3);
    let flags = ["--provider", "zyte", "--base-url", &api.base_url(), "-c", "1"];
    run(&job, &flags).run().exits(1).hides(KEY);

    let (rows, read) =
        (rows(&job), |it: &Value| fs::read(job.path("job").join(it.as_str().unwrap())));
    assert!(read(&rows[0]["file"]).unwrap() == big);
    assert_eq!([&rows[1]["code"], &rows[1]["file"]], [&json!("unreadable-envelope"), &Value::Null]);
    assert_eq!([&rows[1]["credits"], &rows[1]["credits_uncertain"]], [0, 1]);
    assert_eq!(read(&rows[1]["kept_file"]).unwrap().len(), torn.len());
    assert_eq!([&rows[2]["status"], &rows[2]["credits"]], [404, 1]);
    for file in files_under(&job.path("job")) {
        let text = String::from_utf8_lossy(&fs::read(&file).unwrap()).into_owned();
        assert!(!text.contains(KEY) && !text.contains(&login), "{file:?}");
        assert!(!file.to_string_lossy().contains(".spool-"));
    }
    run(&job, &flags).run().exits(1);
    assert_eq!(api.seen().len(), 3);
}

#[test]
fn the_gateway_takes_a_query_and_gives_the_targets_answer() {
    let api = Server::script([zyte(404, b"\0\xff")]);
    let (_gateway, url) =
        serving(&mut retrywise(&["serve", "--provider", "zyte", "--base-url", &api.base_url()]));
    let (head, body) = get(&url, &format!("/v1/extract?apikey={KEY}&url={URL}&js_render=true"));
    assert!(head.starts_with("HTTP/1.1 404") && body == b"\0\xff", "{head}");
    let seen = &api.seen()[0];
    let login = format!("Basic {}", BASE64_STANDARD.encode(format!("{KEY}:")));
    assert_eq!(seen.header("authorization"), Some(&*login));
    let sent: Value = serde_json::from_slice(&seen.body).unwrap();
    assert_eq!(sent, json!({ "url": URL, "browserHtml": true, "httpResponseHeaders": true }));
}

#[test]
fn a_job_fails_over_from_zenrows_to_zyte_to_a_users_file_under_one_cap() {
    // The first two each have 50 credits.
    let sandboxes = [("zenrows", "out-of-credit"), ("zyte", "out-of-credit"), (OXYLABS, "healthy")]
        .map(|(provider, scenario)| sandbox(provider, scenario));
    let job = Job::of(130);
    fs::create_dir(job.path("conf")).unwrap();
    fs::copy(OXYLABS, job.path("conf/oxylabs.toml")).unwrap();
    let accounts = [("zenrows", 1), ("zyte", 2), ("oxylabs.toml", 5)].into_iter().zip(&sandboxes);
    let policy = accounts.map(|((provider, price), (_, url))| {
        format!(
            "[accounts.at-{price}]\nprovider = '{provider}'\nbase_url = '{url}'\n\
             price_per_1000 = {price}\n"
        )
    });
    fs::write(job.path("conf/policy.toml"), policy.collect::<String>()).unwrap();
    let capped = |cap| run(&job, &["--policy", "conf/policy.toml", "-c2", "--max-cost", cap]).run();
    let credits = || sandboxes.each_ref().map(|(_, url)| bill(url)["credits"].as_u64().unwrap());

    capped("0.25").exits(3).says("sends the key in OXYLABS_LOGIN to http://127.0.0.1").hides(KEY);
    assert_eq!(credits(), [50, 50, 20]);
    assert_eq!(job.status(&["--json"]).json()["cost"], "0.25");

    capped("1").exits(0);
    assert_eq!(credits(), [50, 50, 30]);
    assert!(rows(&job).iter().all(|row| row["state"] == "done"));
}

#[test]
fn a_product_that_ends_at_the_home_page_is_missing_through_every_api() {
    let fetch = |provider: &str, base_url: &str, url: &str| {
        with_keys(&["fetch", url, "--json", "--provider", provider, "--base-url", base_url]).run()
    };
    let (_sandbox, base_url) = sandbox("zenrows", "shops");
    let (shops, urls) = (Model::new(Scenario::Shops), Scenario::Shops.urls(2000));
    let mut unpriced =
        urls.iter().filter(|url| url.contains("site0") && !shops.best_answer(url).is_the_page());
    let ends_at_home = |url: &&String| {
        fetch("zenrows", &base_url, url).json()["final_url"] == "https://site0.test/"
    };
    let withdrawn = unpriced.find(ends_at_home).unwrap();

    for provider in WRAPPING {
        let (_sandbox, base_url) = sandbox(provider, "shops");
        let report = fetch(provider, &base_url, withdrawn).exits(1).json();
        assert_eq!(report["missing"], true, "{provider}: {report}");
    }
}
