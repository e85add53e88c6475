//! The README's recipe, on the sandbox's untidy shops.

use std::collections::BTreeSet;
use std::fs;

use retrywise_lab::{Model, Scenario};
use serde_json::Value;

use crate::harness::{Run, retrywise};
use crate::job::Job;
use crate::provider_files::{bill, serving};

#[test]
fn the_recipe_gets_every_priced_page_and_no_other_for_little_more_than_the_least() {
    let (_sandbox, base_url) = serving(&mut retrywise(&["sandbox", "shops", "--latency=5ms"]));
    let (job, urls) = (Job::of(0), Scenario::Shops.urls(2000));
    fs::write(job.path("urls.csv"), format!("url\n{}\n", urls.join("\n"))).unwrap();
    let recipe = ["run", "urls.csv", "--out", "shop", "--escalate", "--expect-selector", ".price"];
    retrywise(&recipe).args(["--base-url", &base_url]).current_dir(job.path("")).run().exits(1);

    let results = fs::read_to_string(job.path("shop/results.jsonl")).unwrap();
    let rows: Vec<Value> = results.lines().map(|row| row.parse().unwrap()).collect();
    let in_state = |state: &str| -> BTreeSet<&str> {
        let rows = rows.iter().filter(|row| row["state"] == state);
        rows.map(|row| row["url"].as_str().unwrap()).collect()
    };
    let shops = Model::new(Scenario::Shops);
    let (priced, unpriced): (BTreeSet<_>, BTreeSet<_>) =
        urls.iter().map(String::as_str).partition(|url| shops.best_answer(url).is_the_page());
    assert_eq!(&in_state("done") ^ &priced, BTreeSet::new());
    assert_eq!(&in_state("rejected") ^ &unpriced, BTreeSet::new());

    let least: u64 = urls.iter().map(|url| shops.best_answer(url).credits).sum();
    let bill = bill(&base_url);
    assert!(bill["credits"].as_u64().unwrap() * 100 <= least * 110, "the least is {least}: {bill}");
    assert_eq!(bill["double_charged"], 0);
}
