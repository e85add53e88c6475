//! Caps on an account and in bytes, a cache that processes share, `spend` and `account`.

use std::fs;
use std::io::{BufRead, BufReader};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use retrywise_testkit::{Reply, Server};
use serde_json::{Value, json};

use crate::harness::{KEY, Run, Running, URL, against, fetch, retrywise};
use crate::job::{Job, bought_once, page};

fn sandbox(api: &str) -> (Running, String) {
    let mut sandbox =
        retrywise(&["sandbox", "healthy", "--listen=127.0.0.1:0", "--latency=0", "--api", api])
            .start();
    let base_url = BufReader::new(sandbox.child().stdout.as_mut().unwrap()).lines().next();
    (sandbox, base_url.unwrap().unwrap())
}

fn spend(job: &Job, flags: &[&str]) -> crate::harness::Ran {
    retrywise(&["spend", "job"]).args(flags).current_dir(job.path("")).run()
}

#[test]
fn a_job_moves_to_the_next_account_and_resumes_under_each_ones_period() {
    let (plan, spare, job) = (Server::start(page), Server::start(page), Job::of(9));
    let account = |name, api: &Server, caps| {
        format!(
            "[accounts.{name}]\nprovider = 'zenrows'\nbase_url = '{}'\n{caps}\n",
            api.base_url()
        )
    };
    let policy = account("plan", &plan, "max_credits = 2\nspend.period = '1d'")
        + &account("spare", &spare, "max_credits = 3");
    fs::write(job.path("policy.toml"), policy).unwrap();
    let run = || {
        retrywise(&["run", "urls.txt", "--out=job", "--policy=policy.toml"])
            .current_dir(job.path(""))
            .run()
    };
    run().exits(3).says("3 of max_credits = 3 is spent on the account \"spare\"");
    run().exits(3);
    assert_eq!([plan.seen().len(), spare.seen().len()], [2, 3]);
    job.a_day_passes();
    run().exits(3);
    assert_eq!([plan.seen().len(), spare.seen().len(), job.count("done")], [4, 3, 7]);

    let rows = spend(&job, &["--by=day,account", "--json"]).exits(0).json();
    let credits = |row: &Value| {
        (row["account"].as_str().unwrap().to_owned(), row["credits"].as_u64().unwrap())
    };
    let credits: Vec<_> =
        rows.as_array().unwrap().iter().filter(|row| row["tries"] != 0).map(credits).collect();
    assert_eq!(credits, [("spare".into(), 3), ("plan".into(), 2), ("plan".into(), 2)]);
    let today = rows.as_array().unwrap().last().unwrap()["day"].as_str().unwrap();
    assert_eq!(spend(&job, &["--until", today, "--json"]).json()[0]["credits"], 5);
    assert_eq!(spend(&job, &["--since", today, "--json"]).json()[0]["credits"], 2);
    let table = spend(&job, &[]).exits(0).text();
    assert!(
        table.starts_with("host       tries  credits")
            && table.contains("\ntotal          7        7"),
        "{table}"
    );
    spend(&job, &["--since", today, "--until", today]).exits(2).says("a later day");
    spend(&job, &["--since=2027-01-01T10:00"]).exits(2).says("give a date");
    retrywise(&["spend"]).run().exits(2).says("there is no ledger at");
}

#[test]
fn a_cap_in_bytes_holds_though_the_pages_grow() {
    for small_pages in [0, 40] {
        let large = Reply::ok(vec![b'x'; 5_000_000]);
        let site = Server::start(move |seen| {
            if seen.path[1..].parse::<usize>().unwrap() < small_pages {
                Reply::ok("page")
            } else {
                large.clone()
            }
        });
        let job = Job::of(0);
        fs::write(
            job.path("urls.txt"),
            (0..80)
                .map(|page| format!("{}/{page}\n", site.url().trim_end_matches('/')))
                .collect::<String>(),
        )
        .unwrap();
        let flags =
            ["run", "urls.txt", "--out=job", "--provider=direct", "--max-bytes=12MB", "--json"];
        let status = retrywise(&flags)
            .current_dir(job.path(""))
            .run()
            .exits(3)
            .says("Raise --max-bytes")
            .json();
        // A try that is dropped has read up to one buffer.
        let most = if small_pages == 0 { 12_000_000 } else { 12_000_000 + 500_000 };
        assert!(status["bytes"].as_u64().unwrap() <= most, "{status}");
        assert_eq!(status["done"].as_u64().unwrap() + status["pending"].as_u64().unwrap(), 80);
        assert!(status["done"].as_u64() >= Some(small_pages.max(2) as u64 - 1));
    }
}

#[test]
fn runs_that_share_a_cache_buy_each_page_once() {
    let api = Server::start(|seen| page(seen).delay(Duration::from_millis(20)));
    let jobs = [(); 3].map(|()| Job::of(60));
    let cache = format!("--cache={}", jobs[0].path("cache").display());
    let running = jobs.each_ref().map(|job| job.command(&api, &[&cache]).start());
    running.map(Running::finish).into_iter().for_each(|ran| drop(ran.exits(0)));
    assert_eq!(
        (bought_once(&api).len(), jobs.each_ref().map(|job| job.count("done"))),
        (60, [60; 3])
    );
}

#[test]
fn a_paid_404_is_bought_once_unless_it_is_asked_for_again() {
    let api = Server::start(|_| Reply::problem(404, "RESP002"));
    let (one, two) = (Job::of(2), Job::of(2));
    let cache = format!("--cache={}", one.path("cache").display());
    one.run(&api, &[&cache, "--missing-ok"]).exits(0);
    two.run(&api, &[&cache, "--missing-ok"]).exits(0);
    let report =
        against(&api, &["fetch", "https://shop.test/1", &cache, "--json"]).run().exits(1).json();
    assert_eq!(
        [&report["missing"], &report["cached"], &report["credits"]],
        [&json!(true), &json!(true), &json!(0)]
    );
    assert_eq!((api.seen().len(), two.count("rejected")), (2, 2));

    two.run(&api, &[&cache, "--missing-ok", "--resend=404"]).exits(0);
    against(&api, &["fetch", "https://shop.test/1", &cache, "--max-age=0s"]).run().exits(1);
    assert_eq!(api.seen().len(), 5);
}

#[test]
fn every_vendors_count_is_read_from_the_sandbox() {
    let (_sandbox, base_url) = sandbox("zenrows");
    retrywise(&["fetch", URL, "--js-render", "--base-url", &base_url]).run().exits(0);
    let ask = |provider: &str, key| {
        let mut command = retrywise(&["account", "--provider", provider, "--base-url", &base_url]);
        command.env(format!("{}_API_KEY", provider.to_uppercase()), key);
        command.env("ZYTE_DASHBOARD_KEY", key).env("ZYTE_ORGANIZATION_ID", "7");
        command
    };
    for provider in [
        "zenrows",
        "scraperapi",
        "scrapingbee",
        "scrapedo",
        "scrapfly",
        "firecrawl",
        "brightdata",
        "zyte",
    ] {
        let row = &ask(provider, KEY).arg("--json").run().exits(0).hides(KEY).json()[0];
        match provider {
            "brightdata" | "zyte" => assert_eq!(row["money_used"], "0.005", "{row}"),
            _ => assert_eq!([&row["credits_used"], &row["credits_left"]], [5, 999_995], "{row}"),
        }
        ask(provider, "wrong").run().exits(1).says("refused the key");
    }
    let words = ask("zenrows", KEY).run().text();
    assert!(
        words.contains("999,995 credits left, of 1,000,000")
            && words.contains("lasts until it renews"),
        "{words}"
    );
    ask("zyte", KEY)
        .env_remove("ZYTE_DASHBOARD_KEY")
        .run()
        .exits(1)
        .says("needs ZYTE_DASHBOARD_KEY");
    retrywise(&["account", "--provider=direct"]).run().exits(2).says("has no count to ask for");
}

#[test]
fn a_check_agrees_with_each_api_of_the_sandbox() {
    for provider in ["zenrows", "scrapfly", "firecrawl", "zyte"] {
        let (_sandbox, base_url) = sandbox(provider);
        let mut check = retrywise(&["account", "--check", URL, "--lag=1s", "--price-per-1000=2"]);
        check.args(["--provider", provider, "--base-url", &base_url]);
        check.env(format!("{}_API_KEY", provider.to_uppercase()), KEY);
        let ran =
            check.env("ZYTE_DASHBOARD_KEY", KEY).env("ZYTE_ORGANIZATION_ID", "7").run().exits(0);
        assert!(
            ran.says("for at most 3 credits")
                .hides(KEY)
                .hides("shop.test")
                .text()
                .contains("The counts agree")
        );
    }
}

/// An API that bills this much for a page, and whose count catches up by a credit each time that it is asked.
fn lagging(price: u64) -> Server {
    let (billed, shown) = (AtomicU64::new(0), Arc::new(AtomicU64::new(0)));
    Server::start(move |seen| match seen.param("url") {
        Some(_) => {
            billed.fetch_add(price, Relaxed);
            page(seen)
        }
        None => {
            let used = (shown.load(Relaxed) + 1).min(billed.load(Relaxed));
            shown.store(used, Relaxed);
            Reply::ok(json!({ "usage_credits": 90 + used, "credit_limit": 100 }).to_string())
        }
    })
}

#[test]
fn a_check_waits_for_a_count_that_lags_and_finds_one_that_is_higher() {
    let check = |api: &Server, flags: &[&str]| {
        against(api, &["account", "--check", URL, "--lag=3s"]).args(flags).run()
    };
    assert_eq!(check(&lagging(1), &["--json"]).exits(0).json()[0]["vendor_credits"], 3);
    assert!(check(&lagging(2), &[]).exits(1).text().contains("The vendor counts more than we do"));
    let api = lagging(1);
    check(&api, &["--dry-run", "--escalate"]).exits(0).says("for at most 123 credits");
    assert!(api.seen().is_empty());
}

#[test]
fn the_forecast_takes_the_pace_of_the_ledger_and_nothing_else_asks_the_vendor() {
    let api = lagging(1);
    (0..3).for_each(|_| drop(fetch(&api, &["--max-credits=9", "--set=spend.period=1d"]).exits(0)));
    assert!(api.seen().iter().all(|seen| seen.param("url").is_some()));
    let words = against(&api, &["account"]).run().exits(0).text();
    assert!(
        words.contains("9 credits left") && words.contains("about 3 credits a day, it runs out on"),
        "{words}"
    );
}
