//! Nothing is bought twice, or beyond the cap.

use std::sync::mpsc;

use retrywise_core::Halt;
use retrywise_jobs::{Error, Event, Job, Plan, State};
use retrywise_testkit::Reply;

use crate::support::{Rig, halt, ms, page, urls};

fn rendered(mut plan: Plan) -> Plan {
    plan.defaults.params.push(("js_render".into(), "true".into()));
    plan
}

#[tokio::test]
async fn the_spend_cap_covers_all_invocations() {
    let mut rig = Rig::new(&urls("shop", 30), page);
    for (cap, bought) in [("10", 10), ("10", 10), ("25", 25), ("30", 30)] {
        rig = rig.set(&[("max_credits", cap)]);
        let finished = rig.run().await;
        let total = finished.status.total;
        assert_eq!(
            (total.credits, total.pending, rig.sent() as u64),
            (bought, 30 - bought, bought)
        );
        assert_eq!(halt(&finished), (bought < 30).then_some(Halt::SpendCap));
    }
}

#[tokio::test]
async fn a_resumed_job_s_cap_counts_only_the_current_period() {
    let settings = [("max_credits", "4"), ("spend.period", "3650d")];
    let rig = Rig::new(&urls("shop", 10), page).set(&settings);
    for _ in 0..2 {
        assert_eq!(rig.run().await.status.total.done, 4);
    }
    rig.days_pass(3650);
    assert_eq!(rig.run().await.status.total.done, 8);
}

#[tokio::test]
async fn spend_stays_in_its_period_when_its_request_is_sent_again() {
    let rig =
        Rig::new(
            &urls("shop", 4),
            |seen| if seen.nth == 0 { Reply::status(404) } else { page(seen) },
        );
    let rig = rig.set(&[("max_credits", "4"), ("spend.period", "3650d")]);
    assert_eq!(rig.run().await.status.total.credits, 4);
    rig.days_pass(3650);

    let resend = || Plan { resend: vec!["rejected".to_owned()], ..rig.plan() };
    let spent = Job::dry_run(Some(&rig.out()), &rig.client(), resend()).unwrap().spent_in_all().0;
    assert_eq!((spent.credits, spent.bytes), (0, 0));
    assert_eq!(rig.run_plan(resend()).await.status.total.done, 4);
    assert_eq!(rig.open(rig.plan()).unwrap().loaded().spent_in_all().0.credits, 4);
}

#[tokio::test]
async fn only_the_states_named_are_sent_again() {
    let rig = Rig::new(&urls("shop", 4), |seen| match (seen.target().chars().last(), seen.nth) {
        (Some('1'), 0) => Reply::problem(422, "RESP001"),
        (Some('2'), 0) => Reply::status(503),
        (Some('3'), 0) => Reply::ok("half a page").cut_body(),
        _ => page(seen),
    });
    let rig = rig.set(&[("retries", "0")]);
    rig.run().await;
    rig.run().await;
    let states = || rig.results().iter().map(|row| row["state"].clone()).collect::<Vec<_>>();
    assert_eq!(states(), ["done", "rejected", "exhausted", "uncertain"]);
    assert_eq!((rig.sent(), rig.read("failed.jsonl").lines().count()), (4, 2));

    for (earlier, state) in State::SET_ASIDE.into_iter().enumerate() {
        rig.run_plan(Plan { resend: vec![state.to_string()], ..rig.plan() }).await;
        assert_eq!((rig.sent(), &states()[earlier + 1]), (5 + earlier, &"done".into()));
    }
}

#[tokio::test]
async fn changed_options_are_refused_once_something_is_bought() {
    let rig = Rig::new(&urls("shop", 3), page);
    rig.run().await;
    let refusal = rig.open(rendered(rig.plan())).err();
    assert!(
        matches!(&refusal, Some(Error::Changed(it)) if it.contains("js_render")),
        "{refusal:?}"
    );

    rig.write_input(&urls("shop", 5));
    assert_eq!((rig.run().await.status.total.done, rig.sent()), (5, 5));
}

#[tokio::test]
async fn changed_options_are_adopted_while_nothing_is_bought() {
    let rig = Rig::new(&urls("shop", 3), |seen| {
        seen.param("js_render").map_or(Reply::problem(422, "RESP001"), |_| page(seen))
    });
    assert_eq!(rig.run().await.status.total.rejected, 3);
    let total = rig.run_plan(rendered(rig.plan())).await.status.total;
    assert_eq!((total.requests, total.done, total.credits), (3, 3, 15));
}

#[tokio::test]
async fn a_dry_run_counts_what_is_left_and_changes_nothing() {
    let rig = Rig::new(&(urls("shop", 4) + &urls("shop", 1) + "ftp://shop.test/\n"), page);
    let dry_run = |plan| Job::dry_run(Some(&rig.out()), &rig.client(), plan).unwrap();
    let mut auto = rig.plan();
    auto.defaults.params.push(("mode".into(), "auto".into()));
    let loaded = dry_run(auto);
    assert_eq!((loaded.requests, loaded.duplicates, loaded.invalid), (4, 1, 1));
    assert_eq!((loaded.estimate.least.credits, loaded.estimate.most.credits), (4, 100));
    assert!(!rig.out().exists() && rig.sent() == 0);

    rig.run().await;
    rig.write_input(&urls("shop", 6));
    assert_eq!(dry_run(rig.plan()).estimate.pending, 2);
    assert_eq!(rig.open(rig.plan()).unwrap().loaded().added, 2);
}

#[tokio::test]
async fn a_page_that_outlasts_the_timeout_is_told_late_and_kept() {
    for (keep_late, done, uncertain) in [("true", 3, 0), ("false", 0, 3)] {
        let rig = Rig::new(&urls("slow", 3), |seen| page(seen).delay(ms(600)));
        let rig = rig.set(&[("timeout", "300ms"), ("keep_late", keep_late)]);
        let (tell, told) = mpsc::channel();
        let note_lateness = move |event: Event<'_>| {
            tell.send(matches!(event, Event::Late("slow.test"))).unwrap();
            None
        };
        let total = rig.watch(rig.plan(), note_lateness).await.status.total;
        let late = told.try_iter().map(u64::from).sum::<u64>();
        assert_eq!((total.done, total.uncertain, late, rig.sent()), (done, uncertain, done, 3));
    }
}

#[tokio::test]
async fn a_try_keeps_the_price_that_it_had() {
    let mut rig = Rig::new(&urls("shop", 30), page).set(&[("max_cost", "2")]);
    for price in ["200", "20"] {
        rig = rig.set(&[("price_per_1000", price)]);
        let total = rig.run().await.status.total;
        assert_eq!((total.done, total.cost), (10, "2".parse().ok()), "at {price}");
    }
    let total = rig.set(&[("max_cost", "2.10")]).run().await.status.total;
    assert_eq!((total.done, total.cost), (15, "2.10".parse().ok()));
}

#[tokio::test]
async fn a_run_buys_only_what_its_input_names_and_with_no_input_all_that_is_pending() {
    let rig = Rig::new(&urls("shop", 20), page).set(&[("max_credits", "2"), ("concurrency", "1")]);
    rig.run().await;
    let rig = rig.set(&[("max_credits", "100")]);
    rig.write_input(&urls("shop", 5));
    let finished = rig.run().await;
    let total = finished.status.total;
    assert_eq!((total.done, total.pending, total.unlisted, rig.sent()), (5, 0, 15, 5));
    assert!(finished.stopped.is_none() && rig.results()[19]["listed"] == false);

    let total = rig.run_plan(Plan::default()).await.status.total;
    assert_eq!((total.done, total.unlisted, rig.sent()), (20, 0, 20));
}
