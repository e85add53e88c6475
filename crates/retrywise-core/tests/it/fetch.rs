//! One page: the fallback, and what becomes of a try whose caller has left.

use retrywise_core::*;

use crate::rig::*;

/// Returns the parameter that each try was sent with, and the report.
fn extract(may_fall_back: bool, replies: &[Reply]) -> (Vec<String>, Report) {
    let Rig { rules, mut rng, mut now, .. } = Rig::zenrows("");
    let mut engine = Engine::new(&rules);
    let mut fetch =
        Fetch::new(&rules, request("a extract=auto")).unwrap().with_fallback(may_fall_back);
    let mut asked = Vec::new();
    loop {
        match engine.next(&mut fetch, || (), now).0 {
            Action::Send(_) => {
                let verdict = fetch.judge(replies[asked.len()].outcome(), now);
                asked.push(fetch.request().params()[0].0.clone());
                let _ = engine.settle(&mut fetch, verdict, &mut rng, now);
            }
            Action::Wait(hold) => now = now + hold.wait.unwrap(),
            Action::Stop(_) => return (asked, fetch.report()),
        }
    }
}

#[test]
fn a_refused_extraction_falls_back_with_retries_of_its_own_and_one_report() {
    let (busy, refusal) = (status(503), problem(403, "REQS007"));
    let replies = [busy.clone(), busy.clone(), refusal, busy, status(200).credits(1)];
    let (asked, report) = extract(true, &replies);
    assert_eq!(asked, ["extract", "extract", "extract", "autoparse", "autoparse"]);
    assert_eq!((summary(&report), report.fell_back()), ((Reason::Success, 5, 1, 0), true));
}

#[test]
fn a_fetch_falls_back_once_and_only_if_it_may() {
    let refusals = [problem(403, "REQS007"), problem(403, "REQS007")];
    for (may_fall_back, tries) in [(true, 2), (false, 1)] {
        let (_, report) = extract(may_fall_back, &refusals);
        assert_eq!(summary(&report), (Reason::Permanent, tries, 0, 0));
    }
}

#[test]
fn an_orphans_page_goes_to_one_identical_request() {
    let (mut orphans, now) = (Orphans::new(secs(60), 100), Time::default());
    let [a, b] = ["a", "b"].map(|host| request(host).identity());
    let id = orphans.adopt(a);
    let mut claim = |identity, waiter| orphans.claim(identity, waiter, |_| false, now);
    assert_eq!(
        [claim(b, 1), claim(a, 2), claim(a, 3)],
        [Claim::Nothing, Claim::Joined, Claim::Nothing]
    );
    assert_eq!(orphans.finish(id), Some(2));
    orphans.keep(id, "page", 4, now);
    let claims = [a.within(b"another key"), a, a].map(|it| orphans.claim(it, 4, |_| false, now));
    assert_eq!(claims, [Claim::Nothing, Claim::Page("page"), Claim::Nothing]);
}

#[test]
fn kept_pages_are_bounded_in_size_and_age_and_each_loss_is_counted() {
    let mut orphans = Orphans::<(), ()>::new(secs(60), 100);
    for (second, bytes) in [(0, 60), (1, 60), (2, 101), (30, 40)] {
        let id = orphans.adopt(request("a").identity());
        orphans.finish(id);
        orphans.keep(id, (), bytes, Time::at(secs(second)));
    }
    let left = [30, 61].map(|second| orphans.sweep(Time::at(secs(second))));
    assert_eq!(left.map(|it| (it.pages, it.bytes, it.lost)), [(2, 100, 2), (1, 40, 3)]);
}
