//! The `tracing` events. Each test has a host of its own, by which it finds them.

use retrywise_testkit::{Reply, Server};

use crate::support::*;

#[track_caller]
fn assert_events(host: &str, expected: &[&[&str]]) {
    let (log, span) = (log(), format!(r#"call{{method=GET host="{host}"}}: retrywise"#));
    let events: Vec<_> = log.lines().filter(|line| line.contains(&span)).collect();
    assert_eq!(events.len(), expected.len(), "{events:#?}");
    for (event, parts) in events.iter().zip(expected) {
        assert!(parts.iter().all(|part| event.contains(part)), "{parts:?} in {event}");
    }
}

#[tokio::test]
async fn each_retry_fallback_and_end_is_one_event_in_the_calls_span() {
    let busy = Reply::problem(503, "RESP009").header("retry-after", "0.01");
    let api = Server::script([busy, Reply::problem(403, "REQS007"), Reply::ok("{}")]);
    zenrows(&api, quick()).extract("https://traced.test/").await.unwrap();
    assert_events(
        "traced.test",
        &[
            &["INFO", "retrying", "503 RESP009", "not charged", "tries=1", "took=", "wait=10ms"],
            &["DEBUG", "ended", "403 REQS007", "tries=2", "reason=permanent"],
            &["INFO", "falling back"],
            &["DEBUG", "ended", "tries=1", "reason=success"],
        ],
    );
}

#[tokio::test]
async fn a_call_that_ends_unsent_says_why() {
    let api = Server::script([Reply::ok("page")]);
    let client = zenrows(&api, quick().max_credits(1));
    client.fetch("https://unsent.test/").js_render(true).await.unwrap_err();
    assert_events("unsent.test", &[&["DEBUG", "ended", "tries=0", "reason=spend_cap"]]);
}
