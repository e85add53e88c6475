//! What the provider sees.

use super::*;

#[test]
fn parameters_pass_as_written_and_unjudged() {
    let api = pages();
    let query = "z=1&url=https%3a%2f%2fshop.test%2F%FF+a&mode=auto&js_render=true&z=2&bare";
    Running::before(&api).get(&format!("/v1?{query}&apikey={KEY}")).is(200, "page");
    assert_eq!(api.seen()[0].uri, format!("/v1/?apikey={KEY}&{query}"));
}

#[test]
fn headers_pass_except_those_for_the_gateway_and_custom_headers_is_not_added() {
    let api = pages();
    let ours = [
        "connection: x-hop",
        "x-hop: 1",
        "te: trailers",
        "proxy-authorization: Basic eA==",
        "forwarded: for=a",
        "x-forwarded-for: a",
        "x-real-ip: a",
        "via: 1.1 a",
        "retrywise-token: a",
        "x-api-key: a",
    ];
    let theirs = ["accept: text/html", "authorization: Bearer for-the-target", "cookie: a=1"];
    Running::before(&api).get_with(&page("a"), &[&ours[..], &theirs].concat()).is(200, "page");

    let seen = &api.seen()[0];
    let mut names: Vec<_> = seen.headers.keys().map(|name| name.as_str()).collect();
    names.sort_unstable();
    assert_eq!(names, ["accept", "authorization", "cookie", "host"]);
    assert_eq!(seen.header("host"), Some(&*api.addr().to_string()));
    assert_eq!(seen.param("custom_headers"), None);
}

#[test]
fn a_key_in_a_header_moves_to_where_no_target_sees_it() {
    let api = pages();
    let gateway = Running::before(&api);
    for header in [format!("x-api-key: {KEY}"), format!("authorization: Bearer {KEY}")] {
        gateway.get_with("/v1/?url=https://shop.test/", &[&header]).is(200, "page");
        let seen = api.seen().pop().unwrap();
        assert_eq!(seen.param("apikey"), Some(KEY));
        assert!(!format!("{:?}", seen.headers).contains(KEY));
    }
    assert_eq!(gateway.metric("keys"), 1);
}

#[test]
fn another_provider_is_served_at_its_own_path_in_its_own_way() {
    let api = pages();
    let client = gateway::client(Provider::SCRAPINGBEE, quick()).unwrap().base_url(api.base_url());
    let target = format!("/api/v1/?api_key={KEY}&url=https://shop.test/");
    Running::start(client, &settings()).get_with(&target, &["spb-a: 1"]).is(200, "page");
    let seen = &api.seen()[0];
    assert_eq!(seen.header("authorization"), Some(&*format!("Bearer {KEY}")));
    assert_eq!((seen.header("spb-a"), seen.query.len()), (Some("1"), 1));
}

#[test]
fn every_try_has_the_same_body() {
    let api = Server::script([Reply::status(503), Reply::ok("page")]);
    Running::before(&api).post(&page("a"), "a=1").answer().is(200, "page").ended("success", 2);
    assert!(api.seen().iter().all(|seen| seen.method == "POST" && seen.body == "a=1"));
}

#[test]
fn other_routes_pass_through_once() {
    let api = Server::script([Reply::status(503).body("busy")]);
    let route = "/v1/subscriptions/self/details?a=1";
    Running::before(&api).get_with(route, &[&format!("x-api-key: {KEY}")]).is(503, "busy");
    let [seen] = &api.seen()[..] else { panic!("it was not sent once") };
    assert_eq!((&*seen.uri, seen.header("x-api-key")), (route, Some(KEY)));
}

#[test]
fn a_key_not_yet_seen_to_work_has_one_try_in_flight() {
    let delay = Duration::from_millis(100);
    for target in [page("a"), format!("/v1/usage?apikey={KEY}")] {
        let api = Server::script([Reply::problem(401, "AUTH003").delay(delay)]);
        let gateway = Running::before(&api);
        for caller in [(); 4].map(|()| gateway.ask(&target)) {
            assert_eq!(caller.answer().status, 401);
        }
        assert!(api.gaps().iter().all(|&gap| gap >= delay), "{:?}", api.gaps());
    }
}

#[test]
fn one_keys_full_slots_hold_up_no_other() {
    let api = hanging();
    let gateway = Running::before(&api);
    let _stuck = gateway.ask(&page("hang"));
    wait_until(|| api.seen().len() == 1);
    gateway.get(&page_for("other", "a")).is(200, "page");
}

#[test]
fn scraperapis_key_and_parameters_are_read_from_its_headers_too() {
    let api = pages();
    let client =
        gateway::client(Provider::SCRAPERAPI, super::in_memory(quick().max_credits(30))).unwrap();
    let gateway = Running::start(client.base_url(api.base_url()), &settings());
    let key = format!("x-sapi-api_key: {KEY}");
    let get = |header| gateway.get_with("/?url=https://shop.test/", &[&key, header]);

    get("x-sapi-ultra_premium: true").ended("spend_cap", 0);
    get("x-sapi-url: https://linkedin.com/").problem(400, "bad_request");
    get("x-sapi-render: true").is(200, "page");
    let [seen] = &api.seen()[..] else { panic!("one was within the cap") };
    assert_eq!((seen.param("api_key"), seen.header("x-sapi-api_key")), (Some(KEY), None));
    assert_eq!(seen.header("x-sapi-render"), Some("true"));
}
