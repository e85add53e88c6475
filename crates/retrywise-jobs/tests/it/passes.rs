//! Calls that fail for free are made again.

use retrywise::Provider;
use retrywise_testkit::Reply;

use crate::support::{Rig, ms, page, urls};

#[tokio::test]
async fn a_url_gets_one_call_in_each_pass_with_a_doubling_wait_after_barren_ones() {
    let rig = Rig::new(&urls("shop", 1), |_| Reply::status(503)).set(&[("retries", "1")]).passes(3);
    assert_eq!(rig.run().await.status.total.exhausted, 1);
    let gaps = rig.server.gaps();
    assert_eq!(gaps.len(), 5);
    assert!(gaps[1] >= ms(2000) && gaps[3] >= ms(4000), "{gaps:?}");
}

#[tokio::test]
async fn a_later_pass_gets_what_the_first_missed() {
    let rig = Rig::new(&urls("shop", 10), |seen| {
        if seen.target().ends_with('3') && seen.nth < 4 { Reply::status(503) } else { page(seen) }
    });
    let total = rig.run().await.status.total;
    assert_eq!((total.done, total.tries, total.credits), (10, 14, 10));
}

#[tokio::test]
async fn a_pass_that_has_brought_a_page_does_not_wait_for_its_slowest_call() {
    let rig = Rig::new(&urls("shop", 3), |seen| match seen.target().chars().last() {
        Some('0') => Reply::hang(),
        Some('1') if seen.nth < 3 => Reply::status(503),
        _ => page(seen),
    });
    let total = rig.run_until_done(2).await.status.total;
    assert_eq!((total.done, total.uncertain, rig.sent()), (2, 1, 6));
}

#[tokio::test]
async fn with_retries_off_there_is_one_pass() {
    let rig = Rig::new(&urls("shop", 5), |_| Reply::status(503)).set(&[("retries", "0")]);
    assert_eq!((rig.run().await.status.total.exhausted, rig.sent()), (5, 5));
}

#[tokio::test]
async fn a_retry_whose_time_runs_out_while_it_waits_for_a_slot_goes_to_the_next_pass() {
    let rig = Rig::new(&urls("shop", 2), |seen| match (seen.target().ends_with('0'), seen.nth) {
        (true, 0) => Reply::status(503),
        (true, _) => page(seen),
        (false, _) => page(seen).delay(ms(900)),
    });
    let waits = [("base", "200ms"), ("jitter", "none"), ("time_limit", "600ms")];
    let rig = rig.set(&waits).set(&[("concurrency", "1")]);
    let total = rig.run().await.status.total;
    assert_eq!((total.done, total.tries, rig.sent()), (2, 3, 3));
}

#[tokio::test]
async fn where_failures_are_metered_a_later_pass_needs_the_budget() {
    for (metered, tries) in [("true", 8 + 2), ("false", 8 + 8)] {
        let budget = [("budget.ratio", "0%"), ("budget.reserve", "2"), ("metered", metered)];
        let mut rig =
            Rig::new("", |_| Reply::status(503)).set(&budget).set(&[("retries", "0")]).passes(2);
        rig.provider = Provider::DIRECT;
        rig.write_input(&(0..8).map(|n| format!("{}/{n}\n", rig.server.url())).collect::<String>());
        assert_eq!((rig.run().await.status.total.exhausted, rig.sent()), (8, tries));
    }
}
