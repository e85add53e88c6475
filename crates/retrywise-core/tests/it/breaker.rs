//! Parking a host or the provider, and probing it.

use retrywise_core::Reason::*;
use retrywise_core::*;

use crate::rig::*;

fn parked() -> Rig {
    let mut rig = Rig::zenrows("");
    rig.repeat(20, "a", &problem(422, "RESP001"));
    rig
}

fn is_parked(rig: &Rig, spec: &str) -> bool {
    summary(&rig.clone().run(spec, &[status(200)])) == (Parked, 0, 0, 0)
}

#[test]
fn a_park_covers_one_host_at_one_tier() {
    let rig = parked();
    assert!(is_parked(&rig, "a"));
    assert!(!is_parked(&rig, "b") && !is_parked(&rig, "a premium_proxy=true"));
}

#[test]
fn pay_per_success_parks_only_when_a_whole_window_failed() {
    let mut rig = Rig::zenrows("");
    for healthy in [200, 404] {
        rig.repeat(19, "a", &status(503));
        rig.repeat(1, "a", &status(healthy));
    }
    rig.repeat(20, "a", &status(503));
    assert!(is_parked(&rig, "a"));
}

#[test]
fn standard_parks_at_four_failures_in_five_for_two_minutes() {
    let mut rig = Rig::direct("");
    rig.repeat(5, "a", &status(200));
    rig.repeat(16, "a", &status(403));
    let report = rig.run("a", &[status(200)]);
    assert_eq!((summary(&report), report.retry_after()), ((Parked, 0, 0, 0), Some(secs(120))));
}

#[test]
fn the_call_that_parks_a_host_learns_when_to_come_back() {
    let mut rig = Rig::direct("");
    rig.repeat(19, "a", &status(503));
    let report = rig.run("a", &[status(503)]);
    assert_eq!((summary(&report), report.retry_after()), ((Parked, 1, 0, 0), Some(secs(120))));
}

#[test]
fn other_peoples_faults_do_not_park_a_host() {
    for code in [400, 401, 404, 500] {
        let mut rig = Rig::zenrows("");
        rig.repeat(50, "a", &status(code));
        assert!(!is_parked(&rig, "a"), "{code}");
    }
}

#[test]
fn one_probe_goes_at_a_time_and_its_success_ends_the_park() {
    let mut rig = parked();
    rig.pass(secs(1));
    let mut probes = rig.fill("a", Turn::Alone);
    assert_eq!(probes.len(), 1);
    assert_eq!(rig.settle(&mut probes[0], &status(200)), Err(Success));
    rig.repeat(20, "a", &status(503));
    assert!(is_parked(&rig, "a"));
}

#[test]
fn the_gap_between_probes_is_an_eighth_of_the_park_within_bounds() {
    let mut rig = parked();
    for (idle, gap) in [(1, 1), (79, 10), (4000, 60)] {
        rig.pass(secs(idle));
        rig.repeat(1, "a", &status(422));
        assert_eq!(rig.run("a", &[status(200)]).retry_after(), Some(secs(gap)));
    }
}

#[test]
fn a_late_success_does_not_end_a_park() {
    let mut rig = Rig::zenrows("");
    let mut late = rig.send("a");
    rig.repeat(20, "a", &status(503));
    assert_eq!(rig.settle(&mut late, &status(200)), Err(Success));
    assert!(is_parked(&rig, "a"));
}

#[test]
fn late_failures_do_not_park_a_host_again() {
    let mut rig = Rig::zenrows("start_slots=50; concurrency=50");
    let mut late: Vec<_> = (0..20).map(|_| rig.send("a")).collect();
    rig.repeat(20, "a", &status(422));
    rig.pass(secs(1));
    rig.repeat(1, "a", &status(200));
    for call in &mut late {
        assert_eq!(rig.settle(call, &status(422)), Err(Permanent));
    }
    assert!(!is_parked(&rig, "a"));
}

#[test]
fn a_cancelled_or_lost_probe_frees_its_place() {
    let mut rig = parked();
    rig.pass(secs(1));
    let mut cancelled = rig.send("a");
    rig.abandon(&mut cancelled);
    drop(rig.send("a"));
    assert!(is_parked(&rig, "a"));
    rig.pass(secs(210));
    assert_eq!(summary(&rig.run("a", &[status(200)])), (Success, 1, 1, 0));
}

#[test]
fn twenty_faults_of_its_own_park_the_provider_until_a_probe_succeeds() {
    for reply in [problem(503, "RESP009"), problem(502, "RESP003"), fails(Failure::Refused)] {
        let mut rig = Rig::zenrows("");
        rig.repeat(20, "a", &reply);
        assert!(is_parked(&rig, "b") && rig.usage().parked);
        rig.pass(secs(1));
        rig.repeat(1, "b", &status(200));
        assert!(!is_parked(&rig, "a") && !rig.usage().parked);
    }
}

#[test]
fn hosts_failures_park_the_provider_only_across_five_hosts() {
    for hosts in [4, 5] {
        let mut rig = Rig::zenrows("");
        (0..20).for_each(|n| rig.repeat(1, &format!("h{}", n % hosts), &status(503)));
        assert_eq!(is_parked(&rig, "other"), hosts == 5);
    }
}

#[test]
fn dead_sites_do_not_make_a_lone_direct_call_fail() {
    let mut rig = Rig::direct("");
    (0..40).for_each(|n| rig.repeat(1, &format!("h{n}"), &fails(Failure::Dns)));
    assert!(!is_parked(&rig, "other"));
}

#[test]
fn a_dead_proxy_is_probed_within_a_second() {
    let mut rig = Rig::direct("");
    rig.repeat(20, "a", &fails(Failure::ProxyUnreachable));
    assert_eq!(rig.run("b", &[status(200)]).retry_after(), Some(secs(1)));
}
