//! `retrywise run`, `status` and `demo`

use std::fs;
use std::process::Stdio;

use retrywise_testkit::{Reply, Server, TestProxy};
use serde_json::json;

use crate::harness::{KEY, Run, against, retrywise, wait_until};
use crate::job::{Job, bought_once, files_under, page};

#[test]
fn input_can_come_from_stdin() {
    let (job, api) = (Job::of(0), Server::start(page));
    let running = job.reading("-", &api, &["--json"]).stdin(Stdio::piped()).start();
    let ran = running.feed(b"https://a.test/1\nhttps://a.test/2\nhttps://a.test/1\n").finish();
    assert_eq!(ran.exits(0).says("1 duplicate").json()["done"], 2);
    assert_eq!([job.count("done"), bought_once(&api).len()], [2, 2]);
}

#[test]
fn the_exit_code_says_how_the_run_ended() {
    let endings = [
        (Reply::ok("page"), 0),
        (Reply::problem(404, "RESP002"), 1),
        (Reply::problem(401, "AUTH003"), 3),
    ];
    for (reply, code) in endings {
        Job::of(1).run(&Server::script([reply]), &[]).exits(code).prints("");
    }
    Job::of(0).reading("absent.txt", &Server::start(page), &[]).run().exits(2).says("absent.txt");
    Job::of(0).status(&[]).exits(2).says("there is no job");
}

#[test]
fn a_dry_run_needs_no_key_and_leaves_no_trace() {
    let (job, api) = (Job::of(3), Server::start(page));
    let mut command =
        job.command(&api, &["--dry-run", "--js-render", "--timeout=5s", "--set=keep_late=false"]);
    let ran = command.env_remove("ZENROWS_API_KEY").run().exits(0).says("abandons paid pages");
    assert!(ran.text().contains("would fetch 3 for 15 credits"), "{}", ran.text());
    assert!(api.seen().is_empty() && !job.path("job").exists());
}

#[test]
fn a_dry_run_counts_what_is_left_of_the_cap() {
    let (job, api) = (Job::of(10), Server::start(page));
    job.run(&api, &["--max-credits", "4"]).exits(3);
    job.run(&api, &["--max-credits", "6", "--dry-run"]).exits(0).says("the cap leaves 2 credits");
}

#[test]
fn at_the_cap_the_pages_of_the_cache_are_still_taken_and_a_dry_run_does_not_price_them() {
    let (job, api, cache) = (Job::of(10), Server::start(page), ["--cache", "cache"]);
    let dry_run = || job.run(&api, &["--cache=cache", "--dry-run", "--json"]).exits(0).json();
    assert!(dry_run()["cached"] == 0 && !job.path("cache").exists());
    for number in 8..=10 {
        let mut fetch = against(&api, &["fetch", &format!("https://shop.test/{number}")]);
        fetch.args(cache).current_dir(job.path("")).run().exits(0);
    }
    assert_eq!(
        ["pending", "cached", "most_credits"].map(|name| dry_run()[name].clone()),
        [10, 3, 7]
    );
    job.run(&api, &["--cache=cache", "--max-credits=2", "-c1"]).exits(3);
    assert_eq!([job.count("done"), bought_once(&api).len()], [5, 5]);
}

#[test]
fn a_job_refuses_a_policy_that_would_mix_countries() {
    let (job, api) = (Job::of(1), Server::start(page));
    let run = |country: &str| {
        let policy =
            format!("[hosts.'shop.test']\npremium_proxy = true\nproxy_country = '{country}'");
        std::fs::write(job.path("policy.toml"), policy).unwrap();
        job.run(&api, &["--policy=policy.toml"])
    };
    run("us").exits(0);
    job.list(2);
    run("de").exits(2).says("does not mix them");
    run("us").exits(0);
    assert_eq!(bought_once(&api).len(), 2);
}

#[test]
fn a_huge_concurrency_costs_nothing() {
    let flags = ["-c", "4000000000", "--set", "start_slots=none"];
    Job::of(1).run(&Server::start(page), &flags).exits(0);
}

#[test]
fn status_works_during_a_run() {
    let (job, hung) = (Job::of(3), Server::start(|_| Reply::hang()));
    let _running = job.command(&hung, &[]).start();
    wait_until(|| !hung.seen().is_empty());
    assert!(job.status(&[]).exits(0).text().contains("The job is running"));
    let status = job.status(&["--json"]).exits(0).json();
    assert_eq!([&status["running"], &status["next"]], [&json!(true), &json!([])]);
    assert_eq!(status["hosts"][0]["pending"], 3);
}

#[test]
fn the_next_command_that_status_gives_finishes_the_job() {
    let job = Job::of(1);
    let api = Server::script([Reply::problem(404, "RESP002"), Reply::ok("<p>back</p>")]);
    job.run(&api, &[]).exits(1);
    let status = job.status(&["--json"]).exits(0).json();
    let next = status["next"][0].as_str().unwrap();
    assert!(job.status(&[]).text().contains(next) && next.contains(&api.base_url()));
    let words: Vec<_> = next.split(' ').skip(1).collect();
    retrywise(&words).current_dir(job.path("")).run().exits(0);
    assert_eq!(job.status(&["--json"]).json()["next"], json!([]));
}

#[test]
fn a_command_pasted_with_its_blanks_is_refused() {
    let api = Server::start(page);
    for flags in [
        ["-H", "Cookie: ***"],
        ["-d", "***"],
        ["--param", "cookies=***"],
        ["--fleet", "redis://***@127.0.0.1:1"],
    ] {
        Job::of(1).run(&api, &flags).exits(2).says("put yours in its place");
    }
    assert!(api.seen().is_empty());
}

#[test]
fn no_secret_reaches_the_jobs_folder() {
    let (api, proxy) = (Server::start(|_| Reply::status(404)), TestProxy::http(Some("me:hush 2")));
    let (through_api, direct) = (Job::of(2), Job::of(0));
    through_api
        .run(
            &api,
            &["-H", "Cookie: id=hush-1", "-H", "X-Login: hush-4:", "--param", "cookies=id=hush-3"],
        )
        .exits(1)
        .hides("hush")
        .hides(KEY);
    fs::write(direct.path("urls.txt"), api.url()).unwrap();
    retrywise(&["run", "urls.txt", "--out", "job", "--provider", "direct"])
        .arg(format!("--proxy=http://me:hush 2@{}", proxy.addr()))
        .current_dir(direct.path(""))
        .run()
        .exits(1)
        .hides("hush");
    assert_eq!([api.seen().len(), proxy.asked().len()], [3, 1]);
    for file in [&through_api, &direct].into_iter().flat_map(|job| files_under(&job.path("job"))) {
        let text = String::from_utf8_lossy(&fs::read(&file).unwrap()).into_owned();
        assert!(!text.contains("hush") && !text.contains(KEY), "{}", file.display());
    }
}

#[test]
fn the_demo_needs_no_key_and_charges_nothing_twice() {
    let table = retrywise(&["demo"]).env_remove("ZENROWS_API_KEY").run().exits(0).text();
    let charged_twice = |client| {
        let row = table.lines().find(|row| row.starts_with(client)).unwrap();
        row.split_whitespace().nth_back(1).unwrap().parse::<u32>().unwrap()
    };
    assert!(charged_twice("retrywise") == 0 && charged_twice("plain") > 0, "{table}");

    let figures = |client| -> Vec<f64> {
        let row = table.lines().find_map(|row| row.strip_prefix(client)).unwrap();
        row.replace([',', '%'], "").split_whitespace().map(|it| it.parse().unwrap()).collect()
    };
    let (least, ours) = (figures("knowing each URL's tier"), figures("retrywise --escalate"));
    assert!(ours[..2] == least[..2] && ours[3] <= 1.1, "{table}");
    let (cheapest, dearest) =
        (figures("plain loop, cheapest tier"), figures("plain loop, dearest tier"));
    assert!(cheapest[1] < cheapest[0] && cheapest[1] < least[1] / 2.0, "{table}");
    assert!(dearest[0] > least[1] && dearest[1..3] == [least[1], 2000.0 * 25.0], "{table}");

    let (everything, ours) =
        (figures("everything, every night"), figures("retrywise --keep-fresh"));
    let rotation = figures("a rotation, on our credits");
    assert!(ours[0] < everything[0] / 2.0 && ours[1] < rotation[1] / 2.0, "{table}");
}

#[test]
fn ignore_param_may_come_and_go_and_nothing_is_bought_twice() {
    let (job, api) = (Job::of(0), Server::start(page));
    let rows =
        "id,url\na,shop.test/1?ref=a\nb,shop.test/1?ref=b\nc,shop.test/2?utm_id=c\nd,shop.test/2\n";
    fs::write(job.path("urls.txt"), rows).unwrap();
    job.run(&api, &["--max-credits", "1", "-c1"]).exits(3);
    job.run(&api, &["--ignore-param", "ref", "--ignore-param", "utm_*"]).exits(0);
    let ids: Vec<_> = job.results().iter().map(|row| row["ids"].to_string()).collect();
    assert_eq!((ids, api.seen().len()), (vec![r#"["a","b"]"#.into(), r#"["c","d"]"#.into()], 2));

    job.run(&api, &[]).exits(0);
    assert_eq!((bought_once(&api).len(), job.count("done")), (4, 4));
}
