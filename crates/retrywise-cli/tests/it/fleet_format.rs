//! The Redis records that a release wrote hold today's members, and it can read today's.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};
use std::{fs, thread};

use retrywise_core::{Account, Host};
use retrywise_testkit::{Redis, Reply, Server};
use serde::Deserialize;
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::format::{assert_extends, fixture};
use crate::harness::{KEY, Run, Running, wait_until};
use crate::job::{Job, bought_once, page};

/// 5 credits are spent and a lease holds 1. `busy.test` is paused and `dead.test` parked.
const HOSTS: [&str; 2] = ["0.1.0/fleet-hosts.json", "0.2.0/fleet-hosts.json"];
/// 5 credits are spent, and the provider is parked.
const PROVIDER: [&str; 2] = ["0.1.0/fleet-provider.json", "0.2.0/fleet-provider.json"];
/// 42 credits are spent, on learning that `app.test` needs rendering.
const LEARNED: &str = "0.2.0/fleet-learned.json";

const REVISION_LENGTH: usize = 16;
const HOUR_IN_MICROS: u64 = 3_600_000_000;
/// Long enough for a try that should be held back to show.
const GRACE: Duration = Duration::from_secs(1);

#[derive(Deserialize)]
struct Dump {
    key: String,
    origin: String,
    /// The server's clock, in microseconds.
    time: u64,
    records: BTreeMap<String, String>,
}

impl Dump {
    fn read(name: &str) -> Self {
        serde_json::from_slice(&fs::read(fixture(name)).unwrap()).unwrap()
    }

    /// Stores it for the account at `api`, as if it had been dumped this long ago.
    fn load(&self, redis: &Redis, api: &Server, hours_ago: u64) {
        let seconds: u64 = redis.command(&["TIME"])[0].parse().unwrap();
        let dumped = seconds * 1_000_000 - hours_ago * HOUR_IN_MICROS;
        let then = prefix(&self.key, &self.origin);
        let now = prefix(KEY, &format!("http://{}", api.addr()));
        for (key, value) in &self.records {
            let mut record = record(value);
            move_times(&mut record, self.time, dumped);
            let key = format!("{now}{}", key.strip_prefix(&then).unwrap());
            redis.command(&["SET", &key, &format!("{}{record}", &value[..REVISION_LENGTH])]);
        }
    }
}

fn prefix(key: &str, origin: &str) -> String {
    let hash = Sha256::digest(format!("zenrows\n{key}\n{origin}"));
    let tag: String = hash[..16].iter().map(|byte| format!("{byte:02x}")).collect();
    format!("retrywise:v1:{{{tag}}}")
}

fn record(value: &str) -> Value {
    value[REVISION_LENGTH..].parse().unwrap()
}

fn move_times(value: &mut Value, from: u64, to: u64) {
    match value {
        Value::Object(fields) => fields.values_mut().for_each(|it| move_times(it, from, to)),
        Value::Array(items) => items.iter_mut().for_each(|it| move_times(it, from, to)),
        _ => {
            if let Some(time) = value.as_u64().filter(|it| it.abs_diff(from) < HOUR_IN_MICROS) {
                *value = (time + to - from).into();
            }
        }
    }
}

fn start(job: &Job, api: &Server, redis: &Redis, urls: &[String], flags: &[&str]) -> Running {
    fs::write(job.path("urls.txt"), urls.join("\n")).unwrap();
    // A parked host whose failures are free may be sampled.
    job.command(api, &["--fleet", &redis.url(), "--set=metered=true"]).args(flags).start()
}

fn urls(host: &str, count: usize) -> Vec<String> {
    (0..count).map(|number| format!("https://{host}/{number}")).collect()
}

#[test]
fn its_spend_lease_pause_and_parked_host_hold_back_a_new_member() {
    for dump in HOSTS {
        let Some(redis) = Redis::start() else { return };
        let (job, api) = (Job::of(0), Server::start(page));
        Dump::read(dump).load(&redis, &api, 0);
        let urls = [urls("busy.test", 1), urls("dead.test", 1), urls("shop.test", 40)].concat();
        let _running = start(&job, &api, &redis, &urls, &["--max-credits=30"]);
        wait_until(|| api.seen().len() >= 30 - 5 - 1);
        thread::sleep(GRACE);
        let bought = bought_once(&api);
        assert_eq!(bought.len(), 30 - 5 - 1);
        assert!(bought.iter().all(|url| url.starts_with("https://shop.test/")), "{bought:?}");
    }
}

#[test]
fn its_parked_provider_holds_back_a_new_member() {
    for dump in PROVIDER {
        let Some(redis) = Redis::start() else { return };
        let (job, api) = (Job::of(0), Server::start(page));
        Dump::read(dump).load(&redis, &api, 0);
        let mut running = start(&job, &api, &redis, &urls("shop.test", 1), &[]);
        wait_until(|| redis.command(&["INFO", "commandstats"]).concat().contains("cmdstat_mget"));
        thread::sleep(GRACE);
        assert!(api.seen().is_empty() && running.child().try_wait().unwrap().is_none());
    }
}

#[test]
fn its_pauses_and_parks_end_and_its_spend_and_lost_lease_stay_counted() {
    for (dump, spent) in
        HOSTS.map(|dump| (dump, 5 + 1)).into_iter().chain(PROVIDER.map(|dump| (dump, 5)))
    {
        let Some(redis) = Redis::start() else { return };
        let (job, api) = (Job::of(0), Server::start(page));
        Dump::read(dump).load(&redis, &api, 1);
        let urls = [urls("busy.test", 10), urls("dead.test", 10)].concat();
        start(&job, &api, &redis, &urls, &["--max-credits=20"]).finish().exits(3);
        assert_eq!([job.count("done"), bought_once(&api).len()], [20 - spent; 2], "{dump}");
    }
}

#[test]
fn a_new_member_starts_on_the_route_that_was_learned() {
    let Some(redis) = Redis::start() else { return };
    let (job, api) = (Job::of(0), Server::start(page));
    Dump::read(LEARNED).load(&redis, &api, 0);
    let flags = ["--escalate", "--expect-selector=p", "--max-credits=52", "-c1"];
    start(&job, &api, &redis, &urls("app.test/shell", 3), &flags).finish().exits(3);
    assert_eq!(bought_once(&api).len(), (52 - 42) / 5);
    assert!(api.seen().iter().all(|seen| seen.param("js_render") == Some("true")));
}

#[test]
fn a_record_that_is_written_back_keeps_every_value() {
    let dumps = HOSTS.into_iter().chain(PROVIDER).chain([LEARNED]);
    for (key, value) in dumps.flat_map(|name| Dump::read(name).records) {
        let then = record(&value);
        let now = match key.ends_with(":account") {
            true => serde_json::to_string(&Account::deserialize(&then).unwrap()),
            false => serde_json::to_string(&Host::deserialize(&then).unwrap()),
        };
        assert_extends(&now.unwrap().parse().unwrap(), &then, &key);
    }
}

/// The path and JSON type of each value in these records, nulls aside.
fn fields(records: impl IntoIterator<Item = (String, String)>) -> BTreeSet<String> {
    fn of(path: &str, value: &Value) -> Vec<String> {
        match value {
            Value::Object(it) => {
                it.iter().flat_map(|(k, v)| of(&format!("{path}.{k}"), v)).collect()
            }
            Value::Array(it) => it.iter().flat_map(|item| of(&format!("{path}[]"), item)).collect(),
            Value::Null => vec![],
            Value::Bool(_) => vec![format!("{path}: boolean")],
            Value::String(_) => vec![format!("{path}: string")],
            Value::Number(it) if it.is_u64() => vec![format!("{path}: unsigned")],
            Value::Number(_) => vec![format!("{path}: number")],
        }
    }
    let kind = |key: &str| if key.ends_with(":account") { "account" } else { "host" };
    records.into_iter().flat_map(|(key, value)| of(kind(&key), &record(&value))).collect()
}

#[test]
fn a_new_member_writes_every_field_that_the_release_did() {
    let held = [urls("busy.test", 1), urls("slow.test", 1)].concat();
    let outage = (0..300).flat_map(|host| urls(&format!("{host}.test"), 1)).collect();
    for (dumps, urls) in [(HOSTS, [held, urls("dead.test", 300)].concat()), (PROVIDER, outage)] {
        let Some(redis) = Redis::start() else { return };
        let api = Server::start(|seen| match seen.target() {
            "https://shop.test/0" => page(seen),
            "https://busy.test/0" => Reply::status(503).header("retry-after", 30),
            "https://slow.test/0" => Reply::hang(),
            _ => Reply::status(503),
        });
        let job = Job::of(0);
        let urls = [vec!["https://shop.test/0".to_owned()], urls].concat();
        let _running = start(&job, &api, &redis, &urls, &["--set=base=1ms", "--set=floor=0s"]);

        let mut missing = fields(dumps.into_iter().flat_map(|dump| Dump::read(dump).records));
        let deadline = Instant::now() + Duration::from_secs(60);
        while !missing.is_empty() {
            assert!(Instant::now() < deadline, "never written: {missing:#?}");
            let keys = redis.command(&["KEYS", "retrywise:v1:{*"]);
            let mget: Vec<_> = ["MGET"].into_iter().chain(keys.iter().map(|it| &**it)).collect();
            let records = keys.iter().cloned().zip(redis.command(&mget));
            missing = &missing - &fields(records.filter(|(key, _)| !key.is_empty()));
            thread::sleep(Duration::from_millis(20));
        }
    }
}
