//! What goes on the wire, and what is refused before it.

use retrywise::marker::ZenRows;
use retrywise::zenrows::{Device, ExtractMode, Output, Resource, ResponseType, ScreenshotFormat};
use retrywise::{Error, RequestBuilder, ZenRowsClient, json};
use retrywise_testkit::{Reply, Server};

use crate::support::*;

type Request = RequestBuilder<ZenRows>;

/// The decoded parameters after the key and the URL.
async fn sent(build: impl FnOnce(Request) -> Request) -> String {
    let api = Server::script([Reply::ok("page")]);
    build(zenrows(&api, quick()).fetch(PAGE)).await.unwrap();
    let pairs = api.seen().remove(0).query.into_iter().skip(2);
    pairs.map(|(name, value)| format!("{name}={value}")).collect::<Vec<_>>().join(" ")
}

#[tokio::test]
async fn proxy_and_status_parameters_are_spelled_as_the_api_wants() {
    let proxy = sent(|it| it.premium_proxy(true).proxy_country("DE").session_id(7)).await;
    assert_eq!(proxy, "premium_proxy=true proxy_country=de session_id=7");
    let statuses = sent(|it| it.original_status(true).allowed_status_codes([404, 500])).await;
    assert_eq!(statuses, "allowed_status_codes=404,500 original_status=true");
}

#[tokio::test]
async fn browser_parameters_are_spelled_as_the_api_wants() {
    let waits = sent(|it| it.js_render(true).wait(ms(1500)).wait_for("#a>b")).await;
    assert_eq!(waits, "js_render=true wait=1500 wait_for=#a>b");
    let steps = json!([{"click": ".a"}]);
    let script = sent(|it| it.mode_auto(true).js_instructions(steps).json_response(true)).await;
    assert_eq!(script, r#"js_instructions=[{"click":".a"}] json_response=true mode=auto"#);
    let window =
        sent(|it| it.js_render(true).window_width(8).window_height(6).device(Device::Mobile)).await;
    assert_eq!(window, "device=mobile js_render=true window_height=6 window_width=8");
    let some = sent(|it| it.js_render(true).block_resources([Resource::Font, Resource::Xhr])).await;
    assert_eq!(some, "block_resources=font,xhr js_render=true");
    let none = sent(|it| it.js_render(true).block_resources([])).await;
    assert_eq!(none, "block_resources=none js_render=true");
}

#[tokio::test]
async fn output_parameters_are_spelled_as_the_api_wants() {
    assert_eq!(sent(|it| it.response_type(ResponseType::Markdown)).await, "response_type=markdown");
    assert_eq!(sent(|it| it.autoparse(true)).await, "autoparse=true");
    let css = sent(|it| it.css_extractor(json!({"links": "a @href"}))).await;
    assert_eq!(css, r#"css_extractor={"links":"a @href"}"#);
    let outputs = sent(|it| it.outputs([Output::Emails, Output::PhoneNumbers])).await;
    assert_eq!(outputs, "outputs=emails,phone_numbers");
    let fields =
        sent(|it| it.extract_mode(ExtractMode::Standard).extract_fields(["a", "b.c"])).await;
    assert_eq!(fields, "extract=standard extract_fields=a,b.c mode=auto");
}

#[tokio::test]
async fn screenshot_parameters_are_spelled_as_the_api_wants() {
    let shot = |request: Request| request.mode_auto(true).screenshot(true);
    let whole = sent(|it| shot(it).screenshot_fullpage(true)).await;
    assert_eq!(whole, "mode=auto screenshot=true screenshot_fullpage=true");
    let part = sent(|it| shot(it).screenshot_selector("h1")).await;
    assert_eq!(part, "mode=auto screenshot=true screenshot_selector=h1");
    let jpeg =
        sent(|it| shot(it).screenshot_format(ScreenshotFormat::Jpeg).screenshot_quality(80)).await;
    assert_eq!(jpeg, "mode=auto screenshot=true screenshot_format=jpeg screenshot_quality=80");
}

#[tokio::test]
async fn the_last_setter_wins_and_what_is_off_is_left_out() {
    assert_eq!(sent(|it| it.js_render(true).js_render(false).outputs([])).await, "");
    let passed = sent(|it| it.device(Device::Mobile).param("device", "tv").param("new", 1)).await;
    assert_eq!(passed, "device=tv new=1");
}

#[tokio::test]
async fn a_header_turns_custom_headers_on() {
    assert_eq!(sent(|it| it.header("referer", "x")).await, "custom_headers=true");
    let kept_back = sent(|it| it.header("referer", "x").custom_headers(false)).await;
    assert_eq!(kept_back, "custom_headers=false");
}

#[tokio::test]
async fn the_url_and_the_values_stay_text() {
    let (api, url) =
        (Server::script([Reply::ok("page")]), "https://shop.test/é?a=1&js_render=true#x+%20");
    zenrows(&api, quick()).fetch(url).param("note", "a&b=c").await.unwrap();
    let expected = [("apikey", KEY), ("url", url), ("note", "a&b=c")];
    assert_eq!(api.seen()[0].query, expected.map(|(name, value)| (name.into(), value.into())));
}

#[tokio::test]
async fn a_mistake_is_named_and_nothing_is_sent() {
    let api = Server::script([Reply::ok("page")]);
    let client = zenrows(&api, quick().set("limits.body", 1024).unwrap());
    let fetch = || client.fetch(PAGE);
    let mistakes = [
        (client.fetch("shop.test"), "no scheme"),
        (fetch().mode_auto(true).js_render(true), "cannot go with js_render"),
        (fetch().wait(ms(1)), "wait needs js_render"),
        (fetch().proxy_country("us"), "needs premium_proxy"),
        (fetch().premium_proxy(true).proxy_country("Spain"), "two letters"),
        (fetch().screenshot_quality(0), "1 to 100"),
        (fetch().css_extractor(r#"{"title": "h1"}"#), "must be an object"),
        (fetch().js_instructions(json!({"click": "a"})), "must be an array"),
        (fetch().param("apikey", "other"), "set by the client"),
        (fetch().method("DELETE"), "GET, POST, PUT"),
        (fetch().header("x-note", "two\nlines").screenshot_quality(0), "x-note"),
        (client.post(PAGE).body(vec![0; 1025]), "limits.body"),
    ];
    for (request, words) in mistakes {
        let error = request.await.unwrap_err();
        assert!(matches!(error, Error::Request(_)) && error.to_string().contains(words), "{error}");
    }
    assert_eq!(api.seen().len(), 0);
}

#[test]
fn a_blank_key_is_refused_with_the_variable_to_set() {
    assert!(ZenRowsClient::new(" ").unwrap_err().to_string().contains("ZENROWS_API_KEY"));
}
