//! What the store remembers, and what it refuses to mix.

use std::fs;

use retrywise_core::SANDBOX_HEADER;
use retrywise_jobs::{Error, Stopped};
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
    // Each page's first and latest, the two changes, and the bad page's latest.
    assert_eq!(count(&rig, "pages"), 9 * 2 + 2 + 1);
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
