//! Each bound refuses what is past it, and recovers.

use super::*;

#[test]
fn a_url_or_a_body_over_its_limit_is_refused() {
    let api = pages();
    let policy = quick().set("limits.url", 20).unwrap().set("limits.body", 4).unwrap();
    let gateway = Running::with(&api, policy, |_| {});
    gateway.get(&page("abc")).problem(414, "url_too_long");
    let promised = gateway.send("POST", &page("a"), &["content-length: 5"], "");
    promised.answer().problem(413, "body_too_large");
    let chunks = "3\r\nabc\r\n2\r\nde\r\n0\r\n\r\n";
    let chunked = gateway.send("POST", &page("a"), &["transfer-encoding: chunked"], chunks);
    chunked.answer().problem(413, "body_too_large");
    assert!(api.seen().is_empty());
    gateway.post(&page("ab"), "abcd").answer().is(200, "page");
}

#[test]
fn slow_headers_and_slow_bodies_are_cut_off() {
    let api = pages();
    let gateway = Running::with(&api, quick(), |it| it.request_timeout = Duration::from_secs(1));
    let slow = [gateway.write(""), gateway.write("GET /healthz HTTP/1.1\r\nhost: local")];
    let slow_body = gateway.send("POST", &page("a"), &["content-length: 5"], "a");
    assert_eq!(slow.map(Caller::until_closed), ["", ""]);
    slow_body.answer().problem(408, "slow_request");
    assert!(api.seen().is_empty());
}

#[test]
fn the_time_to_send_a_request_does_not_bound_its_answer() {
    let api = Server::script([Reply::ok("page").delay(Duration::from_secs(2))]);
    let gateway = Running::with(&api, quick(), |it| it.request_timeout = Duration::from_secs(1));
    gateway.get(&page("a")).is(200, "page");
}

#[test]
fn waiting_callers_are_bounded_and_one_who_leaves_makes_room() {
    let api = hanging();
    let gateway = Running::with(&api, quick(), |it| it.waiting = 2);
    let _sent = gateway.ask(&page("hang"));
    wait_until(|| api.seen().len() == 1);
    let queued = gateway.ask(&page("never-sent"));
    gateway.wait_for("callers", 2);
    gateway.get(&page_for("other", "a")).problem(503, "too_many_callers");
    drop(queued);
    gateway.wait_for("callers", 1);
    gateway.get(&page_for("other", "a")).is(200, "page");
    assert_eq!(api.seen().len(), 2);
}

#[test]
fn request_bodies_held_are_bounded() {
    let api = pages();
    let gateway = Running::with(&api, quick(), |it| it.held_bytes = 10);
    let unfinished = gateway.send("POST", &page("a"), &["content-length: 9"], "12345678");
    gateway.wait_for("held_bytes", 8);
    gateway.post(&page("b"), "123").answer().problem(503, "too_many_bytes");
    drop(unfinished);
    gateway.wait_for("held_bytes", 0);
    gateway.post(&page("b"), "123").answer().is(200, "page");
}

#[test]
fn an_unread_answer_counts_as_held_until_its_caller_is_cut_off() {
    let api = Server::script([Reply::ok(vec![b'x'; 48 << 20])]);
    let gateway = Running::with(&api, quick(), |limits| {
        (limits.held_bytes, limits.request_timeout) = (1 << 20, Duration::from_secs(3));
    });
    let _never_reads = gateway.ask(&page("a"));
    gateway.wait_for("held_bytes", 48 << 20);
    gateway.get(&page("b")).problem(503, "too_many_bytes");
    gateway.wait_for("held_bytes", 0);
    assert_eq!(gateway.metric("pages_lost_total"), 1);
}

/// More than a loopback socket's buffers take.
const BIG: usize = 12 << 20;

/// Holds three big pages, and has slots for many.
fn short_of_room(policy: Policy) -> (Server, Running) {
    let api = Server::start(|_| Reply::ok(vec![b'x'; BIG]).header("concurrency-remaining", 20));
    let gateway = Running::with(&api, policy, |it| it.held_bytes = 3 * BIG as u64 + 1000);
    (api, gateway)
}

/// Callers who are all in line before any answer has come, and do not read.
fn crowd(gateway: &Running, api: &Server) -> Vec<Caller> {
    let callers = (0..12).map(|number| gateway.ask(&page(&number.to_string()))).collect();
    wait_until(|| api.seen().len() >= 3 && gateway.metric("callers") <= 9);
    callers
}

#[test]
fn nothing_is_bought_without_room_and_those_who_wait_get_their_pages() {
    let (api, gateway) = short_of_room(quick().max_credits(12));
    let callers = crowd(&gateway, &api);
    thread::sleep(Duration::from_millis(300));
    assert_eq!((api.seen().len(), gateway.metric("held_bytes")), (3, 3 * BIG as u64));
    let readers: Vec<_> = callers.into_iter().map(|it| thread::spawn(|| it.answer())).collect();
    for reader in readers {
        assert_eq!(reader.join().unwrap().ended("success", 1).body.len(), BIG);
    }
    assert_eq!((api.seen().len(), gateway.metric("pages_lost_total")), (12, 0));
    gateway.wait_for("held_bytes", 0);
}

#[test]
fn a_wait_for_room_ends_at_the_queue_timeout_and_pages_left_unread_count_as_lost() {
    let (api, gateway) = short_of_room(quick().set("queue_timeout", "3s").unwrap());
    let callers = crowd(&gateway, &api);
    let late = gateway.get(&page("late"));
    late.problem(503, "too_many_bytes").ended("queue_timeout", 0);
    gateway.wait_for("callers", 0);
    drop(callers);
    gateway.wait_for("pages_lost_total", 3);
    assert_eq!(api.seen().len(), 3);
}

#[test]
fn a_drain_ends_a_wait_for_room() {
    let (api, gateway) = short_of_room(quick());
    let _never_read = crowd(&gateway, &api);
    let late = gateway.ask(&page("late"));
    gateway.wait_for("callers", 10);
    gateway.stop.cancel();
    late.answer().problem(503, "draining").ended("draining", 0);
    assert_eq!(api.seen().len(), 3);
}

#[test]
fn idle_keys_are_evicted_and_busy_ones_are_not() {
    let api = hanging();
    let gateway = Running::with(&api, quick(), |it| it.keys = 1);
    for key in ["one", "two"] {
        gateway.get(&page_for(key, "a")).is(200, "page");
    }
    let _busy = gateway.ask(&page("hang"));
    wait_until(|| api.seen().len() == 3);
    gateway.get(&page_for("one", "a")).problem(503, "too_many_keys");
    assert_eq!(gateway.metric("keys"), 1);
}

#[test]
fn a_key_with_spend_under_a_cap_is_never_evicted() {
    let api = Server::start(|seen| match seen.param("apikey") {
        Some("made-up") => Reply::problem(401, "AUTH003"),
        _ => Reply::ok("page"),
    });
    for policy in [quick().max_credits(1), quick().max_bytes(1)] {
        let gateway = Running::with(&api, policy, |it| it.keys = 1);
        gateway.get(&page_for("made-up", "a")).ended("account", 1);
        gateway.get(&page("a")).is(200, "page");
        gateway.get(&page_for("other", "a")).problem(503, "too_many_keys");
        gateway.get(&page("a")).problem(402, "spend_cap");
    }
}

#[test]
fn a_requests_head_is_bounded_on_every_route() {
    let api = pages();
    let (gateway, usage) = (Running::before(&api), format!("/v1/usage?apikey={KEY}&a="));
    assert_eq!(gateway.get_with(&usage, &["a: 1"; 101]).status, 431);
    assert_eq!(gateway.get(&(usage + &"a".repeat(64 << 10))).status, 414);
    assert!(api.seen().is_empty());
}
