//! What calls share: slots, the spend cap, the budget and the breakers.

use futures_util::FutureExt;
use futures_util::future::join_all;
use retrywise::{Policy, Reason};
use retrywise_testkit::{Reply, Server};
use tokio::task::JoinSet;

use crate::support::*;

/// Takes the call as far as it can go without waiting, and says whether it has yet to end.
fn goes_on(call: &mut (impl Future + Unpin)) -> bool {
    call.now_or_never().is_none()
}

fn targets(api: &Server) -> Vec<String> {
    api.seen().iter().map(|seen| seen.target().to_owned()).collect()
}

#[tokio::test]
async fn the_page_of_a_cancelled_call_goes_to_the_next_identical_one() {
    let api = failing_once(Reply::ok("first").delay(ms(300)));
    let client = zenrows(&api, quick());
    let left = tokio::spawn(client.fetch(PAGE).send());
    until(|| api.seen().len() == 1).await;
    left.abort();
    left.await.unwrap_err();
    assert_ne!(soon(client.fetch(PAGE).field("title", "h1").send()).await.unwrap().text(), "first");
    assert_eq!(soon(client.fetch(PAGE).send()).await.unwrap().text(), "first");
    assert_ne!(soon(client.fetch(PAGE).send()).await.unwrap().text(), "first");
    assert_eq!((client.usage().spent.credits, client.usage().spent.credits_uncertain), (3, 0));
}

#[tokio::test]
async fn cancelling_a_try_to_a_site_frees_its_slot() {
    let site = failing_once(Reply::hang());
    let client = direct(quick().concurrency(1));
    let stuck = tokio::spawn(client.get(site.url()).send());
    until(|| site.seen().len() == 1).await;
    let mut next = client.get(site.url()).into_future();
    assert!(goes_on(&mut next));
    stuck.abort();
    soon(next).await.unwrap();
    assert_eq!(client.usage().in_flight, 0);
}

#[tokio::test]
async fn a_wait_holds_no_slot_and_cancelling_it_sends_nothing_more() {
    let api = failing_once(Reply::status(503));
    let client = zenrows(&api, policy(&[("floor", "100ms"), ("max_wait", "100ms")]));
    let mut call = client.fetch(PAGE).into_future();
    while goes_on(&mut call) && client.usage().in_flight > 0 {
        tokio::time::sleep(ms(1)).await;
    }
    drop(call);
    tokio::time::sleep(ms(300)).await;
    assert_eq!((api.seen().len(), client.usage().spent.credits_at_most()), (1, 0));
}

#[tokio::test]
async fn a_host_is_served_in_order_and_a_cancelled_waiter_is_skipped() {
    let api = Server::script([Reply::ok("page")]);
    let client = zenrows(&api, quick().concurrency(1));
    let mut urls: Vec<_> = (0..8).map(|n| format!("{PAGE}/{n}")).collect();
    let mut calls: Vec<_> = urls.iter().map(|url| client.fetch(url).into_future()).collect();
    for call in &mut calls {
        assert!(goes_on(call));
    }
    drop((calls.remove(1), urls.remove(1)));
    // Polling them in reverse shows that the order is the line's, not the caller's.
    soon(join_all(calls.into_iter().rev())).await;
    assert_eq!(targets(&api), urls);
}

#[tokio::test]
async fn hosts_take_turns() {
    let api = Server::script([Reply::ok("page")]);
    let client = zenrows(&api, quick().concurrency(1));
    let urls =
        |hosts: &str| hosts.chars().map(|c| format!("https://{c}.test/")).collect::<Vec<_>>();
    soon(join_all(urls("aaaaabb").into_iter().map(|url| client.fetch(url).send()))).await;
    assert_eq!(targets(&api), urls("aababaa"));
}

#[tokio::test]
async fn a_call_that_gets_no_slot_in_time_ends_unsent() {
    let api = Server::script([Reply::hang()]);
    let client = zenrows(&api, policy(&[("queue_timeout", "30ms")]).concurrency(1));
    let mut stuck = client.fetch(PAGE).into_future();
    assert!(goes_on(&mut stuck));
    assert_eq!(ending(&soon(client.fetch(PAGE)).await), (Reason::QueueTimeout, 0));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn the_spend_cap_is_met_exactly_under_concurrency() {
    // Free failures take reservations too, and must give them back.
    let api = Server::start(|seen| {
        let is_blocked = seen.target().ends_with(['0', '2', '4']);
        if is_blocked { Reply::problem(422, "RESP001") } else { Reply::ok("page") }.delay(ms(10))
    });
    let client = zenrows(&api, policy(&[("start_slots", "32")]).concurrency(32).max_credits(50));
    let fetch = |n| client.fetch(format!("{PAGE}/{n}")).js_render(true).send();
    let results = soon((0..100).map(fetch).collect::<JoinSet<_>>().join_all()).await;
    let count = |reason| results.iter().filter(|result| ending(result).0 == reason).count();
    assert_eq!(count(Reason::Success), 10);
    assert_eq!(count(Reason::SpendCap) + count(Reason::Permanent), 90);
    assert_eq!(api.seen().len(), 10 + count(Reason::Permanent));
    assert_eq!((client.usage().spent.credits_at_most(), client.usage().reserved), (50, 0));
}

#[tokio::test]
async fn a_quiet_caller_retries_and_a_mass_failure_meets_the_budget() {
    let api = Server::script([Reply::status(503)]);
    let client = zenrows(&api, policy(&[("breaker.enabled", "false"), ("budget.enabled", "true")]));
    assert_eq!(ending(&client.fetch(PAGE).await), (Reason::Retries, 3));
    let results = soon(join_all((1..100).map(|_| client.fetch(PAGE).send()))).await;
    assert!(results.iter().any(|result| ending(result).0 == Reason::Budget));
    assert!((110..=120).contains(&api.seen().len()), "{}", api.seen().len());
}

fn parked_after_two_failures(park: &str) -> Policy {
    policy(&[("breaker.window", "2"), ("breaker.min_park", park), ("breaker.max_park", park)])
        .retries(0)
}

#[tokio::test]
async fn a_parked_host_is_refused_unsent_and_its_other_tiers_are_not() {
    let api = Server::script([Reply::status(504), Reply::status(504), Reply::ok("page")]);
    let client = zenrows(&api, parked_after_two_failures("10m"));
    join_all([client.fetch(PAGE).send(), client.fetch(PAGE).send()]).await;
    assert_eq!(ending(&client.fetch(PAGE).await), (Reason::Parked, 0));
    assert_eq!(ending(&client.fetch(PAGE).premium_proxy(true).await), (Reason::Success, 1));
}

#[tokio::test]
async fn a_cancelled_probe_frees_its_place() {
    let api =
        Server::script([Reply::status(504), Reply::status(504), Reply::hang(), Reply::ok("page")]);
    // A cancelled try may be paid for, so it goes on until its timeout.
    let client =
        zenrows(&api, policy(&[("timeout", "3s")]).over(parked_after_two_failures("20ms")));
    join_all([client.fetch(PAGE).send(), client.fetch(PAGE).send()]).await;
    tokio::time::sleep(ms(40)).await;
    let probe = tokio::spawn(client.fetch(PAGE).send());
    until(|| api.seen().len() == 3).await;
    assert_eq!(ending(&client.fetch(PAGE).await), (Reason::Parked, 0));
    probe.abort();
    assert!(probe.await.unwrap_err().is_cancelled());
    assert_eq!(ending(&client.fetch(PAGE).await), (Reason::Success, 1));
}

#[tokio::test]
async fn a_spent_budget_recovers_with_time() {
    let api = Server::script([Reply::status(503)]);
    let one_retry = [("budget.reserve", "1"), ("budget.ratio", "0%"), ("budget.window", "2s")];
    let client = zenrows(&api, policy(&one_retry).over(quick()));
    assert_eq!(ending(&client.fetch(PAGE).await), (Reason::Budget, 2));
    tokio::time::sleep(ms(2500)).await;
    assert_eq!(ending(&client.fetch(PAGE).await), (Reason::Budget, 2));
}

#[tokio::test]
async fn a_burst_of_429s_is_one_step_of_backoff() {
    let site = Server::script([Reply::status(429)]);
    let settings =
        [("base", "100s"), ("max_wait", "1h"), ("jitter", "none"), ("queue_timeout", "1s")];
    let client = direct(policy(&settings).retries(0));
    soon(join_all((0..8).map(|_| client.get(site.url()).send()))).await;
    let held_back = client.get(site.url()).await.unwrap_err();
    let pause = held_back.report().unwrap().retry_after().unwrap();
    assert!((ms(50_000)..=ms(100_000)).contains(&pause), "{pause:?}");
    assert_eq!(site.seen().len(), 8);
}

#[tokio::test]
async fn clients_that_name_a_ledger_keep_one_cap_after_each_other() {
    let (api, folder) = (Server::start(|_| Reply::ok("page")), tempfile::tempdir().unwrap());
    let ledger = folder.path().join("ledger");
    let policy = retrywise::Policy::default().max_credits(3).ledger(&ledger);
    let start = || {
        let client = retrywise::ZenRowsClient::builder().api_key("key").base_url(api.base_url());
        client.policy(policy.clone()).build()
    };
    for _ in 0..3 {
        start().unwrap().fetch("https://shop.test/").await.unwrap();
    }
    let client = start().unwrap();
    let refusal = client.fetch("https://shop.test/").await.unwrap_err().to_string();
    assert!(refusal.contains("3 of max_credits = 3 is spent"), "{refusal}");
    assert_eq!((client.usage().spent.credits, api.seen().len()), (3, 3));

    drop(client);
    std::fs::write(&ledger, "torn".repeat(500)).unwrap();
    assert!(start().unwrap_err().to_string().contains("is damaged"));
}
