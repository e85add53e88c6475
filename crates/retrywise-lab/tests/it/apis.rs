//! What holds for every API. The vendors' own clients read the answers in `interop/`.

use std::time::Duration;

use reqwest::{Client, RequestBuilder};
use retrywise_lab::{Api, Model, Sandbox, Scenario};
use serde_json::{Value, json};

use crate::ANY_PORT;

pub(crate) async fn start(api: Api, scenario: Scenario) -> Sandbox {
    Sandbox::start(api, Model::new(scenario).latency(Duration::ZERO), None, ANY_PORT).await.unwrap()
}

pub(crate) fn client() -> Client {
    Client::builder().no_proxy().tls_certs_only([]).build().unwrap()
}

pub(crate) fn post(url: &str, body: &Value) -> RequestBuilder {
    client().post(url).header("content-type", "application/json").body(body.to_string())
}

/// The least that each API takes.
pub(crate) fn ask(api: Api, sandbox: &Sandbox, key: &str, url: &str) -> RequestBuilder {
    let base = sandbox.base_url();
    match api.name() {
        "zenrows" => post(&format!("{base}?apikey={key}&url={url}"), &Value::Null),
        "scrapfly" => post(&format!("{base}?key={key}&url={url}"), &Value::Null),
        "zyte" => {
            post(base, &json!({ "url": url, "httpResponseBody": true })).basic_auth(key, Some(""))
        }
        "firecrawl" => post(base, &json!({ "url": url, "formats": ["rawHtml"] })).bearer_auth(key),
        "brightdata" => {
            post(base, &json!({ "url": url, "zone": "z", "format": "raw" })).bearer_auth(key)
        }
        "oxylabs" => {
            post(base, &json!({ "url": url, "source": "universal" })).basic_auth("user", Some(key))
        }
        other => panic!("no request for {other}"),
    }
}

#[tokio::test]
async fn every_api_meets_the_same_failures_and_keeps_the_same_bill() {
    let mut bills = Vec::new();
    for api in Api::ALL {
        let sandbox = start(api, Scenario::Flaky).await;
        for url in Scenario::Flaky.urls(15).iter().cycle().take(20) {
            ask(api, &sandbox, "key", url).send().await.unwrap();
        }
        let bill = sandbox.bill().total;
        bills.push((bill.pages, bill.credits, bill.wasted_tries, bill.double_charged));
    }
    assert!(bills[0].2 > 0 && bills[0].3 > 0, "{bills:?}");
    assert_eq!(bills, [bills[0]; Api::ALL.len()]);
}

#[tokio::test]
async fn every_api_refuses_a_bad_key_or_target_for_free() {
    for api in Api::ALL {
        let sandbox = start(api, Scenario::Healthy).await;
        for (key, url, status) in
            [("", "https://a.test/", 401), ("wrong", "https://a.test/", 401), ("k", "a.test", 400)]
        {
            let response = ask(api, &sandbox, key, url).send().await.unwrap();
            assert_eq!(response.status(), status, "{} {key} {url}", api.name());
        }
        let bill = sandbox.bill().total;
        assert_eq!((bill.tries, bill.credits), (3, 0));
    }
}

#[tokio::test]
async fn a_body_that_is_no_json_object_is_refused() {
    for name in ["firecrawl", "brightdata"] {
        let sandbox = start(Api::named(name).unwrap(), Scenario::Healthy).await;
        for body in [json!([]), json!("url"), json!({ "url": 1, "formats": 1 })] {
            let response = post(sandbox.base_url(), &body).bearer_auth("k").send().await.unwrap();
            assert_eq!(response.status(), 400, "{name} {body}");
        }
    }
}

#[tokio::test]
async fn a_full_plan_refuses_in_each_apis_words() {
    let words = ["AUTH006", "over-user-limit", "TOO_MANY_CONCURRENT", "429", "rate_limit", "429"];
    for (api, word) in Api::ALL.into_iter().zip(words) {
        let model = Model::new(Scenario::Healthy).latency(Duration::MAX);
        let sandbox = Sandbox::start(api, model, Some(1), ANY_PORT).await.unwrap();
        let send = || ask(api, &sandbox, "key", "https://a.test/").send();
        let refused = tokio::select! { one = send() => one, other = send() => other }.unwrap();
        let head = format!("{} {:?}", refused.status(), refused.headers().get("x-brd-error-code"));
        let whole = head + &refused.text().await.unwrap();
        assert!(whole.contains(word), "{whole}");
        assert_eq!(sandbox.bill().total.over_limit, 1);
    }
}
