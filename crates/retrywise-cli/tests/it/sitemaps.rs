//! Jobs that fetch their input from a site's sitemaps.

use std::fs;
use std::process::Command;

use retrywise_testkit::{Reply, Seen, Server};
use serde_json::json;

use crate::harness::{Ran, Run, against, wait_until};
use crate::job::{Job, bought_once, files_under, page};

fn listing(root: &str, entry: &str, urls: &[&str]) -> String {
    let whole = |url: &&str| match url.contains("://") {
        true => format!("<{entry}><loc>{url}</loc></{entry}>"),
        false => format!("<{entry}><loc>https://shop.test/{url}</loc></{entry}>"),
    };
    format!("<{root}>{}</{root}>", urls.iter().map(whole).collect::<String>())
}

fn index(urls: &[&str]) -> String {
    listing("sitemapindex", "sitemap", urls)
}

fn urlset(urls: &[&str]) -> String {
    listing("urlset", "url", urls)
}

fn path(seen: &Seen) -> &str {
    seen.target().trim_start_matches("https://shop.test/")
}

/// Four sitemaps, of which two are indexes that name each other, and three pages.
fn site(seen: &Seen) -> Reply {
    match path(seen) {
        "index.xml" => Reply::ok(index(&["a.xml", "more.xml", "index.xml"])),
        "more.xml" => Reply::ok(index(&["index.xml", "a.xml", "b.txt"])),
        "a.xml" => Reply::ok(urlset(&["1", "2"])),
        "b.txt" => Reply::ok("https://shop.test/2\nhttps://shop.test/3\n"),
        _ => page(seen),
    }
}

fn site_but(name: &'static str, reply: Reply) -> Server {
    Server::start(move |seen| if path(seen) == name { reply.clone() } else { site(seen) })
}

fn command(job: &Job, api: &Server, flags: &[&str]) -> Command {
    job.reading("--sitemap=https://shop.test/index.xml", api, flags)
}

#[test]
fn each_sitemap_is_bought_once_and_is_on_the_bill_but_no_page() {
    let (job, api) = (Job::of(0), Server::start(site));
    let dry_run = || command(&job, &api, &["--dry-run", "--json"]).run().exits(0).json();
    assert_eq!(dry_run()["unread_sitemaps"], 1);
    assert!(api.seen().is_empty());

    for _ in 0..2 {
        let ran = command(&job, &api, &["--json"]).run().exits(0);
        let status = ran.says("with its 4 sitemaps, has 3 requests, 1 duplicate").json();
        let counts = ["requests", "done", "sitemaps", "credits"].map(|name| &status[name]);
        assert_eq!(json!(counts), json!([3, 3, 4, 7]));
    }
    assert_eq!((bought_once(&api).len(), job.results().len()), (7, 3));
    assert_eq!(job.results()[2]["input"], "https://shop.test/b.txt");
    assert_eq!(files_under(&job.path("job/pages")).len(), 3);
    assert_eq!(dry_run()["requests"], 3);
}

#[test]
fn an_index_in_a_file_has_its_sitemaps_fetched() {
    let (job, api) = (Job::of(0), Server::start(site));
    fs::write(job.path("urls.txt"), index(&["a.xml"])).unwrap();
    job.run(&api, &[]).exits(0);
    assert_eq!((bought_once(&api).len(), job.count("done")), (3, 2));
}

#[test]
fn the_cap_covers_sitemaps_and_pages_together() {
    let (job, api) = (Job::of(0), Server::start(site));
    for (cap, exit) in [(2, 3), (5, 3), (7, 0)] {
        command(&job, &api, &["--max-credits", &cap.to_string()]).run().exits(exit);
        assert_eq!(bought_once(&api).len(), cap);
    }
}

#[test]
fn a_kill_among_the_sitemaps_buys_none_twice() {
    let (job, hung, api) = (Job::of(0), site_but("b.txt", Reply::hang()), Server::start(site));
    let running = command(&job, &hung, &[]).start();
    // The pages of the others do not wait for it.
    wait_until(|| hung.seen().len() == 6 && job.status(&["--json"]).json()["done"] == 2);
    drop(running);
    command(&job, &api, &[]).run().exits(1).says("--resend uncertain");
    assert_eq!((api.seen().len(), job.count("done"), job.count("uncertain")), (0, 2, 1));
    command(&job, &api, &["--resend", "uncertain"]).run().exits(0);
    assert_eq!((bought_once(&api).len(), job.count("done")), (2, 3));
}

#[test]
fn a_sitemap_goes_through_the_jobs_proxies_but_is_not_rendered_or_checked_as_a_page() {
    let (job, api) = (Job::of(0), Server::start(site));
    let flags = ["--js-render", "--premium-proxy", "--expect-text", "<p>", "-d", "a=1"];
    command(&job, &api, &flags).run().exits(0);
    for seen in api.seen() {
        let is_a_page = !path(&seen).contains('.');
        assert_eq!(seen.param("premium_proxy"), Some("true"));
        assert_eq!(
            (seen.param("js_render").is_some(), seen.method == "POST"),
            (is_a_page, is_a_page)
        );
    }
    assert_eq!(job.count("done"), 3);
}

#[test]
fn a_sitemap_climbs_past_a_block_page_that_the_user_has_described() {
    let api = Server::start(|seen| match seen.param("premium_proxy") {
        Some(_) => site(seen),
        None => Reply::ok("<html><h1>Slow down</h1><p>Are you a person?</p></html>"),
    });
    // The sitemaps have the second text, but they are not HTML.
    let (job, flags) = (Job::of(0), ["--reject-text", "Slow down", "--reject-text", "<loc>"]);
    command(&job, &api, &[&flags[..], &["--escalate"]].concat()).run().exits(0);
    assert_eq!(job.count("done"), 3);
}

#[test]
fn a_wrong_parameter_can_be_put_right_after_the_sitemaps_are_bought() {
    let api = Server::start(|seen| match seen.param("devise") {
        Some(_) => Reply::problem(400, "REQS004"),
        None => site(seen),
    });
    let job = Job::of(0);
    command(&job, &api, &["--param", "devise=mobile"]).run().exits(1);
    command(&job, &api, &["--param", "device=mobile"]).run().exits(0);
    assert_eq!((api.seen().len(), job.count("done")), (4 + 3 + 3, 3));
}

#[test]
fn a_sitemap_that_fails_is_a_row_and_the_others_go_on() {
    let (job, api) = (Job::of(0), site_but("b.txt", Reply::problem(404, "RESP002")));
    command(&job, &api, &["--missing-ok"]).run().exits(1).says("b.txt: this sitemap could not");
    assert_eq!((job.count("done"), job.count("rejected")), (2, 1));

    let (again, failed) = (Job::of(0), job.path("job/failed.jsonl"));
    again.reading(failed.to_str().unwrap(), &Server::start(site), &[]).run().exits(0);
    assert_eq!(again.count("done"), 2);

    let (job, api) = (Job::of(0), site_but("b.txt", Reply::ok("<h1>Welcome</h1>")));
    command(&job, &api, &[]).run().exits(1).says("b.txt, line 1: the input is not a sitemap");
    assert_eq!((job.count("done"), job.count("invalid")), (2, 1));
}

#[test]
fn indexes_that_a_site_makes_up_come_to_an_end() {
    let api = Server::start(|seen| Reply::ok(index(&[&format!("x{}", path(seen))])));
    command(&Job::of(0), &api, &[]).run().exits(1).says("only 5 deep");
    assert_eq!(api.seen().len(), 5);
}

#[test]
fn a_site_cannot_send_the_job_to_an_address_or_its_cookie_elsewhere() {
    let urls = ["https://www.shop.test/1", "https://other.test/1", "http://127.0.0.1/1"];
    for (header, pages) in [("Accept: */*", 2), ("Cookie: id=hush", 1)] {
        let (job, api) = (Job::of(0), site_but("index.xml", Reply::ok(urlset(&urls))));
        command(&job, &api, &["-H", header]).run().exits(1).says("if you trust it");
        assert_eq!((api.seen().len(), job.count("done")), (1 + pages, pages));
    }
}

#[test]
fn a_sitemaps_token_is_sent_and_not_shown() {
    let (job, api) = (Job::of(0), site_but("s?token=hush", Reply::ok(urlset(&["1", "2"]))));
    let mut command = job.reading("--sitemap=https://shop.test/s?token=hush", &api, &[]);
    command.args(["--max-credits", "2"]).run().exits(3).hides("hush");
    assert!(!json!(job.results()).to_string().contains("hush"));
    let mut pasted = job.reading("--sitemap=https://shop.test/s?token=***", &api, &[]);
    pasted.run().exits(2).says("not stored");
}

/// Runs the job as if two days had passed since its last run.
fn two_nights_later(job: &Job, api: &Server, flags: &[&str]) -> Ran {
    (0..2).for_each(|_| job.a_day_passes());
    command(job, api, &["--max-age", "20h"]).args(flags).run()
}

#[test]
fn a_nightly_run_follows_the_newer_sitemap_and_its_resume_buys_nothing() {
    let job = Job::of(0);
    command(&job, &Server::start(site), &[]).run().exits(0);
    let api = site_but("a.xml", Reply::ok(urlset(&["4"])));
    two_nights_later(&job, &api, &["--max-credits", "9"]).exits(3);
    for _ in 0..2 {
        command(&job, &api, &["--max-age", "20h"]).run().exits(0);
    }
    let bought = bought_once(&api);
    assert!(bought.len() == 4 + 3 && !bought.contains("https://shop.test/1"), "{bought:?}");
    assert_eq!((job.count("done"), files_under(&job.path("job/sitemaps")).len()), (4, 4));
}

#[test]
fn a_sitemap_that_fails_one_night_is_told_of_and_tried_the_next() {
    let (job, broken) = (Job::of(0), site_but("b.txt", Reply::problem(404, "RESP002")));
    command(&job, &broken, &["--max-age", "20h"]).run().exits(1);
    command(&job, &broken, &["--max-age", "20h"]).run().exits(1);
    assert_eq!(bought_once(&broken).len(), 4 + 2);
    two_nights_later(&job, &Server::start(site), &[]).exits(0);
    assert_eq!(job.count("done"), 3);

    two_nights_later(&job, &broken, &["--missing-ok"]).exits(1).says("its old copy was read");
    assert!(job.results().iter().all(|row| row["changed"] == false));
}

#[test]
fn a_cache_gives_a_new_job_its_sitemaps_too() {
    let (api, cache) = (Server::start(site), tempfile::tempdir().unwrap());
    let flags = ["--cache", cache.path().to_str().unwrap(), "--expect-text", "<p>"];
    let (first, second, empty) = (Job::of(0), Job::of(0), Job::of(0));
    command(&first, &api, &flags).run().exits(0);
    command(&second, &api, &flags).arg("--offline").run().exits(0);
    command(&empty, &api, &["--cache", "none", "--offline"]).run().exits(3);
    assert_eq!((bought_once(&api).len(), second.count("done")), (7, 3));
}

#[test]
fn robots_txt_leads_to_the_pages_by_relative_links() {
    let (job, api) = (Job::of(0), site_but("robots.txt", Reply::ok("Sitemap: /index.xml")));
    job.reading("--sitemap=https://shop.test/robots.txt", &api, &[]).run().exits(0);
    assert_eq!((bought_once(&api).len(), job.count("done")), (5 + 3, 3));
}

/// Its sitemap lists two XML files as pages. One is a sitemap, which lists an index in turn.
fn site_with_sitemaps_as_pages(seen: &Seen) -> Reply {
    match path(seen) {
        "index.xml" => Reply::ok(urlset(&["0", "stock.xml", "part.xml"])),
        "part.xml" => Reply::ok(urlset(&["5", "6", "7", "8", "rest.xml"])),
        "rest.xml" => Reply::ok(index(&["a.xml"])),
        _ => site(seen),
    }
}

#[test]
fn a_sitemap_that_is_listed_as_a_page_is_read_and_nothing_is_bought_twice() {
    // The check rejects those two sitemaps, which are then read from their kept bodies.
    for (flags, exit, done) in [(&[][..], 0, 10), (&["--expect-text", "<p>"], 1, 8)] {
        let (job, api) = (Job::of(0), Server::start(site_with_sitemaps_as_pages));
        for _ in 0..2 {
            let status = command(&job, &api, flags).arg("--json").run().exits(exit).json();
            assert_eq!((bought_once(&api).len(), &status["done"]), (12, &json!(done)));
        }
        let api = Server::start(site_with_sitemaps_as_pages);
        two_nights_later(&job, &api, flags).exits(exit);
        assert!(bought_once(&api).contains("https://shop.test/2"));
    }
}

#[test]
fn the_shard_that_buys_such_a_sitemap_takes_all_of_its_pages() {
    let api = Server::start(site_with_sitemaps_as_pages);
    let done = ["1/2", "2/2"].map(|shard| {
        let job = Job::of(0);
        let status = command(&job, &api, &["--shard", shard, "--json"]).run().exits(0).json();
        status["done"].as_u64().unwrap()
    });
    assert_eq!(done[0] + done[1], 10);
}

#[test]
fn an_answer_that_is_no_sitemap_sticks_neither_in_the_job_nor_in_the_cache() {
    let captcha = "<script>window._cf_chl_opt = {}</script>";
    for junk in
        ["<html><h1>Back soon</h1></html>", r#"{"error": "down"}"#, "Back soon", "", captcha]
    {
        let api = Server::start(move |seen| match (path(seen), seen.nth) {
            ("b.txt", ..2) => Reply::ok(junk),
            _ => site(seen),
        });
        let job = Job::of(0);
        for done in [2, 2, 3, 3] {
            command(&job, &api, &["--cache", "cache"]).run();
            assert_eq!(job.count("done"), done, "{junk}");
        }
        command(&job, &api, &[]).run().exits(0);
        assert_eq!(api.seen().len(), 7 + 2, "{junk}");
    }
}

#[test]
fn a_page_in_the_cache_does_not_answer_for_a_sitemap() {
    let api = Server::start(|seen| match (path(seen), seen.nth) {
        ("index.xml", 0) => Reply::ok("<h1>Back soon</h1>"),
        _ => site(seen),
    });
    let job = Job::of(0);
    let mut fetch = against(&api, &["fetch", "https://shop.test/index.xml", "--cache", "cache"]);
    fetch.current_dir(job.path("")).run().exits(0);
    command(&job, &api, &["--cache", "cache"]).run().exits(0);
    assert_eq!(job.count("done"), 3);
}

#[test]
fn a_refresh_that_meets_its_cap_among_the_sitemaps_ends() {
    for cache in [&[][..], &["--cache=cache"]] {
        let (job, api) = (Job::of(0), Server::start(site));
        command(&job, &api, &[]).run().exits(0);
        two_nights_later(&job, &api, &[cache, &["--max-credits=9"]].concat())
            .exits(3)
            .says("left for");
        assert_eq!((job.count("done"), api.seen().len()), (3, 9));
    }
}
