//! Callers in one process who ask for the same page at once.

use retrywise_cache::{Entry, Look};
use tempfile::tempdir;

use crate::Client;

fn looks<const N: usize>(entries: [&mut Entry; N]) -> [&'static str; N] {
    entries.map(|entry| match entry.look() {
        Look::Found(_) => "found",
        Look::Wait(_) => "wait",
        Look::Miss => "miss",
    })
}

#[test]
fn the_first_fetches_and_the_others_get_its_page_whatever_their_max_age() {
    let (dir, elsewhere) = (tempdir().unwrap(), tempdir().unwrap());
    let client = Client::new(dir.path(), "");
    let (mut first, mut second) =
        (client.entry("a"), Client::new(dir.path(), "max_age = 0").entry("a"));
    assert_eq!(looks([&mut first, &mut second]), ["miss", "wait"]);
    let mut unrelated = (client.entry("b"), Client::new(elsewhere.path(), "").entry("a"));
    assert_eq!(looks([&mut unrelated.0, &mut unrelated.1]), ["miss", "miss"]);
    client.finish(first, 200, "page");
    assert_eq!(looks([&mut second]), ["found"]);
}

#[test]
fn when_the_first_leaves_one_other_takes_its_place() {
    let dir = tempdir().unwrap();
    let client = Client::new(dir.path(), "");
    let [mut first, mut second, mut third] = ["a"; 3].map(|name| client.entry(name));
    assert_eq!(looks([&mut first, &mut second, &mut third]), ["miss", "wait", "wait"]);
    drop(first);
    assert_eq!(looks([&mut second, &mut third]), ["miss", "wait"]);
}

#[test]
fn when_the_first_fails_the_others_do_not_take_turns() {
    let dir = tempdir().unwrap();
    let client = Client::new(dir.path(), "");
    let [mut first, mut second, mut third] = ["a"; 3].map(|name| client.entry(name));
    assert_eq!(looks([&mut first, &mut second, &mut third]), ["miss", "wait", "wait"]);
    client.finish(first, 500, "down");
    assert_eq!(looks([&mut second, &mut third]), ["miss", "miss"]);
}

#[test]
fn a_page_that_the_caller_turns_down_is_not_offered_again() {
    let dir = tempdir().unwrap();
    let client = Client::new(dir.path(), "");
    client.buy("a", "sold out");
    let mut entry = client.entry("a");
    assert_eq!([looks([&mut entry]), looks([&mut entry])], [["found"], ["miss"]]);
}
