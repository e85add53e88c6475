//! Runs that stop early, and what they leave.

use std::fs;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use retrywise_core::Halt;
use retrywise_jobs::{Event, Finished, Interrupt, Stopped};
use retrywise_testkit::Reply;

use crate::support::{Rig, halt, ms, page, urls};

/// Runs until a try is in flight, and then does as `user` does.
async fn interrupt(rig: &Rig, user: impl Fn() -> Interrupt + Send + 'static) -> Finished {
    let watch = move |event: Event<'_>| match event {
        Event::Progress(progress) if progress.in_flight > 0 => Some(user()),
        _ => None,
    };
    rig.watch(rig.plan(), watch).await
}

#[tokio::test]
async fn an_account_problem_leaves_everything_pending() {
    let rig = Rig::new(&urls("shop", 100), |_| Reply::problem(402, "AUTH004"));
    let finished = rig.run().await;
    assert_eq!((halt(&finished), finished.status.total.pending), (Some(Halt::Account), 100));
    assert!(rig.sent() <= 5, "{}", rig.sent());
}

#[tokio::test]
async fn a_long_streak_stops_the_run_with_the_rest_pending() {
    let streaks =
        [(Reply::problem(400, "REQS004"), Halt::BadRequests), (Reply::reset(), Halt::Uncertain)];
    for (reply, why) in streaks {
        let rig = Rig::new(&urls("shop", 100), move |_| reply.clone());
        let finished = rig.run().await;
        assert_eq!(halt(&finished), Some(why));
        assert!((20..=25).contains(&rig.sent()), "{}", rig.sent());
        assert_eq!(finished.status.total.pending, 100 - rig.sent() as u64);
    }
}

#[tokio::test]
async fn a_drain_keeps_the_tries_in_flight_and_the_next_run_buys_only_the_rest() {
    let rig = Rig::new(&urls("shop", 12), |seen| page(seen).delay(ms(400)));
    let rig = rig.set(&[("concurrency", "3")]);
    let finished = interrupt(&rig, || Interrupt::Drain).await;
    assert!(matches!(finished.stopped, Some(Stopped::Interrupted)));
    let total = finished.status.total;
    assert_eq!((total.done, total.uncertain), (rig.sent() as u64, 0));
    assert!(total.done > 0 && total.pending > 0);
    assert_eq!((rig.run().await.status.total.done, rig.sent()), (12, 12));
}

#[tokio::test]
async fn leaving_makes_only_the_tries_in_flight_uncertain() {
    let rig = Rig::new(&urls("shop", 12), |_| Reply::hang()).set(&[("concurrency", "1")]);
    let total = interrupt(&rig, || Interrupt::Leave).await.status.total;
    assert_eq!((total.uncertain, total.credits_uncertain, total.pending), (1, 1, 11));
}

#[tokio::test]
async fn a_disk_that_fails_during_a_drain_is_reported() {
    let rig = Rig::new(&urls("shop", 3), |seen| page(seen).delay(ms(800)));
    let pages = rig.out().join("pages");
    let finished = interrupt(&rig, move || {
        if pages.is_dir() {
            fs::remove_dir_all(&pages).unwrap();
            fs::write(&pages, "in the way").unwrap();
        }
        Interrupt::Drain
    });
    let stopped = finished.await.stopped;
    assert!(matches!(stopped, Some(Stopped::Failed(_))), "{stopped:?}");
}

#[tokio::test]
async fn an_account_problem_that_lands_after_patience_has_ended_still_stops_the_run() {
    let is_first = AtomicBool::new(true);
    let rig = Rig::new(&urls("shop", 50), move |_| match is_first.swap(false, Relaxed) {
        true => Reply::problem(402, "AUTH004").delay(ms(2000)),
        false => Reply::problem(503, "RESP009"),
    });
    let finished = rig.patience(ms(200)).run().await;
    assert_eq!((halt(&finished), finished.status.total.pending), (Some(Halt::Account), 50));
}
