//! The Redis records that a release wrote hold today's members.

use std::collections::BTreeMap;
use std::time::Duration;
use std::{fs, thread};

use retrywise_core::{AccountRecord, HostRecord};
use retrywise_testkit::{Redis, Server};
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
        let mut then = record(&value);
        // The last moment's pages, which no rule reads any more.
        then.get_mut("rate_limit").and_then(|limit| limit.as_object_mut()?.remove("burst"));
        let now = match key.ends_with(":account") {
            true => serde_json::to_string(&AccountRecord::deserialize(&then).unwrap()),
            false => serde_json::to_string(&HostRecord::deserialize(&then).unwrap()),
        };
        assert_extends(&now.unwrap().parse().unwrap(), &then, &key);
    }
}
