//! Passes, patience, and stopping a whole run.

use std::time::Duration;

use retrywise_core::*;

use crate::rig::*;

struct Run {
    rig: Rig,
    scheduler: Scheduler,
    /// When each pass began.
    passes: Vec<Duration>,
}

impl Run {
    fn new(rig: Rig, patience: Duration) -> Self {
        let scheduler = Scheduler::new(&rig.rules, None, Some(patience), rig.now);
        Self { scheduler, rig, passes: Vec::new() }
    }

    fn zenrows(policy: &str) -> Self {
        Self::new(Rig::zenrows(policy), Scheduler::PATIENCE)
    }

    /// Takes one request through its passes. Returns its tries, and no ending if patience ran out.
    fn fetch(&mut self, reply: Reply) -> (Option<Ending>, usize) {
        let Self { rig, scheduler, passes } = self;
        let (mut tries, replies) = (0, [reply]);
        scheduler.add(1, "a", 0, Priority::New);
        loop {
            let Some(id) = scheduler.next(1, rig.now) else {
                rig.now = scheduler.alarm().unwrap();
                continue;
            };
            let mut fetch = rig.call("a");
            scheduler.prepare(id, &mut fetch, Past::Nothing);
            passes.push(rig.elapsed());
            tries += rig.finish(&mut fetch, &replies).tries().len();
            if let (Fate::Ended(ending), _) = scheduler.take_back(id, &mut fetch, None, rig.now) {
                return (fetch.reason().map(|_| ending), tries);
            }
        }
    }
}

#[test]
fn each_answer_has_its_ending() {
    let cases = [
        (status(200), Ending::Done, None),
        (status(404), Ending::Rejected, None),
        (problem(400, "REQS001"), Ending::Rejected, None),
        (fails(Failure::Reset), Ending::Uncertain, None),
        (problem(402, "AUTH004"), Ending::Pending, Some(Halt::Account)),
        (problem(429, "insufficient_quota"), Ending::Pending, Some(Halt::Account)),
    ];
    for (reply, ending, halt) in cases {
        let mut run = Run::zenrows("");
        assert_eq!((run.fetch(reply), run.scheduler.halt()), ((Some(ending), 1), halt));
    }
}

#[test]
fn the_spend_cap_halts_the_run() {
    let mut run = Run::zenrows("max_credits=0");
    assert_eq!(run.fetch(status(200)), (Some(Ending::Pending), 0));
    assert_eq!(run.scheduler.halt(), Some(Halt::SpendCap));
}

#[test]
fn a_transient_failure_gets_six_passes_or_one_with_retries_off() {
    for (policy, tries) in
        [("budget.enabled=false", 18), ("retries=0", 1), ("hosts.a.retries=0", 1)]
    {
        assert_eq!(Run::zenrows(policy).fetch(status(503)), (Some(Ending::Exhausted), tries));
    }
}

#[test]
fn a_later_pass_needs_the_budget_only_where_failures_are_metered() {
    for (metered, tries) in [(false, 6), (true, 1)] {
        let mut run = Run::zenrows(&format!("metered={metered}; budget={{ratio=0, reserve=0}}"));
        assert_eq!(run.fetch(status(503)), (Some(Ending::Exhausted), tries));
    }
}

#[test]
fn passes_wait_twice_as_long_each_time_but_at_first_not_on_a_host_that_gives_pages() {
    for (is_working, began) in [(false, [0, 2, 6, 14, 30, 62]), (true, [0, 0, 0, 2, 6, 14])] {
        let mut run = Run::zenrows("retries=1; base=0; floor=0");
        if is_working {
            run.scheduler.gave_a_page("a");
        }
        run.fetch(status(503));
        assert_eq!(run.passes, began.map(secs));
    }
}

#[test]
fn a_parked_host_is_given_up_after_a_last_probe_at_the_end_of_patience() {
    let mut run = Run::zenrows("");
    run.rig.repeat(20, "a", &status(503));
    let (ending, probes) = run.fetch(status(503));
    assert_eq!((ending, run.rig.elapsed()), (None, Scheduler::PATIENCE));
    assert!((30..50).contains(&probes), "{probes}");
    assert_eq!(run.fetch(status(200)), (None, 0));
}

#[test]
fn a_host_without_retries_gets_no_second_try_as_a_probe() {
    let mut run = Run::zenrows("hosts.a.retries=0");
    run.rig.repeat(20, "a", &status(503));
    assert_eq!(run.fetch(status(503)), (Some(Ending::Exhausted), 1));
}

#[test]
fn a_park_from_before_the_run_gets_the_runs_whole_patience() {
    let mut rig = Rig::zenrows("");
    rig.repeat(20, "a", &status(503));
    rig.pass(secs(1000));
    rig.repeat(1, "a", &status(503));
    assert_eq!(Run::new(rig, Scheduler::PATIENCE).fetch(status(200)), (Some(Ending::Done), 1));
}

#[test]
fn a_pause_far_beyond_patience_is_not_waited_for() {
    for (pause, expected) in [(400, (Some(Ending::Done), 1)), (3000, (None, 0))] {
        let mut run = Run::new(Rig::direct(""), Scheduler::PATIENCE);
        run.rig.repeat(1, "a", &status(429).retry_after(pause));
        assert_eq!(run.fetch(status(200)), expected);
    }
}

#[test]
fn two_short_pauses_far_apart_do_not_use_up_patience() {
    let mut run = Run::zenrows("");
    for _ in 0..2 {
        run.rig.pass(secs(1000));
        run.rig.repeat(1, "a", &status(503).retry_after(1));
    }
    assert_eq!(run.fetch(status(200)), (Some(Ending::Done), 1));
}

#[test]
fn a_host_that_pauses_again_and_again_uses_up_patience() {
    let mut run = Run::zenrows("");
    for _ in 0..11 {
        run.rig.pass(secs(30));
        run.rig.repeat(1, "a", &status(503).retry_after(30));
    }
    assert_eq!(run.fetch(status(200)), (None, 0));
}

#[test]
fn concurrency_429s_cost_no_pass_and_last_as_long_as_patience() {
    let mut run = Run::zenrows("retries=0");
    let (ending, tries) = run.fetch(problem(429, "AUTH006"));
    assert_eq!(ending, None);
    assert!((60..100).contains(&tries), "{tries}");
    assert!((secs(300)..=secs(305)).contains(&run.rig.elapsed()));
}

#[test]
fn no_patience_gives_up_nothing_that_has_not_failed() {
    assert_eq!(Run::new(Rig::zenrows(""), secs(0)).fetch(status(200)), (Some(Ending::Done), 1));
}

#[test]
fn twenty_bad_requests_uncertain_endings_or_oversized_answers_with_no_success_halt_the_run() {
    let streaks = [
        (problem(400, "REQS004"), Halt::BadRequests),
        (fails(Failure::Reset), Halt::Uncertain),
        (fails(Failure::TooLarge), Halt::TooLarge),
    ];
    for (reply, halt) in streaks {
        let mut run = Run::zenrows("");
        for at in 0..40 {
            assert_eq!(run.scheduler.halt(), None);
            run.fetch(if at == 19 { status(200) } else { reply.clone() });
        }
        assert_eq!(run.scheduler.halt(), Some(halt));
    }
}
