use std::{net::SocketAddr, time::Duration};

use reqwest::{Client, Method, RequestBuilder, Response};
use retrywise_lab::{Api, Bill, Model, Sandbox, Scenario, StartError, page};
use serde_json::Value;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::ANY_PORT;

const URL: &str = "https://a.test/";
const FETCH: &str = "/v1/?apikey=k&url=https://a.test/";

async fn start(scenario: Scenario) -> Sandbox {
    let model = Model::new(scenario).latency(Duration::ZERO);
    Sandbox::start(Api::ZENROWS, model, None, ANY_PORT).await.unwrap()
}

/// A sandbox whose only slot is held, for good, by the connection returned.
async fn start_full() -> (Sandbox, TcpStream) {
    let model = Model::new(Scenario::Healthy).latency(Duration::MAX);
    let sandbox = Sandbox::start(Api::ZENROWS, model, Some(1), ANY_PORT).await.unwrap();
    let stream = begin_try(&sandbox).await;
    (sandbox, stream)
}

async fn begin_try(sandbox: &Sandbox) -> TcpStream {
    let mut stream = TcpStream::connect(address(sandbox)).await.unwrap();
    stream.write_all(format!("GET {FETCH} HTTP/1.1\r\nHost: x\r\n\r\n").as_bytes()).await.unwrap();
    while sandbox.bill().total.tries == 0 {
        tokio::task::yield_now().await;
    }
    stream
}

fn address(sandbox: &Sandbox) -> SocketAddr {
    let rest = sandbox.base_url().strip_prefix("http://").unwrap();
    rest.strip_suffix("/v1/").unwrap().parse().unwrap()
}

fn request(sandbox: &Sandbox, method: Method, path: &str) -> RequestBuilder {
    let client = Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
    client.request(method, format!("http://{}{path}", address(sandbox)))
}

async fn get(sandbox: &Sandbox, path: &str) -> Response {
    request(sandbox, Method::GET, path).send().await.unwrap()
}

async fn json(response: Response) -> Value {
    serde_json::from_slice(&response.bytes().await.unwrap()).unwrap()
}

#[tokio::test]
async fn a_page_comes_with_the_apis_headers() {
    let sandbox = start(Scenario::Healthy).await;
    let response = get(&sandbox, FETCH).await;
    let headers = response.headers();
    assert_eq!(headers["concurrency-limit"], "20");
    assert_eq!(headers["concurrency-remaining"], "19");
    assert_eq!(headers["zr-final-url"], URL);
    assert_eq!(headers["x-request-id"].len(), 32);
    assert_eq!(response.text().await.unwrap(), page(URL));
}

#[tokio::test]
async fn each_tier_has_its_price() {
    let sandbox = start(Scenario::Healthy).await;
    for (options, credits, dollars) in [
        ("js_render=false", "1", "0.001"),
        ("js_render=True", "5", "0.005"),
        ("premium_proxy=true", "10", "0.01"),
        ("js_render=true&premium_proxy=true", "25", "0.025"),
        ("mode=auto", "1", "0.001"),
        ("mode=auto&proxy_country=de", "10", "0.01"),
    ] {
        let response = get(&sandbox, &format!("{FETCH}&{options}")).await;
        assert_eq!(response.headers()["x-request-credits"], credits, "{options}");
        assert_eq!(response.headers()["x-request-cost"], dollars, "{options}");
    }
    assert_eq!(sandbox.bill().total.credits, 52);
}

#[tokio::test]
async fn a_bad_request_gets_a_free_problem_document() {
    let sandbox = start(Scenario::Healthy).await;
    for (method, path, status, code) in [
        (Method::GET, "/v1/?apikey=&url=https://a.test/", 401, "AUTH001"),
        (Method::GET, "/v1/?apikey=wrong&url=https://a.test/", 401, "AUTH003"),
        (Method::GET, "/v1/?apikey=k", 400, "REQS004"),
        (Method::GET, "/v1/?apikey=k&url=ftp://a.test/", 400, "REQS004"),
        (Method::GET, "/v1/?apikey=k&url=%ff%00", 400, "REQS004"),
        (Method::GET, &format!("{FETCH}&mode=auto&js_render=true"), 400, "REQS004"),
        (Method::GET, &format!("{FETCH}&proxy_country=de"), 400, "REQS004"),
        (Method::GET, &format!("{FETCH}&screenshot=true"), 400, "REQS004"),
        (Method::DELETE, FETCH, 405, "REQS005"),
    ] {
        let response = request(&sandbox, method, path).send().await.unwrap();
        assert_eq!(response.status(), status, "{path}");
        assert_eq!(response.headers()["content-type"], "application/problem+json");
        assert_eq!(json(response).await["code"], code, "{path}");
    }
    let bill = sandbox.bill().total;
    assert_eq!((bill.tries, bill.wasted_tries, bill.credits), (9, 9, 0));
}

#[tokio::test]
async fn an_oversized_body_is_refused() {
    let sandbox = start(Scenario::Healthy).await;
    let post = request(&sandbox, Method::POST, FETCH).body(vec![0; (16 << 20) + 1]);
    assert_eq!(post.send().await.unwrap().status(), 413);
}

#[tokio::test]
async fn only_the_same_request_is_a_double_charge() {
    let sandbox = start(Scenario::Healthy).await;
    for (method, body) in [(Method::POST, "a"), (Method::POST, "b"), (Method::PUT, "a")] {
        request(&sandbox, method, FETCH).body(body).send().await.unwrap();
    }
    get(&sandbox, &format!("{FETCH}&wait=1&device=mobile")).await;
    assert_eq!(sandbox.bill().total.double_charged, 0);

    let reordered = format!("/v1/?device=mobile&wait=1&url={URL}");
    request(&sandbox, Method::GET, &reordered).header("X-API-Key", "other").send().await.unwrap();
    let bill = sandbox.bill().total;
    assert_eq!((bill.pages, bill.credits, bill.double_charged), (4, 5, 1));
}

#[tokio::test]
async fn extract_autoparse_and_screenshot_change_the_format() {
    let sandbox = start(Scenario::Healthy).await;
    let extracted = json(get(&sandbox, &format!("{FETCH}&extract=auto")).await).await;
    let parsed = json(get(&sandbox, &format!("{FETCH}&autoparse=true")).await).await;
    assert_eq!(parsed["url"], URL);
    assert_eq!(extracted, serde_json::json!({ "parsed": parsed, "html": page(URL) }));

    let screenshot = get(&sandbox, &format!("{FETCH}&screenshot=true&js_render=true")).await;
    assert!(screenshot.bytes().await.unwrap().starts_with(b"\x89PNG"));
}

#[tokio::test]
async fn markup_and_line_breaks_in_a_url_stay_text() {
    let sandbox = start(Scenario::Healthy).await;
    let response = get(&sandbox, &format!("{FETCH}%3Cb%3E%26%22%0D%0AX-Extra:1")).await;
    assert!(!response.headers().contains_key("x-extra"));
    assert!(response.text().await.unwrap().contains("https://a.test/&lt;b&gt;&amp;&quot;"));
}

#[tokio::test]
async fn a_busy_host_sends_retry_after() {
    let sandbox = start(Scenario::BusyHost).await;
    let response = get(&sandbox, "/v1/?apikey=k&url=https://BUSY.test/").await;
    assert_eq!(response.status(), 503);
    assert_eq!(response.headers()["retry-after"], "5");
}

#[tokio::test]
async fn an_abandoned_try_keeps_its_slot() {
    let (sandbox, mut stream) = start_full().await;
    stream.shutdown().await.unwrap();
    assert_eq!(stream.read(&mut [0]).await.unwrap(), 0, "the server saw the client leave");

    let refused = get(&sandbox, FETCH).await;
    assert_eq!(refused.status(), 429);
    assert_eq!(refused.headers()["concurrency-remaining"], "0");
    assert!(!refused.headers().contains_key("retry-after"));
    assert_eq!(json(refused).await["code"], "AUTH006");
    assert_eq!(sandbox.bill().hosts["a.test"].over_limit, 1);
}

#[tokio::test]
async fn usage_and_the_bill_are_served() {
    let sandbox = start(Scenario::OutOfCredit).await;
    get(&sandbox, &format!("{FETCH}&js_render=true")).await;

    let usage = json(get(&sandbox, "/v1/subscriptions/self/details?apikey=k").await).await;
    assert_eq!((&usage["usage_credits"], &usage["usage_percent"]), (&5.into(), &10.into()));
    assert_eq!(usage["plan"]["products"]["api"]["concurrency"]["limit"], 20);
    assert_eq!(get(&sandbox, "/v1/subscriptions/self/details").await.status(), 401);

    let bill: Bill = serde_json::from_value(json(get(&sandbox, "/bill").await).await).unwrap();
    assert_eq!((bill.total.tries, bill.hosts["a.test"].credits), (1, 5));
}

#[tokio::test]
async fn a_try_from_before_a_reset_stays_off_the_new_bill() {
    let model = Model::new(Scenario::Healthy).latency(Duration::from_millis(500));
    let sandbox = Sandbox::start(Api::ZENROWS, model, None, ANY_PORT).await.unwrap();
    let unused = sandbox.bill();
    let _client = begin_try(&sandbox).await;
    assert_eq!(get(&sandbox, "/reset").await.status(), 405);
    request(&sandbox, Method::POST, "/reset").send().await.unwrap();
    sandbox.settled().await;
    assert_eq!(sandbox.bill(), unused);
}

#[tokio::test]
async fn the_url_list_is_served_within_a_limit() {
    let sandbox = start(Scenario::Mixed).await;
    let list = get(&sandbox, "/urls?count=7").await.text().await.unwrap();
    assert_eq!(list.lines().collect::<Vec<_>>(), Scenario::Mixed.urls(7));
    for count in ["-1", "many", "1000001"] {
        assert_eq!(get(&sandbox, &format!("/urls?count={count}")).await.status(), 400);
    }
}

#[tokio::test]
async fn dropping_the_sandbox_closes_its_connections() {
    let (sandbox, mut stream) = start_full().await;
    drop(sandbox);
    assert_eq!(stream.read(&mut [0]).await.unwrap_or(0), 0);
}

#[tokio::test]
async fn bad_settings_are_errors() {
    let running = start(Scenario::Healthy).await;
    let start = |slots, address: std::net::SocketAddr| {
        Sandbox::start(Api::ZENROWS, Model::new(Scenario::Healthy), slots, address)
    };
    assert!(matches!(start(Some(0), ANY_PORT.into()).await, Err(StartError::NoSlots)));
    assert!(matches!(start(None, address(&running)).await, Err(StartError::Listen { .. })));
}
