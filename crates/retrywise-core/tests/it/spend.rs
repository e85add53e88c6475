//! The spend cap.

use retrywise_core::Reason::*;
use retrywise_core::*;

use crate::rig::*;

#[test]
fn the_cap_waits_while_reservations_are_out_and_stops_when_none_are() {
    let mut rig = Rig::zenrows("max_credits=10; concurrency=32; start_slots=32");
    let mut calls = rig.fill("a", Turn::Alone);
    assert_eq!((calls.len(), rig.hold("a").0), (10, Cause::Spend));
    let mut free = calls.pop().unwrap();
    assert_eq!(rig.settle(&mut free, &status(422)), Err(Permanent));
    calls.extend(rig.fill("a", Turn::Alone));
    for call in &mut calls {
        assert_eq!(rig.settle(call, &status(200)), Err(Success));
    }
    assert_eq!(summary(&rig.run("a", &[status(200)])), (SpendCap, 0, 0, 0));
    assert_eq!(rig.usage().spent, Cost::new(10, 0, 0));
}

#[test]
fn the_worst_case_is_reserved_and_the_reported_cost_settled() {
    let mut rig = Rig::zenrows("max_credits=30");
    let mut call = rig.send("a mode=auto");
    assert_eq!(rig.usage().reserved, 25);
    assert_eq!(rig.settle(&mut call, &status(200).credits(5)), Err(Success));
    assert_eq!(summary(&rig.run("a mode=auto", &[status(200)])), (Success, 1, 1, 24));
    assert_eq!(summary(&rig.run("a", &[status(200)])), (SpendCap, 0, 0, 0));
}

#[test]
fn a_cancelled_try_frees_its_slot_and_counts_as_spent() {
    let mut rig = Rig::zenrows("max_credits=5");
    let mut call = rig.send("a js_render=true");
    rig.abandon(&mut call);
    assert_eq!(summary(&call.report()), (MaybeCharged, 1, 0, 5));
    assert_eq!((rig.usage().in_flight, rig.usage().spent), (0, Cost::new(0, 5, 0)));
    assert_eq!(summary(&rig.run("a", &[status(200)])), (SpendCap, 0, 0, 0));
}

#[test]
fn max_bytes_stops_the_next_try_and_keeps_those_in_flight() {
    let mut rig = Rig::direct("max_bytes='1kB'");
    rig.table.account().spend(Cost::new(0, 0, 999));
    let mut call = rig.send("a");
    rig.table.account().spend(Cost::new(0, 0, 1));
    assert_eq!(summary(&rig.run("a", &[status(200)])), (SpendCap, 0, 0, 0));
    assert_eq!(rig.settle(&mut call, &status(200)), Err(Success));
}

#[test]
fn the_cap_starts_afresh_each_period() {
    let mut rig = Rig::zenrows("max_credits=2; spend.period='1d'");
    for _ in 0..3 {
        rig.repeat(2, "a", &status(200));
        rig.pass(secs(86_399));
        assert_eq!(summary(&rig.run("a", &[status(200)])), (SpendCap, 0, 0, 0));
        rig.pass(secs(1));
    }
}

#[test]
fn the_cap_still_starts_afresh_after_its_period_is_lengthened() {
    let mut rig = Rig::zenrows("max_credits=1; spend.period='1h'");
    rig.pass(secs(1000 * 86_400));
    rig.repeat(1, "a", &status(200));
    rig.rules = Rig::zenrows("max_credits=1; spend.period='1d'").rules;
    rig.pass(secs(86_400));
    assert_eq!(summary(&rig.run("a", &[status(200)])), (Success, 1, 1, 0));
}

#[test]
fn a_shortened_period_does_not_wait_for_the_longer_one_to_end() {
    let mut rig = Rig::zenrows("max_credits=1; spend.period='30d'");
    rig.repeat(1, "a", &status(200));
    rig.rules = Rig::zenrows("max_credits=1; spend.period='1h'").rules;
    assert_eq!(summary(&rig.run("a", &[status(200)])), (SpendCap, 0, 0, 0));
    rig.pass(secs(3600));
    assert_eq!(summary(&rig.run("a", &[status(200)])), (Success, 1, 1, 0));
}

#[test]
fn bytes_alone_are_worth_remembering_only_where_they_are_billed() {
    let mut account = retrywise_core::AccountRecord::default();
    account.spend(Cost::new(0, 0, 500));
    assert!(account.has_spent(Provider::DIRECT) && !account.has_spent(Provider::ZENROWS));
}

#[test]
fn what_a_job_spent_before_counts_in_the_first_period() {
    let mut rig = Rig::zenrows("max_credits=2; spend.period='1d'");
    rig.pass(secs(1000 * 86_400));
    rig.table.account().spend(Cost::new(1, 1, 0));
    assert_eq!(summary(&rig.run("a", &[status(200)])), (SpendCap, 0, 0, 0));
}

#[test]
fn an_expired_lease_counts_as_spent_once() {
    let mut rig = Rig::zenrows("");
    let mut call = rig.send("a js_render=true");
    rig.pass(secs(210));
    let expired = rig.usage();
    assert_eq!((expired.spent, expired.reserved, expired.in_flight), (Cost::new(0, 5, 0), 0, 0));
    assert_eq!(rig.settle(&mut call, &status(200)), Err(Success));
    assert_eq!(rig.usage(), expired);
}

#[test]
fn settling_twice_is_harmless() {
    let mut rig = Rig::zenrows("");
    let mut call = rig.send("a");
    let mut twin = call.clone();
    assert_eq!(rig.settle(&mut call, &status(200)), Err(Success));
    let once = rig.usage();
    assert_eq!(rig.settle(&mut call, &status(503)), Err(Success));
    assert_eq!(rig.settle(&mut twin, &status(200)), Err(Success));
    assert_eq!((rig.usage(), summary(&call.report())), (once, (Success, 1, 1, 0)));
}

#[test]
fn with_no_retries_a_try_that_may_have_cost_credits_is_not_called_transient() {
    let mut rig = Rig::zenrows("retry_uncertain=true; retries=0");
    assert_eq!(summary(&rig.run("a", &[fails(Failure::Reset)])), (MaybeCharged, 1, 0, 1));
}

#[test]
fn a_paid_page_is_kept_even_if_its_status_is_listed_for_retrying() {
    let replies = [status(202), status(200)];
    let run = |mut rig: Rig| summary(&rig.run("a", &replies));
    assert_eq!(run(Rig::zenrows("retry_statuses=[202]")), (Success, 1, 1, 0));
    assert_eq!(run(Rig::zenrows("retry_statuses=[202]; free_statuses=[202]")), (Success, 2, 1, 0));
    assert_eq!(run(Rig::direct("retry_statuses=[202]")), (Success, 2, 0, 0));
}

#[test]
fn a_verdict_does_not_overstate_what_is_known_of_its_cost() {
    let words = |mut rig: Rig, spec| rig.run(spec, &[status(404)]).verdict().unwrap().to_string();
    assert!(words(Rig::zenrows(""), "a mode=auto").ends_with("(charged 1 to 25 credits)"));
    assert!(words(Rig::direct(""), "a").ends_with("(costs only its bytes)"));
}

#[test]
fn a_site_that_costs_more_than_its_profile_says_is_reserved_at_that_from_then_on() {
    let mut rig = Rig::zenrows("max_credits=100");
    rig.repeat(1, "a", &status(200).credits(40));
    assert_eq!((rig.fill("a", Turn::Alone).len(), rig.usage().reserved), (1, 40));
}

#[test]
fn a_surcharge_is_reserved_on_every_host_until_it_proves_to_be_one_hosts_own() {
    let mut rig = Rig::zenrows("max_credits=1000");
    let bill = |rig: &mut Rig, host, credits| {
        let mut call = rig.send(host);
        let reserved = rig.usage().reserved;
        assert_eq!(rig.settle(&mut call, &status(200).credits(credits)), Err(Reason::Success));
        reserved
    };
    let bills = [("a", 30), ("b", 1), ("c", 1), ("a", 30), ("d", 30), ("e", 1), ("f", 1)];
    let reserved = bills.map(|(host, credits)| bill(&mut rig, host, credits));
    assert_eq!(reserved, [1, 30, 1, 30, 1, 30, 30]);
}

#[test]
fn a_surcharge_raises_the_tries_in_flight_too_so_that_the_cap_holds() {
    let mut rig = Rig::zenrows("max_credits=200");
    let mut hosts = (0..).map(|number| format!("host{number}"));
    let mut in_flight: Vec<_> = hosts.by_ref().take(4).map(|host| rig.send(&host)).collect();
    while !in_flight.is_empty() {
        let _ = rig.settle(&mut in_flight.remove(0), &status(200).credits(30));
        in_flight.extend(rig.try_send(&hosts.next().unwrap(), Turn::Alone));
    }
    assert_eq!(rig.usage().spent.credits, 180);
}
