//! What the learner pays, beside the least possible and the usual rules.

use retrywise_lab::Scenario::{self, *};
use retrywise_lab::simulator::{RouteBill, Routes};

/// Asserts that the learner gets every page, and returns the rows.
fn compare(routes: Routes) -> [RouteBill; 5] {
    let bills = routes.compare().unwrap();
    assert_eq!(bills[1].pages, u64::from(routes.urls), "{routes:?}");
    bills
}

fn pays_at_most(times_least: f64, routes: Routes) {
    let [_, learner, others @ ..] = compare(routes);
    assert!(learner.times_least <= times_least, "{routes:?}: {learner:?}");
    assert!(others.iter().all(|other| learner.credits < other.credits), "{routes:?}: {others:?}");
}

fn half(scenario: Scenario) -> Routes {
    Routes { urls: 5000, hosts: 10, ..Routes::new(scenario) }
}

#[test]
fn the_baselines_pay_what_their_rules_imply() {
    let [least, _, crawlee, climb, dearest] =
        compare(Routes { urls: 1000, concurrency: 1, ..half(Tiers) });
    assert_eq!((least.credits, least.junk), (600 + 200 * 5 + 100 * 10 + 100 * 25, 0));
    assert_eq!((climb.credits, climb.junk), (600 + 200 * 6 + 100 * 10 + 100 * 41, 200 + 300));
    assert_eq!(dearest.credits, 25_000);
    // Every ten pages, a host goes back through all the tiers below its own.
    assert_eq!((crawlee.pages, crawlee.tries), (1000, 1000 + (200 + 100 * 2 + 100 * 3) / 10));
}

#[test]
fn steady_hosts_cost_at_most_a_twentieth_more_than_the_least() {
    pays_at_most(1.05, half(Tiers));
    pays_at_most(1.05, Routes { concurrency: 1, ..half(Tiers) });
}

#[test]
fn hosts_that_change_their_minds_cost_at_most_a_quarter_more() {
    // Crawlee's rule looks at cheaper tiers more often, and so may pay a little less here.
    for seed in 0..3 {
        let [_, learner, ..] = compare(Routes { seed, ..half(ShiftingTiers) });
        assert!(learner.times_least <= 1.25, "{seed}: {learner:?}");
    }
}

#[test]
fn hosts_that_begin_to_block_are_followed() {
    pays_at_most(1.05, half(NewBlocks));
}

#[test]
fn a_guarded_section_does_not_raise_the_price_of_the_rest() {
    pays_at_most(1.05, half(GuardedSections));
}

#[test]
fn flaky_tries_are_not_taken_for_blocks() {
    // A call has three tries on a route, and no later pass, so it may end with no page.
    let [least, learner, ..] = half(FlakyTiers).compare().unwrap();
    let share = learner.pages as f64 / least.pages as f64;
    assert!(share > 0.99 && learner.times_least / share <= 1.05, "{learner:?}");
}

#[test]
fn blocks_on_some_urls_do_not_raise_the_price_of_the_rest() {
    pays_at_most(1.05, half(RandomBlocks));
}

#[test]
fn hosts_with_five_urls_each_cost_little_more_than_one_climb_each() {
    let [least, learner, _, climb, _] = compare(Routes { hosts: 1000, ..half(Tiers) });
    let one_climb_each = least.credits + (climb.credits - least.credits) / 5;
    assert!(learner.credits * 100 <= one_climb_each * 105, "{learner:?}");
}

#[test]
fn untidy_shops_give_every_priced_page_for_little_more_than_the_least() {
    for seed in 0..3 {
        let routes = Routes { urls: 2000, hosts: 4, seed, ..Routes::new(Shops) };
        let [least, learner, ..] = routes.compare().unwrap();
        assert!(learner.pages == least.pages && learner.times_least <= 1.06, "{seed}: {learner:?}");
    }
}
