//! What is retried through ZenRows, and what never is.

use std::collections::HashSet;
use std::io;
use std::net::Ipv4Addr;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use futures_util::future::join_all;
use retrywise::{Charge, Failure, Policy, Preset, Reason};
use retrywise_testkit::{DeadPort, Reply, Server};

use crate::support::*;

#[tokio::test]
async fn a_503_is_retried_twice_by_default_within_the_wait_bounds() {
    let api = Server::script([Reply::status(503)]);
    let result = zenrows(&api, Policy::default()).fetch(PAGE).await;
    assert_eq!((ending(&result), api.seen().len()), ((Reason::Retries, 3), 3));
    let waits = waits(&result);
    assert!((ms(250)..=ms(1000)).contains(&waits[0]), "{waits:?}");
    assert!((ms(250)..=ms(2000)).contains(&waits[1]), "{waits:?}");
    assert!(api.gaps().iter().zip(&waits).all(|(gap, wait)| gap >= wait));
}

#[tokio::test]
async fn zero_retries_sends_once() {
    for failure in [Reply::status(503), Reply::reset()] {
        let api = failing_once(failure);
        let result = zenrows(&api, quick().retries(0)).fetch(PAGE).await;
        assert_eq!((tries(&result).len(), api.seen().len()), (1, 1));
    }
}

#[tokio::test]
async fn free_transient_statuses_are_retried_and_the_page_is_paid_once() {
    for status in [429, 502, 503, 504] {
        let api = failing_once(Reply::status(status).body("an error page"));
        let page = zenrows(&api, quick()).fetch(PAGE).await.unwrap();
        assert_eq!((&*page.text(), page.tries().len(), page.cost().credits), ("page", 2, 1));
    }
}

#[tokio::test]
async fn every_other_status_is_sent_once() {
    let answers = [
        (Reply::problem(400, "REQS004"), Reason::Permanent),
        (Reply::problem(401, "AUTH003"), Reason::Account),
        (Reply::problem(404, "RESP002"), Reason::Permanent),
        (Reply::problem(422, "RESP001"), Reason::Permanent),
        (Reply::problem(422, "no_data_extracted"), Reason::Permanent),
        (Reply::problem(500, "ERR0001"), Reason::Permanent),
        (Reply::problem(413, "RESP005").header("retry-after", 1), Reason::Permanent),
        (Reply::problem(429, "insufficient_quota"), Reason::Account),
        (Reply::status(307).header("location", "/v1/"), Reason::Permanent),
        (Reply::status(503).header("x-request-credits", 1), Reason::Permanent),
    ];
    for (answer, reason) in answers {
        let api = failing_once(answer.clone());
        let result = zenrows(&api, quick()).fetch(PAGE).await;
        assert_eq!((ending(&result), api.seen().len()), ((reason, 1), 1), "{answer:?}");
    }
}

#[tokio::test]
async fn what_may_have_been_charged_is_counted_and_never_resent() {
    let endings = [
        (Reply::hang(), Failure::ReadTimeout),
        (Reply::reset(), Failure::Reset),
        (Reply::ok([b'x'; 1000]).cut_body(), Failure::CutBody),
        (Reply::ok([b'x'; 1000]).stall_body(), Failure::ReadTimeout),
    ];
    join_all(endings.map(async |(reply, failure)| {
        let api = failing_once(reply);
        let result = zenrows(&api, quick().timeout(SHORT)).fetch(PAGE).js_render(true).await;
        assert_eq!(
            (ending(&result), failures(&result)),
            ((Reason::MaybeCharged, 1), vec![failure])
        );
        let error = result.unwrap_err();
        let cost = error.report().unwrap().cost();
        assert_eq!((cost.credits, cost.credits_uncertain, api.seen().len()), (0, 5, 1));
        assert!(error.answer().is_none());
        assert!(error.to_string().contains("may have been charged 5 credits"), "{error}");
    }))
    .await;
}

#[tokio::test]
async fn a_refused_connection_is_retried() {
    let closed = DeadPort::refusing();
    let (port, api) = (closed.port(), OnceLock::new());
    let client = zenrows_at(closed.base_url()).on_retry(move |_| {
        api.get_or_init(|| Server::builder().port(port).script([Reply::ok("page")]));
    });
    let result = client.build().unwrap().fetch(PAGE).await;
    assert_eq!(
        (ending(&result), failures(&result)),
        ((Reason::Success, 2), vec![Failure::Refused])
    );
    assert_eq!(result.unwrap().cost().credits_at_most(), 1);
}

#[tokio::test]
async fn a_dns_failure_is_retried() {
    let api = Server::script([Reply::ok("page")]);
    let asked = Arc::new(AtomicBool::new(false));
    let client =
        zenrows_at(format!("http://api.test:{}/v1/", api.addr().port())).resolver(move |_| {
            let found =
                asked.swap(true, Ordering::SeqCst).then(|| vec![Ipv4Addr::LOCALHOST.into()]);
            async move { found.ok_or_else(|| io::Error::other("no such name")) }
        });
    let result = client.build().unwrap().fetch(PAGE).await;
    assert_eq!((ending(&result), failures(&result)), ((Reason::Success, 2), vec![Failure::Dns]));
}

#[tokio::test]
async fn a_connect_timeout_is_retried_and_free() {
    let silent = DeadPort::silent();
    let client = zenrows_at(silent.base_url()).policy(quick().retries(1).timeout(ms(2400)));
    let result = client.build().unwrap().fetch(PAGE).await;
    assert_eq!(failures(&result), [Failure::ConnectTimeout; 2]);
    assert!(tries(&result).iter().all(|each| each.verdict.charge == Charge::No));
}

#[tokio::test]
async fn a_post_or_put_is_retried_with_the_same_body_and_headers() {
    let body: Vec<u8> = (0..=255).cycle().take(1024).collect();
    for method in ["POST", "PUT"] {
        let api = failing_once(Reply::status(503));
        let client = zenrows(&api, quick());
        let request = if method == "POST" { client.post(PAGE) } else { client.put(PAGE) };
        request.header("content-type", "image/png").body(body.clone()).await.unwrap();
        let [first, second] = &api.seen()[..] else { panic!("two tries were expected") };
        assert_eq!((first.method.as_str(), &first.body[..]), (method, &body[..]));
        assert_eq!((&first.method, &first.uri), (&second.method, &second.uri));
        assert_eq!((&first.headers, &first.body), (&second.headers, &second.body));
    }
}

#[tokio::test]
async fn a_slow_first_try_counts_against_the_time_limit() {
    let api = Server::script([Reply::status(503).delay(ms(950)), Reply::hang()]);
    let result = soon(zenrows(&api, Policy::default().time_limit(ms(1000))).fetch(PAGE)).await;
    assert_eq!((ending(&result), api.seen().len()), ((Reason::TimeLimit, 1), 1));
    assert!(waits(&result).is_empty());
}

#[tokio::test]
async fn the_time_limit_never_cuts_off_a_try() {
    let api = Server::script([Reply::ok("page").delay(ms(200))]);
    let page = zenrows(&api, quick().time_limit(ms(20))).fetch(PAGE).await.unwrap();
    assert!(page.tries()[0].took >= ms(200));
}

#[tokio::test]
async fn all_causes_share_one_count_of_retries() {
    let api = Server::script([503, 429, 504, 200].map(Reply::status));
    let result = zenrows(&api, quick()).fetch(PAGE).await;
    assert_eq!((ending(&result), api.seen().len()), ((Reason::Retries, 3), 3));
}

#[tokio::test]
async fn waits_stay_spread_under_the_cap_however_many_tries_there_are() {
    let api = Server::script([Reply::status(503)]);
    let policy = policy(&[("floor", "0"), ("max_wait", "2ms")]).preset(Preset::Sdk).retries(100);
    let call = async || waits(&zenrows(&api, policy.clone()).fetch(PAGE).await);
    let (one, other) = tokio::join!(call(), call());
    assert!(one.len() == 100 && one.iter().all(|&wait| wait <= ms(2)), "{one:?}");
    assert!(one[64..].iter().collect::<HashSet<_>>().len() > 18, "{one:?}");
    assert_ne!(one, other);
}

#[tokio::test]
async fn a_failure_keeps_the_last_whole_answer() {
    let unavailable = |why| Reply::status(503).header("x-request-id", why).body(why);
    let api = Server::script([unavailable("first"), unavailable("second"), Reply::reset()]);
    let error = zenrows(&api, quick()).fetch(PAGE).await.unwrap_err();
    let answer = error.answer().unwrap();
    assert_eq!((answer.status().as_u16(), &*answer.text()), (503, "second"));
    assert_eq!((answer.request_id(), error.report().unwrap().tries().len()), (Some("second"), 3));
}

#[tokio::test]
async fn a_result_gives_its_cost_id_final_url_and_tries() {
    let page = Reply::ok(r#"{"price": 7}"#)
        .header("x-request-credits", 10)
        .header("x-request-id", "abc123")
        .header("zr-final-url", "https://shop.test/moved");
    let api = Server::script([Reply::problem(504, "CTX0002"), page]);
    let client = zenrows(&api, quick());
    let page = client.fetch(PAGE).mode_auto(true).await.unwrap();
    assert_eq!((page.cost().credits, page.cost().credits_uncertain), (10, 0));
    assert_eq!(page.request_id(), Some("abc123"));
    assert_eq!(page.final_url(), Some("https://shop.test/moved"));
    assert_eq!(page.json::<retrywise::serde_json::Value>().unwrap()["price"], 7);
    let [failed, last] = page.tries() else { panic!("two tries were expected") };
    assert_eq!((failed.verdict.code.as_deref(), failed.wait.is_some()), (Some("CTX0002"), true));
    assert_eq!((last.verdict.status, last.wait), (Some(200), None));
    assert_eq!(client.usage().spent, page.cost());
}

#[tokio::test]
async fn a_paid_answer_that_cannot_be_decoded_comes_with_the_error_and_is_not_bought_again() {
    let body = b"\x1f\x9d\x90<\xd0\xd1";
    let api = Server::script([Reply::ok(body).header("content-encoding", "compress")]);
    let result = zenrows(&api, quick()).fetch(PAGE).await;
    assert_eq!((failures(&result), api.seen().len()), (vec![Failure::Undecodable], 1));
    assert_eq!(result.unwrap_err().answer().unwrap().bytes(), &body[..]);
}

#[tokio::test]
async fn a_malformed_answer_may_have_been_charged_and_is_not_bought_again() {
    let api = Server::script([Reply::raw("<html>no head</html>")]);
    let result = zenrows(&api, quick()).fetch(PAGE).await;
    assert_eq!(ending(&result), (Reason::MaybeCharged, 1));
    assert_eq!(failures(&result), [Failure::MalformedAnswer]);
}
