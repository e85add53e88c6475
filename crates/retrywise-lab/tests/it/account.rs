use std::{collections::BTreeMap, time::Duration};

use retrywise_lab::{Account, Model, Order, Scenario};

use crate::target;

fn order(url: &str) -> Order<'_> {
    Order { target: target(url), variant: 0 }
}

fn at(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

#[test]
fn slot_use_runs_from_the_first_try_to_the_last() {
    let mut account = Account::new(Model::new(Scenario::Healthy), 2);
    let long = account.admit(order("https://a.test/"), at(10)).unwrap();
    let short = account.admit(order("https://b.test/"), at(10)).unwrap();
    account.finish(short, false, at(12));
    account.finish(long, false, at(14));

    let bill = account.bill(at(99));
    assert_eq!((bill.seconds, bill.total.slot_use, bill.total.peak_concurrency), (4.0, 0.75, 2));
    assert_eq!((bill.hosts["b.test"].slot_use, bill.hosts["b.test"].peak_concurrency), (0.25, 1));
}

#[test]
fn a_page_bought_three_times_is_one_double_charge() {
    let mut account = Account::new(Model::new(Scenario::Healthy), 1);
    for client_left in [true, false, false] {
        let flight = account.admit(order("https://a.test/"), at(0)).unwrap();
        account.finish(flight, client_left, at(0));
    }
    let bill = account.bill(at(0)).total;
    assert_eq!((bill.pages, bill.credits, bill.double_charged, bill.wasted_tries), (1, 3, 1, 1));
}

#[test]
fn tries_in_flight_cannot_overdraw_the_credits() {
    let mut account = Account::new(Model::new(Scenario::OutOfCredit), 100);
    let urls = Scenario::OutOfCredit.urls(60);
    let tries: Vec<_> = urls.iter().map(|url| account.admit(order(url), at(0))).collect();
    assert!(tries[..50].iter().all(Result::is_ok));
    assert!(tries[50..].iter().all(|tried| tried.as_ref().unwrap_err().code == Some("AUTH004")));
}

#[test]
fn a_refusal_leaves_a_urls_luck_unchanged() {
    let model = Model::new(Scenario::Flaky);
    let mut account = Account::new(model, 1);
    for url in Scenario::Flaky.urls(100) {
        let blocker = account.admit(order("https://other.test/"), at(0)).unwrap();
        assert_eq!(account.admit(order(&url), at(0)).unwrap_err().status, 429);
        account.finish(blocker, false, at(0));
        for nth in 0..2 {
            let flight = account.admit(order(&url), at(0)).unwrap();
            assert_eq!(flight.answer(), model.answer(target(&url), nth, at(0)));
            account.finish(flight, false, at(0));
        }
    }
}

#[test]
fn a_bad_day_has_tiers_a_rate_limit_and_an_outage_that_hides_both() {
    let mut account = Account::new(Model::new(Scenario::BadDay), 1);
    let urls = Scenario::BadDay.urls(50);
    let mut answers_at = |seconds| {
        let mut counts = BTreeMap::new();
        for url in &urls {
            let flight = account.admit(order(url), at(seconds)).unwrap();
            let answer = flight.answer();
            *counts
                .entry((answer.status(), answer.junk.is_some(), answer.retry_after))
                .or_insert(0) += 1;
            account.finish(flight, false, at(seconds));
        }
        Vec::from_iter(counts)
    };
    let (page, junk) = ((200, false, None), (200, true, None));
    let (blocked, too_soon) = ((422, false, None), (429, false, Some(at(1))));
    let usual = [(page, 29), (junk, 12), (blocked, 4), (too_soon, 5)];
    assert_eq!(answers_at(0), usual);
    assert_eq!(answers_at(2), [((503, false, None), 50)]);
    assert_eq!(answers_at(14), usual);
}
