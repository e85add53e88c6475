//! The untidy shops, as a price monitor meets them.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use retrywise_lab::Scenario::Shops;
use retrywise_lab::{Api, Junk, Model, Sandbox, Target, Tier};
use serde_json::Value;

use crate::apis::{ask, client, post, start};
use crate::{ANY_PORT, target};

fn zenrows() -> Api {
    Api::named("zenrows").unwrap()
}

fn open_shop() -> Vec<String> {
    Shops.urls(2000).into_iter().filter(|url| target(url).host == "site0.test").collect()
}

#[derive(Debug, PartialEq)]
enum Found {
    Price(String),
    SoldOut,
    Gone,
    Notice,
    Home,
}

/// Reads an answer as a scraper would, and checks that its JSON-LD agrees with its text.
async fn visit(sandbox: &Sandbox, url: &str) -> Found {
    let answer = ask(zenrows(), sandbox, "key", url).send().await.unwrap();
    if answer.status() == 404 {
        return Found::Gone;
    }
    let final_url = answer.headers()["zr-final-url"].clone();
    let page = answer.text().await.unwrap();
    if final_url != url {
        assert!(final_url == "https://site0.test/" && page.contains("class=\"price\""));
        return Found::Home;
    }
    let Some((_, rest)) = page.split_once("application/ld+json\">") else {
        assert!(page.contains("no longer available") && !page.contains("price"));
        return Found::Notice;
    };
    let product: Value = rest.split_once("</script>").unwrap().0.parse().unwrap();
    let Some(price) = product["offers"]["price"].as_str() else {
        assert_eq!(product["offers"]["availability"], "https://schema.org/OutOfStock");
        assert!(!page.contains("price"));
        return Found::SoldOut;
    };
    assert!(page.contains(&format!("class=\"price\">${price}<")));
    Found::Price(price.to_owned())
}

async fn visit_all(sandbox: &Sandbox, urls: &[String]) -> Vec<Found> {
    let mut found = Vec::new();
    for url in urls {
        found.push(visit(sandbox, url).await);
    }
    found
}

#[tokio::test]
async fn a_shop_has_every_kind_of_product_and_its_sitemap_drops_the_withdrawn() {
    let (sandbox, urls) = (start(zenrows(), Shops).await, open_shop());
    let found = visit_all(&sandbox, &urls).await;
    let count = |kind| found.iter().filter(|&each| *each == kind).count();
    let withdrawn = [Found::Gone, Found::Notice, Found::Home].map(count);
    assert!(withdrawn.iter().all(|count| (1..=12).contains(count)), "{withdrawn:?}");
    assert!((25..=55).contains(&count(Found::SoldOut)));

    let bill = sandbox.bill().total;
    let unpriced = count(Found::SoldOut) + withdrawn[1] + withdrawn[2];
    assert_eq!((bill.credits, bill.unpriced as usize), (500, unpriced));
    assert_eq!(bill.pages as usize, 500 - unpriced - withdrawn[0]);

    let sitemap = ask(zenrows(), &sandbox, "key", "https://site0.test/sitemap.xml").send().await;
    let sitemap = sitemap.unwrap().text().await.unwrap();
    for (url, found) in urls.iter().zip(found) {
        let is_listed = sitemap.contains(&format!("<loc>{url}</loc>"));
        assert_eq!(is_listed, matches!(found, Found::Price(_) | Found::SoldOut), "{url}");
    }
}

#[tokio::test]
async fn bytes_change_with_every_answer_and_products_only_with_the_day() {
    let (sandbox, urls) = (start(zenrows(), Shops).await, &open_shop()[..100]);
    let home = async || {
        let answer = ask(zenrows(), &sandbox, "key", "https://site0.test/").send().await;
        answer.unwrap().text().await.unwrap()
    };
    assert_ne!(home().await, home().await);
    let today = visit_all(&sandbox, urls).await;
    assert_eq!(visit_all(&sandbox, urls).await, today);

    let next_day = sandbox.base_url().replace("/v1/", "/next-day");
    let answer = post(&next_day, &Value::Null).send().await.unwrap();
    assert_eq!(answer.text().await.unwrap(), r#"{"day":1}"#);
    let tomorrow = visit_all(&sandbox, urls).await;
    let changed = today.iter().zip(&tomorrow).filter(|(old, new)| old != new).count();
    assert!((1..=10).contains(&changed), "{changed}");

    let model = Model::new(Shops).day(1).latency(Duration::ZERO);
    let started_tomorrow = Sandbox::start(Api::ZENROWS, model, None, ANY_PORT).await.unwrap();
    assert_eq!(visit_all(&started_tomorrow, urls).await, tomorrow);
}

#[tokio::test]
async fn tomorrows_page_is_not_charged_twice() {
    let (sandbox, urls) = (start(zenrows(), Shops).await, &open_shop()[..10]);
    visit_all(&sandbox, urls).await;
    post(&sandbox.base_url().replace("/v1/", "/next-day"), &Value::Null).send().await.unwrap();
    visit_all(&sandbox, urls).await;
    assert_eq!((sandbox.bill().total.credits, sandbox.bill().total.double_charged), (20, 0));
}

#[tokio::test]
async fn every_api_gives_the_home_page_as_a_redirects_final_url() {
    let (sandbox, model) = (start(zenrows(), Shops).await, Model::new(Shops));
    let mut urls = open_shop();
    urls.retain(|url| !model.best_answer(url).is_the_page());
    let found = visit_all(&sandbox, &urls).await;
    let url = &urls[found.iter().position(|found| *found == Found::Home).unwrap()];
    for api in Api::ALL {
        let sandbox = start(api, Shops).await;
        let answer = ask(api, &sandbox, "key", url).send().await.unwrap();
        let whole = format!("{:?}", answer.headers()) + &answer.text().await.unwrap();
        assert!(whole.contains("\"https://site0.test/\""), "{}: {whole}", api.name());
    }
}

#[test]
fn the_wall_hides_a_fifth_of_one_shop_until_a_premium_proxy() {
    let (model, mut walls) = (Model::new(Shops), BTreeMap::<_, usize>::new());
    let urls = Shops.urls(4000);
    for url in &urls {
        let at = |tier| model.answer(Target { tier, ..target(url) }, 0, Duration::ZERO);
        if at(Tier::Basic).junk == Some(Junk::Wall) {
            *walls.entry(target(url).host).or_default() += 1;
            assert_eq!((at(Tier::Browser).junk, at(Tier::Browser).credits), (Some(Junk::Wall), 5));
            assert_eq!(at(Tier::Premium), model.best_answer(url));
        }
    }
    assert!(walls.len() == 1 && (170..=230).contains(&walls["walled2.test"]), "{walls:?}");
}

async fn get(url: &str) -> String {
    client().get(url).send().await.unwrap().text().await.unwrap()
}

async fn on_day(day: u32) -> Sandbox {
    let model = Model::new(Shops).day(day).latency(Duration::ZERO);
    Sandbox::start(Api::ZENROWS, model, None, ANY_PORT).await.unwrap()
}

/// The rest of each row, by its URL.
async fn truth(sandbox: &Sandbox) -> BTreeMap<String, String> {
    let address = sandbox.base_url().replace("/v1/", "/truth?count=2000");
    let table = get(&address).await;
    let rows = table.lines().skip(1).map(|row| row.split_once(',').unwrap());
    rows.map(|(url, rest)| (url.to_owned(), rest.to_owned())).collect()
}

/// Each listed URL's `lastmod`, which is empty if it has none.
async fn lastmods(sandbox: &Sandbox, host: &str) -> BTreeMap<String, String> {
    let query = format!("?apikey=key&mode=auto&url=https://{host}/sitemap.xml");
    let sitemap = get(&(sandbox.base_url().to_owned() + &query)).await;
    let inside = |entry: &str, tag| {
        let rest = entry.split_once(&format!("<{tag}>")).map_or("", |(_, rest)| rest);
        rest.split('<').next().unwrap().to_owned()
    };
    let entries = sitemap.lines().filter(|line| line.starts_with("<url>"));
    entries.map(|entry| (inside(entry, "loc"), inside(entry, "lastmod"))).collect()
}

#[tokio::test]
async fn the_truth_is_what_the_pages_show_and_costs_nothing() {
    let (sandbox, urls) = (start(zenrows(), Shops).await, open_shop());
    post(&sandbox.base_url().replace("/v1/", "/next-day"), &Value::Null).send().await.unwrap();
    let truth = truth(&sandbox).await;
    assert_eq!((truth.len(), sandbox.bill().total.tries), (2000, 0));
    for (url, found) in urls.iter().zip(visit_all(&sandbox, &urls).await) {
        let ending = match found {
            Found::Price(price) => format!(",{},USD,InStock,false", price.parse::<f64>().unwrap()),
            Found::SoldOut => ",,,OutOfStock,false".to_owned(),
            Found::Gone | Found::Notice | Found::Home => ",,,,,true".to_owned(),
        };
        assert!(truth[url].ends_with(&ending), "{url}: {}", truth[url]);
    }
}

#[tokio::test]
async fn one_sitemap_is_honest_one_says_today_one_has_no_dates_and_one_shop_has_none() {
    let (before, after) = (on_day(30).await, on_day(40).await);
    let (old_rows, new_rows) = (truth(&before).await, truth(&after).await);
    let old_dates = lastmods(&before, "site0.test").await;
    let new_dates = lastmods(&after, "site0.test").await;
    let changed = new_dates.keys().filter(|&url| old_rows[url] != new_rows[url]);
    let moved = new_dates.keys().filter(|&url| old_dates.get(url) != new_dates.get(url));
    let (changed, moved): (BTreeSet<_>, BTreeSet<_>) = (changed.collect(), moved.collect());
    assert!(changed.len() > 40 && changed.is_subset(&moved) && moved.len() <= changed.len() + 5);

    let dates = async |host| {
        Vec::from_iter(BTreeSet::from_iter(lastmods(&after, host).await.into_values()))
    };
    assert_eq!(dates("app1.test").await, ["2026-02-10"]);
    assert_eq!(dates("walled2.test").await, [""]);
    assert!(dates("blocked3.test").await.is_empty());
    assert!(lastmods(&on_day(u32::MAX).await, "site0.test").await.len() > 450);
}

#[tokio::test]
async fn most_products_never_change_and_one_shop_has_its_offers_every_seventh_day() {
    let mut days = Vec::new();
    for day in 0..=14 {
        days.push(truth(&on_day(day).await).await);
    }
    let changes = |day: usize, host: &str| {
        let rows = days[day].iter().filter(|(url, _)| url.contains(host));
        rows.filter(|&(url, row)| days[day - 1][url] != *row).count()
    };
    for day in 1..=14 {
        assert!((5..=35).contains(&changes(day, "site0")), "day {day}");
        assert_eq!(changes(day, "walled2") > 45, day % 7 == 0, "day {day}");
    }
    let steady = days[0].iter().filter(|&(url, row)| days.iter().all(|day| day[url] == *row));
    assert!((1400..1700).contains(&steady.count()));
}
