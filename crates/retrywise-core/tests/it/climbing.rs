//! A fetch climbs on evidence, and a bulk run tells a host that has turned from a bad stretch.

use std::collections::VecDeque;
use std::time::Duration;

use rand::RngExt;
use retrywise_core::Reason::*;
use retrywise_core::*;

use crate::rig::*;
use crate::schedule::{Seen, drive};
use crate::shop::*;

const NO_CLIMB: &str = "expect_text = 'class=price'; concurrency = 20";

#[track_caller]
fn assert_every_page_within(percent: u64, shops: &[Shop]) {
    let seen = visit(RECIPE, shops);
    let least: u64 = shops.iter().map(Shop::least).sum();
    assert_eq!(seen.count(Success), shops.iter().map(Shop::priced).sum::<usize>(), "{shops:?}");
    assert!(seen.credits() * 100 <= least * percent, "{} for {least}: {shops:?}", seen.credits());
}

/// One tidy shop of 1,000 products, where `trouble` may answer in its place.
fn troubled(policy: &str, mut trouble: impl FnMut(&Request, Duration) -> Option<Reply>) -> Seen {
    let shop = Shop { sold_out: 0, withdrawn: 0, ..Shop::new("a", 1000) };
    drive(policy, shop.urls(), |request, now| {
        trouble(request, now).unwrap_or_else(|| shop.reply(request))
    })
}

/// A product page with no price, which does not say why.
fn priceless(request: &Request) -> Reply {
    html_page(&Shop { sold_out: 0, ..Shop::new("a", 0) }.product_page(product(request), false))
}

fn is_basic(request: &Request) -> bool {
    request.params().is_empty()
}

#[test]
fn sold_out_and_withdrawn_products_cost_one_test_each() {
    for seed in 0..4 {
        assert_every_page_within(105, &[Shop { seed, ..Shop::new("a", 1500) }]);
    }
}

#[test]
fn shops_of_three_tiers_each_pay_for_their_own() {
    let shops = [
        Shop::new("a", 1200),
        Shop::new("b", 900),
        Shop::new("c", 600).guarded(Guard::Shell, 100),
        Shop::new("d", 300).guarded(Guard::Challenge, 100),
    ];
    assert_every_page_within(105, &shops);
}

#[test]
fn a_home_made_wall_climbs_and_the_sold_out_pages_beside_it_do_not() {
    for wall in [Guard::BareWall, Guard::DressedWall] {
        // The try that meets each wall is a tenth of its price, and nobody can foresee it.
        assert_every_page_within(113, &[Shop::new("a", 1500).guarded(wall, 15)]);
        assert_every_page_within(103, &[Shop::new("a", 600).guarded(wall, 100)]);
    }
}

#[test]
fn a_page_that_a_browser_rescues_on_one_route_is_sold_out_on_the_next() {
    assert_every_page_within(105, &[Shop::new("a", 1000).guarded(Guard::ScriptedPrice, 100)]);
}

#[test]
fn a_shell_and_a_wall_on_one_host_each_go_straight_to_their_own_route() {
    let shop = Shop::new("a", 2000).guarded(Guard::Shell, 20).guarded(Guard::BareWall, 20);
    assert_every_page_within(120, &[shop]);
}

#[test]
fn one_fetch_climbs_from_an_unproven_kind_and_the_others_wait_for_it() {
    let is_out = |request: &Request| (100..108).contains(&product(request));
    let seen = troubled(RECIPE, |request, _| is_out(request).then(|| priceless(request)));
    assert_eq!((seen.count(BadPage), seen.credits()), (8, 1000 + 25));
}

#[test]
fn a_kind_that_has_stopped_climbing_is_tested_again() {
    // From the 200th product on, a browser gets a price where there was none.
    let seen = troubled(RECIPE, |request, _| {
        let is_rescued = product(request) >= 200 && !is_basic(request);
        (product(request).is_multiple_of(5) && !is_rescued).then(|| priceless(request))
    });
    assert!((90..120).contains(&seen.count(BadPage)), "{}", seen.count(BadPage));
}

#[test]
fn dearer_routes_that_fail_cost_no_page_of_the_route_that_works() {
    for failure in [status(504), problem(422, "RESP001"), html_page("<p>Choose a region</p>")] {
        let seen = troubled(RECIPE, |request, _| match product(request) % 4 {
            _ if !is_basic(request) => Some(failure.clone()),
            0 => Some(html_page("<script>window._cf_chl_opt={}</script>")),
            _ => None,
        });
        assert_eq!(seen.count(Success), 750, "{failure:?}");
    }
}

#[test]
fn a_stretch_of_sold_out_products_costs_no_other_page() {
    for (policy, stretch) in [(RECIPE, 0..300), (RECIPE, 400..600), (NO_CLIMB, 0..300)] {
        let seen = troubled(policy, |it, _| stretch.contains(&product(it)).then(|| priceless(it)));
        assert_eq!(seen.count(Success), 1000 - stretch.len(), "{policy} {stretch:?}");
        assert!(seen.credits() <= 1250, "{} {policy} {stretch:?}", seen.credits());
    }
}

#[test]
fn a_shop_that_is_mostly_withdrawn_is_not_taken_for_one_that_has_turned() {
    for seed in 0..5 {
        let shop = Shop { withdrawn: 75, seed, ..Shop::new("a", 1000) };
        assert_eq!(visit(NO_CLIMB, std::slice::from_ref(&shop)).count(Success), shop.priced());
    }
}

#[test]
fn a_list_that_ends_with_its_sold_out_products_is_fetched_to_its_end() {
    for has_markup in [true, false] {
        let sold_out = Shop { sold_out: 100, has_markup, ..Shop::new("a", 0) };
        let seen = troubled(RECIPE, |request, _| {
            (product(request) >= 600)
                .then(|| html_page(&sold_out.product_page(product(request), false)))
        });
        assert_eq!((seen.count(Success), seen.count(BadPage)), (600, 400));
        assert!(seen.credits() <= 1175, "{}", seen.credits());
    }
}

#[test]
fn products_that_say_they_are_sold_out_do_not_hide_those_that_need_a_browser() {
    for seed in 0..4 {
        let shop = Shop { sold_out: 20, seed, ..Shop::new("a", 300) };
        let shop = shop.guarded(Guard::ScriptedPrice, 15);
        assert_eq!(visit(RECIPE, std::slice::from_ref(&shop)).count(Success), shop.priced());
    }
}

#[test]
fn a_test_that_the_dearest_tier_refuses_goes_back_to_the_tiers_that_it_skipped() {
    let seen = troubled(RECIPE, |request, _| match request.param("premium_proxy") {
        Some(_) => Some(problem(422, "RESP001")),
        None => (is_basic(request) && product(request) % 10 == 9).then(|| priceless(request)),
    });
    assert_eq!(seen.count(Success), 1000);
}

#[test]
fn an_outage_of_the_dearer_routes_is_no_evidence_against_a_climb() {
    let seen = troubled(RECIPE, |request, now| match is_basic(request) {
        true => (product(request) % 10 == 9).then(|| priceless(request)),
        false => (now < secs(100)).then(|| status(504)),
    });
    assert_eq!(seen.count(Success), 1000);
}

#[test]
fn a_second_key_to_one_api_does_not_buy_the_same_bad_page() {
    let account =
        |name| format!("[accounts.{name}]; provider='zenrows'; key_variable='KEY_{name}'");
    let policy = format!("{RECIPE}; {}; {}", account("A"), account("B"));
    let seen = troubled(&policy, |it, _| (product(it) == 500).then(|| priceless(it)));
    assert_eq!(seen.credits(), 1000 + 25);
}

#[test]
fn a_host_that_turns_is_left_after_a_few_spot_checks() {
    for (policy, most) in [(NO_CLIMB, 240), (RECIPE, 380)] {
        let seen = troubled(policy, |it, _| (product(it) >= 200).then(|| priceless(it)));
        assert_eq!(seen.count(Success), 200);
        assert!(seen.credits() <= most && seen.count(Skipped) >= 700, "{}", seen.credits());
    }
}

#[test]
fn a_host_that_turns_to_a_browser_climbs_though_its_sold_out_pages_had_stopped() {
    let seen = troubled(RECIPE, |request, _| {
        let lacks_a_price = match product(request) {
            ..300 => product(request).is_multiple_of(20),
            _ => is_basic(request),
        };
        lacks_a_price.then(|| priceless(request))
    });
    assert!(seen.count(Success) >= 980 && seen.count(Skipped) == 0, "{}", seen.count(Success));
}

#[test]
fn a_host_that_turns_is_left_while_the_others_go_on() {
    let shops = [Shop::new("a", 500).guarded(Guard::BareWall, 100), Shop::new("b", 500)];
    let seen = visit(NO_CLIMB, &shops);
    assert!(seen.count(Success) == shops[1].priced() && seen.count(Skipped) >= 450);
}

#[test]
fn bad_pages_on_host_after_host_stop_the_run() {
    let shop = |n| Shop { withdrawn: 100, ..Shop::new(&format!("h{n}"), 2) };
    let seen = visit(RECIPE, &(0..250).map(shop).collect::<Vec<_>>());
    assert!(seen.credits() <= 1000 && seen.count(Skipped) >= 400, "{}", seen.credits());
}

#[test]
fn outside_a_run_a_stretch_of_sold_out_products_parks_nothing() {
    let (mut rig, shop) = (Rig::zenrows(NO_CLIMB), Shop::new("a", 0));
    let mut ask = |has_a_price| rig.run("a", &[html_page(&shop.product_page(1, has_a_price))]);
    assert_eq!(ask(true).reason(), Success);
    assert!((0..100).all(|_| ask(false).reason() == BadPage));
    assert_eq!(rig.elapsed(), Duration::ZERO);
}

/// A site that serves this many pages in any such window, and that the API says has blocked the rest.
fn limited(pages: usize, window: Duration) -> impl FnMut(&Request, Duration) -> Option<Reply> {
    let mut served = VecDeque::new();
    move |_, now| {
        served.retain(|&at| now < at + window);
        if served.len() >= pages {
            return Some(problem(422, "RESP001"));
        }
        served.push_back(now);
        None
    }
}

#[test]
fn a_rate_limit_that_the_api_reports_as_a_block_costs_no_page_and_no_climb() {
    for policy in [RECIPE, NO_CLIMB] {
        for (pages, window) in [(8, secs(1)), (50, secs(10)), (100, secs(60))] {
            let seen = troubled(policy, limited(pages, window));
            let figures = (seen.count(Success), seen.credits(), seen.last_from("a"));
            assert!(figures.0 >= 998 && figures.1 <= 1050, "{policy} {window:?}: {figures:?}");
            assert!(figures.2 <= window * 1300 / pages as u32, "{policy} {window:?}: {figures:?}");
        }
    }
}

#[test]
fn a_rate_limit_that_meets_a_climb_is_no_evidence_against_it() {
    let shop = Shop::new("a", 300).guarded(Guard::ScriptedPrice, 40);
    let mut limit = limited(8, secs(1));
    let seen =
        drive(RECIPE, shop.urls(), |it, now| limit(it, now).unwrap_or_else(|| shop.reply(it)));
    assert_eq!(seen.count(Success), shop.priced());
}

#[test]
fn blocks_by_chance_get_more_tries_and_do_not_slow_the_host() {
    for percent in [3, 15, 30] {
        let mut rng = rng(1);
        let seen = troubled(RECIPE, |_, _| {
            rng.random_ratio(percent, 100).then(|| problem(422, "RESP001"))
        });
        let figures = (seen.count(Success), seen.credits(), seen.last_from("a"));
        assert!(figures.0 == 1000 && figures.1 <= 1050 && figures.2 <= secs(100), "{figures:?}");
    }
}

#[test]
fn blocks_that_are_real_go_again_only_as_a_test() {
    let blocked: [&dyn Fn(usize) -> bool; 2] = [&|n| n % 5 == 4, &|n| (100..300).contains(&n)];
    for is_blocked in blocked {
        let seen = troubled(NO_CLIMB, |request, _| {
            is_blocked(product(request)).then(|| problem(422, "RESP001"))
        });
        assert_eq!((seen.count(Success), seen.count(Permanent)), (800, 200));
        assert!(seen.sent.len() <= 1008, "{}", seen.sent.len());
    }
}

#[test]
fn a_few_blocks_are_not_sent_again() {
    let is_blocked = |request: &Request| product(request) % 100 == 50;
    let seen = troubled(NO_CLIMB, |it, _| is_blocked(it).then(|| problem(422, "RESP001")));
    assert_eq!((seen.count(Permanent), seen.sent.len()), (10, 1000));
}
