//! Retries are rationed.

use retrywise_core::*;

use crate::rig::*;

const ONE_RETRY: &str = "retries=1; jitter='none'; breaker.enabled=false; budget.enabled=true";

/// Fails one call for each host named, all together, and counts the retries that follow.
fn retries(rig: &mut Rig, hosts: impl IntoIterator<Item = impl AsRef<str>>) -> usize {
    let mut calls = Vec::new();
    for host in hosts {
        calls.push(rig.send(host.as_ref()));
        let _ = rig.settle(calls.last_mut().unwrap(), &status(503));
    }
    let retried = |call: &mut Fetch| match summary(&rig.finish(call, &[status(503)])) {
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
        let mut rig = Rig::zenrows(&format!("{ONE_RETRY}; budget.ratio={ratio}; budget.reserve=0"));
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
    let mut rig = Rig::zenrows("budget.enabled=true");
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

#[test]
fn under_pay_per_success_any_budget_setting_turns_it_on() {
    let quick = "retries=1; jitter='none'; breaker.enabled=false";
    for (setting, allowed) in [
        ("", 100),
        ("budget.reserve=5", 15),
        ("hosts.a.budget.reserve=5", 15),
        ("budget={reserve=5, enabled=false}", 100),
        ("preset='sdk'; budget.reserve=5", 100),
    ] {
        let mut rig = Rig::zenrows(&format!("{quick}; {setting}"));
        assert_eq!(retries(&mut rig, ["a"; 100]), allowed, "{setting}");
    }
}

#[test]
fn standard_gives_back_a_retry_that_brings_a_page_and_strict_does_not() {
    for (preset, pages) in [("standard", 100), ("strict", 20)] {
        let mut rig = Rig::direct(&format!("preset='{preset}'; base='1ms'"));
        let reports = (0..100).map(|_| rig.run("a", &[status(503), status(200)]));
        let got = reports.filter(|report| report.reason() == Reason::Success).count();
        assert!(got == pages || preset == "strict" && got < pages, "{preset}: {got}");
    }
}

#[test]
fn a_call_that_standard_refuses_its_retries_takes_their_time_and_names_the_setting() {
    let mut rig = Rig::direct("budget={ratio=0, reserve=0}; jitter='none'");
    let report = rig.run("a", &[status(503)]);
    assert_eq!((summary(&report), rig.elapsed()), ((Reason::Budget, 1, 0, 0), secs(1 + 2 + 4)));
    assert!(report.to_string().contains("budget.enabled = false"));
}

#[test]
fn a_budget_goes_on_under_a_longer_window() {
    let mut rig = Rig::zenrows(ONE_RETRY);
    rig.pass(secs(1_800_000_000));
    retries(&mut rig, ["a"; 100]);
    rig.rules = Rig::zenrows(&format!("{ONE_RETRY}; budget.window='10m'")).rules;
    assert_eq!(retries(&mut rig, ["a"]), 0);
    rig.pass(secs(600));
    assert_eq!(retries(&mut rig, ["a"; 5]), 5);
}
