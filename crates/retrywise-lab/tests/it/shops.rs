//! The untidy shops, as a price monitor meets them.

use std::collections::BTreeMap;
use std::time::Duration;

use retrywise_lab::Scenario::Shops;
use retrywise_lab::{Api, Junk, Model, Sandbox, Target, Tier};
use serde_json::Value;

use crate::apis::{ask, post, start};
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
    assert!((10..=40).contains(&changed), "{changed}");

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
