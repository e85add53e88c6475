//! Routes and money in a job: what is stored, what a crash leaves, and what is shown.

use std::collections::BTreeSet;
use std::fs;
use std::time::Duration;

use retrywise_testkit::{Reply, Seen, Server};
use serde_json::{Value, json};

use crate::harness::{KEY, Run, retrywise, wait_until};
use crate::job::{Job, page};

const CLIMB: [&str; 6] = ["--escalate", "--expect-text", "<p>", "--price-per-1000", "0.28", "-c1"];

fn has_a_browser(seen: &Seen) -> bool {
    seen.param("js_render").is_some()
}

/// Without a browser, a page of `app.test` is an empty shell, and is billed.
fn needs_a_browser(seen: &Seen) -> Reply {
    let is_a_shell = seen.target().contains("app.test") && !has_a_browser(seen);
    if is_a_shell { Reply::ok("<html><script src=app.js></script>") } else { page(seen) }
}

fn two_hosts(each: usize) -> Job {
    let job = Job::of(0);
    let urls = (0..each).map(|it| format!("https://shop.test/{it}\nhttps://app.test/{it}\n"));
    fs::write(job.path("urls.txt"), urls.collect::<String>()).unwrap();
    job
}

fn fields<const N: usize>(row: &Value, names: [&str; N]) -> Value {
    names.iter().map(|&name| row[name].clone()).collect()
}

#[test]
fn rows_and_status_give_the_bill_by_route_and_by_host() {
    let (job, api) = (two_hosts(10), Server::start(needs_a_browser));
    let dry = job.run(&api, &[&CLIMB[..], &["--dry-run", "--json"]].concat()).json();
    let bounds = ["least_credits", "most_credits", "least_cost", "most_cost"];
    assert_eq!(fields(&dry, bounds), json!([20, 820, "0.0056", "0.2296"]));

    job.run(&api, &CLIMB).exits(0).says("Pages by route: 10 basic, 10 js.");
    let shells = api.seen().len() as u64 - 20;
    assert!((1..=3).contains(&shells), "{shells}");
    let rows = job.results();
    assert_eq!(fields(&rows[0], ["route", "credits", "cost"]), json!(["basic", 1, "0.00028"]));
    assert_eq!(fields(&rows[1], ["route", "credits", "cost"]), json!(["js", 6, "0.00168"]));

    let status = job.status(&["--json"]).json();
    let of_route = |at: usize| fields(&status["routes"][at], ["route", "done", "credits"]);
    assert_eq!(
        [of_route(0), of_route(1)],
        [json!(["basic", 10, 10 + shells]), json!(["js", 10, 50])]
    );
    assert_eq!(status["saved"], Value::Null, "each host needed one route");
    assert_eq!(fields(&status["hosts"][1], ["route", "cost"]), json!(["basic", "0.0028"]));
    let dearer = job.status(&["--json", "--price-per-1000", "1000"]).json();
    assert_eq!(dearer["cost"], format!("{}.00", 60 + shells));

    let report = retrywise(&["report", "-o", "-"]).arg(job.path("job")).run().text();
    assert!(report.contains("The bill by route") && !report.contains("Saved"), "{report}");
}

#[test]
fn the_saving_is_against_the_dearest_route_that_each_host_needed() {
    let api = Server::start(|seen: &Seen| match seen.target().ends_with(['3', '7']) {
        true => needs_a_browser(seen),
        false => page(seen),
    });
    let job = two_hosts(20);
    job.run(&api, &CLIMB).exits(0).says("Saved against each host's dearest route: 60 credits");
    let status = job.status(&["--json"]).json();
    // `shop.test` is left at 20 credits, and `app.test` would have cost 100.
    assert_eq!((&status["credits"], &status["saved"]["credits"]), (&json!(60), &json!(60)));
    assert_eq!(fields(&status["saved"], ["against", "cost"]), json!(["js", "0.0168"]));
}

#[test]
fn a_cheap_route_that_gives_pages_is_not_pinned_away_by_the_last_few_climbs() {
    let api = Server::start(|seen: &Seen| match seen.target().ends_with("/0") {
        true => page(seen),
        false => needs_a_browser(seen),
    });
    let job = Job::of(0);
    let easy = (0..40).map(|n| format!("https://app.test/{n}/0\n"));
    let hard = (1..=20).map(|n| format!("https://app.test/{n}\n"));
    fs::write(job.path("urls.txt"), easy.chain(hard).collect::<String>()).unwrap();
    job.run(&api, &CLIMB).exits(0).says("40 basic, 20 js");
    assert_eq!(job.status(&["--learned"]).exits(0).text(), "");
}

/// Every fourth product is sold out, on every route.
fn sells_out(seen: &Seen) -> Reply {
    let number: u32 = seen.target().rsplit('/').next().unwrap().parse().unwrap();
    let data = r#"{"@type": "Product", "availability": "OutOfStock"}"#;
    let sold_out = format!("<html><script type=application/ld+json>{data}</script>Sold out");
    if number.is_multiple_of(4) { Reply::ok(sold_out) } else { page(seen) }
}

#[test]
fn bad_pages_of_an_earlier_run_climb_only_on_evidence() {
    let (job, api) = (Job::of(80), Server::start(sells_out));
    job.run(&api, &["--expect-text", "<p>"]).exits(1);
    job.run(&api, &[&CLIMB[..], &["--resend", "bad_page"]].concat()).exits(1);
    assert_eq!((job.count("rejected"), job.count("pending")), (20, 0));
    assert!(api.seen().len() <= 80 + 6, "{}", api.seen().len());
}

#[test]
fn what_was_learned_serves_the_next_run_and_can_be_pasted() {
    let (job, api) = (two_hosts(5), Server::start(needs_a_browser));
    job.run(&api, &CLIMB).exits(0);
    fs::write(job.path("urls.txt"), "https://app.test/new\n").unwrap();
    let before = api.seen().len();
    job.run(&api, &CLIMB).exits(0);
    assert_eq!(api.seen().len(), before + 1);

    let learned = job.status(&["--learned"]).prints("[hosts.\"app.test\"]\njs_render = true\n");
    let (other, api) = (two_hosts(2), Server::start(needs_a_browser));
    fs::write(other.path("learned.toml"), learned.stdout).unwrap();
    other.run(&api, &["--policy", "learned.toml", "--expect-text", "<p>"]).exits(0);
    assert_eq!(api.seen().len(), 4);
}

#[test]
fn a_kill_in_a_climb_buys_no_route_twice_and_counts_the_one_that_was_sent() {
    let api = Server::start(|seen: &Seen| match has_a_browser(seen) && seen.nth == 1 {
        true => page(seen).delay(Duration::from_secs(60)),
        false => needs_a_browser(seen),
    });
    let job = Job::of(0);
    fs::write(job.path("urls.txt"), "https://app.test/1\n").unwrap();
    let running = job.command(&api, &CLIMB).start();
    wait_until(|| api.seen().len() == 2);
    drop(running);

    job.run(&api, &CLIMB).exits(1);
    let row = fields(&job.results()[0], ["state", "credits", "credits_uncertain", "cost"]);
    assert_eq!(row, json!(["uncertain", 1, 5, "0.00168"]));
    job.run(&api, &[&CLIMB[..], &["--resend", "uncertain"]].concat()).exits(0);
    assert_eq!(api.seen().iter().map(has_a_browser).collect::<Vec<_>>(), [false, true, true]);
}

#[test]
fn one_cap_in_money_holds_over_two_accounts_and_two_runs() {
    let main = Server::start(|seen: &Seen| match seen.target().len() {
        ..=19 => page(seen),
        _ => Reply::problem(402, "AUTH004"),
    });
    let (job, spare) = (Job::of(40), Server::start(page));
    let account = |name, api: &Server, price| {
        let url = api.base_url();
        format!(
            "[accounts.{name}]\nprovider = 'zenrows'\nbase_url = '{url}'\nprice_per_1000 = {price}\n"
        )
    };
    let policy =
        account("main", &main, 100) + &account("spare", &spare, 500) + "key_variable = 'SPARE'";
    fs::write(job.path("policy.toml"), policy).unwrap();
    let run = |cap| {
        let mut command = retrywise(&["run", "urls.txt", "-o", "job", "--policy", "policy.toml"]);
        command.args(["-c1", "--max-cost", cap]).env("SPARE", format!("{KEY}-spare"));
        command.current_dir(job.path("")).run().exits(3).says("Raise --max-cost")
    };
    for (cap, cost) in [("3", "2.90"), ("3", "2.90"), ("5", "4.90")] {
        run(cap);
        assert_eq!(job.status(&["--json"]).json()["cost"], cost);
    }
    let routes: BTreeSet<_> = job.results().iter().map(|row| row["route"].to_string()).collect();
    assert!(routes.contains("\"main\"") && routes.contains("\"spare\""));
    assert_eq!(spare.seen().len(), 8);
}

#[test]
fn a_pending_request_that_no_route_can_take_is_refused_before_anything_is_sent() {
    let (job, api) = (Job::of(2), Server::start(page));
    job.run(&api, &["--proxy-country", "de", "--premium-proxy", "--max-credits", "10"]).exits(3);
    let policy = "[accounts.a]\nprovider = 'zenrows'\n[[routes]]\nname = 'us'\naccount = 'a'\n\
                  premium_proxy = true\nproxy_country = 'us'";
    let policy = policy.replace("[[", &format!("base_url = '{}'\n[[", api.base_url()));
    fs::write(job.path("policy.toml"), policy).unwrap();
    let mut run = retrywise(&["run", "urls.txt", "-o", "job", "--policy", "policy.toml"]);
    run.args(["--proxy-country", "de", "--premium-proxy"]).current_dir(job.path(""));
    run.run().exits(2).says("has yet to fetch https://shop.test/2");
    assert_eq!(api.seen().len(), 1);
}
