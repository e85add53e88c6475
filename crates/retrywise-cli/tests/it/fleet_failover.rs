//! Capped runs on real sentinels and clusters, whose primary is replaced under them.

use std::fs;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use retrywise_testkit::Topology::{Cluster, Sentinel};
use retrywise_testkit::{Deployment, Server};

use crate::harness::{Run, Running, wait_until};
use crate::job::{Job, bought_once, files_under, page};

const CAP: usize = 150;
const SLOTS: usize = 4;

/// Two shards of one list, which is longer than the cap can pay for.
struct Shards {
    api: Server,
    jobs: [Job; 2],
    /// Long at first, so that the cap is not reached before the failover.
    latency_ms: Arc<AtomicU64>,
}

impl Shards {
    fn new() -> Self {
        let latency_ms = Arc::new(AtomicU64::new(300));
        let millis = latency_ms.clone();
        let latency = move || Duration::from_millis(millis.load(Ordering::Relaxed));
        let api = Server::start(move |seen| page(seen).delay(latency()));
        Self { api, jobs: [Job::of(3 * CAP), Job::of(3 * CAP)], latency_ms }
    }

    fn start(&self, servers: &Deployment) -> [Running; 2] {
        [0, 1].map(|at| {
            let mut command = member(&self.jobs[at], &self.api, servers, &servers.url());
            command.args([format!("--shard={}/2", at + 1), format!("--max-credits={CAP}")]);
            command.arg(format!("-c{SLOTS}")).start()
        })
    }

    /// Waits until both have joined, and the API has seen some more tries.
    fn buy_some(&self) {
        wait_until(|| self.jobs.iter().all(|job| job.path("job/fleet.json").exists()));
        let before = self.api.seen().len();
        wait_until(|| self.api.seen().len() >= before + 8);
    }

    /// Both must sit the failover out, and stop at the cap with every page that was paid for.
    fn end_at_the_cap(&self, running: [Running; 2]) {
        self.latency_ms.store(0, Ordering::Relaxed);
        for running in running {
            let ran = running.finish().exits(3).hides("hush");
            ran.says("server is back").says("the cap is the account's");
        }
        let bought = bought_once(&self.api).len();
        // The tries of a write that was not confirmed may count twice.
        assert!((CAP - 3 * SLOTS..=CAP).contains(&bought), "{bought} pages");
        assert_eq!(self.jobs.iter().map(|job| job.count("done")).sum::<usize>(), bought);
        for file in self.jobs.iter().flat_map(|job| files_under(&job.path("job"))) {
            assert!(!String::from_utf8_lossy(&fs::read(file).unwrap()).contains("hush"));
        }
    }
}

fn member(job: &Job, api: &Server, servers: &Deployment, url: &str) -> Command {
    let mut command = job.command(api, &["--fleet", url]);
    command.env("SSL_CERT_FILE", servers.roots()).env_remove("SSL_CERT_DIR");
    command
}

fn the_cap_holds(servers: Option<Deployment>, before_the_crash: impl Fn(&Deployment, &Shards)) {
    let (Some(mut servers), shards) = (servers, Shards::new()) else { return };
    let running = shards.start(&servers);
    shards.buy_some();
    before_the_crash(&servers, &shards);
    servers.kill_primary();
    servers.fail_over();
    shards.end_at_the_cap(running);
}

fn lose_writes(servers: &Deployment, shards: &Shards) {
    servers.stop_replicating();
    shards.buy_some();
    shards.buy_some();
}

#[test]
fn the_cap_holds_when_a_sentinel_replaces_a_dead_redis() {
    the_cap_holds(Deployment::secure("redis", Sentinel), |_, _| ());
}

#[test]
fn the_cap_holds_when_a_cluster_replaces_a_dead_valkey() {
    the_cap_holds(Deployment::secure("valkey", Cluster), |_, _| ());
}

#[test]
fn the_cap_holds_when_a_sentinel_promotes_a_valkey_that_is_behind() {
    the_cap_holds(Deployment::secure("valkey", Sentinel), lose_writes);
}

#[test]
fn the_cap_holds_when_a_cluster_promotes_a_redis_that_is_behind() {
    the_cap_holds(Deployment::secure("redis", Cluster), lose_writes);
}

/// The old primary takes writes until the sentinel demotes it, many seconds later.
#[test]
fn members_leave_a_primary_that_was_replaced_and_still_takes_writes() {
    let (Some(servers), shards) = (Deployment::start("redis", Sentinel), Shards::new()) else {
        return;
    };
    let running = shards.start(&servers);
    shards.buy_some();
    servers.fail_over();
    shards.end_at_the_cap(running);
    // A newcomer knows only what the new primary does.
    let cap = format!("--max-credits={CAP}");
    let (job, before) = (Job::of(CAP), shards.api.seen().len());
    member(&job, &shards.api, &servers, &servers.url()).arg(cap).run().exits(3);
    assert_eq!(shards.api.seen().len(), before);
}

#[test]
fn one_server_takes_tls_and_a_login_and_each_mistake_is_named() {
    let Some(servers) = Deployment::secure("redis", Sentinel) else { return };
    let (api, [primary, _], url) = (Server::start(page), servers.addresses(), servers.url());
    let single = format!("rediss://member:hush%2Fdata@{primary}");
    let refused = |url: &str| member(&Job::of(1), &api, &servers, url).run().exits(2).hides("hush");
    refused(&single.replace("data", "wrong")).says("WRONGPASS");
    refused(&url.replace("%2Fwatch", "wrong")).says("no sentinel names a primary");
    refused(&url.replace("/main", "/other")).says("Master with given name not found");
    Job::of(1).run(&api, &["--fleet", &single]).exits(2).says("certificate");
    assert!(api.seen().is_empty());
    member(&Job::of(3), &api, &servers, &single).run().exits(0);
    member(&Job::of(9), &api, &servers, &url).arg("--max-credits=5").run().exits(3);
    assert_eq!(api.seen().len(), 5);
}
