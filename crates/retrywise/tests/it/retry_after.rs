//! Retry-After in all its forms. Long waits are read, not slept.

use std::time::Duration;

use retrywise::{Client, Policy, Provider, Reason};
use retrywise_testkit::{Reply, Server};

use crate::support::*;

fn asking(status: u16, values: &[&str]) -> Reply {
    values.iter().fold(Reply::status(status), |reply, value| reply.header("retry-after", value))
}

async fn zenrows_wait(reply: Reply, policy: Policy) -> Duration {
    let api = failing_once(reply);
    let builder = pointed_at(Client::builder(Provider::ZENROWS), api.base_url());
    first_wait(builder.policy(policy), PAGE).await
}

#[tokio::test]
async fn it_replaces_the_wait_and_a_fraction_is_not_rounded_down() {
    let api = failing_once(asking(429, &["0.503"]));
    let result = zenrows(&api, Policy::default()).fetch(PAGE).await;
    assert_eq!((ending(&result), waits(&result)), ((Reason::Success, 2), vec![ms(503)]));
    assert!(api.gaps()[0] >= ms(503));
}

#[tokio::test]
async fn pay_per_success_caps_it_at_30_seconds_or_at_max_wait() {
    for asked in ["31", "299.997", "1771404540", "9999999999", &"9".repeat(30)] {
        let wait = zenrows_wait(asking(503, &[asked]), Policy::default()).await;
        assert_eq!(wait, ms(30_000), "{asked}");
    }
    let api = failing_once(asking(503, &["120"]));
    let result = soon(zenrows(&api, Policy::default().max_wait(ms(300))).fetch(PAGE)).await;
    assert_eq!((ending(&result), waits(&result)), ((Reason::Success, 2), vec![ms(300)]));
    assert!(api.gaps()[0] >= ms(300));
}

#[tokio::test]
async fn an_unusable_value_means_the_normal_backoff_which_keeps_growing() {
    for asked in ["0", "-5", "NaN", "inf", "30s", "", "Sun, 06 Nov 1994 08:49:37 GMT"] {
        let api = Server::script([asking(429, &[asked])]);
        let result = soon(zenrows(&api, quick().set("jitter", "none").unwrap()).fetch(PAGE)).await;
        assert_eq!(waits(&result), [ms(4), ms(8)], "{asked}");
    }
}

#[tokio::test]
async fn the_longest_of_several_values_counts() {
    for asked in [&["5", "20"][..], &["20", "5"], &["5, 20"], &["junk", "20"]] {
        assert_eq!(zenrows_wait(asking(429, asked), quick()).await, ms(20_000), "{asked:?}");
    }
}

#[tokio::test]
async fn a_date_is_measured_on_the_servers_clock() {
    let forms = [
        "Sun, 06 Nov 1994 08:49:47 GMT",
        "Sunday, 06-Nov-94 08:49:47 GMT",
        "Sun Nov  6 08:49:47 1994",
    ];
    for date in forms {
        let reply = asking(503, &[date]).header("date", "Sun, 06 Nov 1994 08:49:37 GMT");
        assert_eq!(zenrows_wait(reply, quick()).await, ms(10_000), "{date}");
    }
}

#[tokio::test]
async fn standard_follows_it_in_full_even_past_max_wait() {
    let site = failing_once(asking(503, &["100"]));
    let wait = first_wait(direct_builder(), &site.url()).await;
    assert!((ms(100_000)..=ms(110_000)).contains(&wait), "{wait:?}");
}

#[tokio::test]
async fn standard_ends_at_once_and_reports_a_wait_past_the_time_limit() {
    for asked in ["3600", "1771404540", "9999999999", &"9".repeat(30)] {
        let site = failing_once(asking(429, &[asked]));
        let result = soon(direct(quick().time_limit(ms(60_000))).get(site.url())).await;
        assert_eq!((ending(&result), site.seen().len()), ((Reason::TimeLimit, 1), 1));
        let reported = result.unwrap_err().report().unwrap().retry_after().unwrap();
        let seconds = asked.parse().ok();
        assert!(
            seconds.map_or(reported.as_secs() > 9_999_999_999, |s: u64| reported.as_secs() == s)
        );
    }
}

#[tokio::test]
async fn it_pauses_the_host_that_sent_it_and_no_other() {
    let (busy, healthy) =
        (failing_once(asking(429, &["3600"])), Server::script([Reply::ok("page")]));
    let client = direct(quick());
    assert_eq!(ending(&client.get(busy.url()).await), (Reason::TimeLimit, 1));
    assert_eq!(ending(&soon(client.get(busy.url())).await), (Reason::QueueTimeout, 0));
    assert_eq!(ending(&soon(client.get(healthy.url())).await), (Reason::Success, 1));
    assert_eq!(busy.seen().len(), 1);
}
