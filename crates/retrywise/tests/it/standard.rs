//! What is retried on a direct fetch.

use futures_util::future::join_all;
use retrywise::{Charge, Failure, Reason};
use retrywise_testkit::{CutHandshake, Identity, Reply, Server};

use crate::support::*;

#[tokio::test]
async fn a_broken_get_is_retried_and_only_the_final_body_comes_back() {
    let endings = [
        (Reply::reset(), Failure::Reset),
        (Reply::hang(), Failure::ReadTimeout),
        (Reply::ok([b'x'; 1000]).cut_body(), Failure::CutBody),
        (Reply::ok("xx").stall_body(), Failure::ReadTimeout),
    ];
    join_all(endings.map(async |(reply, failure)| {
        let site = failing_once(reply);
        let page = direct(quick().timeout(SHORT)).get(site.url()).await.unwrap();
        let first = &page.tries()[0].verdict;
        assert_eq!((first.failure, first.charge), (Some(failure), Charge::Maybe));
        assert_eq!((&*page.text(), site.seen().len()), ("page", page.tries().len()));
    }))
    .await;
}

#[tokio::test]
async fn a_cut_handshake_is_retried_three_times() {
    let site = CutHandshake::start();
    let result = direct(quick()).post(site.url()).await;
    assert_eq!((failures(&result), site.connections()), (vec![Failure::Handshake; 4], 4));
}

#[tokio::test]
async fn a_bad_certificate_is_not_retried_and_a_trusted_one_works() {
    let identity = Identity::generate();
    let site = Server::builder().tls(&identity).script([Reply::ok("page")]);
    let trusting = |root: &Identity| {
        direct_builder().root_certificate(root.root().to_vec()).build().unwrap().get(site.url())
    };
    let result = trusting(&Identity::generate()).await;
    assert_eq!(ending(&result), (Reason::Permanent, 1));
    assert_eq!(failures(&result), [Failure::Certificate]);
    assert_eq!(trusting(&identity).await.unwrap().text(), "page");
}

#[tokio::test]
async fn only_transient_statuses_are_retried() {
    let retried = [408, 429, 502, 503, 504].map(|status| (status, (Reason::Success, 2)));
    let not_retried = [400, 403, 404, 500].map(|status| (status, (Reason::Permanent, 1)));
    for (status, expected) in retried.into_iter().chain(not_retried) {
        let site = failing_once(Reply::status(status));
        let result = direct(quick()).get(site.url()).await;
        assert_eq!((ending(&result), site.seen().len()), (expected, expected.1), "{status}");
    }
}

#[tokio::test]
async fn a_429_for_a_spent_quota_is_not_retried() {
    let site =
        failing_once(Reply::status(429).body(r#"{"error": {"code": "insufficient_quota"}}"#));
    assert_eq!(ending(&direct(quick()).get(site.url()).await), (Reason::Account, 1));
}

#[tokio::test]
async fn a_post_is_resent_only_if_it_was_not_acted_on() {
    let cases = [
        (Reply::reset(), (Reason::MaybeCharged, 1)),
        (Reply::status(503), (Reason::Permanent, 1)),
        (Reply::status(429), (Reason::Success, 2)),
    ];
    for (reply, expected) in cases {
        let site = failing_once(reply);
        let result = direct(quick()).post(site.url()).body("order").await;
        assert_eq!((ending(&result), site.seen().len()), (expected, expected.1));
    }
}

#[tokio::test]
async fn an_idempotency_key_allows_a_resend_and_every_try_carries_it_once() {
    let site = Server::script([Reply::status(500), Reply::reset(), Reply::ok("done")]);
    let client = direct(quick().set("retry_statuses", 500).unwrap());
    client.post(site.url()).header("Idempotency-Key", "abc").body("order").await.unwrap();
    let seen = site.seen();
    let keys: Vec<_> = seen.iter().flat_map(|it| it.headers.get_all("idempotency-key")).collect();
    assert_eq!(seen.len(), 3);
    assert_eq!(keys, ["abc"; 3]);
}

#[tokio::test]
async fn a_redirect_is_followed_within_one_try() {
    let site = Server::start(|seen| match seen.path.as_str() {
        "/new" => Reply::ok("page"),
        _ => Reply::status(302).header("location", "/new"),
    });
    let page = direct(quick()).get(site.url()).await.unwrap();
    assert_eq!((page.final_url(), page.tries().len()), (Some(&*(site.url() + "/new")), 1));
    assert!(page.cost().bytes > 0 && page.cost().credits == 0);
}

#[tokio::test]
async fn a_redirect_to_another_origin_keeps_all_headers_but_credentials() {
    let second = Server::script([Reply::ok("page")]);
    let first = Server::script([Reply::status(307).header("location", second.url())]);
    let kept = ["user-agent", "accept-language", "content-type", "idempotency-key"];
    let dropped = ["cookie", "authorization", "x-api-key", "x-session-id"];
    let request = direct(quick()).post(first.url()).body("{}");
    kept.iter().chain(&dropped).fold(request, |it, name| it.header(name, "x")).await.unwrap();
    let seen = &second.seen()[0];
    assert_eq!(kept.map(|name| seen.header(name)), [Some("x"); 4]);
    assert_eq!(dropped.map(|name| seen.header(name)), [None; 4]);
}
