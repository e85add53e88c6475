//! `retrywise simulate`

use std::fs;

use serde_json::Value;

use crate::harness::{Run, retrywise};

fn rows(args: &[&str]) -> Vec<Value> {
    let text = retrywise(&[&["simulate"], args, &["--json"]].concat()).run().exits(0).text();
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn a_policy_file_gets_a_row_and_a_panel() {
    let dir = tempfile::tempdir().unwrap();
    let path = |name| dir.path().join(name).to_str().unwrap().to_owned();
    let (policy, plot) = (path("policy.toml"), path("load.svg"));
    fs::write(&policy, "preset = 'sdk'\nretries = 5").unwrap();
    let rows = rows(&["outage", "--clients", "10", "--policy", &policy, "--plot", &plot]);
    let yours = rows.last().unwrap();
    assert_eq!((&yours["policy"], &yours["tries_per_call"]), (&"yours".into(), &6.0.into()));
    assert!(fs::read_to_string(plot).unwrap().contains("yours"));
}

#[test]
fn a_lone_client_writes_once_in_four_legs() {
    let rows = rows(&["contention", "--clients", "1"]);
    assert_eq!(rows.len(), 5);
    for row in rows {
        assert_eq!(row["tries"], 1.0);
        assert!((0.038..0.042).contains(&row["seconds"].as_f64().unwrap()));
    }
}

#[test]
fn routes_are_billed_beside_the_least_possible() {
    let rows = rows(&["routes", "--urls", "100", "--hosts", "10"]);
    assert_eq!([&rows[0]["credits"], &rows[4]["credits"]], [510, 2500]);
    assert!(rows.iter().all(|row| row["pages"] == 100), "{rows:?}");
    retrywise(&["simulate", "routes", "--hosts", "0"]).run().exits(2).says("hosts must be from 1");
}

#[test]
fn nights_are_replayed_from_a_world_or_from_a_file() {
    let seeded =
        rows(&["nights", "weekly-offers", "--pages=100", "--nights=5", "--keep-fresh=100%"]);
    assert_eq!([&seeded[1]["credits"], &seeded[1]["wrong_rows"]], [100.0, 0.0]);

    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("changes.csv").to_str().unwrap().to_owned();
    fs::write(&path, "url,at\nhttps://a.test/,2026-03-01\nhttps://a.test/,2026-03-05").unwrap();
    let recorded = rows(&["nights", "--history", &path, "--max-credits=0"]);
    assert_eq!([&recorded[0]["credits"], &recorded[1]["wrong_rows"]], [1.0, 0.25]);

    for (flag, words) in [
        ("--history=nowhere.csv", "cannot replay nowhere.csv"),
        ("--keep-fresh=101%", "keep_fresh"),
        ("--nights=0", "nights must be from 1"),
        ("--pages=1000000", "use fewer"),
    ] {
        retrywise(&["simulate", "nights", flag]).run().exits(2).prints("").says(words);
    }
}

#[test]
fn an_impossible_setup_is_bad_usage() {
    let cases = [
        (["--clients", "0"], "clients must be from 1"),
        (["--processes", "2001"], "processes must be from 1 to 2000"),
        (["--slots", "0"], "slots must be from 1"),
        (["--pace", "0"], "pace must be longer than 0"),
        (["--pace", "1ms"], "use fewer clients"),
        (["--plot", "load.png"], "ends in .svg"),
    ];
    for ([flag, value], words) in cases {
        retrywise(&["simulate", flag, value]).run().exits(2).prints("").says(words);
    }
}
