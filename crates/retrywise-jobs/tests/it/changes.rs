//! The history of a job's table.

use std::fs;

use retrywise_testkit::Reply;
use serde_json::{Value, json};

use crate::support::{Rig, page, urls};

/// The first request's changes: each kind, and how many days ago its `since` and its `at` were.
fn history(rig: &Rig) -> Value {
    let days = |time| format!("CAST(round((unixepoch() - {time} / 1000.0) / 86400) AS INTEGER)");
    let select = format!(
        "SELECT json_group_array(json_array(kind, {}, {}) ORDER BY id) FROM changes WHERE request = 1",
        days("since"),
        days("at")
    );
    rig.store().query_row(&select, [], |row| row.get::<_, String>(0)).unwrap().parse().unwrap()
}

/// A shop whose first page has these bodies, night by night. Its second page never changes.
fn shop(nights: &'static [&str]) -> Rig {
    let rig = Rig::new(&urls("shop", 2), |seen| match nights[seen.nth.min(nights.len() - 1)] {
        _ if seen.target().ends_with('1') => page(seen),
        body => body.parse().map_or_else(|_| Reply::ok(body), Reply::status),
    });
    rig.set(&[("max_age", "20h"), ("retries", "0")])
}

/// Runs it on this many nights, and gives the first row's `changed` after each.
async fn nights(rig: &Rig, count: usize) -> Value {
    let mut changed = Vec::new();
    for _ in 0..count {
        rig.run().await;
        changed.push(rig.results()[0]["changed"].clone());
        rig.days_pass(1);
    }
    changed.into()
}

#[tokio::test]
async fn a_change_has_the_times_of_the_answers_on_either_side_of_it() {
    let rig = shop(&["a", "a", "503", "b", "404", "404", "503", "b"]);
    assert_eq!(nights(&rig, 8).await, json!([null, false, null, true, true, false, null, true]));
    let changes = json!([["new", null, 8], ["changed", 7, 5], ["missing", 5, 4], ["back", 3, 1]]);
    assert_eq!(history(&rig), changes);
}

#[tokio::test]
async fn a_page_that_was_missing_from_the_start_is_new_when_it_comes() {
    let rig = shop(&["404", "a"]);
    assert_eq!(nights(&rig, 2).await, json!([null, true]));
    assert_eq!(history(&rig), json!([["new", null, 1]]));
}

#[tokio::test]
async fn a_change_is_taken_back_with_a_page_that_never_reached_the_disk() {
    let rig = shop(&["a"]).set(&[("max_age", "none")]);
    nights(&rig, 1).await;
    rig.store().execute("UPDATE job SET synced = 0", []).unwrap();
    fs::write(rig.out().join(rig.results()[0]["file"].as_str().unwrap()), "").unwrap();
    assert_eq!(rig.run().await.status.total.uncertain, 1);
    assert_eq!(history(&rig), json!([]));
}

#[tokio::test]
async fn a_mistyped_check_leaves_no_trace_in_the_history() {
    let mut rig = shop(&["a", "b"]);
    nights(&rig, 2).await;
    let before = history(&rig);
    for (check, changes) in [("missing_text", 3), ("reject_text", 2)] {
        rig = rig.set(&[("max_age", "none"), (check, r#"["b"]"#)]);
        assert_eq!(rig.run().await.status.total.rejected, 1);
        assert_eq!(history(&rig).as_array().unwrap().len(), changes);
        rig = rig.set(&[(check, "[]")]);
        assert_eq!((rig.run().await.status.total.rejected, history(&rig)), (0, before.clone()));
    }
}

#[tokio::test]
async fn a_lost_page_that_is_bought_again_is_not_new() {
    let rig = shop(&["a"]).set(&[("max_age", "none")]);
    nights(&rig, 1).await;
    fs::remove_dir_all(rig.out().join("pages")).unwrap();
    let mut plan = rig.plan();
    plan.resend = vec!["lost".to_owned()];
    rig.run_plan(plan).await;
    assert_eq!((rig.sent(), history(&rig)), (4, json!([["new", null, 1]])));
}

#[tokio::test]
async fn changed_outlasts_a_run_that_fetches_nothing_unless_the_job_is_kept_fresh() {
    let rig = shop(&["a", "b"]);
    nights(&rig, 1).await;
    for _ in 0..2 {
        rig.run().await;
        assert_eq!((rig.sent(), &rig.results()[0]["changed"]), (4, &json!(true)));
    }
    let rig = rig.set(&[("keep_fresh", "99%")]);
    rig.run().await;
    assert_eq!((rig.sent(), &rig.results()[0]["changed"]), (4, &Value::Null));
}
