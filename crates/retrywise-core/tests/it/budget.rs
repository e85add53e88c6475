//! Retries are rationed.

use retrywise_core::*;

use crate::rig::*;

const ONE_RETRY: &str = "retries=1; jitter='none'; breaker.enabled=false";

/// Fails one call for each host named, all together, and counts the retries that follow.
fn retries(rig: &mut Rig, hosts: impl IntoIterator<Item = impl AsRef<str>>) -> usize {
    let mut calls = Vec::new();
    for host in hosts {
        calls.push(rig.send(host.as_ref()));
        let _ = rig.settle(calls.last_mut().unwrap(), &status(503));
    }
    let retried = |call: &mut Call| match summary(&rig.finish(call, &[status(503)])) {
        (Reason::Retries, 2, 0, 0) => 1,
        (Reason::Budget, 1, 0, 0) => 0,
        other => panic!("{other:?}"),
    };
    calls.iter_mut().map(retried).sum()
}

#[test]
fn an_outage_gets_the_ratio_and_the_reserve() {
    assert_eq!(retries(&mut Rig::zenrows(ONE_RETRY), ["a"; 1000]), 100 + 10);
}

#[test]
fn the_ratio_is_exact() {
    for (ratio, allowed) in [("0.6", 6), ("0.15", 1), ("0.4", 4), ("0.3", 3), ("0", 0)] {
        let mut rig = Rig::zenrows(&format!("{ONE_RETRY}; budget={{ratio={ratio}, reserve=0}}"));
        rig.repeat(9, "a", &status(200));
        let mut call = rig.call("a").with_retries(100);
        let report = rig.finish(&mut call, &[status(503).retry_after(1)]);
        assert_eq!(summary(&report), (Reason::Budget, 1 + allowed, 0, 0), "{ratio}");
    }
}

#[test]
fn one_hosts_outage_leaves_anothers_budget() {
    let mut rig = Rig::zenrows(ONE_RETRY);
    assert_eq!(retries(&mut rig, ["a"; 100]), 20);
    assert_eq!(retries(&mut rig, ["b"; 5]), 5);
}

#[test]
fn many_hosts_share_the_overall_budget() {
    let hosts = (0..200).map(|n| format!("h{n}"));
    assert_eq!(retries(&mut Rig::zenrows(ONE_RETRY), hosts), 20 + 50);
}

#[test]
fn the_reserve_keeps_a_quiet_caller_retrying() {
    let mut rig = Rig::zenrows("");
    for _ in 0..100 {
        assert_eq!(summary(&rig.run("a", &[status(503), status(200)])), (Reason::Success, 2, 1, 0));
        rig.pass(secs(60));
    }
}

#[test]
fn a_drained_budget_recovers_within_its_window() {
    let mut rig = Rig::zenrows(ONE_RETRY);
    retries(&mut rig, ["a"; 100]);
    rig.pass(secs(50));
    assert_eq!(retries(&mut rig, ["a"]), 0);
    rig.pass(secs(10));
    assert_eq!(retries(&mut rig, ["a"; 5]), 5);
}
