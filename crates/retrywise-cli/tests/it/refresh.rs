//! A job that runs again and again: the cache, and pages that have grown too old.

use std::fs;
use std::process::Command;
use std::time::Duration;

use retrywise_testkit::{Reply, Seen, Server};
use serde_json::{Value, json};

use crate::harness::{Run, retrywise, wait_until};
use crate::job::{Job, bought_once, files_under, page};

const DAILY: [&str; 2] = ["--max-age", "20h"];

fn rows(job: &Job) -> Vec<Value> {
    let text = fs::read_to_string(job.path("job/results.jsonl")).unwrap();
    text.lines().map(|row| row.parse().unwrap()).collect()
}

fn text_of(job: &Job, row: &Value) -> String {
    fs::read_to_string(job.path("job").join(row["file"].as_str().unwrap())).unwrap()
}

fn number(seen: &Seen) -> u32 {
    seen.target().rsplit('/').next().unwrap().parse().unwrap()
}

#[test]
fn a_bad_night_stops_the_run_and_replaces_no_page() {
    let login =
        Reply::ok("<input type=password>").header("zr-final-url", "https://shop.test/login");
    let empty = Reply::ok("").header("content-type", "text/html");
    for (junk, said) in [(empty, "empty"), (login, "login_wall"), (Reply::status(404), "missing")] {
        let api =
            Server::start(move |seen: &Seen| if seen.nth == 0 { page(seen) } else { junk.clone() });
        let job = Job::of(100);
        job.run(&api, &[]).exits(0);
        job.a_day_passes();
        job.run(&api, &[&DAILY[..], &["--missing-ok", "-c1"]].concat()).exits(3).says(said);
        assert_eq!((job.count("done"), api.seen().len()), (100, 100 + 18), "{said}");
    }
}

#[test]
fn new_urls_that_are_bad_do_not_stop_the_refresh_of_the_good_ones() {
    let api = Server::start(
        |seen: &Seen| if number(seen) > 100 { Reply::ok("gone") } else { page(seen) },
    );
    let (job, flags) = (Job::of(100), [&DAILY[..], &["--expect-text", "<p>"]].concat());
    job.run(&api, &flags).exits(0);
    job.a_day_passes();
    job.list(160);
    job.run(&api, &flags).exits(1).says("100 unchanged");
}

#[test]
fn pages_from_the_cache_break_a_streak_of_bad_ones() {
    let is_gone = |seen: &Seen| number(seen).is_multiple_of(5);
    let api = Server::start(
        move |seen: &Seen| if is_gone(seen) { Reply::ok("gone") } else { page(seen) },
    );
    let cache = tempfile::tempdir().unwrap();
    for job in [Job::of(200), Job::of(200)] {
        job.run(&api, &["--expect-text", "<p>", "--cache", cache.path().to_str().unwrap()])
            .exits(1);
        assert_eq!(job.count("done"), 160);
    }
}

#[test]
fn a_stretch_of_withdrawn_pages_does_not_stop_a_refresh() {
    let is_withdrawn = |seen: &Seen| seen.nth > 0 && number(seen) <= 30;
    let api = Server::start(
        move |seen: &Seen| if is_withdrawn(seen) { Reply::status(404) } else { page(seen) },
    );
    let job = Job::of(200);
    job.run(&api, &["-c1"]).exits(0);
    job.a_day_passes();
    job.run(&api, &[&DAILY[..], &["--missing-ok"]].concat()).exits(0).says("170 unchanged");
}

#[test]
fn a_refresh_says_what_changed_and_a_failed_one_keeps_the_old_page() {
    let api = Server::start(|seen: &Seen| match (seen.nth, number(seen)) {
        (0, _) | (_, 1) => page(seen),
        (_, 2) => Reply::ok(r#"{"price": 2}"#),
        (_, 3) => Reply::status(404),
        _ => Reply::ok("<script>window._cf_chl_opt = {}</script>"),
    });
    let job = Job::of(4);
    job.run(&api, &DAILY).exits(0);
    job.run(&api, &DAILY).exits(0);
    assert_eq!((api.seen().len(), &rows(&job)[0]["changed"]), (4, &Value::Null));

    job.a_day_passes();
    job.run(&api, &DAILY)
        .exits(1)
        .says("1 changed, 1 unchanged, 1 missing, 1 could not be fetched");
    let rows = rows(&job);
    let column = |name| rows.iter().map(|row| row[name].clone()).collect::<Value>();
    assert_eq!(column("state"), json!(["done", "done", "rejected", "done"]));
    assert_eq!(column("changed"), json!([false, true, true, null]));
    assert_eq!(text_of(&job, &rows[1]), r#"{"price": 2}"#);
    assert_eq!(text_of(&job, &rows[3]), "<p>https://shop.test/4</p>");
    assert!(rows[0]["fetched_at"].as_str() > rows[3]["fetched_at"].as_str());
    assert!(rows[2]["missing"] == true && rows[2]["kept_file"].is_string());
    assert!(rows[3]["refresh_failure"]["reason"] == "bad_page" && rows[3]["kept_file"].is_string());
    assert_eq!(files_under(&job.path("job/pages")).len(), 3);

    // The failures were paid for, so they wait for the next day too.
    job.run(&api, &[&DAILY[..], &["--missing-ok"]].concat()).exits(0);
    let status = job.status(&["--json"]).json();
    let counts = ["credits", "credits_on_failures", "refreshes", "stale", "lost"];
    assert_eq!(json!(counts.map(|name| status[name].clone())), json!([8, 2, 3, 1, 0]));
    job.run(&api, &["--resend", "404", "--quiet"]).exits(1).says("1 rejected: 404");
    assert_eq!(api.seen().len(), 9);
}

#[test]
fn a_cap_for_each_night_goes_round_all_pages_the_oldest_first() {
    let api = Server::start(|seen: &Seen| match (seen.nth, number(seen)) {
        (1.., ..=2) => Reply::status(404),
        _ => page(seen),
    });
    let job = Job::of(6);
    job.run(&api, &["-c1"]).exits(0);
    let nightly = ["--max-age", "20h", "--max-credits", "2", "--set", "spend.period=1d", "-c1"];
    for _ in 0..3 {
        job.a_day_passes();
        job.run(&api, &nightly).exits(3).says("4 left for the next run");
        assert_eq!([job.count("done"), job.count("rejected")], [4, 2]);
    }
    let refreshed: Vec<_> = api.seen()[6..].iter().map(number).collect();
    assert_eq!(refreshed, [1, 2, 3, 4, 5, 6]);
}

#[test]
fn a_line_that_has_left_the_input_is_not_refreshed() {
    let (job, api) = (Job::of(3), Server::start(page));
    job.run(&api, &[]).exits(0);
    job.list(1);
    job.a_day_passes();
    let dry = job.run(&api, &["--max-age", "20h", "--dry-run", "--json"]).json();
    job.run(&api, &DAILY).exits(0);
    assert_eq!((&dry["pending"], api.seen().len(), job.count("done")), (&json!(1), 4, 3));
}

#[test]
fn a_kill_in_a_refresh_loses_no_page_and_buys_none_twice() {
    let api = Server::start(|seen: &Seen| match (seen.nth, number(seen)) {
        (1, 3) => page(seen).delay(Duration::from_secs(60)),
        _ => page(seen),
    });
    let job = Job::of(40);
    job.run(&api, &["-c1"]).exits(0);
    job.a_day_passes();
    let running = job.command(&api, &["--max-age", "20h", "-c1"]).start();
    let refreshed = || {
        let count = "SELECT count(*) FROM requests WHERE changed IS NOT NULL";
        job.store().query_row(count, [], |row| row.get::<_, u32>(0)).unwrap()
    };
    wait_until(|| api.seen().len() == 43 && refreshed() == 2);
    drop(running);

    job.run(&api, &DAILY).exits(1).says("was cut off").says("could not be fetched");
    assert_eq!((job.count("done"), files_under(&job.path("job/pages")).len()), (40, 40));
    assert_eq!(rows(&job)[2]["refresh_failure"]["state"], "uncertain");
    assert!(api.seen().iter().all(|seen| seen.nth < 2));
}

#[test]
fn a_direct_refresh_is_conditional_unless_the_old_page_is_gone() {
    let site = Server::start(|seen: &Seen| match seen.header("if-none-match") {
        Some("\"v1\"") => Reply::status(304),
        _ => Reply::ok("<p>the page</p>").header("ETag", "\"v1\""),
    });
    let job = Job::of(0);
    fs::write(job.path("urls.txt"), site.base_url()).unwrap();
    for night in 0..4 {
        let mut run = retrywise(&["run", "urls.txt", "-o", "job", "--provider", "direct"]);
        run.args(DAILY).args(["--expect-text", "page"]).current_dir(job.path("")).run().exits(0);
        let row = &rows(&job)[0];
        assert_eq!((text_of(&job, row).as_str(), &row["status"]), ("<p>the page</p>", &json!(200)));
        assert_eq!(row["changed"], json!((night > 0).then_some(false)));
        if night == 2 {
            fs::remove_dir_all(job.path("job/pages")).unwrap();
        }
        job.a_day_passes();
    }
    let asked = site.seen().into_iter().map(|seen| seen.header("if-none-match").is_some());
    assert_eq!(asked.collect::<Vec<_>>(), [false, true, true, false]);
}

/// A site that takes any date for a sign that the asker has its page.
fn dated(seen: &Seen, body: &str) -> Reply {
    match seen.header("if-modified-since") {
        Some(_) => Reply::status(304),
        None => Reply::ok(body).header("Last-Modified", "Mon, 01 Jan 2024 00:00:00 GMT"),
    }
}

fn refresh_directly(job: &Job) -> Command {
    if job.path("job").exists() {
        job.a_day_passes();
    }
    let mut run = retrywise(&["run", "urls.txt", "-o", "job", "--provider", "direct"]);
    run.args(DAILY).current_dir(job.path(""));
    run
}

#[test]
fn validators_go_only_to_the_url_that_they_came_from() {
    let site = Server::start(|seen: &Seen| match (seen.target(), seen.nth) {
        ("/offer", ..2) => Reply::status(302).header("Location", "/hat"),
        ("/offer", 2) => Reply::status(302).header("Location", "/cap"),
        (path, _) => dated(seen, path),
    });
    let job = Job::of(0);
    fs::write(job.path("urls.txt"), format!("{}/offer", site.url())).unwrap();
    for page in ["/hat", "/hat", "/cap", "/offer"] {
        refresh_directly(&job).run().exits(0);
        assert_eq!(text_of(&job, &rows(&job)[0]), page);
    }
    let mut seen = site.seen();
    seen.retain(|seen| seen.header("if-modified-since").is_some());
    assert_eq!(seen.iter().map(Seen::target).collect::<Vec<_>>(), ["/hat"]);
}

#[test]
fn validators_go_only_by_the_route_that_they_came_by() {
    let job = Job::of(0);
    let proxies = ["us", "de"].map(|name| (name, Server::start(move |seen| dated(seen, name))));
    fs::write(job.path("urls.txt"), proxies[0].1.url()).unwrap();
    for (name, proxy) in &proxies {
        let account =
            format!("accounts.{name} = {{ provider = 'direct', proxy_variable = 'OWN' }}");
        fs::write(job.path("own.toml"), account).unwrap();
        refresh_directly(&job).arg("--policy=own.toml").env("OWN", proxy.url()).run().exits(0);
        assert_eq!(text_of(&job, &rows(&job)[0]), *name);
    }
}

#[test]
fn validators_do_not_go_through_another_proxy() {
    let job = Job::of(0);
    let proxies = ["us", "de"].map(|name| (name, Server::start(move |seen| dated(seen, name))));
    fs::write(job.path("urls.txt"), proxies[0].1.url()).unwrap();
    for (name, proxy) in &proxies {
        refresh_directly(&job).args(["--proxy", &proxy.url()]).run().exits(0);
        assert_eq!(text_of(&job, &rows(&job)[0]), *name);
    }
}

#[test]
fn a_304_that_nobody_asked_for_is_no_page_and_does_not_vouch_for_the_old_one() {
    let stray = || Reply::status(304);
    let (job, site) = (Job::of(0), Server::script([stray(), Reply::ok("page"), stray()]));
    fs::write(job.path("urls.txt"), site.url()).unwrap();
    refresh_directly(&job).run().exits(1);
    assert!(rows(&job)[0]["state"] == "rejected" && rows(&job)[0]["file"].is_null());
    refresh_directly(&job).args(["--resend", "304"]).run().exits(0);
    refresh_directly(&job).run().exits(1).says("1 could not be fetched");
    assert_eq!(text_of(&job, &rows(&job)[0]), "page");
}

#[test]
fn an_old_sitemap_is_fetched_again_and_brings_its_new_pages() {
    let api = Server::start(|seen: &Seen| match seen.target().ends_with(".xml") {
        true => Reply::ok(format!(
            "<urlset><url><loc>https://shop.test/{}</loc></url></urlset>",
            seen.nth
        )),
        false => page(seen),
    });
    let job = Job::of(0);
    let run = || job.reading("--sitemap=https://shop.test/map.xml", &api, &DAILY).run().exits(0);
    run();
    run();
    job.a_day_passes();
    run();
    assert_eq!((bought(&api), job.count("done")), (["map.xml", "0", "map.xml", "1"].join(" "), 2));
    assert_eq!(files_under(&job.path("job/sitemaps")).len(), 1);
}

fn bought(api: &Server) -> String {
    let seen = api.seen();
    let names = seen.iter().map(|seen| seen.target().trim_start_matches("https://shop.test/"));
    names.collect::<Vec<_>>().join(" ")
}

#[test]
fn a_second_job_takes_its_pages_from_the_cache_and_offline_leaves_the_rest_pending() {
    let (first, second, api) = (Job::of(3), Job::of(5), Server::start(page));
    let cache = first.path("cache").display().to_string();
    first.run(&api, &["--cache", &cache]).exits(0);

    let mut offline = second.command(&api, &["--cache", &cache, "--offline"]);
    offline.env("ZENROWS_API_KEY", "").run().exits(3).says("for 2 requests");
    let (bought, rows) = (first.results(), second.results());
    let fields = |row: &Value| {
        json!(["state", "reason", "status", "cached", "tries"].map(|it| row[it].clone()))
    };
    assert_eq!(fields(&rows[0]), json!(["done", "success", 200, true, 0]));
    assert_eq!(fields(&rows[4]), json!(["pending", "offline", null, false, 0]));
    assert!(rows[0]["fetched_at"].as_str() <= bought[0]["fetched_at"].as_str());

    second
        .run(&api, &["--cache", &cache, "--max-credits", "2"])
        .exits(0)
        .says("3 pages from the cache");
    assert_eq!(bought_once(&api).len(), 5);
}

const PRICED: [&str; 5] = ["--max-age", "20h", "--expect-text", "<p>", "-c1"];

#[test]
fn pages_that_fail_every_night_do_not_stop_the_others() {
    let api = Server::start(|seen: &Seen| match (seen.nth, number(seen)) {
        (1.., ..=12) => Reply::ok("discontinued"),
        _ => page(seen),
    });
    let job = Job::of(15);
    job.run(&api, &PRICED).exits(0);
    for _ in 0..2 {
        job.a_day_passes();
        job.run(&api, &PRICED).exits(1).says("3 unchanged, 12 could not be fetched");
    }
}

#[test]
fn after_a_redesign_new_checks_take_the_pages_that_were_kept_and_refresh_the_rest() {
    let api =
        Server::start(|seen: &Seen| if seen.nth == 0 { page(seen) } else { Reply::ok("<b>") });
    let job = Job::of(4);
    job.run(&api, &PRICED).exits(0);
    job.a_day_passes();
    job.run(&api, &[&PRICED[..], &["--max-credits", "6"]].concat()).exits(3);

    job.run(&api, &["--max-age", "20h", "--expect-text", "<b>"]).exits(0).says("2 now pass");
    assert!(rows(&job).iter().all(|row| text_of(&job, row) == "<b>"));
    assert_eq!((api.seen().len(), &rows(&job)[0]["changed"]), (8, &json!(true)));
}

#[test]
fn a_route_that_was_bought_one_night_is_open_again_the_next() {
    let api =
        Server::start(|seen: &Seen| if seen.nth == 1 { Reply::ok("shell") } else { page(seen) });
    let (job, climb) = (Job::of(1), [&PRICED[..], &["--escalate"]].concat());
    job.run(&api, &climb).exits(0);
    job.a_day_passes();
    job.run(&api, &[&climb[..], &["--max-credits", "2"]].concat()).exits(3);
    job.a_day_passes();
    job.run(&api, &climb).exits(0);
    assert_eq!(fields_of(&job, ["route", "credits"]), json!(["basic", 3]));
}

#[test]
fn a_page_that_a_new_check_rejects_is_not_bought_again_on_the_way_up() {
    let api = Server::start(|seen: &Seen| match seen.param("js_render") {
        Some(_) => page(seen),
        None => Reply::ok("shell"),
    });
    let job = Job::of(1);
    job.run(&api, &[]).exits(0);
    job.run(&api, &["--escalate", "--expect-text", "<p>", "--resend", "bad_page"]).exits(0);
    assert_eq!(fields_of(&job, ["route", "credits"]), json!(["js", 6]));
}

fn fields_of<const N: usize>(job: &Job, names: [&str; N]) -> Value {
    names.iter().map(|&name| rows(job)[0][name].clone()).collect()
}

#[test]
fn what_is_no_sitemap_does_not_replace_one() {
    let api = Server::start(|seen: &Seen| match (seen.target().ends_with(".xml"), seen.nth) {
        (true, 0) => Reply::ok("<urlset><url><loc>https://shop.test/1</loc></url></urlset>"),
        (true, 1) => Reply::ok(""),
        (true, _) => Reply::ok("<html>Maintenance</html>"),
        (false, _) => page(seen),
    });
    let job = Job::of(0);
    let run =
        |flags: &[&str]| job.reading("--sitemap=https://shop.test/map.xml", &api, flags).run();
    run(&DAILY).exits(0);
    for _ in 0..2 {
        job.a_day_passes();
        assert_eq!(run(&["--max-age", "20h", "--dry-run", "--json"]).json()["pending"], 1);
        run(&DAILY).exits(1).says("its old copy was read").says("1 unchanged");
    }
    let sent = api.seen().len();
    run(&DAILY).exits(1);
    assert_eq!(api.seen().len(), sent + 1);
}

#[test]
fn a_change_that_a_crash_kept_out_of_the_results_is_told_the_next_night() {
    let api = Server::start(|seen: &Seen| match (seen.nth, number(seen)) {
        (0, _) => page(seen),
        (1, 2) => Reply::hang(),
        _ => Reply::ok("new"),
    });
    let job = Job::of(2);
    job.run(&api, &["-c1"]).exits(0);
    job.a_day_passes();
    let running = job.command(&api, &["--max-age", "20h", "-c1"]).start();
    wait_until(|| api.seen().len() == 4 && job.status(&["--json"]).json()["refreshes"] == 1);
    drop(running);
    job.a_day_passes();
    job.run(&api, &DAILY).exits(1);
    assert_eq!(
        (api.seen().iter().filter(|it| number(it) == 1).count(), &rows(&job)[0]["changed"]),
        (3, &json!(true))
    );
}
