//! A paid page outlives its caller.

use super::*;

const SLOW: Duration = Duration::from_secs(1);

/// Takes its time over a target's first try, which gets this reply. Later ones get a new page.
fn slow_at_first(reply: Reply) -> Server {
    Server::script([reply.delay(SLOW), Reply::ok("new")])
}

/// Sends a request, and leaves while its try is in flight.
fn abandon(gateway: &Running, api: &Server, target: &str, headers: &[&str]) {
    let (tries, orphans) = (api.seen().len(), gateway.metric("orphaned_tries_total"));
    let caller = gateway.send("GET", target, headers, "");
    wait_until(|| api.seen().len() > tries);
    drop(caller);
    gateway.wait_for("orphaned_tries_total", orphans + 1);
}

#[test]
fn the_next_identical_request_joins_the_try_and_the_one_after_pays() {
    let api = slow_at_first(Reply::ok("paid"));
    let gateway = Running::before(&api);
    abandon(&gateway, &api, &page("a"), &["traceparent: 1"]);
    let joined = gateway.get_with(&page("a"), &["traceparent: 2"]).is(200, "paid");
    assert_eq!(joined.ended("success", 1).header("retrywise-kept"), Some("true"));
    gateway.get(&page("a")).is(200, "new");
    assert_eq!(api.seen().len(), 2);
}

#[test]
fn a_kept_page_goes_to_no_other_key_or_request() {
    let api = slow_at_first(Reply::ok("paid"));
    let gateway = Running::before(&api);
    let target = page("a") + "&custom_headers=true";
    abandon(&gateway, &api, &target, &["cookie: me"]);
    gateway.wait_for("kept_pages", 1);
    gateway.get_with(&target.replace(KEY, "other"), &["cookie: me"]).is(200, "new");
    gateway.get_with(&target, &["cookie: you"]).is(200, "new");
    gateway.get_with(&format!("{target}&js_render=true"), &["cookie: me"]).is(200, "new");
    gateway.send("POST", &target, &["cookie: me"], "").answer().is(200, "new");
    gateway.get_with(&target, &["cookie: me"]).is(200, "paid");
    assert_eq!(gateway.metric("kept_bytes"), 0);
}

#[test]
fn the_page_outlives_a_caller_who_joined_and_left_too() {
    let api = Server::script([Reply::ok("paid").delay(2 * SLOW)]);
    let gateway = Running::before(&api);
    abandon(&gateway, &api, &page("a"), &[]);
    gateway.wait_for("callers", 0);
    let joined = gateway.ask(&page("a"));
    gateway.wait_for("callers", 1);
    drop(joined);
    gateway.wait_for("callers", 0);
    gateway.get(&page("a")).is(200, "paid");
    assert_eq!(api.seen().len(), 1);
}

#[test]
fn callers_who_stay_share_nothing() {
    let api = slow_at_first(Reply::ok("paid"));
    let gateway = Running::before(&api);
    let first = gateway.ask(&page("a"));
    wait_until(|| api.seen().len() == 1);
    gateway.get(&page("a")).is(200, "new");
    first.answer().is(200, "paid");
}

#[test]
fn a_free_failure_is_neither_retried_nor_kept() {
    let api = slow_at_first(Reply::status(503));
    let gateway = Running::before(&api);
    abandon(&gateway, &api, &page("a"), &[]);
    gateway.get(&page("a")).is(200, "new").ended("success", 1);
    gateway.stop.cancel();
    wait_until(|| gateway.serving.is_finished());
    assert_eq!(api.seen().len(), 2);
}

#[test]
fn the_next_caller_hears_of_a_try_that_may_have_been_charged() {
    let api = slow_at_first(Reply::reset());
    let gateway = Running::before(&api);
    abandon(&gateway, &api, &page("a"), &[]);
    gateway.get(&page("a")).problem(424, "maybe_charged");
    assert_eq!(api.seen().len(), 1);
}

#[test]
fn kept_pages_are_bounded_in_age() {
    let api = slow_at_first(Reply::ok("paid"));
    let gateway = Running::with(&api, quick(), |it| it.keep_for = Duration::from_millis(50));
    abandon(&gateway, &api, &page("a"), &[]);
    gateway.wait_for("pages_lost_total", 1);
    gateway.get(&page("a")).is(200, "new");
}

#[test]
fn the_oldest_kept_page_makes_room() {
    let paid = "x".repeat(10_000);
    let api = slow_at_first(Reply::ok(&paid));
    let gateway = Running::with(&api, quick(), |it| it.kept_bytes = 15_000);
    for name in ["a", "b"] {
        abandon(&gateway, &api, &page(name), &[]);
    }
    gateway.wait_for("pages_lost_total", 1);
    gateway.get(&page("a")).is(200, "new");
    gateway.get(&page("b")).is(200, &paid);
}
