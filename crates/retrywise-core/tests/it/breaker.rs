//! Parking a host or the provider, and probing it.

use retrywise_core::Reason::*;
use retrywise_core::*;

use crate::rig::*;

/// How calls wait for a park is in `parks.rs`.
const FAIL_FAST: &str = "breaker.wait=0";

fn parked() -> Rig {
    let mut rig = Rig::zenrows(FAIL_FAST);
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
    let mut rig = Rig::zenrows("breaker={wait=0, adaptive=false}");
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
    let mut rig = Rig::direct("preset='strict'");
    rig.repeat(19, "a", &status(503));
    let report = rig.run("a", &[status(503)]);
    assert_eq!((summary(&report), report.retry_after()), ((Parked, 1, 0, 0), Some(secs(120))));
}

#[test]
fn other_peoples_faults_do_not_park_a_host() {
    for code in [400, 401, 404] {
        let mut rig = Rig::zenrows(FAIL_FAST);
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
    rig.repeat(20, "a", &status(200));
    assert!(!is_parked(&rig, "a"));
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
    let mut rig = Rig::zenrows(FAIL_FAST);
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
    let transient = [problem(503, "RESP009"), problem(502, "RESP003"), fails(Failure::Refused)];
    for reply in transient.into_iter().chain([status(500), fails(Failure::Certificate)]) {
        let mut rig = Rig::zenrows(FAIL_FAST);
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
        let mut rig = Rig::zenrows(FAIL_FAST);
        (0..20).for_each(|n| rig.repeat(1, &format!("h{}", n % hosts), &status(503)));
        assert_eq!(is_parked(&rig, "other"), hosts == 5);
    }
}

#[test]
fn hosts_that_failed_while_others_were_served_do_not_park_the_provider() {
    let mut rig = Rig::zenrows(FAIL_FAST);
    (0..10).for_each(|n| rig.repeat(1, &format!("h{n}"), &status(503)));
    rig.pass(secs(1));
    rig.repeat(1, "live", &status(200));
    (0..40).for_each(|n| rig.repeat(1, &format!("h{}", n % 10), &status(503)));
    assert!(!is_parked(&rig, "live"));
}

#[test]
fn dead_sites_do_not_make_a_lone_direct_call_fail() {
    let mut rig = Rig::direct("");
    (0..40).for_each(|n| rig.repeat(1, &format!("h{n}"), &fails(Failure::Dns)));
    assert!(!is_parked(&rig, "other"));
}

#[test]
fn a_dead_proxy_is_probed_within_a_second() {
    let mut rig = Rig::direct(FAIL_FAST);
    rig.repeat(20, "a", &fails(Failure::ProxyUnreachable));
    assert_eq!(rig.run("b", &[status(200)]).retry_after(), Some(secs(1)));
}

/// How many more failures in a row park the host.
fn run_that_parks(rig: &mut Rig) -> usize {
    (1..).find(|_| (rig.repeat(1, "a", &status(503)), is_parked(rig, "a")).1).unwrap()
}

#[test]
fn the_run_that_parks_a_host_grows_with_how_often_it_usually_fails() {
    for (failures, run) in [(0, 20), (1, 40), (4, 100), (9, 200), (15, 200)] {
        let mut rig = Rig::zenrows(FAIL_FAST);
        for _ in 0..50 {
            rig.repeat(failures, "a", &status(503));
            rig.repeat(1, "a", &status(200));
        }
        assert_eq!(run_that_parks(&mut rig), run, "{failures}");
    }
}

#[test]
fn a_host_is_soon_sound_again_after_an_outage() {
    let mut rig = parked();
    rig.pass(secs(1));
    rig.repeat(120, "a", &status(200));
    assert_eq!(run_that_parks(&mut rig), 20);
}

#[test]
fn a_failure_rate_that_the_user_sets_is_taken_literally() {
    let mut rig = Rig::zenrows("breaker={wait=0, failure_rate='50%'}");
    for _ in 0..10 {
        rig.repeat(1, "a", &status(200));
        rig.repeat(1, "a", &status(503));
    }
    assert!(is_parked(&rig, "a"));
}

#[test]
fn a_probe_that_never_reached_the_host_lets_the_next_go_at_once() {
    let mut rig = parked();
    rig.pass(secs(1));
    rig.repeat(1, "a", &status(400));
    assert!(!is_parked(&rig, "a"));
}

#[test]
fn a_dead_site_behind_a_proxy_is_to_blame_once_the_proxy_has_served_another() {
    let (mut rig, refusal) = (Rig::direct(FAIL_FAST), fails(Failure::ProxyRefused(502)));
    let blamed = |rig: &mut Rig| {
        let mut call = rig.call("dead").with_retries(0);
        rig.finish(&mut call, &[refusal.clone().after(ms(10))]).verdict().unwrap().fault
    };
    rig.repeat(1, "b", &status(200));
    assert_eq!([blamed(&mut rig), blamed(&mut rig)], [Fault::Provider; 2]);
    rig.repeat(1, "b", &status(200));
    (0..20).for_each(|_| assert_eq!(blamed(&mut rig), Fault::Host));
    assert!(is_parked(&rig, "dead") && !is_parked(&rig, "b"));
}
