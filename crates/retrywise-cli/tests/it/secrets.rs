//! A secret is planted everywhere that a user can put one, and the API repeats them all. Each holds
//! `hush`, which must then be in no output, and in no file that anyone but its owner can read.

#![cfg(unix)]

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::os::unix::fs::PermissionsExt;
use std::process::{Command, Stdio};

use retrywise_testkit::{Reply, Seen, Server};
use serde_json::{Value, json};

use crate::harness::{Run, retrywise};
use crate::job::{Job, files_under};

const MARK: &str = "hush";
const KEY: &str = "hush-key-0123456789";
const TOKEN: &str = "hush-token-0123456789";
const COOKIE: &str = "hush-cookie";
const SCRIPT: &str = r##"[{"fill": ["#pin", "hush-typed"]}]"##;

const FLAGS: &[&str] = &[
    "--header=Cookie: a=1; id=hush-cookie",
    "--header=Authorization: Bearer hush-bearer",
    "--data=password=hush-body",
    "--set=base=1ms",
    "--set=floor=1ms",
];
const PARAMS: &[&str] = &["--js-render", "--param", "key=hush-param", "--param=cookies=a=hush-jar"];

/// The last part of a page's path says how its call goes.
const ENDINGS: [&str; 6] = ["page", "gone", "busy", "cookie", "login", "reset"];

fn url(origin: &str, ending: &str) -> String {
    format!("{}/{ending}?token=hush-query", origin.replace("://", "://me:hush-login@"))
}

/// Repeats the key in a code, in headers and in a body, and all else that it got in a body.
fn echo(seen: &Seen) -> Reply {
    let key = seen.param("apikey").unwrap_or("none");
    let target = seen.param("url").unwrap_or(&seen.uri);
    let headers = ["cookie", "authorization"].map(|name| seen.header(name));
    let headers = headers.map(|value| value.filter(|it| !it.starts_with("Basic")));
    let problem = |status, code| {
        let detail = format!("{:?} {headers:?}", seen.query);
        Reply::status(status).body(json!({ "code": code, "detail": detail }).to_string())
    };
    let reply = match target.split('?').next().unwrap().rsplit('/').next().unwrap() {
        "page" => Reply::ok("%PDF- a page"),
        "echo" => Reply::ok(format!("%PDF- {key}")),
        "busy" => problem(503, key),
        "cookie" if seen.header("cookie").is_some() => problem(422, COOKIE),
        "login" => problem(422, "hush-query"),
        "reset" => Reply::reset(),
        _ => problem(404, key),
    };
    reply.header("x-request-id", key).header("zr-final-url", url("https://b.test", key))
}

fn with_key(args: &[&str]) -> Command {
    let mut command = retrywise(args);
    command.env("ZENROWS_API_KEY", KEY).env("RETRYWISE_TOKEN", TOKEN);
    command
}

/// The flags for a call through the API, and for one straight to the site, each with its origin.
fn ways(api: &Server) -> [(Vec<String>, String); 2] {
    let own = |flags: &[&str]| FLAGS.iter().chain(flags).map(|&it| it.to_owned()).collect();
    let base_url = format!("--base-url={}/t/{TOKEN}/v1/", api.url());
    let script = format!("--param=js_instructions={SCRIPT}");
    [
        (own(&[PARAMS, &[&base_url, &script]].concat()), "https://shop.test".to_owned()),
        (own(&["--provider=direct"]), api.url()),
    ]
}

#[test]
fn the_command_shows_none() {
    let api = Server::start(echo);
    for (flags, origin) in ways(&api) {
        for ending in ENDINGS {
            let ran = with_key(&["fetch", &url(&origin, ending), "--json"]).args(&flags).run();
            assert!(!ran.hides(MARK).json()["tries"].as_array().unwrap().is_empty());
        }
    }
    let proxy = format!("--proxy=http://me:hush-proxy@{}", api.addr());
    with_key(&["fetch", &url(&api.url(), "gone"), "--provider=direct", &proxy])
        .run()
        .exits(1)
        .hides(MARK);
    for mistake in ["--proxy=ftp://me:hush@a", "--base-url=ftp://me:hush@a", "hush-stray"] {
        with_key(&["fetch", &api.url(), "--provider=direct", mistake]).run().exits(2).hides(MARK);
    }
    let policy = ["policy", "show", "--js-render", "--param=key=hush-param"];
    with_key(&policy).args(FLAGS).run().exits(0).hides(MARK);
}

#[test]
fn a_job_shows_none_and_keeps_what_it_must_from_other_users() {
    let api = Server::start(echo);
    for (flags, origin) in ways(&api) {
        let job = Job::of(0);
        let mut rows = ENDINGS.map(|ending| json!({ "url": url(&origin, ending) })).to_vec();
        rows.push(json!({ "url": url(&origin, "own"), "headers": { "x-api-key": "hush-row" } }));
        rows.push(json!({ "url": url("ftp://shop.test", "invalid") }));
        let rows: String = rows.iter().map(|row| format!("{row}\n")).collect();
        fs::write(job.path("in.jsonl"), rows).unwrap();
        let command = |args: &[&str]| {
            let mut command = with_key(args);
            command.current_dir(job.path(""));
            command
        };
        let run = || {
            let mut run = command(&["run", "in.jsonl", "--out=job", "--passes=1", "--json"]);
            run.args(&flags);
            run
        };

        assert_eq!(run().run().exits(1).hides(MARK).json()["done"], 1);
        run().arg("--header=Cookie: hush-other").run().exits(2).hides(MARK);
        for args in [&["status", "job"][..], &["status", "job", "--json"], &["report", "job"]] {
            command(args).run().exits(0).hides(MARK);
        }
        let mut holders = Vec::new();
        for file in files_under(&job.path("job")) {
            let name = file.strip_prefix(job.path("job")).unwrap().display().to_string();
            assert!(!name.contains(MARK), "{name}");
            let text = String::from_utf8_lossy(&fs::read(&file).unwrap()).into_owned();
            for unstored in [KEY, TOKEN, COOKIE, "hush-bearer", "hush-param", "hush-jar"] {
                assert!(!text.contains(unstored), "{unstored} in {name}");
            }
            if text.contains(MARK) {
                holders.push((name, fs::metadata(file).unwrap().permissions().mode() & 0o777));
            }
        }
        holders.sort();
        assert_eq!(holders, [("failed.jsonl".into(), 0o600), ("job.sqlite".into(), 0o600)]);
    }
}

#[test]
fn a_job_of_the_first_release_loses_what_it_showed() {
    let (job, api) = (Job::of(1), Server::script([Reply::problem(404, "RESP002")]));
    let flags = ["--param", "key=hush'param"];
    job.run(&api, &flags).exits(1);
    let in_the_clear = "UPDATE job SET command = replace(command, '***', 'hush''\\''''param'),
                        options = json_set(options, '$.params.key', 'hush''param')";
    job.store().execute(in_the_clear, []).unwrap();
    let files = ["job/job.sqlite", "job/failed.jsonl"].map(|name| job.path(name));
    files.iter().for_each(|it| fs::set_permissions(it, PermissionsExt::from_mode(0o644)).unwrap());

    assert!(job.status(&[]).hides(MARK).text().contains("'key=***'"));
    job.run(&api, &flags).exits(1);
    assert_eq!(api.seen().len(), 1);
    assert_eq!(files.map(|it| fs::metadata(it).unwrap().permissions().mode() & 0o777), [0o600; 2]);
}

#[test]
fn the_gateway_logs_and_counts_none_and_hands_back_no_key() {
    let api = Server::start(echo);
    let flags = ["serve", "--listen=127.0.0.1:0", "--log=debug", "--base-url", &api.base_url()];
    let mut gateway = with_key(&flags).args(["--set=base=1ms", "--set=floor=1ms"]).start();
    let stdout = BufReader::new(gateway.child().stdout.as_mut().unwrap());
    let base_url = stdout.lines().next().unwrap().unwrap();
    let get = |path: String| {
        let mut socket = TcpStream::connect(base_url.split('/').nth(2).unwrap()).unwrap();
        let head = format!("host: localhost\r\ncookie: id={COOKIE}\r\n\r\n");
        write!(socket, "GET /t/{TOKEN}{path} HTTP/1.0\r\n{head}").unwrap();
        let mut answer = String::new();
        socket.read_to_string(&mut answer).unwrap();
        answer
    };

    let pages = ENDINGS.map(|it| format!("/v1/?url={}&apikey={KEY}", url("https://shop.test", it)));
    for path in pages.into_iter().chain([format!("/v1/usage?apikey={KEY}")]) {
        let answer = get(path);
        assert!(answer.contains("retrywise-tries") && !answer.contains(KEY), "{answer}");
    }
    let answer = get(format!("/v1/?url=https://shop.test/echo&apikey={KEY}"));
    assert!(answer.contains("200 OK") && answer.ends_with(&"*".repeat(KEY.len())), "{answer}");
    let metrics = get("/metrics".into());
    assert!(metrics.contains("retrywise_keys 1") && !metrics.contains(MARK), "{metrics}");
    gateway.signal(rustix::process::Signal::TERM);
    gateway.finish().exits(0).says("shop.test").hides(MARK);
}

#[test]
fn an_agent_is_shown_none() {
    let api = Server::start(echo);
    let flags = ["mcp", "--base-url", &api.base_url(), "--set=base=1ms", "--set=floor=1ms"];
    let mut server = with_key(&flags).stdin(Stdio::piped()).start();
    let mut stdin = server.child().stdin.take().unwrap();
    let mut lines = BufReader::new(server.child().stdout.take().unwrap()).lines();
    let mut ask = |method: &str, params: Value| {
        let request = json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params });
        writeln!(stdin, "{request}").unwrap();
        lines.next().unwrap().unwrap()
    };

    let client = json!({ "name": "test", "version": "1" });
    let hello =
        json!({ "protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client });
    ask("initialize", hello);
    for ending in ENDINGS {
        let arguments = json!({ "url": url("https://a.test", ending), "js_instructions": SCRIPT });
        let result = ask("tools/call", json!({ "name": "scrape", "arguments": arguments }));
        assert!(result.contains("Cost:") && !result.contains(MARK), "{result}");
    }
    assert!(api.seen().len() >= ENDINGS.len());
    drop(stdin);
    server.finish().exits(0).hides(MARK);
}

#[test]
fn a_page_that_repeats_the_key_is_told_of_and_kept_from_other_users() {
    // The second is spooled, and its key lies across two of the chunks that are searched.
    for padding in [0, (2 << 20) - 5] {
        let page = format!("{}{KEY}", "x".repeat(padding));
        let api = Server::script([Reply::ok(page.as_str())]);
        let (job, base_url) = (Job::of(1), format!("--base-url={}", api.base_url()));
        for args in [["run", "urls.txt", "--out=job"], ["fetch", "shop.test", "--output=page"]] {
            let mut command = with_key(&args);
            command.args([&base_url, "--quiet"]).current_dir(job.path(""));
            command.run().exits(0).says("repeats your API key").hides(MARK);
        }
        for file in [&files_under(&job.path("job/pages"))[0], &job.path("page")] {
            assert!(fs::read_to_string(file).unwrap() == page);
            assert_eq!(fs::metadata(file).unwrap().permissions().mode() & 0o777, 0o600);
        }
    }
}

#[test]
fn a_stray_word_is_shown_unless_it_may_be_a_secret() {
    retrywise(&["status", "jobA", "jobB"]).run().exits(2).says("argument 'jobB'");
    retrywise(&["fetch", "a.test", "https://b.test/?key=hush"])
        .run()
        .exits(2)
        .says("'https://b.test/?key=***'");
    retrywise(&["fetch", "a.test", "Cargo.toml"]).run().exits(2).says("'Cargo.toml'");
    for stray in ["id=hush", "http://me:a/hush@b.test"] {
        let mut command = retrywise(&["fetch", "a.test", "-H", "Cookie:", stray]);
        command.run().exits(2).hides(MARK).says("word 5 ");
    }
}
