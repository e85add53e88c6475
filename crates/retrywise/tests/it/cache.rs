//! The client with a cache.

use futures_util::future::join_all;
use retrywise::{Answer, Reason, ZenRowsClient};
use retrywise_testkit::{Reply, Server};
use tempfile::tempdir;

use crate::support::{PAGE, direct, direct_builder, log, ms, quick, soon, until, zenrows};

#[tokio::test]
async fn a_hit_needs_no_key_and_no_room_under_the_cap() {
    let (api, dir) = (Server::script([Reply::ok("page").header("etag", "7")]), tempdir().unwrap());
    let policy = quick().cache(dir.path());
    assert!(!zenrows(&api, policy.clone()).fetch(PAGE).await.unwrap().report().cached());

    let hit = zenrows(&api, policy.clone().max_credits(0)).fetch(PAGE).await.unwrap();
    assert_eq!((&*hit.text(), hit.headers()["etag"].as_bytes()), ("page", &b"7"[..]));
    assert!(hit.report().cached_at().is_some() && hit.tries().is_empty());

    let offline = ZenRowsClient::builder().api_key("").base_url(api.base_url());
    let offline = offline.policy(policy.offline(true)).build().unwrap();
    assert!(offline.fetch(PAGE).await.unwrap().report().cached());
    let miss = offline.fetch(PAGE).js_render(true).await.unwrap_err();
    assert_eq!((miss.reason(), api.seen().len()), (Some(Reason::Offline), 1));
}

#[tokio::test]
async fn callers_who_ask_at_once_buy_the_page_once() {
    let (api, dir) = (Server::script([Reply::ok("page").delay(ms(50))]), tempdir().unwrap());
    let clients = [(); 2].map(|()| zenrows(&api, quick().cache(dir.path())));
    let pages = soon(join_all((0..20).map(|at| clients[at % 2].fetch(PAGE).send()))).await;
    let hits = pages.iter().filter(|page| page.as_ref().unwrap().report().cached()).count();
    assert_eq!((hits, api.seen().len()), (19, 1));
}

#[tokio::test]
async fn no_one_waits_for_a_caller_who_has_left() {
    let (api, dir) = (Server::script([Reply::hang(), Reply::ok("page")]), tempdir().unwrap());
    let client = direct(quick().cache(dir.path()));
    let first = tokio::spawn(client.get(api.url()).send());
    until(|| api.seen().len() == 1).await;
    let second = tokio::spawn(client.get(api.url()).send());
    first.abort();
    assert_eq!(soon(second).await.unwrap().unwrap().text(), "page");
}

#[tokio::test]
async fn a_hit_must_pass_the_callers_own_check() {
    let (site, dir) =
        (Server::script([Reply::ok("sold out"), Reply::ok("12")]), tempdir().unwrap());
    let policy = quick().cache(dir.path());
    direct(policy.clone()).get(site.url()).await.unwrap();
    let is_sold_out = |page: &Answer| page.text() == "sold out";
    let client =
        direct_builder().policy(policy).reject_if("sold_out", is_sold_out).build().unwrap();
    for cached in [false, true] {
        let page = client.get(site.url()).await.unwrap();
        assert_eq!((&*page.text(), page.report().cached()), ("12", cached));
    }
}

#[tokio::test]
async fn a_spooled_page_is_stored_whole_and_its_hit_is_spooled() {
    let page = "0123456789".repeat(200_000);
    let (site, dir) = (Server::script([Reply::ok(&page)]), tempdir().unwrap());
    let client = direct(quick().cache(dir.path())).spooling_to(dir.path());
    for cached in [false, true] {
        let answer = client.get(site.url()).await.unwrap();
        assert!(answer.report().cached() == cached && answer.bytes().len() < page.len());
        assert!(std::fs::read_to_string(answer.spooled().unwrap()).unwrap() == page);
    }
}

#[tokio::test]
async fn a_cache_that_cannot_be_written_does_not_cost_the_page() {
    let (site, file) =
        (Server::script([Reply::ok("page")]), tempfile::NamedTempFile::new().unwrap());
    assert_eq!(direct(quick().cache(file.path())).get(site.url()).await.unwrap().text(), "page");
    assert!(log().contains("cannot be made"));
}
