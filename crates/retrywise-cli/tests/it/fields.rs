//! `--field` and `--schema` on one page.

use std::fs;

use retrywise_testkit::{Reply, Server};
use serde_json::json;

use crate::harness::{KEY, fetch};

#[test]
fn fetch_prints_the_fields_in_place_of_the_page() {
    let (api, dir) =
        (Server::script([Reply::ok("<h1>Hat</h1><a href=b>")]), tempfile::tempdir().unwrap());
    let flags = ["--field", "title=h1", "--field", "next=a[href=b]::attr(href)"];
    let printed = "{\"title\":\"Hat\",\"next\":\"https://shop.test/b\"}\n";
    fetch(&api, &flags).exits(0).prints(printed);

    let file = dir.path().join("page.html");
    fetch(&api, &[&flags[..], &["-o", file.to_str().unwrap()]].concat()).exits(0).prints(printed);
    assert!(fs::read_to_string(file).unwrap().starts_with("<h1>"));
    let record = fetch(&api, &["--json", "--schema", "product", "--field", "name=h1"]).json();
    assert_eq!(
        (&record["fields"]["name"], &record["fields"]["price"]),
        (&json!("Hat"), &json!(null))
    );
}

#[test]
fn a_page_in_the_cache_gives_new_fields_for_nothing() {
    let (api, dir) = (Server::script([Reply::ok("<h1>Hat</h1>")]), tempfile::tempdir().unwrap());
    let cache = dir.path().to_str().unwrap();
    fetch(&api, &["--cache", cache]).exits(0);
    fetch(&api, &["--cache", cache, "--field", "title=h1"])
        .exits(0)
        .prints("{\"title\":\"Hat\"}\n");
    assert_eq!(api.seen().len(), 1);
}

#[test]
fn a_bad_field_is_refused_before_anything_is_sent() {
    let api = Server::script([Reply::ok("<h1>Hat</h1>")]);
    fetch(&api, &["--field", "a[href=b]"]).exits(2).says("write it like title=h1");
    fetch(&api, &["--field", "title=h1["]).exits(2).says("\"title\"").says("not a CSS selector");
    let markdown = ["--field", "title=h1", "--param", "response_type=markdown"];
    fetch(&api, &markdown).exits(2).says("\"title\" needs HTML");
    assert!(api.seen().is_empty());
}

#[test]
fn a_key_in_the_page_is_blanked_in_its_fields() {
    let api = Server::script([Reply::ok(format!("<h1>Hello {KEY}</h1>"))]);
    let ran = fetch(&api, &["--field", "title=h1"]).exits(0).hides(KEY);
    assert_eq!(ran.json(), json!({"title": "Hello ***"}));
}
