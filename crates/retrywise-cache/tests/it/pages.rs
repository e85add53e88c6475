//! Pages in and out, and what is dropped.

use std::{fs, thread};

use retrywise_cache::{Look, Store, now};
use retrywise_core::Time;
use tempfile::tempdir;

use crate::{Client, body_files, open, stats};

#[test]
fn hits_are_counted_with_what_they_saved() {
    let dir = tempdir().unwrap();
    Client::new(dir.path(), "price_per_1000 = 0.25").buy("a", "page");
    let later = Client::new(dir.path(), "");
    assert_eq!([later.get("a"), later.get("a"), later.get("b")].iter().flatten().count(), 2);
    let saved = stats(dir.path()).saved;
    assert_eq!((saved.hits, saved.credits, saved.money.unwrap().exact()), (2, 2, "0.0005".into()));
}

#[test]
fn a_new_page_takes_the_place_of_the_old_and_a_failure_does_not() {
    let dir = tempdir().unwrap();
    let client = Client::new(dir.path(), "");
    client.buy("a", "old");
    let size = stats(dir.path()).size;
    client.buy("a", "new");
    client.finish(client.entry("a"), 500, "down");
    assert_eq!(client.get("a").as_deref(), Some("new"));
    assert_eq!((stats(dir.path()).pages, stats(dir.path()).size), (1, size));
}

#[test]
fn of_the_pages_that_may_answer_the_newest_does() {
    let dir = tempdir().unwrap();
    let [basic, premium] = ["", "premium_proxy = true"].map(|toml| Client::new(dir.path(), toml));
    for (client, body) in [(&basic, "first"), (&premium, "second"), (&basic, "third")] {
        client.buy("a", body);
        assert_eq!(basic.get("a").as_deref(), Some(body));
    }
    assert_eq!(premium.get("a").as_deref(), Some("second"));
}

#[test]
fn the_oldest_pages_make_room_but_not_for_one_that_cannot_fit() {
    let dir = tempdir().unwrap();
    let client = Client::new(dir.path(), "cache.max_size = \"25kB\"");
    ["a", "b", "c"].iter().for_each(|name| client.buy(name, &"x".repeat(10_000)));
    client.buy("d", &"x".repeat(30_000));
    assert_eq!(["a", "b", "c", "d"].map(|it| client.get(it).is_some()), [false, true, true, false]);
}

#[test]
fn pruning_drops_old_pages_and_shrinks_the_file() {
    let dir = tempdir().unwrap();
    let client = Client::new(dir.path(), "");
    (0..600).for_each(|number| client.buy(&number.to_string(), &"x".repeat(5000)));
    let between = now();
    client.buy("new", "page");
    client.cache.close();
    let prune = |before, size| Store::existing(dir.path()).unwrap().prune(before, size).unwrap();
    assert_eq!(prune(between, None), 600);
    assert!(fs::metadata(dir.path().join("cache.sqlite")).unwrap().len() < 100_000);
    assert!(client.get("new").is_some());
    assert_eq!((prune(Time::default(), Some(0)), stats(dir.path()).size), (1, 0));
}

#[test]
fn a_large_pages_file_goes_when_it_is_replaced_pushed_out_or_pruned() {
    let dir = tempdir().unwrap();
    let client = Client::new(dir.path(), "cache.max_size = \"120kB\"");
    for (name, letter, files) in [("a", "x", 1), ("a", "y", 1), ("b", "z", 2), ("c", "w", 2)] {
        client.buy(name, &letter.repeat(50_000));
        assert_eq!(client.get(name), Some(letter.repeat(50_000)));
        assert_eq!(body_files(dir.path()).len(), files);
    }
    assert_eq!(Store::existing(dir.path()).unwrap().prune(now(), None).unwrap(), 2);
    assert_eq!(fs::read_dir(dir.path().join("bodies")).unwrap().count(), 0);
}

#[test]
fn clients_that_start_at_once_on_a_new_folder_lose_nothing() {
    let dir = tempdir().unwrap();
    let folder = dir.path().join("new/cache");
    thread::scope(|scope| {
        for worker in 0..8 {
            let client = Client::new(&folder, "");
            scope.spawn(move || {
                for name in (0..25).map(|number| format!("{worker}/{number}")) {
                    client.buy(&name, &name);
                    assert_eq!(client.get(&name), Some(name));
                }
                assert_eq!(client.cache.take_problem(), None);
            });
        }
    });
    assert_eq!((stats(&folder).pages, stats(&folder).saved.hits), (200, 200));
}

#[test]
fn a_hit_does_not_wait_for_a_writer_and_is_counted_later() {
    let dir = tempdir().unwrap();
    let client = Client::new(dir.path(), "");
    client.buy("a", "page");
    let writer = open(dir.path());
    writer.execute_batch("BEGIN IMMEDIATE").unwrap();
    assert!(client.get("a").is_some() && client.cache.take_problem().is_none());
    drop((writer, client));
    assert_eq!(stats(dir.path()).saved.hits, 1);
}

/// The fixture pins the keys and the checksums, as well as the tables.
#[test]
fn format_1_still_opens() {
    let dir = tempdir().unwrap();
    fs::write(dir.path().join("cache.sqlite"), include_bytes!("../fixtures/format-1.sqlite"))
        .unwrap();
    let Look::Found(stored) = Client::new(dir.path(), "").entry("a").look() else { panic!() };
    assert_eq!(stored.page.body, "page");
    assert_eq!(stored.page.headers["etag"], "\"a:1\"");
    assert_eq!(stored.page.final_url.as_deref(), Some("https://shop.test/moved"));
    assert_eq!((stored.cost.credits, stored.money.unwrap().exact()), (1, "0.00025".into()));
    assert_eq!((stats(dir.path()).pages, stats(dir.path()).saved.hits), (1, 1));

    let (client, large) = (Client::new(dir.path(), ""), "x".repeat(50_000));
    client.buy("b", &large);
    assert_eq!((client.get("a").as_deref(), client.get("b")), (Some("page"), Some(large)));
}

#[test]
fn a_page_of_an_unknown_route_answers_only_a_fetch_that_could_take_the_cheapest() {
    let dir = tempdir().unwrap();
    fs::write(dir.path().join("cache.sqlite"), include_bytes!("../fixtures/format-1.sqlite"))
        .unwrap();
    for (toml, name, is_found) in [
        ("escalate = true", "a", true),
        ("ignore_params = ['ref']", "%61?ref=1#top", true),
        ("routes = [{ name = 'js', js_render = true }]", "a", false),
        ("routes = [{ name = 'de', premium_proxy = true, proxy_country = 'de' }]", "a", false),
        ("routes = [{ name = 'mobile', params.device = 'mobile' }]", "a", false),
    ] {
        assert_eq!(Client::new(dir.path(), toml).get(name).is_some(), is_found, "{toml}");
    }
}
