//! Caps that outlive their processes, and `retrywise ledger`.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use retrywise_testkit::{Reply, Server};
use serde_json::{Value, json};

use crate::harness::{KEY, Run, Running, URL, against, fetch, retrywise, state_home, wait_until};
use crate::job::{Job, page};

const MONTHLY: [&str; 2] = ["--max-credits=3", "--set=spend.period=month"];

fn default_ledger() -> PathBuf {
    state_home().join("retrywise/ledger.sqlite")
}

fn counts() -> Value {
    retrywise(&["ledger", "--json"]).run().exits(0).json()
}

struct Gateway(#[expect(dead_code, reason = "to drop it kills it")] Running, String);

impl Gateway {
    fn start(api: &Server, flags: &[&str]) -> Self {
        let mut running =
            against(api, &["serve", "--listen=127.0.0.1:0", "--log=off"]).args(flags).start();
        let stdout = BufReader::new(running.child().stdout.as_mut().unwrap());
        let base_url = stdout.lines().next().unwrap().unwrap();
        Self(running, base_url["http://".len()..].trim_end_matches("/v1/").to_owned())
    }

    fn send(&self, path: &str) -> TcpStream {
        let mut stream = TcpStream::connect(&self.1).unwrap();
        write!(stream, "GET {path} HTTP/1.0\r\nhost: localhost\r\n\r\n").unwrap();
        stream
    }

    fn get(&self, path: &str) -> String {
        let mut answer = String::new();
        self.send(path).read_to_string(&mut answer).unwrap();
        answer
    }

    fn scrape(&self) -> String {
        self.get(&format!("/v1/?apikey={KEY}&url=https://shop.test/"))
    }

    /// How many pages it gives before it refuses one for the cap.
    fn buy_all(&self) -> usize {
        let is_a_page = |answer: &String| {
            assert!(answer.contains(" 200 ") || answer.contains("retrywise_spend_cap"), "{answer}");
            answer.contains(" 200 ")
        };
        std::iter::repeat_with(|| self.scrape()).take_while(is_a_page).count()
    }
}

#[test]
fn sixteen_processes_at_once_keep_one_cap_and_the_first_says_where() {
    let api = Server::start(page);
    let start =
        |_| against(&api, &["fetch", URL, "--max-credits=10", "--set=spend.period=month"]).start();
    let running: Vec<_> = (0..16).map(start).collect();
    let ended: Vec<_> = running.into_iter().map(Running::finish).collect();
    let saying = |words: &str| ended.iter().filter(|ran| ran.stderr.contains(words)).count();
    assert_eq!((api.seen().len(), saying("10 of max_credits = 10 is spent")), (10, 6));
    assert_eq!(saying(&format!("started a ledger at {}", default_ledger().display())), 1);

    for file in fs::read_dir(state_home().join("retrywise")).unwrap().map(Result::unwrap) {
        let text = String::from_utf8_lossy(&fs::read(file.path()).unwrap()).into_owned();
        assert!(!text.contains(KEY) && !text.contains("/a?b=1") && !text.contains("127.0.0.1"));
        #[cfg(unix)]
        assert_eq!(std::os::unix::fs::MetadataExt::mode(&file.metadata().unwrap()) & 0o077, 0);
    }
}

#[test]
fn there_is_no_ledger_unless_a_cap_must_outlive_its_process() {
    let api = Server::start(page);
    fetch(&api, &["--max-credits=3"]).exits(0);
    fetch(&api, &["--set=spend.period=1d"]).exits(0);
    fetch(&api, &[MONTHLY[0], MONTHLY[1], "--ledger=none"]).exits(0);
    Job::of(2).run(&api, &MONTHLY).exits(0);
    assert!(Gateway::start(&api, &[]).scrape().contains(" 200 "));
    assert_eq!(counts(), json!([]));
    assert!(!default_ledger().exists());
}

#[test]
fn a_killed_gateways_tries_count_as_spent_and_its_slots_come_back() {
    let hangs = Arc::new(AtomicBool::new(false));
    let is_hanging = hangs.clone();
    let api =
        Server::start(
            move |seen| if is_hanging.load(Ordering::Relaxed) { Reply::hang() } else { page(seen) },
        );
    let flags = ["--max-credits=6", "--concurrency=2"];
    let first = Gateway::start(&api, &flags);
    assert!(first.scrape().contains(" 200 "));
    hangs.store(true, Ordering::Relaxed);
    let _callers =
        [1, 2].map(|page| first.send(&format!("/v1/?apikey={KEY}&url=https://shop.test/{page}")));
    wait_until(|| api.seen().len() == 3);
    drop(first);
    hangs.store(false, Ordering::Relaxed);

    let second = Gateway::start(&api, &flags);
    assert_eq!((second.buy_all(), api.seen().len()), (3, 6));
    let (metrics, account) = (second.get("/metrics"), counts()[0]["account"].clone());
    for (metric, value) in [("cap", "6.0"), ("cap_left", "0.0")] {
        let line = format!("retrywise_{metric}{{account={account},cap=\"max_credits\"}} {value}");
        assert!(metrics.contains(&line), "no {line} in {metrics}");
    }
    let bill = retrywise(&["spend", "--json"]).run().exits(0).json();
    assert_eq!([&bill[0]["tries"], &bill[0]["credits"], &bill[0]["credits_uncertain"]], [6, 4, 2]);
}

#[test]
fn a_running_gateway_takes_up_a_correction_and_puts_back_a_deleted_count() {
    let api = Server::start(page);
    let gateway = Gateway::start(&api, &["--max-credits=4"]);
    assert_eq!(gateway.buy_all(), 4);
    let account = counts()[0]["account"].as_str().unwrap().to_owned();
    let said = retrywise(&["ledger", "set", "1", "--account", &account]).run().exits(0).text();
    assert!(said.contains("has spent 1 credit in all") && said.contains("had 4 credits"), "{said}");
    assert_eq!(gateway.buy_all(), 3);

    fs::remove_dir_all(state_home().join("retrywise")).unwrap();
    assert_eq!((gateway.buy_all(), &counts()[0]["credits"]), (0, &json!(4)));
    retrywise(&["spend"]).run().exits(0).says("has counted 4 credits with no site or day");
}

#[test]
fn a_count_can_be_stated_before_anything_is_bought() {
    let api = Server::start(page);
    against(&api, &["ledger", "set", "2"])
        .run()
        .exits(2)
        .says("give the policy or the flags of its cap");
    against(&api, &["ledger", "set", "2GB"])
        .args(MONTHLY)
        .run()
        .exits(2)
        .says("counted in credits");
    against(&api, &["ledger", "set", "2"]).args(MONTHLY).run().exits(0).hides(KEY);
    fetch(&api, &MONTHLY).exits(0);
    fetch(&api, &MONTHLY).exits(1).says("3 of max_credits = 3 is spent");

    // A new period's count starts from the bill, which has one page.
    fetch(&api, &["--max-credits=2", "--set=spend.period=36500d"]).exits(0);
    against(&api, &["ledger", "set", "0"])
        .run()
        .exits(2)
        .says("with --period: it has month and 36500d");
    against(&api, &["ledger", "set", "0", "--period=month"]).run().exits(0);
    assert_eq!([&counts()[0]["credits"], &counts()[1]["credits"]], [0, 2]);
}

#[test]
fn a_stated_count_survives_a_new_day_of_renewal_and_a_new_key_is_announced() {
    let api = Server::start(page);
    against(&api, &["ledger", "set", "3"]).args(MONTHLY).run().exits(0);
    fetch(&api, &[MONTHLY[0], MONTHLY[1], "--set=spend.renews_on=31"]).exits(1).hides("from 0");
    let mut with_another_key = against(&api, &["fetch", URL, MONTHLY[0], MONTHLY[1]]);
    with_another_key
        .env("ZENROWS_API_KEY", "another-key")
        .run()
        .exits(0)
        .says("has not seen this key");
}

#[test]
fn a_ledger_that_cannot_be_used_stops_a_capped_process() {
    let api = Server::start(page);
    fetch(&api, &MONTHLY).exits(0);
    let (ledger, whole) = (default_ledger(), fs::read(default_ledger()).unwrap());
    let change = |sql| {
        fs::write(&ledger, &whole).unwrap();
        rusqlite::Connection::open(&ledger).unwrap().execute_batch(sql).unwrap();
        fs::read(&ledger).unwrap()
    };
    for (bytes, words) in [
        (
            b"not a database, and long enough to be taken for one".repeat(9),
            "is damaged. Restore it",
        ),
        (Vec::new(), "is damaged"),
        (whole[..whole.len() / 2].to_vec(), "is damaged"),
        (change("UPDATE accounts SET record = '{'"), "is damaged"),
        (change("PRAGMA user_version = 2"), "has format 2, from a later release"),
        (change("PRAGMA application_id = 0"), "is another program's database"),
    ] {
        fs::write(&ledger, &bytes).unwrap();
        fetch(&api, &MONTHLY).exits(2).says(words).says(&ledger.display().to_string());
        assert!(fs::read(&ledger).unwrap() == bytes, "it was changed");
    }
    against(&api, &["serve", "--listen=127.0.0.1:0", "--max-credits=3"])
        .run()
        .exits(2)
        .says("another program's");

    fs::write(&ledger, &whole).unwrap();
    let holder = rusqlite::Connection::open(&ledger).unwrap();
    holder.execute_batch("BEGIN IMMEDIATE").unwrap();
    fetch(&api, &MONTHLY).exits(2).says("is locked by another process");
    let under_a_file = format!("--ledger={}/ledger", ledger.display());
    fetch(&api, &[&under_a_file]).exits(2).says("cannot be made");
    assert_eq!(api.seen().len(), 1);
}

#[test]
fn jobs_that_name_a_ledger_share_its_cap_and_are_summed_once() {
    let (api, one, two) = (Server::start(page), Job::of(4), Job::of(4));
    let ledger = one.path("shared.ledger").display().to_string();
    let flags = ["--max-credits=6", "--price-per-1000=2.5", "--ledger", &ledger];
    one.run(&api, &flags).exits(0);
    two.run(&api, &flags).exits(3).says("by the ledger").says("6 of max_credits = 6 is spent");
    let job = one.path("job").display().to_string();
    for paths in [&[&*ledger][..], &[&job, &ledger, &job]] {
        let rows =
            retrywise(&["spend", "--by=account,route", "--json"]).args(paths).run().exits(0).json();
        let [row] = &rows.as_array().unwrap()[..] else { panic!("{rows}") };
        assert_eq!([&row["account"], &row["route"], &row["cost"]], ["zenrows", "basic", "0.015"]);
        assert_eq!([&row["tries"], &row["credits"]], [6, 6]);
    }
}

#[test]
fn a_policy_files_ledger_is_beside_it_wherever_the_process_starts() {
    let (api, job) = (Server::start(page), Job::of(1));
    fs::write(job.path("policy.toml"), "max_credits = 1\nledger = 'count.sqlite'").unwrap();
    let policy = format!("--policy={}", job.path("policy.toml").display());
    against(&api, &["fetch", URL, "--policy=policy.toml"]).current_dir(job.path("")).run().exits(0);
    against(&api, &["fetch", URL, &policy]).current_dir(state_home()).run().exits(1);
    assert_eq!(api.seen().len(), 1);
}

#[test]
fn an_old_ledger_is_summed_up_and_keeps_its_totals() {
    let api = Server::start(page);
    fetch(&api, &MONTHLY).exits(0);
    let db = rusqlite::Connection::open(default_ledger()).unwrap();
    db.execute_batch(
        "WITH RECURSIVE ago(days) AS (SELECT 1 UNION SELECT days + 1 FROM ago WHERE days < 1500)
         INSERT INTO bill SELECT day - days, tag, account, 'shop' || (days % 5), route, job, per_1000, per_gb, 1, 1, 0, 10
             FROM bill, ago;
         INSERT INTO hosts VALUES ('idle', '{}', 0);
         INSERT INTO accounts SELECT 'made up', provider, record, false, 0 FROM accounts;
         UPDATE upkeep SET tidied = 0",
    )
    .unwrap();
    let by_month = || retrywise(&["spend", "--by=month", "--json"]).run().exits(0).json();
    let before = by_month();
    retrywise(&["fetch", URL, "--max-credits=0", MONTHLY[1], "--base-url", &api.base_url()])
        .run()
        .exits(1);
    assert_eq!(by_month(), before);
    let rows = |table| {
        db.query_row(&format!("SELECT count(*) FROM {table}"), [], |row| row.get::<_, u32>(0))
            .unwrap()
    };
    assert!(rows("bill") < 260 && [rows("hosts"), rows("accounts")] == [1, 1], "{}", rows("bill"));
    retrywise(&["spend", "--by=day"]).run().exits(0).says("kept only by the month");
}

#[test]
fn a_ledger_of_format_1_opens_whole() {
    let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/ledger-1.sqlite");
    fs::create_dir_all(state_home().join("retrywise")).unwrap();
    fs::copy(fixture, default_ledger()).unwrap();
    let rows = retrywise(&["spend", "--by=account", "--json"]).run().exits(0).json();
    assert_eq!([&rows[0]["account"], &rows[0]["cost"]], ["direct", "0.000003927"]);
    let site = Server::start(|_| Reply::ok("page"));
    let capped = |cap| {
        retrywise(&["fetch", &site.url(), "--provider=direct", cap])
            .arg("--ledger")
            .arg(default_ledger())
            .run()
    };
    capped("--max-bytes=1309").exits(1).says("1309 of max_bytes = 1309 is spent");
    capped("--max-bytes=1MB").exits(0);
}
