//! How a call's ending reaches its caller.

use retrywise::Fleet;
use retrywise_testkit::{DeadPort, Redis};

use super::*;

#[test]
fn the_final_answer_comes_through_and_extract_does_not_fall_back() {
    let refusal = r#"{"code":"REQS007"}"#;
    let api = Server::script([Reply::status(403).body(refusal).header("x-request-id", "7")]);
    let answer = Running::before(&api).get(&(page("a") + "&extract=auto"));
    assert_eq!(answer.is(403, refusal).ended("permanent", 1).header("x-request-id"), Some("7"));
    assert_eq!(api.seen().len(), 1);
}

#[test]
fn a_parked_host_is_503_unsent() {
    let api = Server::script([Reply::problem(422, "RESP001")]);
    let gateway = Running::with(&api, quick().set("breaker.min_park", "60s").unwrap(), |_| {});
    for _ in 0..20 {
        gateway.get(&page("a")).ended("permanent", 1);
    }
    let answer = gateway.get(&page("a")).problem(503, "parked").ended("parked", 0);
    assert!(answer.header("retry-after").unwrap().parse::<u32>().unwrap() > 1);
    assert_eq!(api.seen().len(), 20);
}

#[test]
fn a_try_that_may_be_charged_hides_behind_no_earlier_503() {
    for lost in [Reply::reset(), Reply::ok("half a page").cut_body()] {
        let api = Server::script([Reply::status(503), lost]);
        let answer = Running::before(&api).get(&page("a"));
        answer.problem(424, "maybe_charged").ended("maybe_charged", 2);
    }
}

#[test]
fn a_provider_out_of_reach_is_502() {
    let port = DeadPort::refusing();
    let client = gateway::client(Provider::ZENROWS, quick()).unwrap().base_url(port.base_url());
    let answer = Running::start(client, &settings()).get(&page("a"));
    answer.problem(502, "unreachable").ended("retries", 3);
}

#[test]
fn the_spend_cap_is_402_for_each_key_at_the_dearer_reading() {
    let api = pages();
    let gateway = Running::with(&api, quick().max_credits(1), |_| {});
    gateway.get(&(page("a") + "&js_render=true&js_render=false")).problem(402, "spend_cap");
    gateway.get(&page("a")).is(200, "page");
    gateway.get(&page("b")).problem(402, "spend_cap").ended("spend_cap", 0);
    gateway.get(&page_for("other", "b")).is(200, "page");
}

#[test]
fn a_cap_that_cannot_be_checked_says_that_the_fleets_server_is_away() {
    let (api, Some(mut redis)) = (pages(), Redis::start()) else { return };
    let fleet = Fleet::connect(&redis.url()).unwrap();
    let gateway = Running::start(upstream(&api, quick().max_credits(9)).fleet(fleet), &settings());
    gateway.get(&page("a")).is(200, "page");
    assert_eq!(gateway.metric("fleet_connected"), 1);
    redis.stop();
    gateway.get(&page("b")).problem(503, "fleet_away");
    assert_eq!((gateway.metric("fleet_connected"), api.seen().len()), (0, 1));
}

#[test]
fn metrics_count_tries_and_credits_and_name_no_host_or_key() {
    let api = Server::script([Reply::status(503), Reply::ok("page")]);
    let gateway = Running::before(&api);
    gateway.get(&(page("a") + "&js_render=true")).ended("success", 2);
    assert_eq!(gateway.metric(r#"calls_total{reason="success"}"#), 1);
    assert_eq!(gateway.metric(r#"tries_total{verdict="transient",fault="host"}"#), 1);
    assert_eq!(gateway.metric("credits_total"), 5);
    let all = gateway.get("/metrics").body;
    assert!(!all.contains(KEY) && !all.contains("shop.test"));
}

#[test]
fn a_drain_finishes_the_try_in_flight_and_starts_no_other() {
    let api = Server::script([Reply::ok("page").delay(Duration::from_secs(2))]);
    let gateway = Running::before(&api);
    let (_idle, sent) = (gateway.write(""), gateway.ask(&page("a")));
    wait_until(|| api.seen().len() == 1);
    let queued = gateway.ask(&page("b"));
    gateway.wait_for("callers", 2);
    gateway.stop.cancel();
    queued.answer().problem(503, "draining").ended("draining", 0);
    sent.answer().is(200, "page");
    wait_until(|| gateway.serving.is_finished());
    assert_eq!(api.seen().len(), 1);
}

#[test]
fn a_request_that_meets_a_drain_on_an_open_connection_is_told_that_it_cost_nothing() {
    let api = Server::script([Reply::ok("page")]);
    let gateway = Running::before(&api);
    let mut idle = gateway.write("");
    gateway.stop.cancel();
    wait_until(|| std::net::TcpStream::connect(gateway.address).is_err());
    let request = format!("GET {} HTTP/1.1\r\nhost: localhost\r\n\r\n", page("a"));
    std::io::Write::write_all(&mut idle.0, request.as_bytes()).unwrap();
    assert_eq!(idle.answer().problem(503, "draining").header("connection"), Some("close"));
    assert!(api.seen().is_empty());
}

#[test]
fn a_missing_page_is_marked() {
    let home = Reply::ok("home").header("zr-final-url", "https://shop.test/");
    let api = Server::script([home, Reply::ok("page")]);
    let gateway = Running::before(&api);
    let missing = gateway.get(&page("a")).is(200, "home").ended("permanent", 1);
    assert_eq!(missing.header("retrywise-missing"), Some("true"));
    assert_eq!(gateway.get(&page("a")).header("retrywise-missing"), None);
}

#[test]
fn a_block_page_comes_through_with_its_reason() {
    let challenge = "<script>window._cf_chl_opt = {}</script>";
    let api = Server::script([Reply::ok(challenge)]);
    Running::before(&api).get(&page("a")).is(200, challenge).ended("bad_page", 1);
}
