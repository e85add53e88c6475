//! How a call waits for a parked host or provider.

use std::time::Duration;

use retrywise_core::Reason::*;
use retrywise_core::*;

use crate::rig::*;

/// Host `a` is parked by this reply, after giving this many pages.
fn parked(mut rig: Rig, pages: usize, reply: &Reply) -> Rig {
    rig.repeat(pages, "a", &status(200));
    while let Some(call) = rig.try_send("a", Turn::Alone) {
        let _ = rig.settle(&mut call.with_retries(0), reply);
    }
    rig
}

/// The reason, the number of tries and the whole seconds of a call that meets this reply.
fn ending(rig: &mut Rig, mut call: Fetch, replies: &[Reply]) -> (Reason, usize, u64) {
    let began = rig.elapsed();
    let report = rig.finish(&mut call, replies);
    (report.reason(), report.tries().len(), (rig.elapsed() - began).as_secs())
}

fn run(rig: &mut Rig, replies: &[Reply]) -> (Reason, usize, u64) {
    ending(rig, rig.call("a"), replies)
}

#[test]
fn a_call_waits_out_a_park_and_its_probes_use_no_retry() {
    let mut rig = parked(Rig::zenrows(""), 1, &status(503));
    assert_eq!((rig.hold("a"), rig.usage().in_flight), ((Cause::HostParked, Some(secs(1))), 0));
    let replies = [vec![status(503); 7], vec![status(200)]].concat();
    assert_eq!(run(&mut rig, &replies), (Success, 8, 8));
}

#[test]
fn the_wait_ends_with_a_last_probe_at_breaker_wait_or_at_the_time_limit() {
    for (policy, seconds) in [("", 60), ("breaker.wait=10", 10), ("time_limit=5", 5)] {
        let mut rig = parked(Rig::zenrows(policy), 1, &status(503));
        let (reason, _, took) = run(&mut rig, &[status(503)]);
        assert_eq!((reason, took), (Parked, seconds), "{policy}");
    }
}

#[test]
fn the_first_call_after_the_wait_finds_a_host_that_is_back() {
    let mut rig = parked(Rig::direct(""), 1, &status(503));
    run(&mut rig, &[status(503)]);
    assert_eq!(run(&mut rig, &[status(200)]), (Success, 1, 1));
}

/// A fetch as a crawl would have it run.
fn patient(rig: &Rig) -> Fetch {
    let (mut crawl, mut fetch) = (Crawl::new(&rig.rules, None, rig.now), rig.call("a"));
    crawl.start(0, &fetch, rig.now);
    crawl.prepare(0, &mut fetch);
    fetch
}

#[test]
fn strict_and_a_wait_of_zero_fail_fast() {
    for policy in ["preset='strict'", "breaker.wait='0s'"] {
        let mut rig = parked(Rig::direct(policy), 1, &status(503));
        assert_eq!(run(&mut rig, &[status(200)]), (Parked, 0, 0));
        let call = patient(&rig);
        assert_eq!(ending(&mut rig, call, &[status(200)]), (Parked, 0, 0));
    }
}

#[test]
fn a_parked_provider_is_waited_for_up_to_each_calls_time_limit() {
    let mut rig = parked(Rig::zenrows(""), 0, &problem(503, "RESP009"));
    for _ in 0..2 {
        let (reason, _, took) = run(&mut rig, &[problem(503, "RESP009")]);
        assert_eq!((reason, took), (Parked, 90));
    }
}

#[test]
fn any_other_park_is_waited_for_as_long_as_the_calls_own_tries_would_have_taken() {
    let policy = "jitter='none'; breaker={min_park=1000, max_park=1000}";
    for (pages, status_code, seconds) in [(0, 504, 3 * 2 + 1 + 2), (1, 422, 2)] {
        let mut rig = Rig::zenrows(policy);
        rig.repeat(pages, "a", &status(200));
        for _ in 0..20 {
            let mut call = rig.call("a").with_retries(0);
            rig.finish(&mut call, &[status(status_code).after(secs(2))]);
        }
        assert_eq!(run(&mut rig, &[status(200)]), (Parked, 0, seconds));
    }
}

#[test]
fn one_refused_call_in_ten_is_a_probe_where_failures_are_free() {
    let long_park = "breaker={min_park=9000, max_park=9000}";
    for (rig, reply, probes) in [
        (Rig::zenrows(long_park), status(422), 10),
        (Rig::zenrows(long_park), status(422).credits(1), 0),
        (Rig::direct(long_park), status(503), 10),
        (Rig::direct(long_park), status(403), 0),
    ] {
        let mut rig = parked(rig, 0, &reply);
        let sent = (0..100).map(|_| run(&mut rig, std::slice::from_ref(&reply)).1);
        assert_eq!(sent.sum::<usize>(), probes, "{reply:?}");
        let pages = (0..20).filter(|_| run(&mut rig, &[status(200)]).0 == Success).count();
        assert!(if probes > 0 { pages > 10 } else { pages == 0 }, "{pages}");
    }
}

#[test]
fn a_call_with_no_retries_is_never_sent_twice() {
    let mut rig = parked(Rig::zenrows("retries=0"), 1, &status(503));
    assert_eq!(run(&mut rig, &[status(503), status(200)]), (Retries, 1, 1));
}

#[test]
fn standard_doubles_the_gap_after_an_outage_and_waits_minutes_after_a_block() {
    let cases = [
        (status(503), [1, 1, 2, 4, 8, 16, 32, 64, 128, 256, 300].to_vec()),
        (status(500), [1, 1, 2, 4].to_vec()),
        (fails(Failure::Refused), [1, 1, 2, 4].to_vec()),
        (status(403), [120, 120, 240, 300].to_vec()),
    ];
    for (reply, gaps) in cases {
        let mut rig = parked(Rig::direct("breaker.wait=0"), 1, &reply);
        for gap in gaps {
            assert_eq!(rig.run("a", &[status(200)]).retry_after(), Some(secs(gap)), "{reply:?}");
            rig.pass(secs(gap));
            rig.repeat(1, "a", &reply);
        }
    }
}

#[test]
fn a_call_that_has_probed_lets_another_go_first() {
    let mut rig = parked(Rig::zenrows(""), 1, &status(503));
    rig.pass(secs(1));
    let mut prober = rig.send("a");
    rig.settle(&mut prober, &status(503)).unwrap();
    rig.pass(secs(1));
    assert!(matches!(rig.next(&mut prober, Turn::Alone), Action::Wait(_)));
    assert!(rig.try_send("a", Turn::Alone).is_some());
}

#[test]
fn a_patient_call_waits_for_any_park_past_its_time_limit_and_then_stops() {
    let mut rig = parked(Rig::direct("time_limit=10"), 0, &status(503));
    let (mut recovering, call) = (rig.clone(), patient(&rig));
    let replies = [vec![status(503); 7], vec![status(200)]].concat();
    assert_eq!(ending(&mut recovering, call.clone(), &replies), (Success, 8, 132));
    assert_eq!(ending(&mut rig, call.clone(), &[status(503)]), (Parked, 10, 300));
    assert_eq!(ending(&mut rig, call, &[status(200)]), (Parked, 0, 0));
}

#[test]
fn only_a_run_listens_to_a_late_try_and_only_where_tries_are_charged() {
    let limits = |mut rig: Rig, in_a_run: bool| {
        let mut call = rig.call("a");
        if in_a_run {
            Scheduler::of_one(&rig.rules, &mut call, rig.now);
        }
        let records = rig.table.records(call.host(), rig.now);
        match call.next(&mut [records], &[Turn::Alone], rig.now) {
            Action::Send(attempt) => (attempt.late_after, attempt.timeout),
            other => panic!("{other:?}"),
        }
    };
    let abandoned = (None::<Duration>, secs(1));
    assert_eq!(limits(Rig::zenrows("timeout=1"), true), (Some(secs(1)), secs(200)));
    assert_eq!(limits(Rig::zenrows("timeout=1"), false), abandoned);
    assert_eq!(limits(Rig::zenrows("timeout=1; preset='sdk'"), true), abandoned);
    assert_eq!(limits(Rig::direct("timeout=1"), true), abandoned);
}

#[test]
fn an_outage_from_the_first_call_loses_no_more_pages_than_one_in_the_middle() {
    let failures =
        [status(503), fails(Failure::Refused), fails(Failure::ConnectTimeout).after(secs(3))];
    for (provider, failure) in [Provider::ZENROWS, Provider::DIRECT]
        .into_iter()
        .flat_map(|provider| failures.iter().map(move |failure| (provider, failure)))
    {
        for (hosts, callers) in
            [(1, 2), (1, 5), (1, 20), (3, 8), (3, 20), (10, 4), (10, 20), (40, 20)]
        {
            let names: Vec<_> = (0..hosts).map(|host| format!("h{host}")).collect();
            let [first, middle] = [0, 200].map(|pages_before| {
                let (mut tries, mut ends) = (0, None);
                let list = names.iter().map(String::as_str).cycle().take(400);
                let crawled = Rig::new(provider, "concurrency=20").crawl(list, callers, |at| {
                    tries += 1;
                    let is_down = tries > pages_before && at < *ends.get_or_insert(at + secs(20));
                    if is_down { failure.clone() } else { status(200).after(ms(50)) }
                });
                crawled.pages
            });
            assert!(first >= middle, "{provider} {failure:?} {hosts} {callers}: {first}, {middle}");
        }
    }
}

#[test]
fn a_host_that_has_never_answered_is_waited_for_once_and_only_while_no_other_answers() {
    let crawl = |list: &[&'static str]| {
        let list = list.iter().flat_map(|&host| [host; 20]);
        let site = |host: &str, _| status(if host == "live" { 200 } else { 503 }).after(ms(50));
        Rig::zenrows("concurrency=20").crawl_hosts(list, 20, site).time.as_secs()
    };
    assert!(crawl(&["live", "dead"]) <= 5);
    assert!((60..=75).contains(&crawl(&["dead", "dead", "dead"])));
}
