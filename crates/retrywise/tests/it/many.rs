//! `fetch_many` on real sockets. Its rules are tested in the core.

use std::cell::Cell;

use futures_util::StreamExt;
use retrywise::{Error, Reason};
use retrywise_testkit::{Reply, Server};

use crate::support::*;

fn page(number: usize) -> String {
    format!("{PAGE}/{number}")
}

#[tokio::test]
async fn each_url_gets_one_result_and_is_bought_once() {
    let api = Server::start(|seen| match seen.target().ends_with("/2") {
        true => Reply::problem(404, "RESP002"),
        false => Reply::ok(seen.target()),
    });
    let urls = [page(1), page(2), "no url".into(), page(1)];
    let many = zenrows(&api, quick()).fetch_many(urls).each(|request| request.js_render(true));
    let mut results: Vec<_> = soon(tokio::spawn(many.collect::<Vec<_>>())).await.unwrap();
    results.sort_by_key(|(url, result)| (url.clone(), result.is_err()));
    let [(_, Ok(first)), (_, again), (_, missing), (_, invalid)] = &results[..] else {
        panic!("{results:?}")
    };
    assert_eq!(first.text(), page(1));
    assert_eq!((ending(again), ending(missing)), ((Reason::Duplicate, 0), (Reason::Permanent, 1)));
    assert!(matches!(invalid, Err(Error::Request(_))));
    let rendered: Vec<_> = api.seen().iter().map(|it| it.param("js_render").is_some()).collect();
    assert_eq!(rendered, [true, true]);
}

#[tokio::test]
async fn a_later_pass_gets_the_page() {
    let api = Server::script([Reply::status(503), Reply::status(503), Reply::ok("page")]);
    let mut many = zenrows(&api, quick().retries(1)).fetch_many([PAGE]);
    assert_eq!(ending(&soon(many.next()).await.unwrap().1), (Reason::Success, 3));
    assert!(many.next().await.is_none());
}

#[tokio::test]
async fn a_paid_page_outlasts_the_free_refusals_after_it() {
    let api = Server::script([Reply::ok("shell"), Reply::problem(422, "RESP001")]);
    let policy = policy(&[("escalate", "true"), ("expect_text", "hats"), ("retries", "0")]);
    let (_, result) = soon(zenrows(&api, policy).fetch_many([PAGE]).next()).await.unwrap();
    assert_eq!(tries(&result).len(), 4);
    assert_eq!(result.unwrap_err().answer().unwrap().text(), "shell");
}

#[tokio::test]
async fn an_endless_input_is_read_lazily_and_dropping_the_stream_stops_it() {
    let api = Server::script([Reply::ok("page").delay(ms(20))]);
    let (client, read) = (zenrows(&api, quick().concurrency(2)), Cell::new(0));
    let urls = (0..).map(page).inspect(|_| read.set(read.get() + 1));
    assert_eq!(soon(client.fetch_many(urls).take(10).count()).await, 10);
    until(|| client.usage().in_flight == 0).await;
    let spent = client.usage().spent;
    assert!(read.get() <= 16 && api.seen().len() <= read.get());
    assert_eq!((spent.credits, spent.credits_uncertain), (api.seen().len() as u64, 0));
}

#[tokio::test]
async fn the_pages_of_a_stream_that_was_dropped_go_to_the_next_requests() {
    let api = Server::script([Reply::ok("page").delay(ms(50))]);
    let client = zenrows(&api, quick().concurrency(10));
    let first: Vec<_> = client.fetch_many((0..60).map(page)).take(15).collect().await;
    let rest = (0..60).map(page).filter(|url| first.iter().all(|(given, _)| given != url));
    let rest: Vec<_> = soon(client.fetch_many(rest).collect()).await;
    assert_eq!(rest.iter().filter(|(_, page)| page.is_ok()).count(), 45);
    assert_eq!(api.seen().len(), 60);
}
