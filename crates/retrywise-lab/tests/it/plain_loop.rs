use std::time::Duration;

use retrywise_lab::{Api, Model, Sandbox, Scenario, plain_loop};

use crate::ANY_PORT;

async fn run(scenario: Scenario) -> (u64, retrywise_lab::Bill) {
    let model = Model::new(scenario).latency(Duration::ZERO);
    let sandbox = Sandbox::start(Api::ZENROWS, model, None, ANY_PORT).await.unwrap();
    let urls = scenario.urls(10);
    let pages = plain_loop(sandbox.base_url(), &urls, 5, Duration::from_secs(60)).await.unwrap();
    (pages, sandbox.bill())
}

#[tokio::test]
async fn a_dead_host_gets_three_tries_a_url() {
    let (pages, bill) = run(Scenario::DeadHost).await;
    assert_eq!((pages, bill.total.pages, bill.total.tries), (8, 8, 14));
    assert_eq!((bill.hosts["dead.test"].wasted_tries, bill.hosts["dead.test"].credits), (6, 0));
}

#[tokio::test]
async fn a_client_error_is_not_repeated() {
    let (pages, bill) = run(Scenario::BlockedHost).await;
    assert_eq!((pages, bill.total.tries), (8, 10));
}

#[tokio::test]
async fn a_short_timeout_pays_three_times_for_nothing() {
    let slow = Model::new(Scenario::Healthy).latency(Duration::from_secs(3));
    let sandbox = Sandbox::start(Api::ZENROWS, slow, None, ANY_PORT).await.unwrap();
    let urls = Scenario::Healthy.urls(1);
    let pages = plain_loop(sandbox.base_url(), &urls, 1, Duration::from_secs(1)).await.unwrap();
    sandbox.settled().await;

    let bill = sandbox.bill().total;
    assert_eq!((pages, bill.pages, bill.credits), (0, 0, 3));
    assert_eq!((bill.double_charged, bill.abandoned_tries, bill.wasted_tries), (1, 3, 3));
}

#[tokio::test]
async fn junk_passes_for_pages_but_not_on_the_bill() {
    let (taken_for_pages, bill) = run(Scenario::Tiers).await;
    assert_eq!((taken_for_pages, bill.total.pages, bill.total.credits), (9, 6, 9));
    assert_eq!((bill.total.junk, bill.total.junk_credits, bill.total.wasted_tries), (3, 3, 4));
}
