//! The blocking clients.

use std::thread;

use retrywise::blocking::{Client, ZenRowsClient};
use retrywise::{Policy, Provider, Reason};
use retrywise_testkit::{Reply, Server};

use crate::support::*;

fn client(api: &Server, policy: Policy) -> ZenRowsClient {
    pointed_at(ZenRowsClient::builder(), api.base_url()).policy(policy).build().unwrap()
}

#[test]
fn it_waits_and_retries_with_the_same_setters() {
    let api = failing_once(Reply::status(503).header("retry-after", "0.05"));
    let page = client(&api, quick()).post(PAGE).premium_proxy(true).body("a=1").send().unwrap();
    assert_eq!((&*page.text(), page.cost().credits), ("page", 10));
    assert!(api.seen().iter().all(|seen| seen.method == "POST" && seen.body == "a=1"));
    assert!(api.gaps()[0] >= ms(50));
}

#[test]
fn extract_falls_back_unless_told_not_to() {
    let api = Server::start(|seen| match seen.param("autoparse") {
        Some("true") => Reply::ok("{}"),
        _ => Reply::problem(403, "REQS007"),
    });
    let client = client(&api, quick());
    assert!(client.extract(PAGE).send().unwrap().report().fell_back());
    assert_eq!(ending(&client.extract(PAGE).fallback(false).send()), (Reason::Permanent, 1));
    assert_eq!(api.seen().len(), 3);
}

#[test]
fn the_plain_client_fetches_directly() {
    let site = failing_once(Reply::reset());
    let client = logged(Client::builder(Provider::DIRECT)).build().unwrap();
    assert_eq!(ending(&client.put(site.url()).send()), (Reason::Success, 2));
}

#[test]
fn threads_share_one_client_and_its_spend_cap() {
    let api = Server::script([Reply::ok("page").delay(ms(5))]);
    let client = client(&api, quick().concurrency(3).max_credits(20));
    let pages: usize = thread::scope(|scope| {
        let work = || (0..5).filter(|_| client.fetch(PAGE).send().is_ok()).count();
        [(); 8].map(|()| scope.spawn(work)).into_iter().map(|each| each.join().unwrap()).sum()
    });
    assert_eq!((pages, api.seen().len(), client.usage().spent.credits), (20, 20, 20));
}

fn make_use_and_drop() {
    let api = failing_once(Reply::status(503));
    // The request outlives its client, and so is the last to hold the runtime.
    let request = client(&api, quick()).fetch(PAGE);
    assert_eq!(ending(&request.send()), (Reason::Success, 2));
}

#[tokio::test]
async fn it_works_inside_a_single_threaded_runtime() {
    make_use_and_drop();
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn it_works_on_a_runtimes_worker_and_in_its_blocking_pool() {
    tokio::spawn(async { make_use_and_drop() }).await.unwrap();
    tokio::task::spawn_blocking(make_use_and_drop).await.unwrap();
}
