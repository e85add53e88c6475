//! What `fetch_many` drives: whose turn it is, passes, patience, and one result for each request.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use proptest::prelude::*;
use retrywise_core::*;

use crate::rig::*;

/// What a driver on a virtual clock saw.
#[derive(Default)]
pub(crate) struct Seen {
    /// Each result's URL and report, and when it came.
    results: Vec<(String, Report, Duration)>,
    /// The URL of each try.
    pub(crate) sent: Vec<String>,
    /// The most requests that were read and not yet reported.
    most_held: usize,
}

impl Seen {
    pub(crate) fn count(&self, reason: Reason) -> usize {
        self.results.iter().filter(|(_, report, _)| report.reason() == reason).count()
    }

    pub(crate) fn credits(&self) -> u64 {
        self.results.iter().map(|(_, report, _)| report.cost().credits).sum()
    }

    pub(crate) fn last_from(&self, host: &str) -> Duration {
        self.results.iter().rfind(|(url, ..)| url.contains(host)).unwrap().2
    }
}

pub(crate) fn urls(host: &str, count: usize) -> impl Iterator<Item = String> {
    (0..count).map(move |number| format!("https://{host}/{number}"))
}

/// Runs a schedule to its end. `world` answers each try, given the time, in a second by default.
pub(crate) fn drive(
    policy: &str,
    urls: impl IntoIterator<Item = String>,
    world: impl FnMut(&Request, Duration) -> Reply,
) -> Seen {
    drive_input(policy, urls, false, world)
}

pub(crate) fn drive_input(
    policy: &str,
    urls: impl IntoIterator<Item = String>,
    is_listed: bool,
    mut world: impl FnMut(&Request, Duration) -> Reply,
) -> Seen {
    let Rig { rules, mut rng, mut now, .. } = Rig::zenrows(policy);
    let (mut urls, mut seen) = (urls.into_iter().peekable(), Seen::default());
    let (mut engine, mut schedule) = (Engine::new(&rules), Batch::new(&rules, None, None, now));
    let mut held = HashMap::new();
    // When each running fetch takes its next step, and the reply that it then settles.
    let mut running = BTreeMap::<(Time, u64), (Box<Fetch>, Option<Reply>)>::new();
    loop {
        let elapsed = now.since(Time::default());
        let wait = match schedule.next(
            engine.usage(now).slots,
            Input::new(urls.peek().is_some(), is_listed),
            now,
        ) {
            Task::Read => {
                let url = urls.next().unwrap();
                let request = Request::get(&url).unwrap();
                held.insert(schedule.add(Fetch::new(&rules, request).unwrap()), url);
                seen.most_held = seen.most_held.max(held.len());
                continue;
            }
            Task::Run(id, fetch) => {
                running.insert((now, id), (fetch, None));
                continue;
            }
            Task::Report(id, fetch) => {
                seen.results.push((held.remove(&id).unwrap(), fetch.report(), elapsed));
                continue;
            }
            Task::Wait(None) if running.is_empty() => break,
            Task::Wait(wait) => wait.map_or(Time::NEVER, |wait| now + wait),
        };
        let Some(step) = running.first_entry().filter(|step| step.key().0 <= wait) else {
            now = wait;
            continue;
        };
        let ((at, id), (mut fetch, reply)) = step.remove_entry();
        assert!(at < Time::NEVER, "a fetch waits for a slot that nothing will free");
        now = at;
        let (action, woken) = match reply {
            Some(reply) => {
                let verdict = fetch.judge(reply.outcome(), now);
                engine.settle(&mut fetch, verdict, &mut rng, now)
            }
            None => engine.next(&mut fetch, || id, now),
        };
        let mut woken = Vec::from_iter(woken);
        match action {
            Action::Send(_) => {
                let reply = world(fetch.request(), now.since(Time::default()));
                seen.sent.push(fetch.request().url().to_owned());
                let takes = if reply.takes.is_zero() { secs(1) } else { reply.takes };
                running.insert((now + takes, id), (fetch, Some(reply)));
            }
            Action::Wait(hold) if !Scheduler::leaves(&hold) => {
                running
                    .insert((hold.wait.map_or(Time::NEVER, |wait| now + wait), id), (fetch, None));
            }
            Action::Wait(hold) => {
                woken.extend(engine.leave(&mut fetch, now));
                schedule.take_back(id, fetch, Some(hold), now);
            }
            Action::Stop(_) => schedule.take_back(id, fetch, None, now),
        }
        for id in woken {
            let waits = running.iter().find(|(key, (_, reply))| key.1 == id && reply.is_none());
            if let Some((&key, _)) = waits {
                let waiter = running.remove(&key).unwrap();
                running.insert((now, id), waiter);
            }
        }
    }
    assert!(held.is_empty() && urls.next().is_none());
    seen
}

fn page_unless(fails: bool) -> Reply {
    status(if fails { 504 } else { 200 })
}

#[test]
fn a_sound_host_fills_the_slots_with_little_read_ahead() {
    let seen = drive("concurrency = 10", urls("a", 2000), |_, _| status(200));
    assert_eq!((seen.count(Reason::Success), seen.sent.len()), (2000, 2000));
    assert!(seen.most_held <= 22 && seen.last_from("a") <= secs(205));
}

#[test]
fn a_request_that_came_before_is_not_bought_again() {
    let seen = drive("", urls("a", 100).chain(urls("a", 100)), |_, _| status(200));
    assert_eq!((seen.count(Reason::Success), seen.count(Reason::Duplicate)), (100, 100));
    assert_eq!(seen.sent.len(), 100);
}

#[test]
fn a_free_failure_gets_six_passes_and_one_report_of_them_all() {
    let seen = drive("preset = 'sdk'; retries = 1", urls("a", 1), |_, _| status(503));
    let (_, report, took) = &seen.results[0];
    assert_eq!(summary(report), (Reason::Retries, 12, 0, 0));
    assert!(*took > secs(2 + 4 + 8 + 16 + 32));
}

#[test]
fn a_run_of_bad_luck_on_a_host_that_gives_pages_waits_only_for_short_backoffs() {
    let mut failures = 0..6;
    let seen = drive("jitter = 'none'", urls("a", 2), |request, _| {
        page_unless(request.url().ends_with('1') && failures.next().is_some())
    });
    assert_eq!((seen.count(Reason::Success), seen.last_from("a")), (2, secs(7 + 2 * (1 + 1))));
}

#[test]
fn a_host_that_gives_pages_and_asks_for_a_wait_still_gets_it() {
    let mut failures = 0..2;
    let seen = drive("", urls("a", 2), |request, _| {
        let fails = request.url().ends_with('1') && failures.next().is_some();
        if fails { status(503).retry_after(5) } else { status(200) }
    });
    assert_eq!((seen.count(Reason::Success), seen.last_from("a")), (2, secs(3 + 5 + 5)));
}

#[test]
fn a_try_that_may_have_been_charged_gets_no_second_pass() {
    let seen = drive("", urls("a", 3), |_, _| fails(Failure::Reset));
    assert_eq!((seen.count(Reason::MaybeCharged), seen.sent.len()), (3, 3));
}

#[test]
fn a_later_pass_buys_no_route_again() {
    let policy = "escalate = true; expect_text = ['hats']; retries = 1";
    let seen = drive(policy, urls("a", 1), |request, now| match request.param("js_render") {
        None if request.param("premium_proxy").is_none() => status(200).body("shell"),
        _ if now < secs(40) => status(503),
        _ => status(200).body("hats"),
    });
    let report = &seen.results[0].1;
    assert_eq!(report.reason(), Reason::Success);
    assert_eq!(report.tries().iter().filter(|each| each.route == "basic").count(), 1);
}

#[test]
fn a_climb_goes_before_the_backlog_that_an_outage_left() {
    let policy = "escalate = true; expect_text = ['hats']; concurrency = 10";
    let seen = drive(policy, urls("a", 300), |request, now| match request.param("js_render") {
        _ if now < secs(20) => problem(503, "RESP009"),
        None => status(200).body("shell"),
        Some(_) => status(200).body("hats"),
    });
    let credits = seen.credits();
    assert!(seen.count(Reason::Success) == 300 && credits <= 300 * 5 + 60, "{credits}");
}

#[test]
fn an_outage_within_the_patience_costs_no_page() {
    let is_down = |now| (secs(5)..secs(200)).contains(&now);
    for outage in [status(504), problem(503, "RESP009"), fails(Failure::Refused)] {
        let world = |_: &Request, now| if is_down(now) { outage.clone() } else { status(200) };
        let seen = drive("", urls("a", 500), world);
        assert_eq!(seen.count(Reason::Success), 500);
        assert!(seen.sent.len() < 700, "{}", seen.sent.len());
    }
}

#[test]
fn a_dead_host_holds_up_no_other_and_is_given_up_on() {
    let input = urls("dead", 1000).chain(urls("live", 200));
    let seen = drive("", input, |request, _| page_unless(request.host() == "dead"));
    assert_eq!((seen.count(Reason::Success), seen.count(Reason::Parked)), (200, 1000));
    assert!(seen.last_from("live") < secs(60));
    assert!((secs(300)..secs(400)).contains(&seen.last_from("dead")));
    assert!(seen.sent.len() < 200 + 200, "{}", seen.sent.len());
}

#[test]
fn a_host_that_blocks_everything_is_only_sampled() {
    let seen = drive("", urls("a", 1000), |_, _| problem(422, "RESP001"));
    assert!(seen.sent.len() < 200, "{}", seen.sent.len());
}

#[test]
fn a_bad_stretch_of_urls_does_not_cost_the_host() {
    let input = urls("a/gone", 200).chain(urls("a/here", 800));
    let seen = drive("", input, |request, _| page_unless(request.url().contains("gone")));
    assert_eq!(seen.count(Reason::Success), 800);
}

#[test]
fn a_host_at_its_share_leaves_the_other_slots_to_the_rest() {
    let policy = "concurrency = 10; [hosts.slow]; host_concurrency = 1";
    let seen = drive(policy, urls("slow", 100).chain(urls("quick", 450)), |_, _| status(200));
    assert!(seen.last_from("quick") < secs(60) && seen.last_from("slow") < secs(110));
}

#[test]
fn no_more_than_the_limit_is_held_behind_a_dead_host() {
    let seen = drive("", urls("dead", Batch::MOST_HELD + 500), |_, _| page_unless(true));
    assert_eq!(seen.results.len(), Batch::MOST_HELD + 500);
    assert!(seen.most_held <= Batch::MOST_HELD + 34);
}

#[test]
fn a_long_stretch_of_a_dead_host_does_not_hold_up_the_hosts_after_it() {
    let list = urls("dead", Batch::READ_AHEAD + 500).chain(urls("quick", 550));
    let seen = drive("", list, |request, _| page_unless(request.host().starts_with("dead")));
    assert!(seen.last_from("quick") < secs(45), "{:?}", seen.last_from("quick"));
}

#[test]
fn a_plan_that_stays_full_is_not_hammered() {
    for policy in ["", "preset = 'sdk'"] {
        let seen = drive(policy, urls("a", 50), |_, _| problem(429, "AUTH006").after(ms(10)));
        assert_eq!(seen.count(Reason::QueueTimeout), 50, "{policy}");
        assert!(seen.sent.len() < 700, "{policy}: {}", seen.sent.len());
    }
}

#[test]
fn what_would_stop_a_run_ends_the_rest_unsent() {
    for (policy, reply, reason, most_sent) in [
        ("", problem(402, "AUTH004"), Reason::Account, 6),
        ("max_credits = 7", status(200), Reason::SpendCap, 7),
        ("expect_text = ['hats']; concurrency = 2", status(200), Reason::Skipped, 20),
        ("concurrency = 2", problem(400, "REQS004"), Reason::Skipped, 22),
    ] {
        let seen = drive(policy, urls("a", 500), |_, _| reply.clone());
        assert!(seen.sent.len() <= most_sent, "{policy}: {}", seen.sent.len());
        assert!(seen.count(reason) >= 500 - most_sent, "{policy}");
    }
}

proptest! {
    #![proptest_config(seeded(48))]

    #[test]
    fn each_request_ends_once_and_no_route_is_paid_for_twice(
        policy in prop::sample::select(vec!["", "preset = 'sdk'", "escalate = true", "host_concurrency = 2"]),
        hosts in prop::collection::vec(0..4u8, 1..80),
        replies in prop::collection::vec(0..7usize, 1..12),
    ) {
        let kinds = [
            status(200),
            status(503),
            problem(422, "RESP001"),
            problem(429, "AUTH006"),
            status(429).retry_after(20),
            fails(Failure::Reset),
            fails(Failure::Refused),
        ];
        let mut replies = replies.iter().cycle();
        let input = hosts.iter().enumerate().map(|(n, host)| format!("https://h{host}/{}", n % 30));
        let seen = drive(policy, input, |_, _| kinds[*replies.next().unwrap()].clone());

        let tries = || seen.results.iter().flat_map(|(url, it, _)| it.tries().iter().map(move |it| (url, it)));
        let mut paid: Vec<_> = tries().filter(|it| it.1.verdict.charge != Charge::No).map(|it| it.0).collect();
        paid.sort();
        prop_assert_eq!((seen.results.len(), tries().count()), (hosts.len(), seen.sent.len()));
        prop_assert!(paid.windows(2).all(|pair| pair[0] != pair[1]));
    }
}

#[test]
fn a_paced_host_keeps_its_rate_and_holds_up_no_other() {
    let list = urls("slow", 100).chain(urls("b", 100));
    let seen = drive("concurrency=10; hosts.slow.rate='30/m'", list, |_, _| status(200));
    assert_eq!((seen.count(Reason::Success), seen.last_from("slow")), (200, secs(199)));
    assert!(seen.last_from("//b/") <= secs(13), "{:?}", seen.last_from("//b/"));
}
