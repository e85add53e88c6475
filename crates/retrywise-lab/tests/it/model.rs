use std::{collections::HashSet, time::Duration};

use retrywise_lab::{Answer, Junk, Model, Scenario, Target, Tier};

use crate::target;

const START: Duration = Duration::ZERO;

fn answers(model: Model, nth: u32) -> Vec<Answer> {
    let urls = Scenario::Healthy.urls(10_000);
    urls.iter().map(|url| model.answer(target(url), nth, START)).collect()
}

fn percent(answers: &[Answer], test: impl Fn(&Answer) -> bool) -> usize {
    (answers.iter().filter(|answer| test(answer)).count() + 50) / 100
}

#[test]
fn each_name_parses_and_has_a_description() {
    assert!("deadhost".parse::<Scenario>().is_err());
    assert_eq!(Scenario::DeadHost.description(), "dead.test always fails with 504");
    for &scenario in Scenario::all() {
        assert_eq!(scenario.to_string().parse::<Scenario>().unwrap(), scenario);
        assert_eq!(scenario.description().lines().count(), 1);
    }
}

#[test]
fn url_lists_are_distinct_and_hold_the_sick_hosts() {
    let urls = Scenario::Mixed.urls(1000);
    let on = |host| urls.iter().filter(|url| target(url).host == host).count();
    assert_eq!(urls.iter().collect::<HashSet<_>>().len(), 1000);
    assert_eq!((on("dead.test"), on("busy.test")), (200, 100));

    let urls = Scenario::Healthy.urls(1000);
    assert_eq!(urls.iter().map(|url| target(url).host).collect::<HashSet<_>>().len(), 100);
}

#[test]
fn draws_depend_on_the_seed_and_the_try() {
    let model = Model::new(Scenario::Flaky).seed(1);
    assert_eq!(answers(model, 0), answers(model, 0));
    assert_ne!(answers(model, 0), answers(model, 1));
    assert_ne!(answers(model, 0), answers(model.seed(2), 0));
}

#[test]
fn a_fifth_of_flaky_tries_fail_for_free() {
    let answers = answers(Model::new(Scenario::Flaky), 0);
    assert!((19..=21).contains(&percent(&answers, |answer| answer.status() != 200)));
    let seen: HashSet<_> = answers.iter().map(|answer| (answer.status(), answer.credits)).collect();
    assert_eq!(seen, HashSet::from([(200, 1), (502, 0), (503, 0), (504, 0)]));
}

#[test]
fn a_slow_page_is_slow_on_every_try() {
    let model = Model::new(Scenario::SlowPages);
    let first = answers(model, 0);
    assert!((9..=11).contains(&percent(&first, |answer| answer.latency.as_secs() == 3)));
    assert_eq!(first, answers(model, 1));
}

#[test]
fn a_missing_page_is_charged() {
    let mut answers = answers(Model::new(Scenario::Mixed), 0);
    assert_eq!(percent(&answers, |answer| answer.status() == 404), 2);
    answers.retain(|answer| answer.status() == 404);
    assert!(answers.iter().all(|answer| answer.credits == 1 && answer.code() == Some("RESP002")));
}

#[test]
fn a_busy_host_is_back_when_it_says() {
    let model = Model::new(Scenario::BusyHost);
    let at = |elapsed| model.answer(target("https://busy.test/"), 0, elapsed);
    for elapsed in [0, 1, 2500, 4999, 60_000].map(Duration::from_millis) {
        assert_eq!(at(elapsed).status(), 503);
        assert_eq!(at(elapsed + at(elapsed).retry_after.unwrap()).status(), 200);
    }
}

#[test]
fn only_a_brief_outage_ends() {
    let code = |scenario, seconds| {
        let elapsed = Duration::from_secs(seconds);
        Model::new(scenario).answer(target("https://a.test/"), 0, elapsed).code()
    };
    assert_eq!(code(Scenario::BriefOutage, 4), Some("RESP009"));
    assert_eq!(code(Scenario::BriefOutage, 5), None);
    assert_eq!(code(Scenario::Outage, 86_400), Some("RESP009"));
}

#[test]
fn a_blocked_host_yields_to_a_premium_proxy() {
    let with = |tier| {
        let target = Target { tier, ..target("https://blocked.test/") };
        let answer = Model::new(Scenario::BlockedHost).answer(target, 0, START);
        (answer.status(), answer.credits)
    };
    let tiers = [Tier::Basic, Tier::Browser, Tier::Premium, Tier::Auto];
    assert_eq!(tiers.map(with), [(422, 0), (422, 0), (200, 10), (200, 10)]);
}

#[test]
fn each_guard_bills_or_refuses_the_tiers_that_it_does_not_admit() {
    let tiers = [Tier::Basic, Tier::Browser, Tier::Premium, Tier::PremiumBrowser, Tier::Auto];
    let (shell, captcha) = (Some(Junk::Shell), Some(Junk::Captcha));
    for (url, credits, junk) in [
        ("https://site.test/", [1, 5, 10, 25, 1], [None; 5]),
        ("https://app.test/", [1, 5, 10, 25, 5], [shell, None, shell, None, None]),
        ("https://blocked.test/", [0, 0, 10, 25, 10], [None; 5]),
        ("https://captcha.test/", [1, 5, 10, 25, 25], [captcha, captcha, captcha, None, None]),
    ] {
        let model = Model::new(Scenario::Tiers);
        let answers = tiers.map(|tier| model.answer(Target { tier, ..target(url) }, 0, START));
        assert_eq!((answers.map(|it| it.credits), answers.map(|it| it.junk)), (credits, junk));
    }
}

#[test]
fn shifting_hosts_go_both_up_and_down() {
    let (model, urls) = (Model::new(Scenario::ShiftingTiers), Scenario::ShiftingTiers.urls(10_000));
    let price = |url| model.answer(Target { tier: Tier::Auto, ..target(url) }, 0, START).credits;
    let prices: Vec<_> = urls.iter().map(|url| price(url)).collect();
    let changes = prices.iter().zip(&prices[10..]).map(|(before, after)| before.cmp(after));
    assert_eq!(changes.collect::<HashSet<_>>().len(), 3);
}
