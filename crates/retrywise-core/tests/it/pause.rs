//! One call's `Retry-After` holds back the others.

use retrywise_core::Cause::*;
use retrywise_core::*;

use crate::rig::*;

/// Host `a` has just come out of a pause, and the call returned has gone first.
fn after_a_pause() -> (Rig, Fetch) {
    let mut rig = Rig::zenrows("");
    rig.repeat(1, "a", &status(503).retry_after(7));
    rig.pass(secs(7));
    let first = rig.send("a");
    assert_eq!(rig.hold("a").0, HostPaused);
    (rig, first)
}

#[test]
fn a_hosts_pause_leaves_other_hosts_free() {
    let mut rig = Rig::zenrows("");
    rig.repeat(1, "a", &status(503).retry_after(7));
    assert_eq!(rig.hold("a"), (HostPaused, Some(secs(7))));
    assert_eq!(summary(&rig.run("b", &[status(200)])), (Reason::Success, 1, 1, 0));
    assert_eq!(rig.elapsed(), secs(0));
}

#[test]
fn the_providers_pause_holds_every_host() {
    for reply in [problem(503, "RESP009"), problem(429, "AUTH006")] {
        let mut rig = Rig::zenrows("");
        rig.repeat(1, "a", &reply.retry_after(60));
        assert_eq!(rig.hold("b"), (AccountPaused, Some(secs(30))));
    }
}

#[test]
fn a_pause_lasts_an_hour_at_most_and_ends_calls_that_cannot_wait() {
    let mut rig = Rig::direct("");
    rig.repeat(1, "a", &status(429).retry_after(999_999));
    let report = rig.run("a", &[status(200)]);
    assert_eq!(summary(&report), (Reason::QueueTimeout, 0, 0, 0));
    assert_eq!((report.retry_after(), rig.elapsed()), (Some(secs(3600)), secs(0)));
}

#[test]
fn the_rest_follow_any_answer_that_does_not_pause_again() {
    for code in [200, 404, 503] {
        let (mut rig, mut first) = after_a_pause();
        let _ = rig.settle(&mut first, &status(code));
        assert!(rig.fill("a", Turn::Alone).len() >= 5, "{code}");
    }
    let (mut rig, mut first) = after_a_pause();
    rig.settle(&mut first, &status(503).retry_after(9)).unwrap();
    assert_eq!(rig.hold("a"), (HostPaused, Some(secs(9))));
}

#[test]
fn the_rest_follow_a_slow_first_try_after_three_seconds() {
    let (mut rig, _first) = after_a_pause();
    rig.pass(secs(3));
    assert_eq!(rig.fill("a", Turn::Alone).len(), 4);
}

#[test]
fn a_cancelled_first_try_hands_its_place_to_one_other() {
    let (mut rig, mut first) = after_a_pause();
    rig.abandon(&mut first);
    assert_eq!(rig.fill("a", Turn::Alone).len(), 1);
}

#[test]
fn a_burst_of_429s_is_one_step_and_a_stray_success_clears_nothing() {
    let mut rig = Rig::direct("jitter='none'; learn_rate=false");
    let mut burst: Vec<_> = (0..9).map(|_| rig.send("a")).collect();
    for call in &mut burst[..8] {
        rig.settle(call, &status(429)).unwrap();
    }
    assert_eq!(rig.settle(&mut burst[8], &status(200)), Err(Reason::Success));
    for step in [1, 2, 4] {
        assert_eq!(rig.hold("a"), (HostPaused, Some(secs(step))));
        rig.pass(secs(step));
        rig.repeat(1, "a", &status(429));
    }
}

#[test]
fn one_try_goes_first_again_when_a_straggler_extends_the_pause() {
    let mut rig = Rig::zenrows("");
    let mut straggler = rig.send("a");
    rig.repeat(1, "a", &status(503).retry_after(1));
    rig.pass(secs(1));
    rig.send("a");
    rig.settle(&mut straggler, &status(503).retry_after(10)).unwrap();
    rig.pass(secs(10));
    assert_eq!(rig.fill("a", Turn::Alone).len(), 1);
}

#[test]
fn under_sdk_each_call_stands_alone() {
    let mut rig = Rig::zenrows("preset='sdk'; retries=2");
    rig.repeat(100, "a", &status(503).retry_after(20));
    for _ in 0..100 {
        assert_eq!(summary(&rig.run("a", &[status(503)])), (Reason::Retries, 3, 0, 0));
    }
}

#[test]
fn a_try_that_outlasts_its_lease_still_pauses_its_host() {
    let mut rig = Rig::zenrows("timeout=1");
    let mut slow = rig.send("a");
    rig.pass(secs(20));
    assert_eq!(rig.usage().in_flight, 0);
    let _ = rig.settle(&mut slow, &status(503).retry_after(5));
    assert_eq!(rig.hold("a"), (Cause::HostPaused, Some(secs(5))));
}
