//! A job that is kept fresh, night after night. The planner's own rules are tested in the core.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};

use retrywise_core::Halt;
use retrywise_input::Source;
use retrywise_jobs::{Export, Finished, Format, Plan, Snapshot, Stopped};
use retrywise_testkit::{Reply, Seen};

use crate::support::{Rig, halt, urls};

const SITEMAP: &str = "https://shop.test/sitemap.xml";

/// Each product's price, and the day on which it was set. Any other is withdrawn.
type Catalogue = BTreeMap<usize, (u32, u32)>;

struct Shop {
    rig: Rig,
    catalogue: Arc<Mutex<Catalogue>>,
    has_a_sitemap: bool,
    day: u32,
}

impl Shop {
    fn new(products: usize, has_a_sitemap: bool, settings: &[(&str, &str)]) -> Self {
        let catalogue =
            Arc::new(Mutex::new(Catalogue::from_iter((0..products).map(|n| (n, (1, 0))))));
        let served = catalogue.clone();
        let rig = Rig::new(&urls("shop", products), move |seen| {
            let catalogue = served.lock().unwrap();
            let Some(number) = number(seen.target()) else { return sitemap(&catalogue) };
            match catalogue.get(&number) {
                Some((0, _)) => Reply::ok("<h1>Oops</h1>"),
                Some((price, _)) => Reply::ok(format!("<b>{price}</b> for visitor {}", seen.nth)),
                None => Reply::status(404),
            }
        });
        let rig = rig.set(&[("keep_fresh", "98%"), ("fields.price", "b")]).set(settings);
        Self { rig, catalogue, has_a_sitemap, day: 0 }
    }

    fn set_price(&self, number: usize, price: u32) {
        self.catalogue.lock().unwrap().insert(number, (price, self.day));
    }

    /// Runs the job, and gives the products that it fetched.
    async fn run(&self) -> (Finished, BTreeSet<usize>) {
        let (before, mut plan) = (self.rig.sent(), self.rig.plan());
        plan.missing_ok = true;
        if self.has_a_sitemap {
            plan.sources = vec![Source::Sitemap(SITEMAP.into())];
        }
        let finished = self.rig.run_plan(plan).await;
        assert!(!matches!(finished.stopped, Some(Stopped::Failed(_))), "{finished:?}");
        let sent = self.rig.server.seen().split_off(before);
        let fetched: Vec<_> = sent.iter().filter_map(|seen| number(seen.target())).collect();
        let distinct = BTreeSet::from_iter(fetched.iter().copied());
        assert_eq!(distinct.len(), fetched.len(), "a page was bought twice in a night");
        (finished, distinct)
    }

    async fn night(&mut self) -> (Finished, BTreeSet<usize>) {
        let night = self.run().await;
        self.rig.days_pass(1);
        self.day += 1;
        night
    }

    fn wrong_rows(&self) -> usize {
        let catalogue = self.catalogue.lock().unwrap();
        let is_wrong = |row: &&serde_json::Value| {
            let Some(number) = number(row["url"].as_str().unwrap()) else { return false };
            let price = catalogue.get(&number).map(|(price, _)| price.to_string());
            row["fields"]["price"].as_str() != price.as_deref()
        };
        self.rig.results().iter().filter(is_wrong).count()
    }
}

fn number(url: &str) -> Option<usize> {
    url.rsplit('/').next()?.parse().ok()
}

fn sitemap(catalogue: &Catalogue) -> Reply {
    let entry = |(number, (_, day)): (&usize, &(u32, u32))| {
        format!("<url><loc>https://shop.test/{number}</loc><lastmod>{day}</lastmod></url>")
    };
    Reply::ok(format!("<urlset>{}</urlset>", catalogue.iter().map(entry).collect::<String>()))
}

#[tokio::test]
async fn it_learns_which_pages_change_and_leaves_the_rest_alone() {
    let (mut shop, mut bought) = (Shop::new(200, false, &[]), Vec::new());
    for _ in 0..20 {
        (0..20).for_each(|number| shop.set_price(number, 1 + shop.day));
        bought.push(shop.night().await.1.len());
    }
    assert!(bought[0] == 200 && bought[15..].iter().sum::<usize>() <= 5 * 50, "{bought:?}");
    assert!(shop.wrong_rows() <= 4);
}

#[tokio::test]
async fn a_sitemap_tells_of_changed_dropped_and_new_pages() {
    let mut shop = Shop::new(200, true, &[]);
    for night in 0..8 {
        (0..10).for_each(|number| shop.set_price(night * 10 + number, 2 + shop.day));
        shop.night().await;
    }
    (150..165).for_each(|number| shop.set_price(number, 77));
    shop.set_price(500, 1);
    shop.catalogue.lock().unwrap().remove(&199);
    let (finished, fetched) = shop.night().await;
    assert!(fetched.contains(&199) && fetched.contains(&500) && fetched.len() < 50, "{fetched:?}");
    assert_eq!(finished.refreshed.missing, 1);
    assert!(shop.wrong_rows() <= 4);
    assert!(!shop.night().await.1.contains(&199), "a dropped page is looked at only once");
}

#[tokio::test]
async fn a_dropped_page_whose_last_look_fails_is_looked_at_again() {
    let mut shop = Shop::new(30, true, &[]);
    shop.night().await;
    shop.catalogue.lock().unwrap().remove(&7);
    // As a kill leaves it.
    let cut_off = "UPDATE requests SET state = 'uncertain' WHERE url LIKE '%/7'";
    shop.rig.store().execute(cut_off, []).unwrap();
    assert_eq!((shop.night().await.0.refreshed.missing, shop.wrong_rows()), (1, 0));
}

#[tokio::test]
async fn a_field_that_no_page_has_is_told_of_once() {
    let mut shop = Shop::new(10, false, &[("fields.name", "h7")]);
    assert_eq!(shop.night().await.0.unfound_fields, ["name"]);
    assert!(shop.night().await.0.unfound_fields.is_empty());
    shop.rig = shop.rig.set(&[("fields.name", "b"), ("fields.price", "bb")]);
    assert_eq!(shop.night().await.0.unfound_fields, ["price"]);
}

#[tokio::test]
async fn a_sitemap_that_needs_no_proxy_does_not_make_its_pages_blocks_look_like_pace() {
    let rig = Rig::new("", |seen| match number(seen.target()) {
        None => sitemap(&(0..40).map(|number| (number, (1, 0))).collect()),
        Some(_) if seen.param("premium_proxy").is_some() => Reply::ok("A page"),
        Some(_) => Reply::problem(422, "RESP001"),
    });
    let rig = rig.set(&[("escalate", "true")]);
    let plan = Plan { sources: vec![Source::Sitemap(SITEMAP.into())], ..rig.plan() };
    assert_eq!(rig.run_plan(plan).await.status.total.done, 40);
    let is_plain = |seen: &&Seen| seen.param("premium_proxy").or(seen.param("js_render")).is_none();
    let plain: Vec<_> =
        rig.server.seen().iter().filter(is_plain).map(|it| it.target().to_owned()).collect();
    assert_eq!(BTreeSet::from_iter(&plain).len(), plain.len(), "a block was sent again");
}

#[tokio::test]
async fn a_second_run_straight_after_buys_nothing() {
    let mut shop = Shop::new(100, true, &[]);
    for _ in 0..3 {
        assert!(!shop.run().await.1.is_empty());
        let sent = shop.rig.sent();
        shop.night().await;
        assert_eq!(shop.rig.sent(), sent);
    }
    let nights: u32 =
        shop.rig.store().query_row("SELECT count(*) FROM nights", [], |row| row.get(0)).unwrap();
    assert_eq!(nights, 3);
}

#[tokio::test]
async fn a_cap_is_a_normal_end_once_all_new_urls_are_fetched() {
    let mut shop = Shop::new(100, false, &[("max_credits", "60"), ("spend.period", "1d")]);
    assert_eq!(halt(&shop.night().await.0), Some(Halt::SpendCap));
    shop.night().await;
    (0..100).for_each(|number| shop.set_price(number, 2));
    let (Finished { stopped, status, this_run, .. }, fetched) = shop.night().await;
    assert!(stopped.is_none(), "{stopped:?}");
    assert_eq!((fetched.len(), this_run.credits), (60, 60));
    let freshness = status.freshness.unwrap();
    assert!((0.55..0.75).contains(&freshness.share), "{freshness:?}");
    assert!((30..=40).contains(&freshness.fetches_to_target), "{freshness:?}");
}

#[tokio::test]
async fn no_page_goes_unseen_for_longer_than_max_age() {
    let (mut shop, mut seen) = (Shop::new(100, true, &[("max_age", "108h")]), [0; 100]);
    for night in 0..12 {
        shop.night().await.1.into_iter().for_each(|number| seen[number] = night);
        assert!(seen.iter().all(|seen| night - seen <= 4), "night {night}");
    }
}

#[tokio::test]
async fn a_maintenance_page_takes_no_rows_fields_and_is_not_bought_out() {
    let mut shop = Shop::new(
        300,
        false,
        &[("fields.name", "b"), ("fields.sku", "b"), ("fields.title", "b, h1")],
    );
    shop.night().await;
    (0..300).for_each(|number| shop.set_price(number, 0));
    let (finished, fetched) = shop.night().await;
    assert!(matches!(finished.stopped, Some(Stopped::BadPages { .. })), "{finished:?}");
    assert!(fetched.len() < 80, "{}", fetched.len());
    (0..300).for_each(|number| shop.set_price(number, 1));
    shop.rig = shop.rig.set(&[("reject_text", "another check")]);
    assert!(shop.night().await.0.stopped.is_none());
    assert_eq!(shop.wrong_rows(), 0);
    let changes = "SELECT count(*) FROM changes WHERE kind != 'new'";
    assert_eq!(shop.rig.store().query_row(changes, [], |row| row.get(0)), Ok(0));
}

#[tokio::test]
async fn a_withdrawn_category_is_no_broken_host() {
    let mut shop = Shop::new(400, false, &[]);
    let url = |number| format!("https://shop.test/{}/{number}\n", number / 100);
    shop.rig.write_input(&(0..400).map(url).collect::<String>());
    for _ in 0..8 {
        shop.night().await;
    }
    shop.catalogue.lock().unwrap().retain(|&number, _| number >= 100);
    let (finished, _) = shop.night().await;
    assert!(finished.stopped.is_none() && shop.wrong_rows() <= 10, "{finished:?}");
}

#[tokio::test]
async fn a_page_that_has_left_the_input_is_stale_and_no_part_of_the_share() {
    let mut shop = Shop::new(3, false, &[("keep_fresh", "100%")]);
    shop.night().await;
    shop.rig.write_input(&urls("shop", 2));
    let freshness = shop.run().await.0.status.freshness.unwrap();
    assert_eq!((freshness.pages, freshness.left_out), (2, 1));
    let (job, mut csv) = (Snapshot::of(&shop.rig.out(), Default::default()).unwrap(), Vec::new());
    job.export(Export::Table, Format::Csv, &mut csv).unwrap();
    let csv = String::from_utf8(csv).unwrap();
    assert!(csv.lines().map(|row| row.contains("false,true")).eq([false, false, false, true]));
}

#[tokio::test]
async fn rows_that_a_cap_leaves_older_than_max_age_are_counted() {
    let mut shop = Shop::new(30, false, &[("max_age", "20h"), ("spend.period", "1d")]);
    shop.night().await;
    shop.rig = shop.rig.set(&[("max_credits", "10")]);
    assert_eq!(shop.night().await.0.status.freshness.unwrap().overdue, 20);
}

#[tokio::test]
async fn the_cache_answers_no_refresh_with_an_older_page() {
    let cache = tempfile::tempdir().unwrap();
    let settings = [("cache", cache.path().to_str().unwrap()), ("keep_fresh", "100%")];
    let mut shop = Shop::new(30, false, &settings);
    shop.run().await;
    // Only the job's own times go back, so to it the cache's pages are then new.
    shop.rig.days_pass(1);
    assert!(shop.run().await.1.is_empty());
    let hour_ago = "UPDATE pages SET at = at - 1860000; UPDATE job SET planner = NULL";
    shop.rig.store().execute_batch(hour_ago).unwrap();
    (0..30).for_each(|number| shop.set_price(number, 2));
    assert_eq!(shop.night().await.1.len(), 30);
    assert_eq!(shop.wrong_rows(), 0);
}
