//! A job that follows its pages' links.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use retrywise::Provider;
use retrywise_jobs::{Error, Export, Format, Interrupt, Job, Plan, Snapshot, Stopped};
use retrywise_testkit::{Reply, Seen};

use crate::support::{Rig, ms};

const START: &str = "https://shop.test/list/0\n";
const FOLLOW: (&str, &str) = ("follow", r#"["a.card", "a.next"]"#);

fn html(body: &str) -> Reply {
    Reply::ok(format!("<html><body><h1>Shop</h1>{body}</body></html>"))
}

fn link(class: &str, href: impl std::fmt::Display) -> String {
    format!("<a class={class} href='{href}'>More</a>")
}

/// Lists of five products, with a robots.txt that forbids the cart.
fn shop(products: std::ops::Range<usize>, seen: &Seen) -> Reply {
    let target = seen.target();
    let (path, number) = target.rsplit_once('/').unwrap();
    match (path.rsplit('/').next().unwrap(), number.parse::<usize>()) {
        ("list", Ok(page)) => {
            let listed = products.clone().skip(5 * page).take(5);
            let cards =
                listed.map(|id| link("card", format!("../item/{id}?utm_source={page}#top")));
            let next = (5 * (page + 1) < products.len()).then(|| link("next", page + 1));
            html(&cards.chain(next).chain([link("card", "/cart/0")]).collect::<String>())
        }
        ("item", Ok(id)) => html(&format!("<b class=price>{id}</b>")),
        _ if number == "robots.txt" => Reply::ok("User-agent: *\nDisallow: /cart"),
        _ => html("Elsewhere"),
    }
}

fn targets(rig: &Rig) -> Vec<String> {
    rig.server.seen().iter().map(|seen| seen.target().to_owned()).collect()
}

#[tokio::test]
async fn a_catalogue_is_bought_once_and_its_lists_need_not_look_like_products() {
    let rig = Rig::new(START, |seen| shop(0..12, seen));
    let rig = rig.set(&[FOLLOW, ("expect_selector", ".price")]);
    for _ in 0..2 {
        let finished = rig.run().await;
        assert!(finished.stopped.is_none(), "{:?}", finished.stopped);
        assert_eq!((finished.status.total.done, finished.status.total.requests), (15, 15));
        assert_eq!(finished.followed.unwrap().forbidden.unwrap(), "https://shop.test/cart/0");
    }
    assert_eq!((rig.sent(), HashSet::<String>::from_iter(targets(&rig)).len()), (16, 16));
    let rows = rig.results();
    let last = rows.iter().find(|row| row["url"] == "https://shop.test/item/11").unwrap();
    assert_eq!((&last["depth"], &last["parent"]), (&3.into(), &"https://shop.test/list/2".into()));
    assert_eq!((&rows[0]["depth"], rows[0]["parent"].is_null()), (&0.into(), true));
}

#[tokio::test]
async fn a_job_at_max_urls_buys_no_more_until_that_is_raised() {
    let rig = Rig::new(START, |seen| shop(0..40, seen)).set(&[FOLLOW, ("max_urls", "9")]);
    for _ in 0..3 {
        assert!(matches!(rig.run().await.stopped, Some(Stopped::MaxUrls)));
        assert_eq!(rig.sent(), 11);
    }
    let rig = rig.set(&[("max_urls", "47")]);
    assert!(rig.run().await.stopped.is_none());
    assert_eq!(rig.sent(), 49);
}

#[tokio::test]
async fn depth_is_that_of_the_shortest_way_whichever_page_comes_first() {
    let rig = Rig::new("https://shop.test/quick\nhttps://shop.test/slow\n", |seen| {
        match seen.target().rsplit('/').next().unwrap() {
            "quick" => html(&link("next", "between")),
            "between" => html(&link("next", "both")),
            "slow" => html(&link("next", "both")).delay(ms(700)),
            "both" => html(&link("next", "last")),
            _ => html(&link("next", "too-deep")),
        }
    });
    let rig = rig.set(&[FOLLOW, ("max_depth", "2"), ("ignore_robots", "true")]);
    assert!(rig.run().await.stopped.is_none());
    let depths: Vec<_> = rig.results().iter().map(|row| row["depth"].as_u64().unwrap()).collect();
    assert_eq!((depths, rig.sent()), (vec![0, 0, 1, 1, 2], 5));
}

#[tokio::test]
async fn a_new_selector_reads_the_pages_on_disk_and_drops_what_the_old_one_found() {
    let rig = Rig::new(START, |seen| shop(0..7, seen)).set(&[("follow", "a.nothing")]);
    assert_eq!(rig.run().await.followed.unwrap().unmatched["a.nothing"], ["shop.test"]);
    let rig = rig.set(&[FOLLOW]);
    assert_eq!(Job::dry_run(Some(&rig.out()), &rig.client(), rig.plan()).unwrap().found, 0);
    assert_eq!((rig.run().await.status.total.done, rig.sent()), (9, 10));

    let rig = rig.set(&[("follow", "a.next"), ("max_age", "1d")]);
    rig.days_pass(2);
    rig.run().await;
    assert!(targets(&rig)[10..].iter().all(|url| !url.contains("/item/")));
    assert_eq!(rig.sent(), 13);
}

#[tokio::test]
async fn a_list_that_a_crash_cut_off_is_counted_and_followed_when_it_is_sent_again() {
    let asked = AtomicUsize::new(0);
    let rig = Rig::new(START, move |seen| {
        let hangs = seen.target().ends_with("list/1") && asked.fetch_add(1, Ordering::SeqCst) == 0;
        if hangs { Reply::hang() } else { shop(0..12, seen) }
    });
    let rig = rig.set(&[FOLLOW]);
    let mut job = rig.open(rig.plan()).unwrap();
    for _ in 0..6 {
        job.next().await.unwrap();
    }
    job.handle().interrupt(Interrupt::Leave);
    job.close().await.unwrap();
    let status = rig.run_plan(Plan::default()).await.status;
    assert_eq!((status.total.done, status.unfollowed), (6, 1));
    let status = rig.run_plan(Plan { resend: vec!["uncertain".into()], ..rig.plan() }).await.status;
    assert_eq!((status.total.done, status.unfollowed, rig.sent()), (15, 0, 17));
}

#[tokio::test]
async fn no_robots_txt_allows_all_and_one_that_cannot_be_had_allows_nothing_yet() {
    let status = Arc::new(AtomicUsize::new(422));
    let robots = status.clone();
    let rig = Rig::new(START, move |seen| match seen.target().ends_with("robots.txt") {
        true => Reply::status(robots.load(Ordering::SeqCst) as u16),
        false => shop(0..3, seen),
    });
    let rig = rig.set(&[FOLLOW]);
    let stopped = rig.run().await.stopped;
    assert!(matches!(stopped, Some(Stopped::NoRobots(url)) if url.ends_with("test/robots.txt")));
    assert_eq!((rig.sent(), &*rig.read("failed.jsonl")), (2, ""));

    status.store(404, Ordering::SeqCst);
    for _ in 0..2 {
        let finished = rig.run().await;
        assert!(finished.stopped.is_none() && finished.refreshed.failed == 0);
        assert_eq!((finished.status.total.done, rig.results().len(), rig.sent()), (5, 5, 7));
    }
}

#[tokio::test]
async fn crawl_delay_spaces_a_hosts_tries() {
    let rig = Rig::new(START, |seen| match seen.target().ends_with("robots.txt") {
        true => Reply::ok("User-agent: retrywise\nCrawl-delay: 60\n\nUser-agent: *\nDisallow: /"),
        false => shop(0..5, seen),
    });
    let rig = rig.set(&[FOLLOW]);
    let mut job = rig.open(rig.plan()).unwrap();
    for _ in 0..2 {
        job.next().await.unwrap();
    }
    let wait = loop {
        match job.status().unwrap().outlook.waiting_for.pop() {
            Some(wait) => break wait,
            None => tokio::time::sleep(ms(20)).await,
        }
    };
    assert_eq!((wait.cause.name(), wait.interval_ms, rig.sent()), ("host_paced", Some(60_000), 3));
    job.close().await.unwrap();
}

#[tokio::test]
async fn a_table_that_is_kept_fresh_gains_new_products_and_keeps_those_that_left_its_lists() {
    let night = Arc::new(AtomicUsize::new(0));
    let tonight = night.clone();
    let rig = Rig::new(START, move |seen| {
        let first = tonight.load(Ordering::SeqCst);
        shop(first..first + 28, seen)
    });
    let rig = rig.set(&[FOLLOW, ("keep_fresh", "90%"), ("fields", "{price = '.price'}")]);
    for count in 0..4 {
        night.store(count, Ordering::SeqCst);
        let finished = rig.run().await;
        assert!(finished.stopped.is_none() && finished.vanished_fields.is_empty());
        let listed = rig.results().iter().filter(|row| row["listed"] == true).count();
        assert_eq!(listed, 6 + 28 + count);
        let sent = rig.sent();
        rig.run().await;
        assert_eq!(rig.sent(), sent);
        rig.days_pass(1);
    }
}

#[tokio::test]
async fn a_link_takes_its_rows_headers_along_but_not_its_body() {
    let row = r#"{"url": "https://shop.test/list/0", "body": "q=1", "headers": {"Cookie": "a=1"}}"#;
    let rig = Rig::new(row, |seen| shop(0..1, seen)).set(&[FOLLOW]);
    rig.run().await;
    let seen = rig.server.seen();
    let sent: Vec<_> = seen.iter().map(|it| (it.method.as_str(), it.header("cookie"))).collect();
    assert_eq!(sent, [("POST", Some("a=1")), ("GET", Some("a=1")), ("GET", Some("a=1"))]);
}

#[tokio::test]
async fn no_link_redirects_the_job_off_its_site() {
    let elsewhere = retrywise_testkit::Server::start(|_| html("Elsewhere"));
    let away = elsewhere.base_url();
    let mut rig = Rig::new("", move |seen| match &*seen.path {
        "/out" => Reply::status(302).header("Location", &away),
        _ => html(&(link("card", "/out") + &link("card", &away))),
    });
    rig.provider = Provider::DIRECT;
    rig.write_input(&rig.server.base_url());
    let total = rig.set(&[FOLLOW]).run().await.status.total;
    assert_eq!((total.done, total.rejected, elsewhere.seen().len()), (1, 1, 0));
}

#[tokio::test]
async fn a_list_that_was_rejected_is_followed_by_the_first_run_that_can() {
    let rig = Rig::new(START, |seen| shop(0..7, seen)).set(&[("expect_selector", ".price")]);
    assert_eq!(rig.run().await.status.total.rejected, 1);
    let rig = rig.set(&[FOLLOW]);
    assert_eq!((rig.run().await.status.total.done, rig.sent()), (9, 10));
}

#[tokio::test]
async fn a_command_with_no_input_does_not_stop_following() {
    let rig = Rig::new(START, |seen| shop(0..2, seen)).set(&[FOLLOW]);
    rig.run().await;
    let rig = rig.set(&[("follow", "[]")]);
    let command = Plan { command: Some("retrywise run".to_owned()), ..Plan::default() };
    assert!(matches!(rig.open(command), Err(Error::LinksLeftOut)));
    assert!(Job::dry_run(Some(&rig.out()), &rig.client(), rig.plan()).unwrap().drops_links);
}

#[tokio::test]
async fn a_selector_that_finds_nothing_on_one_host_is_named_with_it() {
    let rig = Rig::new(&format!("{START}https://other.test/list/0"), |seen| {
        match seen.target().contains("other.test") {
            true => html(&link("next", 1)),
            false => shop(0..7, seen),
        }
    });
    let unmatched = rig.set(&[FOLLOW]).run().await.followed.unwrap().unmatched;
    assert_eq!(Vec::from_iter(unmatched), [("a.card".into(), vec!["other.test".into()])]);
}

/// The numbers of the products in an export. It fails on any other URL.
fn exported(rig: &Rig, what: Export) -> BTreeSet<usize> {
    let (job, mut csv) = (Snapshot::of(&rig.out(), Default::default()).unwrap(), Vec::new());
    job.export(what, Format::Csv, &mut csv).unwrap();
    let urls =
        str::from_utf8(&csv).unwrap().lines().skip(1).filter_map(|row| row.split(',').next());
    urls.map(|url| url.trim_start_matches("https://shop.test/item/").parse().expect(url)).collect()
}

#[tokio::test]
async fn the_table_has_every_product_once_and_no_list() {
    for field in ["{price = '.price'}", "{title = 'h1'}"] {
        let rig = Rig::new(START, |seen| match seen.target().rsplit_once("test/").unwrap().1 {
            // Sold out, and one of them is known only as a related product.
            "item/1" => html(&(link("card", 7) + &link("card", 99))),
            "item/7" => html(&(link("card", 1) + &link("next", "/list/gone"))),
            "item/99" => {
                html("<b class=price>2</b>").header("Zr-Final-Url", "https://shop.test/item/2")
            }
            "list/gone" => Reply::status(404),
            _ => shop(0..7, seen),
        });
        let rig = rig.set(&[("follow", r#"["a.card, a.next"]"#), ("fields", field)]);
        rig.run().await;
        let rig = rig.set(&[("expect_selector", ".price")]);
        let doubtful = rig.run().await.followed.unwrap().doubtful;
        assert_eq!(doubtful, Some((2, "https://shop.test/item/1".into())));
        assert_eq!(exported(&rig, Export::Table), (0..8).collect());
        assert_eq!(exported(&rig, Export::Changes { since: None }), (0..8).chain([99]).collect());
    }
}

#[tokio::test]
async fn a_host_with_no_value_at_all_keeps_its_empty_rows() {
    let rig = Rig::new("https://shop.test/item/0", |_| html(&(link("card", 1) + &link("card", 2))));
    let rig = rig.set(&[FOLLOW, ("fields", "{price = '.price'}")]);
    rig.run().await;
    assert_eq!(exported(&rig, Export::Table), (0..3).collect());
}

#[tokio::test]
async fn a_product_that_sells_out_and_passes_the_users_check_loses_its_old_values() {
    let asked = AtomicUsize::new(0);
    let rig =
        Rig::new("https://shop.test/item/0", move |_| match asked.fetch_add(1, Ordering::SeqCst) {
            0 => html("<b class=price>7</b>"),
            _ => html("<i class=sold>Sold out</i>"),
        });
    let fields = ("fields", "{price = '.price', sku = 'b', name = 'b'}");
    let rig = rig.set(&[fields, ("expect_selector", ".price, .sold"), ("max_age", "1d")]);
    rig.run().await;
    rig.days_pass(2);
    assert_eq!(rig.run().await.refreshed.failed, 0);
    assert!(rig.results()[0]["fields"]["price"].is_null());
}
