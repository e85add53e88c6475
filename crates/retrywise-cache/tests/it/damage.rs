//! Whatever is wrong with a cache, a fetch only misses.

use std::fs;
use std::path::Path;

use tempfile::tempdir;

use crate::{Client, body_files, open};

#[test]
fn a_damaged_entry_is_a_miss_until_it_is_replaced() {
    let dir = tempdir().unwrap();
    let client = Client::new(dir.path(), "");
    for damage in
        ["body = x'7061'", "headers = x'ff'", "status = 7", "fetched = -1", "final_url = ''"]
    {
        client.buy("a", "page");
        assert!(client.get("a").is_some());
        open(dir.path()).execute(&format!("UPDATE pages SET {damage}"), []).unwrap();
        assert_eq!(client.get("a"), None, "{damage}");
    }
}

#[test]
fn a_large_page_whose_file_is_cut_or_gone_is_a_miss() {
    let dir = tempdir().unwrap();
    let (client, page) = (Client::new(dir.path(), ""), "x".repeat(50_000));
    let damages: [fn(&Path); 2] =
        [|file| fs::write(file, "x").unwrap(), |file| fs::remove_file(file).unwrap()];
    for damage in damages {
        client.buy("a", &page);
        assert_eq!(client.get("a").as_ref(), Some(&page));
        damage(&body_files(dir.path())[0]);
        assert_eq!(client.get("a"), None);
    }
}

#[test]
fn a_body_that_cannot_be_written_leaves_the_old_page() {
    let dir = tempdir().unwrap();
    let client = Client::new(dir.path(), "");
    client.buy("a", "old");
    fs::write(dir.path().join("bodies"), "").unwrap();
    client.buy("a", &"x".repeat(50_000));
    assert!(client.cache.take_problem().unwrap().contains("cannot store a page"));
    assert_eq!(client.get("a").as_deref(), Some("old"));
}

#[test]
fn a_file_that_cannot_be_used_is_left_as_it_is_with_one_warning() {
    let dir = tempdir().unwrap();
    let file = dir.path().join("cache.sqlite");
    let warning = || {
        let (before, client) = (fs::read(&file).unwrap(), Client::new(dir.path(), ""));
        assert_eq!(client.get("a"), None);
        let warning = client.cache.take_problem().unwrap();
        client.buy("a", "page");
        assert_eq!((client.cache.take_problem(), fs::read(&file).unwrap()), (None, before));
        warning
    };
    Client::new(dir.path(), "").buy("a", "page");
    open(dir.path()).execute_batch("PRAGMA user_version = 3").unwrap();
    assert!(warning().contains("has format 3, from a later release"));
    open(dir.path()).execute_batch("PRAGMA application_id = 0").unwrap();
    assert!(warning().contains("another program's"));
    fs::write(&file, "x".repeat(5000)).unwrap();
    assert!(warning().contains("is damaged; delete its folder"));
}

#[test]
fn a_folder_that_cannot_be_made_is_tried_again() {
    let dir = tempdir().unwrap();
    let folder = dir.path().join("cache");
    fs::write(&folder, "").unwrap();
    let client = Client::new(&folder, "");
    client.buy("a", "page");
    assert!(client.cache.take_problem().unwrap().contains("cannot be made"));
    fs::remove_file(&folder).unwrap();
    client.buy("a", "page");
    assert!(client.get("a").is_some());
}
