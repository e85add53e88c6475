//! The planner of `keep_fresh`, on seeded tables whose truth it cannot see.

use std::collections::HashSet;
use std::time::Duration;

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use retrywise_core::Time;
use retrywise_core::refresh::{Freshness, Lastmod, Memory, Observation, Planner, Watched};

const MINUTE: Duration = Duration::from_secs(60);
const HOUR: Duration = MINUTE.saturating_mul(60);
const DAY: Duration = HOUR.saturating_mul(24);
const NO_CAP: f64 = f64::INFINITY;
/// Changes a day, for the pages in turn. Most never change.
const MIXED: [f64; 10] = [0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.02, 0.1, 0.5];

struct Page {
    url: String,
    rate: f64,
    price: f32,
    is_stale: bool,
    /// Its answers are paid for and of no use.
    is_broken: bool,
    has_moved: bool,
    first_seen: Time,
    last_seen: Time,
    failed: Option<(Time, Time)>,
    changes: Vec<(Time, Time)>,
}

struct Table {
    pages: Vec<Page>,
    /// If the site has a sitemap, the chance that a night moves a `lastmod` for no reason.
    strays: Option<f64>,
    memory: Memory,
    now: Time,
    rng: Xoshiro256PlusPlus,
}

#[derive(Debug)]
struct Run {
    bought: Vec<u32>,
    spent: f64,
    said: Freshness,
    /// The share of the rows that were really right.
    fresh: f64,
}

impl Table {
    fn new(pages: usize, rates: &[f64]) -> Self {
        Self::first_fetched(Time::at(DAY * 20_000 + HOUR * 2), pages, rates)
    }

    fn first_fetched(now: Time, pages: usize, rates: &[f64]) -> Self {
        let page = |(number, &rate)| Page {
            url: format!("https://shop.test/p/{number}"),
            rate,
            price: 1.0,
            is_stale: false,
            is_broken: false,
            has_moved: false,
            first_seen: now,
            last_seen: now,
            failed: None,
            changes: Vec::new(),
        };
        let pages = (0..pages).zip(rates.iter().cycle()).map(page).collect();
        let rng = Xoshiro256PlusPlus::seed_from_u64(1);
        Self { pages, strays: None, memory: Memory::default(), now, rng }
    }

    fn wait(&mut self, time: Duration) -> &mut Self {
        self.now = self.now + time;
        for page in &mut self.pages {
            let changes = self.rng.random_bool(-(-page.rate * time.div_duration_f64(DAY)).exp_m1());
            page.is_stale |= changes;
            page.has_moved |= changes || self.rng.random_bool(self.strays.unwrap_or(0.0));
        }
        self
    }

    fn set_the_clock_back(&mut self, time: Duration) -> &mut Self {
        self.now = Time::at(self.now.since(Time::default()) - time);
        self
    }

    fn planner(&self, target: f64) -> Planner {
        let mut planner = Planner::new(target, self.memory.clone(), self.now, self.now);
        for (id, page) in (0..).zip(&self.pages) {
            let Page { price, first_seen, last_seen, failed, .. } = *page;
            let lastmod = match self.strays {
                None => Lastmod::Unknown,
                Some(_) if page.has_moved => Lastmod::Moved,
                Some(_) => Lastmod::Same(self.now),
            };
            planner.add(&Watched {
                id,
                host: "shop.test",
                url: &page.url,
                price,
                is_missing: false,
                first_seen,
                last_seen,
                failed,
                changes: &page.changes,
                lastmod,
            });
        }
        planner
    }

    /// Also checks what holds of every run.
    fn run(&mut self, target: f64, budget: f64) -> Run {
        let (mut planner, mut bought, mut spent) = (self.planner(target), Vec::new(), 0.0);
        while let wave @ [_, ..] = &*planner.next_wave(budget - spent) {
            for &id in wave {
                let page = &mut self.pages[id as usize];
                spent += f64::from(page.price);
                let fetched =
                    page.fetch(self.now).map(|has_changed| Observation::Fetched { has_changed });
                planner.saw(id, fetched.unwrap_or(Observation::Failed));
                bought.push(id);
            }
        }
        let said = planner.freshness();
        assert!(spent <= budget, "spent {spent} of {budget}");
        assert_eq!(HashSet::<_>::from_iter(&bought).len(), bought.len(), "bought twice");
        assert!((0.0..=1.0).contains(&said.share) && said.price_to_target.is_finite(), "{said:?}");

        // A NaN would come back as an error.
        let memory = planner.memory(self.now);
        self.memory = serde_json::from_str(&serde_json::to_string(&memory).unwrap()).unwrap();
        assert_eq!(self.memory, memory);

        let stale = self.pages.iter().filter(|page| page.is_stale).count();
        Run { bought, spent, said, fresh: 1.0 - stale as f64 / self.pages.len().max(1) as f64 }
    }

    fn runs(&mut self, count: usize, apart: Duration, target: f64, budget: f64) -> Vec<Run> {
        (0..count).map(|_| self.wait(apart).run(target, budget)).collect()
    }
}

impl Page {
    fn fetch(&mut self, now: Time) -> Option<bool> {
        self.failed = self.is_broken.then_some((self.failed.map_or(now, |(first, _)| first), now));
        if self.is_broken {
            return None;
        }
        self.changes.extend(self.is_stale.then_some((self.last_seen, now)));
        (self.last_seen, self.has_moved) = (now, false);
        Some(std::mem::take(&mut self.is_stale))
    }
}

fn mean(runs: &[Run], of: impl Fn(&Run) -> f64) -> f64 {
    runs.iter().map(of).sum::<f64>() / runs.len() as f64
}

fn pages_bought(runs: &[Run]) -> HashSet<u32> {
    runs.iter().flat_map(|run| run.bought.clone()).collect()
}

/// The target is 95%, and a run may buy this many pages on average.
#[track_caller]
fn assert_are_fresh(runs: &[Run], most_pages: f64) {
    let (fresh, said) = (mean(runs, |run| run.fresh), mean(runs, |run| run.said.share));
    let spent = mean(runs, |run| run.spent);
    assert!(fresh >= 0.935 && (said - fresh).abs() <= 0.02, "{fresh} fresh, said to be {said}");
    assert!(spent <= most_pages, "{spent} pages a run");
}

#[test]
fn runs_may_be_hours_or_weeks_apart() {
    for (apart, count, most_pages) in
        [(HOUR * 3, 60, 50.0), (DAY, 24, 200.0), (DAY * 21, 24, 400.0)]
    {
        let runs = Table::new(1000, &MIXED).runs(count, apart, 0.95, NO_CAP);
        assert_are_fresh(&runs[count / 2..], most_pages);
    }
}

#[test]
fn a_table_that_was_left_for_years_is_brought_up_to_date_in_one_run() {
    let mut table = Table::new(300, &MIXED);
    table.runs(10, DAY, 0.95, NO_CAP);
    let run = table.wait(DAY * 1000).run(0.95, NO_CAP);
    assert!(run.fresh >= 0.93, "{run:?}");
}

#[test]
fn a_day_on_which_a_quiet_site_changes_is_noticed_at_once_and_teaches_no_rate() {
    for (rates, every) in [(&MIXED[..], 1), (&MIXED, 3), (&[0.0], 1), (&[0.0], 3)] {
        let mut table = Table::new(600, rates);
        let before = mean(&table.runs(30, DAY, 0.98, NO_CAP)[20..], |run| run.spent);
        table.pages.iter_mut().step_by(every).for_each(|page| page.is_stale = true);
        let runs = table.runs(6, DAY, 0.98, NO_CAP);
        assert!(runs[0].fresh >= 0.96, "{}", runs[0].fresh);
        assert!(mean(&runs[1..], |run| run.spent) <= 1.2 * before + 10.0);
    }
}

#[test]
fn a_sale_in_one_section_is_noticed_even_if_the_sitemap_hides_it() {
    for (strays, nights) in [(None, 20), (Some(0.0), 20), (Some(0.0), 21), (Some(0.0), 22)] {
        let mut table = Table::new(1000, &MIXED);
        table.strays = strays;
        for (number, page) in table.pages.iter_mut().enumerate() {
            page.url = format!("https://shop.test/shop/{}/{number}", number / 250);
        }
        table.runs(nights, DAY, 0.99, NO_CAP);
        table.pages[..250].iter_mut().for_each(|page| page.is_stale = true);
        let run = table.wait(DAY).run(0.99, NO_CAP);
        assert!(run.fresh >= 0.97, "{} for {}", run.fresh, run.spent);
    }
}

#[test]
fn under_a_cap_such_a_day_is_made_up_for_and_its_share_is_honest() {
    for rates in [&MIXED[..], &[0.0]] {
        let mut table = Table::new(600, rates);
        table.runs(30, DAY, 0.98, 200.0);
        table.pages.iter_mut().for_each(|page| page.is_stale = true);
        let runs = table.runs(4, DAY, 0.98, 200.0);
        assert!(runs.iter().all(|run| run.said.share <= run.fresh + 0.03) && runs[3].fresh >= 0.96);
    }
}

#[test]
fn a_second_run_straight_after_buys_nothing_and_teaches_nothing() {
    for target in [0.95, 1.0] {
        let mut table = Table::new(300, &MIXED);
        table.runs(3, DAY, target, NO_CAP);
        let memory = table.memory.clone();
        let run = table.wait(MINUTE * 5).run(target, NO_CAP);
        assert_eq!((run.spent, run.said.fetches_to_target), (0.0, 0));
        assert_eq!(table.memory, memory);
    }
}

#[test]
fn runs_that_follow_each_other_closely_still_keep_the_table() {
    let runs = Table::new(100, &[2.0, 0.0, 0.0, 0.0]).runs(100, MINUTE * 20, 0.95, NO_CAP);
    assert!(mean(&runs[50..], |run| run.fresh) >= 0.92);
}

#[test]
fn a_second_run_goes_on_if_the_first_was_capped_or_the_target_is_higher() {
    let mut table = Table::new(300, &MIXED);
    let capped = table.wait(DAY * 7).run(0.95, 10.0);
    assert!(capped.said.fetches_to_target > 0 && capped.said.share < 0.95, "{capped:?}");
    let runs = [capped, table.run(0.95, NO_CAP), table.run(1.0, NO_CAP)];
    assert!(runs[1].said.share >= 0.95 && runs[2].fresh == 1.0, "{runs:?}");
    assert_eq!(runs.iter().map(|run| run.spent).sum::<f64>(), 300.0);
}

#[test]
fn a_clock_that_steps_back_by_minutes_buys_next_to_nothing() {
    for (minutes, most_pages) in [(10, 0.0), (90, 15.0)] {
        let mut table = Table::new(300, &MIXED);
        table.runs(15, DAY, 0.95, NO_CAP);
        let run = table.set_the_clock_back(MINUTE * minutes).run(0.95, NO_CAP);
        assert!(run.spent <= most_pages, "{run:?}");
        assert_are_fresh(&table.runs(10, DAY, 0.95, NO_CAP), 60.0);
    }
}

#[test]
fn a_clock_that_steps_back_by_days_or_months_still_keeps_the_table() {
    for days in [5, 20, 180] {
        let mut table = Table::new(300, &MIXED);
        table.runs(15, DAY, 0.95, NO_CAP);
        let runs = table.set_the_clock_back(DAY * days).runs(30, DAY, 0.95, NO_CAP);
        assert_are_fresh(&runs, 75.0);
    }
}

#[test]
fn a_hundred_percent_buys_every_page_whatever_the_sitemap_says() {
    let mut table = Table::new(100, &MIXED);
    table.strays = Some(0.0);
    assert!(table.runs(10, DAY, 1.0, NO_CAP).iter().all(|run| run.spent == 100.0));
    let [point] = table.wait(DAY).planner(1.0).curve(&[1.0])[..] else { panic!() };
    assert_eq!((point.fetches, point.price), (100.0, 100.0));
}

#[test]
fn no_page_is_starved_by_a_low_target_or_a_tight_cap() {
    let runs = Table::new(100, &[0.0]).runs(20, DAY, 0.5, NO_CAP);
    assert_eq!(pages_bought(&runs).len(), 100);
    let runs = Table::new(100, &[0.0, 0.3]).runs(40, DAY, 0.99, 12.0);
    assert_eq!(pages_bought(&runs).len(), 100);
}

#[test]
fn a_page_that_costs_more_than_the_cap_does_not_hold_up_the_others() {
    let mut table = Table::new(100, &[0.0]);
    table.pages[7].price = 25.0;
    assert_eq!(pages_bought(&table.runs(20, DAY, 0.5, 20.0)).len(), 99);
}

#[test]
fn a_budget_is_used_and_never_passed() {
    for budget in [0.0, 0.5, 1.0, 7.0, 26.0, 100.0] {
        let mut table = Table::new(200, &MIXED);
        for (page, price) in table.pages.iter_mut().zip([1.0, 5.0, 25.0].into_iter().cycle()) {
            page.price = price;
        }
        for run in table.runs(3, DAY * 7, 0.999, budget) {
            assert!(budget - 5.0 < run.spent && run.spent <= budget, "{run:?}");
        }
    }
}

#[test]
fn pages_that_are_out_count_against_the_budget_until_they_are_recalled() {
    let mut planner = Table::new(200, &MIXED).wait(DAY * 7).planner(0.999);
    let before = planner.freshness();
    let out: Vec<_> = (0..10).flat_map(|_| planner.next_wave(50.0)).collect();
    assert_eq!((out.len(), HashSet::<_>::from_iter(&out).len()), (50, 50));
    planner.recall();
    assert_eq!(planner.freshness(), before);
}

#[test]
fn a_page_that_fails_rests_for_longer_each_time_and_comes_back() {
    let mut table = Table::new(20, &[0.0]);
    table.pages[3].is_broken = true;
    let runs = table.runs(30, DAY, 1.0, NO_CAP);
    let nights = (1..).zip(&runs).filter(|(_, run)| run.bought.contains(&3));
    assert_eq!(nights.map(|(night, _)| night).collect::<Vec<_>>(), [1, 2, 3, 5, 9, 16, 23, 30]);
    assert!(runs.iter().all(|run| run.said.share < 1.0 && run.said.fetches_to_target == 0));

    table.pages[3].is_broken = false;
    let last = table.runs(7, DAY, 1.0, NO_CAP).pop().unwrap();
    assert_eq!((last.spent, last.said.share), (20.0, 1.0));
}

#[test]
fn under_a_cap_pages_that_keep_failing_do_not_crowd_out_the_rest() {
    let mut table = Table::new(300, &MIXED);
    for page in &mut table.pages[..200] {
        (page.is_broken, page.failed) = (true, Some((table.now, table.now)));
    }
    let runs = table.runs(60, DAY, 0.999, 24.0);
    let good_pages = |run: &Run| run.bought.iter().filter(|&&id| id >= 200).count() as f64;
    assert!(mean(&runs, good_pages) >= 12.0);
    assert_eq!(pages_bought(&runs).iter().filter(|&&id| id < 200).count(), 200);
}

#[test]
fn an_empty_table_is_fresh_and_free() {
    let mut table = Table::new(0, &MIXED);
    let run = table.wait(DAY).run(0.99, NO_CAP);
    assert_eq!((run.spent, run.said), (0.0, Freshness { share: 1.0, ..Freshness::default() }));
    assert!(table.planner(0.99).curve(&[0.9, 1.0]).iter().all(|point| point.price == 0.0));
}

#[test]
fn a_table_of_one_page_is_kept() {
    let runs = Table::new(1, &[0.5]).runs(10, DAY, 0.99, NO_CAP);
    assert!(runs.iter().all(|run| run.bought == [0] && run.said.share == 1.0));
}

#[test]
fn free_pages_and_times_at_either_end_give_numbers() {
    for start in [Time::default(), Time::at(DAY * 20_000), Time::NEVER] {
        for (price, apart) in [(0.0, DAY), (1.0, Duration::ZERO), (1e9, DAY * 3650)] {
            let mut table = Table::first_fetched(start, 30, &[0.0, 50.0]);
            table.pages.iter_mut().step_by(3).for_each(|page| page.price = price);
            table.strays = Some(0.5);
            table.runs(4, apart, 0.99, NO_CAP);
            let point = table.planner(0.99).curve(&[0.99])[0];
            assert!((0.0..=30.0).contains(&point.fetches) && point.price.is_finite(), "{point:?}");
        }
    }
}

#[test]
fn the_curve_rises_and_is_near_what_the_nights_go_on_to_cost() {
    for strays in [None, Some(0.0), Some(0.05), Some(1.0)] {
        let mut table = Table::new(300, &MIXED);
        table.strays = strays;
        table.runs(30, DAY, 0.98, NO_CAP);
        let curve = table.planner(0.98).curve(&[0.9, 0.98, 1.0]);
        assert!(curve.is_sorted_by(|one, next| one.price < next.price), "{curve:?}");
        let spent = mean(&table.runs(20, DAY, 0.98, NO_CAP), |run| run.spent);
        assert!((0.7..1.4).contains(&(curve[1].price / spent)), "{strays:?}: {spent} {curve:?}");
    }
}

#[test]
fn a_memory_with_no_fields_is_a_new_one() {
    assert_eq!(serde_json::from_str::<Memory>("{}").unwrap(), Memory::default());
}
