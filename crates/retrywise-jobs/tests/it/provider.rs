//! Outages, and plans with few slots.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock};
use std::time::Instant;

use retrywise_testkit::{Reply, Seen};

use crate::support::{Rig, ms, page, urls};

fn ten_hosts() -> String {
    (0..10).map(|number| urls(&format!("host{number}"), 20)).collect()
}

/// A plan of `limit` slots, of which others hold all but `free`.
fn plan(limit: usize, free: usize) -> impl Fn(&Seen) -> Reply {
    let busy_until = Mutex::new(Vec::new());
    move |seen| {
        let mut busy_until = busy_until.lock().unwrap();
        busy_until.retain(|&end| end > Instant::now());
        let reply = if busy_until.len() < free {
            busy_until.push(Instant::now() + ms(20));
            page(seen).delay(ms(20))
        } else {
            Reply::problem(429, "AUTH006")
        };
        let remaining = free - busy_until.len();
        reply.header("concurrency-limit", limit).header("concurrency-remaining", remaining)
    }
}

#[tokio::test]
async fn a_long_outage_gets_few_tries_and_ends_with_patience() {
    let rig = Rig::new(&ten_hosts(), |_| Reply::problem(503, "RESP009")).patience(ms(500));
    let finished = rig.run().await;
    assert!(finished.stopped.is_none());
    assert_eq!((finished.status.total.exhausted, finished.status.total.credits), (200, 0));
    assert!(rig.sent() <= 20 + 16 + 6, "{}", rig.sent());
}

#[tokio::test]
async fn a_short_outage_loses_nothing() {
    let (count, began) = (AtomicUsize::new(0), OnceLock::new());
    let rig = Rig::new(&ten_hosts(), move |seen| {
        let is_down = count.fetch_add(1, Relaxed) >= 30
            && began.get_or_init(Instant::now).elapsed() < ms(800);
        if is_down { Reply::problem(503, "RESP009") } else { page(seen) }
    });
    let total = rig.run().await.status.total;
    assert_eq!((total.done, total.credits), (200, 200));
    assert!((201..=260).contains(&total.tries), "{}", total.tries);
}

#[tokio::test]
async fn a_small_or_shared_plan_gets_few_refusals_and_they_cost_no_pass() {
    for (limit, free) in [(2, 2), (10, 3)] {
        let rig = Rig::new(&urls("shop", 60), plan(limit, free)).set(&[("retries", "0")]);
        assert_eq!(rig.run().await.status.total.done, 60);
        assert!(rig.sent() <= 60 + 15, "{} tries with {free} of {limit}", rig.sent());
    }
}

#[tokio::test]
async fn a_plan_that_stays_full_is_given_up() {
    let rig = Rig::new(&urls("shop", 50), plan(5, 0)).patience(ms(300));
    assert_eq!(rig.run().await.status.total.exhausted, 50);
    assert!(rig.sent() <= 10, "{}", rig.sent());
}

#[tokio::test]
async fn a_long_stretch_of_dead_hosts_does_not_cost_those_after_it() {
    let hosts = |name, count| (0..count).map(move |number| urls(&format!("{name}{number}"), 1));
    let input: String = hosts("dead", 270).chain(hosts("live", 300)).collect();
    let answer = |seen: &Seen| match seen.target().contains("dead") {
        true => Reply::problem(504, "CTX0002"),
        false => page(seen),
    };
    let rig = Rig::new(&input, answer).passes(2).patience(ms(40_000));
    assert_eq!(rig.run_until_done(300).await.status.total.done, 300);
}
