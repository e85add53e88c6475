//! No key, password or cookie in any error, `Debug` output or event. Each holds `CANARY`.

use std::error::Error as _;

use futures_util::future::join_all;
use retrywise::{Error, Response, json};
use retrywise_testkit::{CutHandshake, DeadPort, Reply, Server};

use crate::support::*;

fn with_secrets(url: &str) -> String {
    url.replace("://", "://user:CANARY@") + "?api_key=CANARY"
}

#[track_caller]
fn assert_clean(text: &str) {
    assert_eq!(text.lines().find(|line| line.contains("CANARY")), None);
}

fn assert_all_clean(result: &Result<Response, Error>) {
    assert_clean(&format!("{result:?}"));
    if let Err(error) = result {
        assert_clean(&format!("{error} {}", json!(error.report())));
        std::iter::successors(error.source(), |&cause| cause.source())
            .for_each(|cause| assert_clean(&format!("{cause} {cause:?}")));
    }
    assert_clean(&log());
}

#[tokio::test]
async fn no_ending_shows_a_secret() {
    let replies = [
        Reply::ok("CANARY").header("set-cookie", "id=CANARY").header("zr-final-url", KEY),
        Reply::status(503).header("zr-cookies", "id=CANARY").body(KEY),
        Reply::status(302).header("location", "ftp://user:CANARY@127.0.0.1/"),
        Reply::ok("not gzip").header("content-encoding", "gzip"),
        Reply::ok("page").cut_body(),
        Reply::reset(),
        Reply::hang(),
    ];
    let servers = replies.map(|reply| Server::script([reply]));
    let (closed, cut) = (DeadPort::refusing(), CutHandshake::start());
    let urls = servers.iter().map(Server::base_url).chain([closed.base_url(), cut.base_url()]);
    join_all(urls.map(async |url| {
        let policy = quick().retries(1).timeout(SHORT);
        let api = zenrows_at(url.clone()).policy(policy.clone()).build().unwrap();
        let through_api = api.fetch(with_secrets(PAGE)).header("cookie", "id=CANARY");
        let straight = direct(policy).get(with_secrets(&url)).header("cookie", "id=CANARY");
        for result in <[_; 2]>::from(tokio::join!(through_api, straight)) {
            assert!(!tries(&result).is_empty());
            assert_all_clean(&result);
        }
    }))
    .await;
    assert!(log().contains("retrying"));
}

#[tokio::test]
async fn a_key_that_the_api_repeats_is_blanked() {
    let api = Server::script([Reply::status(401).body(format!("unknown key {KEY}"))]);
    let error = zenrows(&api, quick()).fetch(PAGE).await.unwrap_err();
    assert_eq!(error.answer().unwrap().text(), format!("unknown key {}", "*".repeat(KEY.len())));
}

#[tokio::test]
async fn a_proxys_password_is_never_shown() {
    let closed = DeadPort::refusing();
    let builder = direct_builder().proxy(format!("http://user:CANARY@{}", closed.addr()));
    let client = builder.clone().build().unwrap();
    assert_clean(&format!("{builder:?} {client:?}"));
    assert_all_clean(&client.get(closed.url()).await);
    let error = direct_builder().proxy("ftp://user:CANARY@127.0.0.1").build().unwrap_err();
    assert_clean(&format!("{error} {error:?}"));
}

#[tokio::test]
async fn builders_and_refusals_show_no_secret() {
    let closed = DeadPort::refusing();
    let builder = zenrows_at(closed.base_url());
    let client = builder.clone().build().unwrap();
    let request = client.post(with_secrets(PAGE)).header("cookie", "CANARY").body("CANARY");
    let request = request.js_instructions(json!([{"fill": ["#password", "CANARY"]}]));
    assert_clean(&format!("{builder:?} {client:?} {request:?}"));
    let refused = [
        request,
        client.fetch(with_secrets("ftp://shop.test/")),
        client.fetch(PAGE).header("cookie", "CANARY\n"),
        client.fetch(PAGE).param("apikey", KEY),
    ];
    for request in refused {
        let result = request.await;
        assert!(matches!(result, Err(Error::Request(_))));
        assert_all_clean(&result);
    }
}
