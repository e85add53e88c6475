//! One call: backoff, `Retry-After`, the time limit and the queue timeout.

use std::time::Duration;

use proptest::prelude::*;
use retrywise_core::Reason::*;
use retrywise_core::*;

use crate::rig::*;

#[test]
fn each_preset_has_its_own_retries_waits_and_timeout() {
    let presets = [
        (Rig::zenrows(""), 3, ms(250), 200),
        (Rig::zenrows("preset='sdk'"), 3, ms(250), 200),
        (Rig::direct(""), 4, ms(0), 60),
    ];
    for (rig, tries, floor, timeout) in presets {
        let step = rig.clone().next(&mut rig.call("a"), Turn::Alone);
        assert!(matches!(step, Action::Send(attempt) if attempt.timeout == secs(timeout)));
        for seed in 0..100 {
            let report = Rig { rng: rng(seed), ..rig.clone() }.run("a", &[status(503)]);
            assert_eq!(summary(&report), (Retries, tries, 0, 0));
            for (n, wait) in waits(&report).iter().enumerate() {
                assert!((floor..=secs(1 << n)).contains(wait), "{wait:?} before retry {n}");
            }
        }
    }
}

#[test]
fn zero_turns_retries_off() {
    assert_eq!(summary(&Rig::zenrows("retries=0").run("a", &[status(503)])), (Retries, 1, 0, 0));
}

#[test]
fn one_retry_count_covers_every_cause() {
    let replies = [status(429), fails(Failure::Dns), status(504), status(200)];
    assert_eq!(summary(&Rig::zenrows("").run("a", &replies)), (Retries, 3, 0, 0));
}

#[test]
fn without_jitter_waits_double_up_to_the_cap() {
    let report = Rig::direct("retries=7; jitter='none'").run("a", &[status(503)]);
    assert_eq!(waits(&report), [1, 2, 4, 8, 16, 32, 60].map(secs));
    assert_eq!(summary(&report), (Retries, 8, 0, 0));
}

#[test]
fn each_jitter_has_its_range_and_keeps_it_at_any_attempt() {
    let forms = [
        (Jitter::Full, (0, 4), (0, 20)),
        (Jitter::Equal, (2, 4), (10, 20)),
        (Jitter::None, (4, 4), (20, 20)),
        (Jitter::Decorrelated, (1, 9), (1, 20)),
    ];
    for (jitter, third, capped) in forms {
        let backoff = Backoff::new(secs(1), secs(20), jitter);
        assert_eq!(backoff.range(2, Some(secs(3))), (secs(third.0), secs(third.1)));
        for n in [63, 64, 100, 1025, u32::MAX] {
            assert_eq!(backoff.range(n, Some(Duration::MAX)), (secs(capped.0), secs(capped.1)));
            assert_eq!(Backoff::new(ms(0), secs(20), jitter).range(n, None), (ms(0), ms(0)));
        }
    }
}

#[test]
fn waits_do_not_pile_up_at_the_cap() {
    let (backoff, mut rng) = (Backoff::new(secs(1), secs(30), Jitter::Full), rng(1));
    let mut tenths = [0; 10];
    (0..10_000).for_each(|_| tenths[backoff.wait(20, None, &mut rng).as_secs() as usize / 3] += 1);
    assert!(tenths.iter().all(|count| (900..1100).contains(count)), "{tenths:?}");
}

#[test]
fn max_wait_wins_over_the_floor() {
    let replies = [status(503), status(503).retry_after(5), status(200)];
    assert_eq!(waits(&Rig::zenrows("max_wait='100ms'").run("a", &replies)), [ms(100); 2]);
}

#[test]
fn capped_retry_after_lies_between_the_floor_and_max_wait() {
    let cases = [("7", 7000), ("0.503", 503), ("0.01", 250), ("9999999999", 30_000)];
    for (header, wait) in cases {
        let mut rig = Rig::zenrows("");
        let report = rig.run("a", &[status(503).retry_after(header), status(200)]);
        assert_eq!((summary(&report), rig.elapsed()), ((Success, 2, 1, 0), ms(wait)));
    }
}

#[test]
fn full_retry_after_passes_max_wait_and_adds_up_to_a_tenth() {
    for seed in 0..100 {
        let mut rig = Rig { rng: rng(seed), ..Rig::direct("") };
        let report = rig.run("a", &[status(429).retry_after(100), status(200)]);
        assert_eq!(summary(&report), (Success, 2, 0, 0));
        assert!((secs(100)..=secs(110)).contains(&rig.elapsed()));
    }
}

#[test]
fn a_useless_or_ignored_retry_after_leaves_the_backoff_growing() {
    let cases = [("full", "0"), ("full", "-5"), ("full", "NaN"), ("full", "30s"), ("ignore", "9")];
    for (mode, header) in cases {
        let mut rig = Rig::direct(&format!("jitter='none'; retry_after='{mode}'"));
        assert_eq!(waits(&rig.run("a", &[status(429).retry_after(header)])), [1, 2, 4].map(secs));
    }
}

#[test]
fn retry_after_past_the_time_limit_ends_the_call_at_once_and_is_reported() {
    let huge = ("9".repeat(30), Duration::from_micros(u64::MAX));
    for (header, reported) in [("3600".to_owned(), secs(3600)), huge] {
        let mut rig = Rig::direct("");
        let report = rig.run("a", &[status(429).retry_after(header)]);
        assert_eq!((summary(&report), rig.elapsed()), ((TimeLimit, 1, 0, 0), ms(0)));
        assert_eq!(report.retry_after(), Some(reported));
    }
}

#[test]
fn the_first_try_counts_towards_the_time_limit() {
    let run = |took| {
        summary(&Rig::zenrows("jitter='none'").run("a", &[status(504).after(took), status(200)]))
    };
    assert_eq!(run(ms(89_000)), (Success, 2, 1, 0));
    assert_eq!(run(ms(89_001)), (TimeLimit, 1, 0, 0));
}

#[test]
fn the_time_limit_never_cuts_off_a_try() {
    let report = Rig::zenrows("").run("a", &[status(503), status(200).after(secs(170))]);
    assert_eq!(summary(&report), (Success, 2, 1, 0));
}

#[test]
fn the_time_limit_bounds_a_retrys_wait_for_a_slot() {
    let mut rig = Rig::zenrows("concurrency=1");
    let mut call = rig.send("a");
    rig.settle(&mut call, &status(503)).unwrap();
    rig.send("b");
    let report = rig.finish(&mut call, &[status(200)]);
    assert_eq!((summary(&report), rig.elapsed()), ((TimeLimit, 1, 0, 0), secs(90)));
}

#[test]
fn the_queue_timeout_ends_a_call_unsent() {
    let mut rig = Rig::zenrows("concurrency=1; queue_timeout=5");
    rig.send("a");
    let report = rig.run("b", &[status(200)]);
    assert_eq!((summary(&report), rig.elapsed()), ((QueueTimeout, 0, 0, 0), secs(5)));
}

#[test]
fn waiting_for_the_first_try_is_outside_the_time_limit() {
    let mut rig = Rig::zenrows("concurrency=1");
    rig.send("a");
    assert_eq!(summary(&rig.run("b", &[status(503), status(200)])), (Success, 2, 1, 0));
    assert!(rig.elapsed() > secs(200));
}

#[test]
fn a_call_cancelled_in_its_wait_sends_nothing_more() {
    let mut rig = Rig::zenrows("");
    let mut call = rig.send("a");
    assert_eq!(rig.settle(&mut call, &status(503).retry_after(10)), Ok(secs(10)));
    rig.abandon(&mut call);
    assert_eq!(summary(&rig.finish(&mut call, &[status(200)])), (TimeLimit, 1, 0, 0));
    assert_eq!(rig.usage().in_flight, 0);
}

proptest! {
    #![proptest_config(seeded(500))]

    #[test]
    fn a_wait_is_within_bounds_at_any_attempt(
        base in prop_oneof![0..5000u64, any::<u64>()],
        cap in prop_oneof![0..100_000u64, any::<u64>()],
        n in prop_oneof![0..70u32, any::<u32>()],
        last: Option<u64>,
        seed: u64,
    ) {
        for jitter in [Jitter::Full, Jitter::Equal, Jitter::Decorrelated, Jitter::None] {
            let backoff = Backoff::new(ms(base), ms(cap), jitter);
            prop_assert!(backoff.wait(n, last.map(ms), &mut rng(seed)) <= ms(cap));
        }
    }

    #[test]
    fn a_calls_waits_keep_to_the_floor_and_the_cap(
        floor in 0..3000u64,
        cap in 0..9000u64,
        multiplier in 1.0..1e6f64,
        jitter in "full|equal|decorrelated|none",
    ) {
        let mut rig = Rig::zenrows(&format!(
            "preset='sdk'; retries=70; time_limit='none'; floor='{floor}ms'; max_wait='{cap}ms';\
             multiplier={multiplier:?}; jitter='{jitter}'"
        ));
        let waits = waits(&rig.run("a", &[status(503)]));
        prop_assert_eq!(waits.len(), 70);
        prop_assert!(waits.iter().all(|wait| (ms(floor.min(cap))..=ms(cap)).contains(wait)));
    }
}
