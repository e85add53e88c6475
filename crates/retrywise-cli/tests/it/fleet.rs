//! `retrywise run --fleet`, with a real Redis server.

use std::collections::BTreeSet;
use std::fs;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use retrywise_lab::{Api, Model, Sandbox, Scenario};
use retrywise_testkit::{DeadPort, Redis, Reply, Seen, Server};

use crate::harness::{Ran, Run, retrywise, wait_until};
use crate::job::{Job, bought_once, files_under, page};

#[test]
fn four_shards_under_one_cap_never_pass_it_cause_no_429_and_buy_nothing_twice() {
    let Some(redis) = Redis::start() else { return };
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let model = Model::new(Scenario::Healthy).latency(Duration::from_millis(20));
    let api = Sandbox::start(Api::ZENROWS, model, Some(5), ([127, 0, 0, 1], 0));
    let (api, job) = (runtime.block_on(api).unwrap(), Job::of(200));
    let run_all = |cap: &str| {
        let shards = [1, 2, 3, 4].map(|shard| {
            retrywise(&["run", "urls.txt", "--max-credits", cap, "--base-url", api.base_url()])
                .args([format!("--out=job{shard}"), format!("--shard={shard}/4")])
                .env("RETRYWISE_FLEET", redis.url())
                .current_dir(job.path(""))
                .start()
        });
        shards.map(|running| running.finish())
    };

    let stopped: Vec<Ran> = run_all("120").into_iter().filter(|ran| ran.code != Some(0)).collect();
    assert!(!stopped.is_empty());
    for ran in stopped {
        ran.exits(3).says("the cap is the account's").says("120 of max_credits = 120 is spent");
    }
    assert_eq!(api.bill().total.credits, 120);

    for ran in run_all("200") {
        ran.exits(0);
    }
    let bill = api.bill().total;
    assert_eq!([bill.pages, bill.credits, bill.over_limit, bill.double_charged], [200, 200, 0, 0]);
}

#[test]
fn a_killed_run_gives_up_its_slots_and_its_tries_count_as_spent() {
    let Some(redis) = Redis::start() else { return };
    let (tries, url) = (AtomicUsize::new(0), redis.url());
    let api = Server::start(move |seen| match tries.fetch_add(1, Ordering::Relaxed) {
        0 | 1 => Reply::hang(),
        _ => page(seen),
    });
    let flags = ["--fleet", &url, "--concurrency=2", "--max-credits=5"];
    let (killed, job) = (Job::of(2), Job::of(9));
    let running = killed.command(&api, &flags).start();
    wait_until(|| api.seen().len() == 2);
    drop(running);
    job.run(&api, &flags).exits(3).says("waiting for slots");
    assert_eq!(api.seen().len(), 2 + 3);
    let seen = api.seen();
    assert_eq!(seen[2..].iter().map(Seen::target).collect::<BTreeSet<_>>().len(), 3);
}

#[test]
fn a_capped_run_that_loses_the_server_says_that_this_is_why_it_stops() {
    let Some(mut redis) = Redis::with_password("hush") else { return };
    let (job, api) = (Job::of(500), Server::start(|it| page(it).delay(Duration::from_millis(50))));
    let running = job.command(&api, &["--fleet", &redis.url(), "--max-credits=999", "-c1"]).start();
    wait_until(|| !api.seen().is_empty());
    redis.stop();
    let ran = running.finish().exits(3).hides("hush").hides("Raise");
    ran.says("warning: the fleet's server is away").says("stopped: the fleet's server is away");
    assert_eq!(job.count("done"), bought_once(&api).len());
    for file in files_under(&job.path("job")) {
        assert!(!String::from_utf8_lossy(&fs::read(file).unwrap()).contains("hush"));
    }
}

#[test]
fn a_run_goes_on_through_a_restart_and_keeps_its_cap() {
    let Some(mut redis) = Redis::start() else { return };
    let (job, api) = (Job::of(60), Server::start(|it| page(it).delay(Duration::from_millis(50))));
    let running = job.command(&api, &["--fleet", &redis.url(), "--max-credits=40", "-c2"]).start();
    wait_until(|| api.seen().len() >= 4);
    redis.restart();
    let ran = running.finish().exits(3).says("server is away").says("server is back");
    ran.says("Raise it to go on");
    assert_eq!([job.count("done"), bought_once(&api).len()], [40, 40]);
}

#[test]
fn a_resumed_job_keeps_its_cap_although_the_server_has_lost_its_data() {
    let Some(mut redis) = Redis::start() else { return };
    let (job, api) = (Job::of(20), Server::start(page));
    for (cap, bought) in [("--max-credits=5", 5), ("--max-credits=8", 8)] {
        job.run(&api, &["--fleet", &redis.url(), cap]).exits(3);
        assert_eq!(bought_once(&api).len(), bought);
        redis.restart();
    }
}

#[test]
fn a_valkey_url_names_the_same_fleet_and_its_password_is_not_kept() {
    let Some(redis) = Redis::with_password("hush") else { return };
    let (api, valkey) = (Server::start(page), redis.url().replace("redis:", "valkey:"));
    Job::of(2).run(&api, &["--fleet", &redis.url(), "--max-credits=3"]).exits(0);
    let job = Job::of(2);
    job.run(&api, &["--fleet", &valkey, "--max-credits=3"]).exits(3).hides("hush");
    assert_eq!(api.seen().len(), 3);
    for file in files_under(&job.path("job")) {
        assert!(!String::from_utf8_lossy(&fs::read(file).unwrap()).contains("hush"));
    }
}

#[test]
fn jobs_that_shared_a_lost_count_send_nothing_until_the_user_states_it() {
    let Some(mut redis) = Redis::start() else { return };
    let (jobs, api, url) = ([Job::of(6), Job::of(30)], Server::start(page), redis.url());
    jobs[0].run(&api, &["--fleet", &url]).exits(0);
    jobs[1].run(&api, &["--fleet", &url, "--max-credits=10"]).exits(3);
    redis.restart();
    let flags = ["--fleet", &url, "--max-credits=15", "--fleet-spent=10"];
    let refused = || jobs[1].run(&api, &flags[..3]).exits(3).says("--fleet-spent AMOUNT");
    for _ in 0..2 {
        refused().says("last saw 10 credits");
    }
    fs::write(jobs[1].path("job/fleet.json"), "{").unwrap();
    refused().says("fleet.json cannot be read");
    assert_eq!(api.seen().len(), 10);
    jobs[1].run(&api, &flags).exits(3).says("15 of max_credits = 15 is spent");
    assert_eq!(api.seen().len(), 15);
}

#[test]
fn a_fleet_that_cannot_be_used_is_bad_usage() {
    let (api, port) = (Server::start(page), DeadPort::refusing());
    let problems = [
        ("redis://:hush@", "cannot use the fleet's server"),
        ("valkeys://:hush@", "cannot use the fleet's server"),
        ("http://:hush@", "write it like"),
        ("redis://***@", "put yours in its place"),
    ];
    for (start, words) in problems {
        let url = format!("{start}{}", port.addr());
        Job::of(1).run(&api, &["--fleet", &url]).exits(2).says(words).hides("hush");
    }
    assert!(api.seen().is_empty());
}
