//! How many tries are in flight.

use retrywise_core::Turn::{Alone, Contested};
use retrywise_core::*;

use crate::rig::*;

#[test]
fn slots_start_few_and_grow_to_the_lower_of_plan_and_setting() {
    for (policy, slots) in [("", 50), ("concurrency=8", 8), ("concurrency=80", 50)] {
        let mut rig = Rig::zenrows(policy);
        assert_eq!(rig.clone().fill("a", Alone).len(), 5);
        rig.repeat(1, "a", &status(200).plan(50, 49));
        assert_eq!(rig.fill("a", Alone).len(), slots);
    }
}

#[test]
fn sixteen_is_the_bound_where_no_plan_is_reported() {
    for mut rig in [Rig::zenrows(""), Rig::direct("")] {
        rig.repeat(100, "a", &status(200));
        assert_eq!(rig.fill("a", Alone).len(), 16);
    }
}

#[test]
fn no_slot_is_held_during_a_wait() {
    let mut rig = Rig::zenrows("concurrency=1");
    let mut waiting = rig.send("a");
    rig.settle(&mut waiting, &status(503)).unwrap();
    assert_eq!(rig.fill("b", Alone).len(), 1);
}

#[test]
fn a_concurrency_429_drops_to_the_tries_in_flight_then_adds_one_a_second() {
    let mut rig = Rig::zenrows("");
    for refused in &mut rig.fill("a", Alone)[..3] {
        rig.settle(refused, &problem(429, "AUTH006")).unwrap();
    }
    for slots in 2..6 {
        assert_eq!((rig.usage().slots, rig.hold("a")), (slots, (Cause::Slot, Some(secs(1)))));
        rig.pass(secs(1));
        assert_eq!(rig.fill("a", Alone).len(), 1);
    }
}

#[test]
fn after_a_burst_of_429s_a_plan_that_reports_room_is_soon_used_again() {
    let mut rig = Rig::zenrows("");
    for refused in &mut rig.fill("a", Alone) {
        let _ = rig.settle(refused, &problem(429, "AUTH006").plan(50, 0));
    }
    let slots = [(); 8].map(|()| {
        rig.pass(secs(1));
        let mut served = rig.fill("a", Alone);
        let reply = status(200).plan(50, 50 - served.len());
        served
            .iter_mut()
            .for_each(|call| assert_eq!(rig.settle(call, &reply), Err(Reason::Success)));
        served.len()
    });
    assert_eq!(slots, [1, 14, 23, 30, 35, 39, 42, 44]);
}

#[test]
fn a_shared_plan_is_used_with_few_refusals() {
    let (mut rig, free) = (Rig::zenrows(""), 8);
    let (mut pages, mut refusals) = (0, 0);
    for _ in 0..120 {
        let mut served = rig.fill("a", Alone);
        for mut call in served.split_off(served.len().min(free)) {
            let _ = rig.settle(&mut call, &problem(429, "AUTH006").plan(20, 0));
            refusals += 1;
        }
        rig.pass(secs(1));
        let reply = status(200).plan(20, free - served.len());
        for call in &mut served {
            pages += usize::from(rig.settle(call, &reply) == Err(Reason::Success));
        }
    }
    assert!(pages >= 115 * free && refusals <= 5, "{pages} pages, {refusals} refusals");
}

#[test]
fn a_try_abandoned_at_its_timeout_holds_an_apis_slot_for_one_more() {
    let timed_out = [fails(Failure::ReadTimeout).after(secs(20))];
    for (mut rig, ends) in [
        (Rig::zenrows("concurrency=1; timeout=20"), 40),
        (Rig::direct("concurrency=1; timeout=20; retries=0"), 20),
    ] {
        rig.run("a", &timed_out);
        assert_eq!(rig.run("b", &[status(200)]).reason(), Reason::Success);
        assert_eq!(rig.elapsed(), secs(ends));
    }
}

#[test]
fn while_others_wait_a_host_with_no_recent_success_gets_an_eighth() {
    let mut rig = Rig::direct("");
    assert_eq!(rig.clone().fill("a", Contested).len(), 2);
    rig.repeat(1, "a", &status(200));
    assert_eq!(rig.clone().fill("a", Contested).len(), 16);
    rig.pass(secs(61));
    assert_eq!(rig.fill("a", Contested).len(), 2);
}

#[test]
fn host_concurrency_bounds_one_host() {
    let mut rig = Rig::direct("[hosts.a]; host_concurrency=3");
    assert_eq!(rig.fill("a", Alone).len(), 3);
    assert_eq!(rig.hold("a").0, Cause::Share);
    assert_eq!(rig.fill("b", Alone).len(), 13);
}

#[test]
fn waiting_for_the_plan_uses_no_retry_or_budget_and_ends_at_the_time_limit() {
    let full = problem(429, "AUTH006");
    let mut replies = vec![full.clone(); 15];
    replies.extend([status(503), status(503), status(200)]);
    let report = Rig::zenrows("wait_for_plan=true").run("a", &replies);
    assert_eq!(summary(&report), (Reason::Success, 18, 1, 0));
    assert!(waits(&report).iter().all(|&wait| wait <= secs(4)));

    let mut rig = Rig::zenrows("wait_for_plan=true");
    assert_eq!(rig.run("a", &vec![full; 400]).reason(), Reason::TimeLimit);
    assert!(rig.elapsed() > secs(85) && rig.elapsed() <= secs(90));
}

#[test]
fn a_try_abandoned_at_its_callers_own_timeout_is_held_for_that_long_again() {
    let mut rig = Rig::zenrows("concurrency=1");
    rig.run("a", &[fails(Failure::ReadTimeout).after(secs(2))]);
    assert_eq!(rig.hold("a"), (Cause::Slot, Some(secs(2))));
}
