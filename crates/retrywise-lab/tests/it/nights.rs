//! The core's planner over many nights, judged by a truth that it cannot see.

use retrywise_lab::simulator::{History, Nights, World};

const TARGET: f64 = 0.98;
const ONE_POINT: f64 = 0.01;

/// A rotation must need `times` the planner's credits to be as fresh.
#[track_caller]
fn assert_is_kept_fresh(world: World, times: f64) {
    let nights = Nights::replay(&world.history(600, 56, 1).unwrap(), TARGET, None);
    let Nights { planned, rotation, rotation_as_fresh, .. } = nights;
    assert!(planned.fresh >= TARGET - ONE_POINT, "{nights:#?}");
    assert!((planned.said_fresh.unwrap() - planned.fresh).abs() <= ONE_POINT, "{nights:#?}");
    assert!(planned.wrong_rows < rotation.wrong_rows, "{nights:#?}");
    assert!(rotation_as_fresh.credits >= times * planned.credits, "{nights:#?}");
}

#[test]
fn the_shops_are_kept_fresh() {
    assert_is_kept_fresh(World::Shops, 2.0);
}

#[test]
fn weekly_offers_are_kept_fresh() {
    assert_is_kept_fresh(World::WeeklyOffers, 1.5);
}

#[test]
fn documentation_that_is_rebuilt_is_kept_fresh() {
    assert_is_kept_fresh(World::Documentation, 1.5);
}

#[test]
fn tiny_sections_are_kept_fresh() {
    assert_is_kept_fresh(World::TinySections, 1.5);
}

#[test]
fn a_lastmod_that_freezes_is_found_out() {
    assert_is_kept_fresh(World::LastmodFreezes, 2.0);
}

#[test]
fn a_lastmod_that_starts_to_say_today_is_found_out() {
    assert_is_kept_fresh(World::LastmodSaysToday, 2.0);
}

#[test]
fn under_a_cap_the_planner_spends_no_more_and_admits_that_it_fell_short() {
    let nights = Nights::replay(&World::Shops.history(600, 28, 1).unwrap(), 0.99, Some(150));
    let Nights { planned, rotation, .. } = nights;
    assert!(planned.credits <= 150.0 && planned.wrong_rows < rotation.wrong_rows, "{nights:#?}");
    assert!(planned.fresh < 0.98 && planned.said_fresh.unwrap() < 0.98, "{nights:#?}");
}

#[test]
fn the_yardsticks_are_what_their_names_say_and_a_seed_repeats() {
    let replay =
        |seed| Nights::replay(&World::TinySections.history(100, 20, seed).unwrap(), 0.95, None);
    let Nights { everything, planned, rotation, rotation_as_fresh, .. } = replay(1);
    assert_eq!((everything.credits, everything.wrong_rows, everything.fresh), (100.0, 0.0, 1.0));
    assert!((rotation.credits - planned.credits).abs() < 0.1, "{rotation:?} {planned:?}");
    assert!(rotation_as_fresh.wrong_rows <= planned.wrong_rows);
    assert!(replay(1) == replay(1) && replay(1) != replay(2));
}

#[test]
fn a_recorded_history_counts_days_and_not_rows() {
    let csv = "url,at,change,field\n\
               https://a.test/1,2026-03-05T23:30:00-02:00,changed,price\n\
               https://a.test/1,2026-03-06T02:00:00Z,changed,availability\n\
               https://a.test/2,2026-03-03,new,\n\
               https://a.test/1,2026-03-01T02:00:00.5Z,new,\n";
    let history = History::from_csv(csv.as_bytes()).unwrap();
    assert_eq!((history.pages(), history.nights(), history.changes_a_night()), (2, 5, 0.2));
    // The second page joins on night 2, and is bought again on the three after it.
    assert_eq!(Nights::replay(&history, TARGET, None).everything.credits, 8.0 / 5.0);
}

#[test]
fn a_page_that_returns_to_its_version_is_right_again_without_a_fetch() {
    let replay = |heading: &str| {
        let rows = "a,2026-03-01,9.99,5\na,2026-03-02,7.99,5\na,2026-03-03,9.99,5";
        let history = History::from_csv(format!("{heading}\n{rows}").as_bytes()).unwrap();
        let nights = Nights::replay(&history, TARGET, Some(0));
        (nights.planned.wrong_rows, nights.everything.credits)
    };
    assert_eq!(replay("url,at,version,credits"), (0.5, 5.0));
    assert_eq!(replay("url,at,price,rating"), (1.0, 1.0));
}

#[test]
fn a_history_that_cannot_be_replayed_says_why() {
    for (csv, words) in [
        ("", "no `url` column"),
        ("url,when\na,2026-03-01", "no `at` column"),
        ("url,at\n", "at least two days"),
        ("url,at\na,2026-03-01\nb,2026-03-01", "at least two days"),
        ("url,at\na,2026-03-01\na,yesterday", "line 3: `at` must be a date"),
        ("url,at,credits\na,2026-03-01,many", "line: 2"),
        ("url,at\na,0026-03-01\na,2026-03-01", "nights must be from 1 to 3650"),
    ] {
        let error = History::from_csv(csv.as_bytes()).unwrap_err().to_string();
        assert!(error.contains(words), "{error}");
    }
}
