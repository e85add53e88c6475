//! The middleware, on a reqwest client of the user's.

use http_body_util::Full;
use reqwest::{Body, Response, Url};
use reqwest_middleware::{ClientBuilder, ClientWithMiddleware, Error, Result};
use retrywise::{Bytes, Failure, Policy, Provider, Reason, Report, RetryMiddleware};
use retrywise_testkit::{DeadPort, Reply, Server};

use crate::support::{KEY, PAGE, SHORT, failing_once, quick, soon, zenrows};

fn client(provider: Provider, policy: Policy) -> ClientWithMiddleware {
    let inner = reqwest::Client::builder().retry(reqwest::retry::never()).no_proxy();
    let retries = RetryMiddleware::new(provider, &policy).unwrap();
    ClientBuilder::new(inner.build().unwrap()).with(retries).build()
}

fn site() -> ClientWithMiddleware {
    client(Provider::DIRECT, quick())
}

fn api() -> ClientWithMiddleware {
    client(Provider::ZENROWS, quick())
}

fn asking(base_url: String, page: &str) -> Url {
    let params = [("apikey", KEY), ("url", page), ("js_render", "true")];
    Url::parse_with_params(&base_url, params).unwrap()
}

fn report(result: &Result<Response>) -> &Report {
    match result {
        Ok(response) => response.extensions().get().unwrap(),
        Err(error) => RetryMiddleware::report_of(error).unwrap(),
    }
}

fn ending(result: &Result<Response>) -> (Reason, usize) {
    (report(result).reason(), report(result).tries().len())
}

fn failure(result: &Result<Response>) -> Option<Failure> {
    report(result).verdict()?.failure
}

#[tokio::test]
async fn a_retried_response_keeps_its_url_address_headers_and_body() {
    let server = Server::script([Reply::status(503), Reply::ok("page").header("etag", "7")]);
    let url = format!("{}/a?b=c", server.url());
    let result = site().put(&url).body("data").send().await;
    assert_eq!((ending(&result), report(&result).cost().bytes), ((Reason::Success, 2), 12));
    assert!(server.seen().iter().all(|seen| seen.body == "data"));
    let response = result.unwrap();
    assert_eq!((response.url().as_str(), response.remote_addr()), (&*url, Some(server.addr())));
    assert_eq!(response.headers()["etag"], "7");
    assert_eq!(response.text().await.unwrap(), "page");
}

#[tokio::test]
async fn an_error_body_gives_its_code_and_is_still_there() {
    let server = Server::script([Reply::problem(422, "RESP001")]);
    let result = api().get(asking(server.base_url(), PAGE)).send().await;
    assert_eq!(ending(&result), (Reason::Permanent, 1));
    assert_eq!(report(&result).verdict().unwrap().code.as_deref(), Some("RESP001"));
    let response = result.unwrap();
    assert_eq!(response.status(), 422);
    assert!(response.text().await.unwrap().contains("RESP001"));
}

#[tokio::test]
async fn a_cut_body_is_retried_on_a_site_and_an_error_on_an_api() {
    let server = failing_once(Reply::ok("half of this").cut_body());
    let result = site().get(server.url()).send().await;
    assert_eq!(ending(&result), (Reason::Success, 2));
    assert_eq!(result.unwrap().text().await.unwrap(), "page");

    let result = api().get(asking(server.base_url(), PAGE)).send().await;
    assert_eq!(ending(&result), (Reason::MaybeCharged, 1));
    assert_eq!(report(&result).cost().credits_uncertain, 5);
    assert!(result.is_err());
}

#[tokio::test]
async fn a_streamed_body_is_sent_once_and_whole() {
    let server = failing_once(Reply::status(503));
    let stream = Body::wrap(Full::new(Bytes::from("data")));
    let result = site().put(server.url()).body(stream).send().await;
    assert_eq!(ending(&result), (Reason::Retries, 1));
    assert_eq!(server.seen().iter().map(|seen| &seen.body).collect::<Vec<_>>(), ["data"]);
}

#[tokio::test]
async fn a_post_is_resent_only_with_an_idempotency_key() {
    let server = failing_once(Reply::reset());
    let bare = site().post(format!("{}/bare", server.url())).send().await;
    assert_eq!(ending(&bare), (Reason::MaybeCharged, 1));
    let keyed = site().post(server.url()).header("idempotency-key", "abc").send().await;
    assert_eq!(ending(&keyed), (Reason::Success, 2));
}

#[tokio::test]
async fn either_timeout_ends_a_try_as_a_read_timeout() {
    let server = Server::script([Reply::hang(), Reply::ok("half of this").stall_body()]);
    let url = asking(server.base_url(), PAGE);
    let users = soon(api().get(url.clone()).timeout(SHORT).send()).await;
    let policys = soon(client(Provider::ZENROWS, quick().timeout(SHORT)).get(url).send()).await;
    for result in [users, policys] {
        assert_eq!(ending(&result), (Reason::MaybeCharged, 1));
        assert_eq!(failure(&result), Some(Failure::ReadTimeout));
    }
}

#[tokio::test]
async fn endless_redirects_and_oversized_bodies_are_not_retried() {
    let server = Server::script([Reply::status(302).header("location", "/")]);
    let result = site().get(server.url()).send().await;
    assert_eq!((ending(&result).1, failure(&result)), (1, Some(Failure::Redirects)));

    let server = Server::script([Reply::ok([b'x'; 2000])]);
    let small = client(Provider::DIRECT, quick().set("limits.answer", "1000").unwrap());
    let result = small.get(server.url()).send().await;
    assert_eq!((ending(&result).1, failure(&result)), (1, Some(Failure::TooLarge)));
}

#[tokio::test]
async fn an_apis_breaker_is_kept_by_the_target_host() {
    let server = Server::script([Reply::problem(422, "RESP001")]);
    let client = api();
    let get = |page| client.get(asking(server.base_url(), page)).send();
    for _ in 0..20 {
        assert_eq!(ending(&get(PAGE).await), (Reason::Permanent, 1));
    }
    assert_eq!(ending(&get(PAGE).await), (Reason::Parked, 0));
    assert_eq!(ending(&get("https://other.test/").await), (Reason::Permanent, 1));
}

#[tokio::test]
async fn an_earlier_answer_is_kept_but_does_not_hide_a_later_failure() {
    let server = Server::script([Reply::status(503), Reply::reset()]);
    let result = api().get(asking(server.base_url(), PAGE)).send().await;
    assert_eq!(ending(&result), (Reason::MaybeCharged, 2));
    let Err(Error::Middleware(error)) = result else { panic!("it should be our error") };
    assert_eq!(error.downcast_ref::<retrywise::Error>().unwrap().answer().unwrap().status(), 503);
}

#[tokio::test]
async fn no_error_shows_the_key() {
    let port = DeadPort::refusing();
    let server = Server::script([Reply::status(503).body(KEY), Reply::ok("half of it").cut_body()]);
    let no_target = Url::parse_with_params(&server.base_url(), [("apikey", KEY)]).unwrap();
    for (url, says) in [
        (asking(port.base_url(), PAGE), "refused"),
        (asking(server.base_url(), PAGE), "broke off"),
        (no_target, "needs one url parameter"),
    ] {
        let error = api().get(url).send().await.unwrap_err();
        let shown = format!("{error} {error:?} {error:#?}");
        assert!(shown.contains(says) && !shown.contains(KEY), "{shown}");
    }
    assert_eq!(server.seen().len(), 2);
}

#[tokio::test]
async fn a_bad_page_is_the_response_and_its_report_says_so() {
    let server = Server::script([Reply::ok("sold out")]);
    let retries = RetryMiddleware::new(Provider::DIRECT, &quick()).unwrap();
    let retries = retries.reject_if("sold_out", |page| page.text() == "sold out");
    let inner = reqwest::Client::builder().no_proxy().build().unwrap();
    let result = ClientBuilder::new(inner).with(retries).build().get(server.url()).send().await;
    assert_eq!(ending(&result), (Reason::BadPage, 1));
    assert_eq!(result.unwrap().text().await.unwrap(), "sold out");
}

#[tokio::test]
async fn a_page_that_a_client_bought_is_a_hit_unless_the_request_has_a_login() {
    let (server, dir) = (Server::script([Reply::ok("page")]), tempfile::tempdir().unwrap());
    let policy = quick().cache(dir.path());
    zenrows(&server, policy.clone()).fetch(PAGE).js_render(true).await.unwrap();
    let client = client(Provider::ZENROWS, policy);
    let url = asking(server.base_url(), PAGE);

    let hit = client.get(url.clone()).header("x-trace", "1").send().await;
    assert!(report(&hit).cached());
    assert_eq!(hit.unwrap().text().await.unwrap(), "page");
    for _ in 0..2 {
        let own = client.get(format!("{url}&custom_headers=true")).header("cookie", "a=1");
        assert!(!report(&own.send().await).cached());
    }
    assert_eq!(server.seen().len(), 3);
}

#[tokio::test]
async fn an_inner_clients_cookies_get_no_other_users_page() {
    for (name, value) in [("cache-control", "private"), ("vary", "Cookie"), ("set-cookie", "a=1")] {
        let server = Server::start(move |seen| {
            Reply::ok(seen.header("cookie").unwrap()).header(name, value)
        });
        let dir = tempfile::tempdir().unwrap();
        for user in ["user=ann", "user=bob"] {
            let cookie = [(http::header::COOKIE, user.parse().unwrap())].into_iter().collect();
            let inner = reqwest::Client::builder().no_proxy().default_headers(cookie);
            let retries = RetryMiddleware::new(Provider::DIRECT, &quick().cache(dir.path()));
            let client = ClientBuilder::new(inner.build().unwrap()).with(retries.unwrap()).build();
            let response = client.get(server.url()).send().await.unwrap();
            assert_eq!(response.text().await.unwrap(), user);
        }
    }
}
