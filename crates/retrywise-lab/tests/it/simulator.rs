//! The claims that the simulator's page makes.

use std::time::Duration;

use retrywise_core::Policy;
use retrywise_lab::Scenario;
use retrywise_lab::simulator::{Contender, Run, Setup, contention};

fn small(scenario: Scenario) -> Setup {
    Setup { clients: 100, pace: Duration::from_secs(20), ..Setup::new(scenario) }
}

fn all(setup: Setup) -> Vec<Run> {
    setup.compare(&Contender::built_in()).unwrap()
}

fn one(setup: Setup, name: &str) -> Run {
    let mut contenders = Contender::built_in();
    contenders.retain(|it| it.name == name);
    setup.compare(&contenders).unwrap().remove(0)
}

#[test]
fn the_seed_alone_decides_a_run() {
    let seeded = |seed| all(Setup { seed, ..small(Scenario::Mixed) });
    assert_eq!(seeded(1), seeded(1));
    assert_ne!(seeded(1), seeded(2));
}

#[test]
fn every_call_ends_and_the_bill_agrees_with_the_cores_count() {
    for &scenario in Scenario::all() {
        let crowded = Setup { processes: 4, slots: Some(10), ..small(scenario) };
        let runs = [all(small(scenario)), all(crowded)].concat();
        for run in &runs {
            let case = format!("{scenario}, {}", run.policy);
            assert_eq!(run.calls, runs[0].calls, "{case}");
            assert_eq!(run.reasons.values().sum::<u64>(), run.calls, "{case}");
            // With no check of its own, a policy may take junk or a sold-out product for a page.
            let successes = run.reasons.get("success").copied().unwrap_or(0);
            let most = run.bill.pages + run.bill.junk + run.bill.unpriced;
            assert!((run.bill.pages..=most).contains(&successes), "{case}");
            assert_eq!(run.counted_tries, run.bill.tries, "{case}");
            assert_eq!(run.counted_cost.credits, run.bill.credits, "{case}");
            assert_eq!(run.load.peak(Duration::ZERO).tries, run.bill.peak_concurrency, "{case}");
        }
    }
}

#[test]
fn without_jitter_every_client_returns_at_once_after_an_outage() {
    let setup = Setup::new(Scenario::BriefOutage);
    let spike = |name| one(setup, name).load.peak(Duration::from_secs(5)).tries;
    assert!(spike("fixed-backoff") >= setup.clients);
    assert!(spike("unbudgeted-jitter") < setup.clients / 10);
}

#[test]
fn an_outage_costs_four_times_the_tries_without_a_budget_and_a_tenth_more_with_one() {
    let factor = |name| one(Setup::new(Scenario::Outage), name).tries_per_call();
    assert_eq!(factor("unbudgeted-jitter"), 4.0);
    assert!((1.09..1.13).contains(&factor("budget-alone")));
}

#[test]
fn clients_that_share_nothing_each_have_a_reserve_of_retries() {
    let apart = Setup { processes: 100, duration: Duration::ZERO, ..small(Scenario::Outage) };
    assert_eq!(one(apart, "budget-alone").tries_per_call(), 4.0);
}

#[test]
fn a_short_timeout_pays_twice_and_the_core_knows_that_it_may_have() {
    let slow = Setup { latency: Duration::from_secs(2), ..small(Scenario::SlowPages) };
    let (plain, ours) = (one(slow, "fixed-backoff"), one(slow, "pay-per-success"));
    assert!(plain.bill.double_charged > 0);
    assert_eq!(plain.counted_cost.credits_at_most(), plain.bill.credits);
    assert_eq!((ours.bill.double_charged, ours.bill.pages), (0, ours.calls));
}

#[test]
fn a_spend_cap_holds() {
    let capped = Contender { name: "capped", policy: Policy::default().max_credits(30) };
    assert_eq!(small(Scenario::Flaky).compare(&[capped]).unwrap()[0].bill.credits, 30);
}

#[test]
fn a_policy_is_followed_up_its_routes_but_not_to_other_accounts() {
    let run = |text| {
        let policy = Policy::from_toml(text).unwrap();
        small(Scenario::Tiers).compare(&[Contender { name: "yours", policy }])
    };
    let climbed = run("escalate = true\nexpect_text = ['stand-in']").unwrap().remove(0);
    assert_eq!((climbed.bill.pages, climbed.bill.double_charged), (climbed.calls, 0));
    assert_eq!(climbed.counted_cost.credits, climbed.bill.credits);
    let refusal = run("accounts.spare.provider = 'scraperapi'").unwrap_err();
    assert!(refusal.to_string().contains("leave [accounts] out"), "{refusal}");
}

#[test]
fn contention_is_within_five_percent_of_the_published_figures() {
    let published = [
        ("no-backoff", 2420.0),
        ("no-jitter", 1856.0),
        ("equal", 812.0),
        ("full", 795.0),
        ("decorrelated", 1005.0),
    ];
    let rows = contention(100, 0).unwrap();
    assert_eq!(rows.len(), published.len());
    for (row, (policy, tries)) in rows.iter().zip(published) {
        assert_eq!(row.policy, policy);
        assert!((row.tries / tries - 1.0).abs() < 0.05, "{row:?}");
    }
}

#[test]
fn the_default_presets_get_every_page_through_a_restart_and_a_plain_loop_does_not() {
    let busy = Setup { pace: Duration::from_secs(1), ..small(Scenario::Restart) };
    for run in all(busy) {
        let loses_nothing = ["standard", "pay-per-success", "fixed-backoff"].contains(&run.policy);
        assert_eq!(run.bill.pages == run.calls, loses_nothing, "{}", run.policy);
    }
}

#[test]
fn a_sites_rate_limit_is_learned_or_can_be_told() {
    let setup = Setup { clients: 1000, slots: Some(20), ..Setup::new(Scenario::LimitedHost) };
    let contenders = ["preset = 'sdk'", "", "hosts.'limited.test'.rate = '5/s'"]
        .map(|text| Contender { name: "yours", policy: Policy::from_toml(text).unwrap() });
    let [alone, learned, told] = &setup.compare(&contenders).unwrap()[..] else { unreachable!() };
    assert!(alone.bill.pages < alone.calls);
    assert_eq!(
        (learned.bill.pages, told.bill.pages, told.bill.tries),
        (told.calls, told.calls, told.calls)
    );
    assert!(learned.bill.wasted_tries * 10 <= learned.calls / 5 * 3, "{:?}", learned.bill);
    assert!(learned.time <= told.time.mul_f64(1.7), "{:?}", learned.time);
}
