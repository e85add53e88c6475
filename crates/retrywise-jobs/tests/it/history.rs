//! What the store remembers, and what it refuses to mix.

use std::fs;

use retrywise_core::SANDBOX_HEADER;
use retrywise_jobs::{Error, Plan, Stopped};
use retrywise_testkit::Reply;

use crate::support::{Rig, page, urls};

fn count(rig: &Rig, table: &str) -> u64 {
    rig.store().query_row(&format!("SELECT count(*) FROM {table}"), [], |row| row.get(0)).unwrap()
}

#[tokio::test]
async fn nightly_refreshes_keep_a_row_for_each_change_and_each_day_and_the_whole_bill() {
    const NIGHTS: u64 = 30;
    // One page changes every tenth night, one is always bad, and the other eight never change.
    let rig = Rig::new(&urls("shop", 10), |seen| match seen.target().chars().last() {
        Some('0') => Reply::ok(format!("shop, version {}", seen.nth / 10)),
        Some('1') => Reply::ok(format!("sold out since {}", seen.nth)),
        _ => page(seen),
    });
    let rig = rig.set(&[("max_age", "20h"), ("expect_text", r#"["shop"]"#)]);
    for night in 1..=NIGHTS {
        assert_eq!(rig.run().await.status.total.credits, 10 * night);
        rig.days_pass(1);
    }
    assert!(rig.results().iter().all(|row| row["credits"] == NIGHTS && row["tries"] == NIGHTS));
    assert_eq!((count(&rig, "pages"), count(&rig, "changes")), (10, 9 + 2));
    assert!(count(&rig, "tries") <= 9 * 10 + 2 * NIGHTS, "{}", count(&rig, "tries"));
    let files = |folder| fs::read_dir(rig.out().join(folder).join("000")).unwrap().count();
    assert_eq!((files("pages"), files("kept")), (9, 1));
}

#[tokio::test]
async fn a_climb_keeps_every_body_so_a_corrected_check_buys_nothing_again() {
    let rig = Rig::new(&urls("shop", 1), |seen| match seen.param("js_render") {
        None if seen.param("premium_proxy").is_none() => Reply::ok("price: 3"),
        _ => Reply::ok("consent"),
    });
    let rig = rig.set(&[("escalate", "true"), ("expect_text", r#"["prize"]"#)]);
    assert_eq!(rig.run().await.status.total.rejected, 1);
    let sent = rig.sent();
    assert!(sent > 1 && count(&rig, "pages") == sent as u64);

    let rig = rig.set(&[("expect_text", r#"["price"]"#)]);
    assert_eq!((rig.run().await.status.total.done, rig.sent()), (1, sent));
    assert_eq!(rig.read(rig.results()[0]["file"].as_str().unwrap()), "price: 3");
}

#[tokio::test]
async fn a_withdrawn_page_is_rejected_with_its_last_body_and_can_come_back() {
    let rig = Rig::new(&urls("shop", 2), |seen| match (seen.target().ends_with('0'), seen.nth) {
        (true, 1) => Reply::status(404),
        _ => page(seen),
    });
    let rig = rig.set(&[("max_age", "20h")]);
    rig.run().await;
    rig.days_pass(1);
    assert_eq!(rig.run().await.refreshed.missing, 1);
    let row = &rig.results()[0];
    assert!(row["state"] == "rejected" && row["missing"] == true && row["file"].is_null());
    assert_eq!(rig.read(row["kept_file"].as_str().unwrap()), "https://shop.test/0");

    rig.days_pass(1);
    assert_eq!(rig.run().await.status.total.done, 2);
    assert!(rig.results()[0]["changed"] == true && rig.results()[0]["kept_file"].is_null());
}

#[tokio::test]
async fn the_sandbox_s_pages_and_real_ones_never_share_a_job() {
    for sandbox_first in [true, false] {
        let rig = Rig::new(&urls("shop", 1), move |seen| {
            match seen.target().ends_with('0') == sandbox_first {
                true => page(seen).header(SANDBOX_HEADER, 1),
                false => page(seen),
            }
        });
        rig.run().await;
        rig.write_input(&urls("shop", 2));
        let finished = rig.run().await;
        let Some(Stopped::Failed(refusal)) = finished.stopped else { panic!("{finished:?}") };
        assert_eq!(matches!(refusal, Error::MadeUpPages), sandbox_first, "{refusal}");
        assert_eq!((finished.status.total.done, finished.status.total.pending), (1, 1));
    }
}

#[tokio::test]
async fn old_days_are_summed_up_by_month() {
    let rig = Rig::new(&urls("shop", 1), page).set(&[("max_age", "20h")]);
    for _ in 0..10 {
        rig.run().await;
        rig.days_pass(1);
    }
    rig.days_pass(90);
    assert_eq!(rig.run().await.status.total.credits, 11);
    assert!(count(&rig, "tries") <= 3 && rig.results()[0]["tries"] == 11);
}

#[tokio::test]
async fn a_mistyped_check_deletes_no_page_that_was_good() {
    let rig =
        Rig::new(
            &urls("shop", 1),
            |seen| if seen.nth == 0 { page(seen) } else { Reply::ok("wall") },
        );
    let mut rig = rig.set(&[("max_age", "20h"), ("expect_text", r#"["shop"]"#)]);
    rig.run().await;
    rig.days_pass(1);
    rig.run().await;
    for (text, done) in [(r#"["shpo"]"#, 0), (r#"["shop"]"#, 1)] {
        rig = rig.set(&[("max_age", "none"), ("expect_text", text)]);
        assert_eq!((rig.run().await.status.total.done, rig.sent()), (done, 2));
    }
}

#[tokio::test]
async fn a_new_check_does_not_bring_back_a_withdrawn_page() {
    let rig = Rig::new(&urls("shop", 1), |seen| match seen.nth {
        0 => page(seen),
        1 => Reply::status(404),
        _ => Reply::status(503),
    });
    let rig = rig.set(&[("max_age", "20h"), ("retries", "0")]);
    for _ in 0..3 {
        rig.run().await;
        rig.days_pass(1);
    }
    let rig = rig.set(&[("max_age", "none"), ("expect_text", r#"["shop"]"#)]);
    assert_eq!(rig.run().await.status.total.done, 0);
}

#[tokio::test]
async fn a_host_that_has_lost_all_its_pages_keeps_them_night_after_night() {
    let rig =
        Rig::new(
            &urls("shop", 25),
            |seen| if seen.nth == 0 { page(seen) } else { Reply::status(404) },
        );
    let rig = rig.set(&[("max_age", "20h"), ("concurrency", "1")]);
    for _ in 0..3 {
        assert_eq!(rig.run().await.status.total.done, 25);
        rig.days_pass(1);
    }
}

#[tokio::test]
async fn routes_that_were_paid_for_long_ago_are_not_bought_again() {
    let rig = Rig::new(&urls("shop", 1), |seen| match (seen.param("js_render"), seen.nth) {
        (None, _) => Reply::ok("shell"),
        (_, ..4) => Reply::status(503),
        _ => page(seen),
    });
    let rig = rig.set(&[("escalate", "true"), ("expect_text", r#"["shop"]"#), ("retries", "0")]);
    let credits = rig.run().await.status.total.credits;
    // As a migration leaves it, with no body for each try.
    rig.store().execute("UPDATE pages SET try = NULL", []).unwrap();
    rig.days_pass(10);
    rig.run().await;
    let bought = "SELECT coalesce(sum(credits), 0) FROM tries WHERE is_bought";
    assert_eq!(rig.store().query_row(bought, [], |row| row.get(0)), Ok(credits));
    assert!(credits > 0);
}

#[tokio::test]
async fn under_a_cap_pages_that_keep_failing_for_free_take_their_turn() {
    let rig = Rig::new(&urls("shop", 3), |seen| match (seen.target().ends_with('0'), seen.nth) {
        (true, _) => Reply::status(503),
        _ => page(seen),
    });
    let rig = rig.set(&[("retries", "0"), ("concurrency", "1")]);
    rig.run().await;
    rig.days_pass(1);
    rig.store().execute("UPDATE requests SET ended = ended + 60000 WHERE id = 1", []).unwrap();
    let rig = rig.set(&[("max_age", "20h"), ("max_credits", "3")]);
    rig.run().await;
    assert_eq!(rig.server.seen()[3].target(), "https://shop.test/1");
}

#[tokio::test]
async fn a_run_with_no_input_keeps_the_invalid_lines() {
    let rig = Rig::new(&(urls("shop", 1) + "ftp://shop.test/\n"), page);
    rig.run().await;
    let total = rig.run_plan(Plan::default()).await.status.total;
    assert_eq!((total.requests, total.invalid), (2, 1));
}

#[tokio::test]
async fn a_run_with_no_input_does_not_drop_the_job_s_checks() {
    let rig = Rig::new(&urls("shop", 1), page).set(&[("expect_text", r#"["price"]"#)]);
    rig.run().await;
    let rig = rig.set(&[("expect_text", "[]")]);
    let command = Plan { command: Some("retrywise run".to_owned()), ..Plan::default() };
    assert!(matches!(rig.open(command), Err(Error::ChecksLeftOut)));
    assert_eq!(rig.run().await.status.total.done, 1);
}

#[tokio::test]
async fn a_run_with_no_input_does_not_drop_the_job_s_cap() {
    let command = || Plan { command: Some("retrywise run".to_owned()), ..Plan::default() };
    let rig = Rig::new(&urls("shop", 4), page).set(&[("max_credits", "1")]);
    rig.run().await;
    let rig = rig.set(&[("max_credits", "2")]);
    assert_eq!(rig.run_plan(command()).await.status.total.done, 2);

    let rig = rig.set(&[("max_credits", "none")]);
    assert!(matches!(rig.open(command()), Err(Error::CapLeftOut)));
    assert_eq!(rig.server.seen().len(), 2);
    assert_eq!(rig.run().await.status.total.done, 4);
    assert!(rig.open(command()).is_ok());
}
