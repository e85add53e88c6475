//! A gateway with a cache.

use retrywise_testkit::{Reply, Server};
use tempfile::tempdir;

use super::{KEY, Running, page, page_for, pages, quick};

#[test]
fn a_hit_says_so_and_is_for_the_same_key_alone() {
    let api = Server::script([Reply::ok("page").header("x-request-credits", 5)]);
    let dir = tempdir().unwrap();
    let gateway = Running::with(&api, quick().cache(dir.path()), |_| {});
    assert_eq!(gateway.get(&page("a")).header("retrywise-cached"), None);
    let hit = gateway.get_with(&page("a"), &["x-trace: 1"]).is(200, "page").ended("success", 0);
    assert_eq!(
        (hit.header("retrywise-cached"), hit.header("x-request-credits")),
        (Some("true"), Some("0"))
    );
    assert!(hit.header("age").is_some());
    gateway.get(&page_for("another-key-012345", "a")).ended("success", 1);
    assert_eq!(gateway.metric("pages_cached_total"), 1);
}

#[test]
fn headers_for_the_target_tell_pages_apart_and_cookies_keep_them_out() {
    let (api, dir) = (pages(), tempdir().unwrap());
    let gateway = Running::with(&api, quick().cache(dir.path()), |_| {});
    let forwarding = page("a") + "&custom_headers=true";
    let headers = ["accept-language: de", "accept-language: fr", "cookie: a=1"];
    for (header, tries) in headers.iter().cycle().zip([1, 1, 1, 0, 0, 1]) {
        gateway.get_with(&forwarding, &[header]).ended("success", tries);
    }
    for _ in 0..2 {
        gateway.get(&(page("a") + "&device=mobile&device=desktop")).ended("success", 1);
    }
}

#[test]
fn offline_it_sends_nothing_on_any_route() {
    let (api, dir) = (pages(), tempdir().unwrap());
    Running::with(&api, quick().cache(dir.path()), |_| {}).get(&page("a"));
    let gateway = Running::with(&api, quick().cache(dir.path()).offline(true), |_| {});
    gateway.get(&page("a")).is(200, "page");
    gateway.get(&page("b")).problem(412, "offline").ended("offline", 0);
    gateway.get(&format!("/v1/usage?apikey={KEY}")).problem(412, "offline");
    assert_eq!(api.seen().len(), 1);
}
