//! Clients that share a real Redis server, each through a connection of its own.

use std::net::TcpListener;

use futures_util::FutureExt;
use futures_util::future::join_all;
use retrywise::internal::{Sender, Sent, Ticket};
use retrywise::{Client, Fleet, Policy, Provider, Reason, Verdict, ZenRowsClient};
use retrywise_core::Request;
use retrywise_testkit::{DeadPort, Deployment, Redis, Reply, Server, Topology};
use sha2::{Digest, Sha256};
use tokio::task::JoinSet;

use crate::support::*;

fn member(redis: &Redis, api: &Server, policy: Policy) -> (ZenRowsClient, Fleet) {
    let builder = zenrows_at(api.base_url()).policy(policy);
    let fleet = Fleet::connect(&redis.url()).unwrap();
    (builder.fleet(fleet.clone()).build().unwrap(), fleet)
}

fn pair(redis: &Redis, api: &Server, policy: Policy) -> [ZenRowsClient; 2] {
    [policy.clone(), policy].map(|policy| member(redis, api, policy).0)
}

fn pages() -> Server {
    Server::script([Reply::ok("page")])
}

async fn fetch(client: &ZenRowsClient) -> (Reason, usize) {
    ending(&soon(client.fetch(PAGE)).await)
}

/// Makes this many calls at once, and says how many got their page.
async fn buy(client: &ZenRowsClient, calls: usize) -> usize {
    let endings = join_all((0..calls).map(|_| fetch(client))).await;
    endings.iter().filter(|(reason, _)| *reason == Reason::Success).count()
}

#[tokio::test]
async fn two_busy_clients_share_the_slots_evenly() {
    let Some(redis) = Redis::start() else { return };
    let api = Server::script([Reply::ok("page").delay(ms(40))]);
    let [first, second] = pair(&redis, &api, policy(&[("start_slots", "4")]).concurrency(4));
    let mut calls = JoinSet::new();
    for (client, name) in [(&first, "first"), (&second, "second")] {
        calls.extend((0..100).map(|_| client.fetch(format!("{PAGE}/{name}")).send()));
        until(|| api.seen().iter().any(|seen| seen.target().ends_with(name))).await;
    }
    let before = api.seen().len();
    until(|| api.seen().len() >= before + 60).await;
    let sixty = &api.seen()[before..before + 60];
    let firsts = sixty.iter().filter(|seen| seen.target().ends_with("first")).count();
    assert!((22..=38).contains(&firsts), "{firsts} of 60");
}

#[tokio::test]
async fn a_pause_is_shared() {
    let Some(redis) = Redis::start() else { return };
    let api = Server::script([Reply::status(503).header("retry-after", 25)]);
    let [first, second] = pair(&redis, &api, policy(&[("queue_timeout", "5s")]).retries(0));
    assert_eq!(fetch(&first).await, (Reason::Retries, 1));
    let held_back = second.fetch(PAGE).await.unwrap_err();
    assert!(held_back.report().unwrap().retry_after().unwrap() > ms(5000));
    assert_eq!(api.seen().len(), 1);
}

#[tokio::test]
async fn both_rates_are_shared() {
    for key in ["rate", "account_rate"] {
        let Some(redis) = Redis::start() else { return };
        let api = pages();
        let [first, second] = pair(&redis, &api, policy(&[(key, "20/s")]));
        let began = std::time::Instant::now();
        assert_eq!(tokio::join!(buy(&first, 10), buy(&second, 11)), (10, 11));
        assert!(began.elapsed() >= ms(1000), "{key}");
    }
}

#[tokio::test]
async fn a_park_is_shared() {
    let Some(redis) = Redis::start() else { return };
    let api = Server::script([Reply::status(504)]);
    let park = [("breaker.window", "2"), ("breaker.min_park", "9m"), ("breaker.max_park", "9m")];
    let [first, second] = pair(&redis, &api, policy(&park).retries(0));
    assert_eq!([fetch(&first).await, fetch(&second).await], [(Reason::Retries, 1); 2]);
    assert_eq!([fetch(&first).await, fetch(&second).await], [(Reason::Parked, 0); 2]);
}

#[tokio::test]
async fn the_budget_is_shared() {
    let Some(redis) = Redis::start() else { return };
    let api = Server::script([Reply::status(503)]);
    let two_retries = policy(&[("budget.reserve", "2"), ("budget.ratio", "0%")]).over(quick());
    let [first, second] = pair(&redis, &api, two_retries);
    assert_eq!(fetch(&first).await, (Reason::Retries, 3));
    assert_eq!(fetch(&second).await, (Reason::Budget, 1));
}

#[tokio::test]
async fn an_outage_stops_a_capped_client() {
    let Some(mut redis) = Redis::start() else { return };
    let api = pages();
    let (client, fleet) = member(&redis, &api, quick().max_credits(100));
    redis.stop();
    assert_eq!(fetch(&client).await, (Reason::SpendCap, 0));
    assert!(fleet.outage().is_some() && api.seen().is_empty());
}

#[tokio::test]
async fn an_outage_leaves_an_uncapped_client_two_slots() {
    let Some(mut redis) = Redis::start() else { return };
    let api = Server::script([Reply::hang()]);
    let (client, fleet) = member(&redis, &api, policy(&[("start_slots", "6")]));
    redis.stop();
    let _calls: JoinSet<_> = (0..9).map(|_| client.fetch(PAGE).send()).collect();
    until(|| api.seen().len() >= 2).await;
    tokio::time::sleep(ms(200)).await;
    assert_eq!((api.seen().len(), fleet.is_connected()), (2, false));
    redis.restart();
    until(|| api.seen().len() >= 6).await;
    assert_eq!((client.usage().in_flight, fleet.is_connected()), (6, true));
}

#[tokio::test]
async fn a_restart_that_loses_the_data_does_not_reopen_the_cap() {
    let Some(mut redis) = Redis::start() else { return };
    let api = pages();
    let [leaver, stayer] = pair(&redis, &api, quick().max_credits(10));
    assert_eq!(buy(&leaver, 6).await, 6);
    drop(leaver);
    // It has made no call, and still keeps up.
    until(|| stayer.usage().spent.credits == 6).await;
    redis.restart();
    assert_eq!((buy(&stayer, 20).await, api.seen().len()), (4, 10));
}

#[tokio::test]
async fn keys_flushed_under_busy_clients_do_not_reopen_the_cap() {
    let Some(redis) = Redis::start() else { return };
    let api = Server::script([Reply::ok("page").delay(ms(20))]);
    let [first, second] = pair(&redis, &api, quick().max_credits(80).concurrency(6));
    let flush = async {
        until(|| api.seen().len() >= 30).await;
        redis.command(&["FLUSHALL"]);
    };
    let (one, other, ()) = tokio::join!(buy(&first, 80), buy(&second, 80), flush);
    assert_eq!((one + other, api.seen().len()), (80, 80));
}

#[tokio::test]
async fn a_long_try_keeps_its_slot_while_its_process_is_busy_with_another_account() {
    let Some(redis) = Redis::start() else { return };
    let (api, other_api) = (Server::script([Reply::hang()]), pages());
    let (slow, fleet) = member(&redis, &api, quick().concurrency(1));
    let busy = zenrows_at(other_api.base_url()).fleet(fleet).build().unwrap();
    let rival = member(&redis, &api, quick().concurrency(1)).0;
    let _calls = JoinSet::from_iter([slow.fetch(PAGE).send()]);
    until(|| api.seen().len() == 1).await;
    let _waits = JoinSet::from_iter([rival.fetch(PAGE).send()]);
    let began = std::time::Instant::now();
    while began.elapsed() < ms(6000) {
        assert_eq!(buy(&busy, 1).await, 1);
        tokio::time::sleep(ms(50)).await;
    }
    assert_eq!(api.seen().len(), 1);
}

#[tokio::test]
async fn a_server_that_takes_no_writes_is_away_until_it_does() {
    let (Some(redis), nowhere) = (Redis::start(), DeadPort::refusing()) else { return };
    let (api, port) = (pages(), nowhere.port().to_string());
    let (client, fleet) = member(&redis, &api, quick());
    let faults: [[&[&str]; 2]; 2] = [
        [&["REPLICAOF", "127.0.0.1", &port], &["REPLICAOF", "NO", "ONE"]],
        [&["CONFIG", "SET", "maxmemory", "1"], &["CONFIG", "SET", "maxmemory", "0"]],
    ];
    for [fault, cure] in faults {
        redis.command(fault);
        assert_eq!((buy(&client, 1).await, fleet.is_connected()), (1, false));
        assert!(Fleet::connect(&redis.url()).is_err());
        redis.command(cure);
        until(|| fleet.is_connected()).await;
    }
    assert_eq!(client.usage().spent.credits_at_most(), 2);
}

#[tokio::test]
async fn a_server_that_stops_answering_holds_no_call_up_for_long() {
    let Some(redis) = Redis::start() else { return };
    let api = pages();
    let (client, fleet) = member(&redis, &api, quick());
    redis.command(&["CLIENT", "PAUSE", "60000"]);
    assert_eq!(buy(&client, 5).await, 5);
    assert_eq!(fleet.outage().as_deref(), Some("it does not answer"));
}

#[test]
fn a_server_that_never_answers_is_refused() {
    let mute = TcpListener::bind("127.0.0.1:0").unwrap();
    let error = Fleet::connect(&format!("redis://{}", mute.local_addr().unwrap())).unwrap_err();
    assert!(error.to_string().contains("it does not answer"), "{error}");
}

#[tokio::test]
async fn a_damaged_record_stops_a_capped_client() {
    let Some(redis) = Redis::start() else { return };
    let api = pages();
    let (client, _) = member(&redis, &api, quick().max_credits(100));
    assert_eq!(buy(&client, 1).await, 1);
    redis.command(&["SET", &redis.command(&["KEYS", "*:host:*"])[0], "damaged"]);
    assert_eq!(fetch(&client).await, (Reason::SpendCap, 0));
}

#[tokio::test]
async fn a_password_is_used_and_never_shown() {
    let Some(mut redis) = Redis::with_password("hush-fleet") else { return };
    let (api, url) = (pages(), redis.url());
    let (client, fleet) = member(&redis, &api, quick());
    assert_eq!((buy(&client, 1).await, fleet.is_connected()), (1, true));
    let wrong = ["hush-fleet2", "hush-fleet/", "hush-fleet x", ""];
    let errors = wrong.map(|it| Fleet::connect(&url.replace("hush-fleet", it)).unwrap_err());
    redis.stop();
    until(|| !fleet.is_connected()).await;
    let said = format!("{errors:?} {fleet:?} {:?} {client:?} {}", fleet.outage(), log());
    assert!(said.contains("the fleet's server is away") && !said.contains("hush-fleet"));
}

#[tokio::test]
async fn keys_carry_the_format_and_one_hash_tag_and_hold_no_secret() {
    let Some(redis) = Redis::start() else { return };
    let api = pages();
    assert_eq!(buy(&member(&redis, &api, quick()).0, 1).await, 1);
    let mut keys = redis.command(&["KEYS", "*}*"]);
    keys.sort();
    let digest = Sha256::digest(format!("zenrows\n{KEY}\nhttp://{}", api.addr()));
    let tag = u128::from_be_bytes(digest[..16].try_into().unwrap());
    let prefix = format!("retrywise:v1:{{{tag:032x}}}");
    let host = retrywise_core::HostKey::of("shop.test");
    assert_eq!(keys, [format!("{prefix}:account"), format!("{prefix}:host:{host}")]);
    for (key, is_kept) in keys.iter().zip([true, false]) {
        let value = redis.command(&["GET", key]).concat();
        assert!(value[16..].starts_with('{') && !value.contains(KEY) && !value.contains("shop"));
        assert_eq!(redis.command(&["TTL", key]) == ["-1"], is_kept);
    }
}

/// On a busy machine the reply can beat the first poll. That caller has a try in hand.
struct Refuses;

impl Sender for Refuses {
    type Answer = ();

    async fn send(&mut self, _: &Ticket, _: retrywise_core::Attempt) -> Option<Sent<()>> {
        Some((Verdict::permanent(), Ok(())))
    }
}

#[tokio::test]
async fn a_call_cancelled_before_it_is_sent_costs_nothing() {
    let Some(redis) = Redis::start() else { return };
    let api = pages();
    let client = Client::builder(Provider::ZENROWS).api_key(KEY).base_url(api.base_url());
    let fleet = Fleet::connect(&redis.url()).unwrap();
    let client = client.policy(quick().concurrency(1)).fleet(fleet).build().unwrap();
    let (executor, request) = (client.executor(), Request::get(PAGE).unwrap());
    // These leave before, during and after the round trip that lets them through.
    for micros in (0..3000).step_by(50) {
        let mut ticket =
            executor.enter(retrywise_core::Fetch::new(executor.rules(), request.clone()).unwrap());
        let (mut sender, mut observer) = (Refuses, ());
        let mut running = Box::pin(ticket.run(&mut sender, &mut observer));
        let _ = running.as_mut().now_or_never();
        std::thread::sleep(ms(micros) / 1000);
    }
    assert_eq!(ending(&soon(client.get(PAGE)).await), (Reason::Success, 1));
    let usage = client.usage();
    assert_eq!((usage.in_flight, usage.reserved), (0, 0));
    assert_eq!(usage.spent.credits_at_most(), api.seen().len() as u64);
}

#[tokio::test]
async fn a_client_that_leaves_gives_back_its_slot_once_its_try_has_ended() {
    let Some(redis) = Redis::start() else { return };
    let api = failing_once(Reply::reset().delay(ms(300)));
    let [leaver, stayer] = pair(&redis, &api, quick().concurrency(1));
    let mut stuck = JoinSet::from_iter([leaver.fetch(PAGE).send()]);
    until(|| api.seen().len() == 1).await;
    stuck.shutdown().await;
    drop(leaver);
    assert_eq!(fetch(&stayer).await, (Reason::Success, 1));
    let usage = stayer.usage();
    assert_eq!((usage.in_flight, usage.spent.credits, usage.spent.credits_uncertain), (0, 1, 1));
}

#[tokio::test]
async fn members_share_what_they_learn_and_one_cap_over_two_accounts() {
    let Some(redis) = Redis::start() else { return };
    share_two_accounts(&redis.url()).await;
}

#[tokio::test]
async fn a_cluster_keeps_two_accounts_in_one_slot_and_needs_its_own_scheme() {
    let Some(servers) = Deployment::start("redis", Topology::Cluster) else { return };
    share_two_accounts(&servers.url()).await;
    let [primary, _] = servers.addresses();
    let error = Fleet::connect(&format!("redis://{primary}")).unwrap_err();
    assert!(error.to_string().contains("only redis+cluster://"), "{error}");
}

#[cfg(unix)]
#[tokio::test]
async fn under_a_cap_no_try_leaves_until_a_replica_has_its_lease() {
    let Some(servers) = Deployment::start("redis", Topology::Sentinel) else { return };
    let (api, fleet) = (pages(), Fleet::connect(&servers.url()).unwrap());
    let client = zenrows_at(api.base_url()).policy(quick().max_credits(1));
    let client = client.fleet(fleet.clone()).build().unwrap();
    servers.suspend_replica(true);
    let thaw = async {
        until(|| !fleet.is_connected()).await;
        assert_eq!(fleet.outage().as_deref(), Some("no replica confirms its writes"));
        assert!(api.seen().is_empty());
        servers.suspend_replica(false);
    };
    assert_eq!(tokio::join!(fetch(&client), thaw).0, (Reason::Success, 1));
}

#[test]
fn a_sentinel_that_never_answers_is_passed_over() {
    let Some(servers) = Deployment::start("redis", Topology::Sentinel) else { return };
    let mute = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = servers.url().replace("://", &format!("://{},", mute.local_addr().unwrap()));
    assert!(Fleet::connect(&url).unwrap().is_connected());
}

async fn share_two_accounts(url: &str) {
    let (main, spare) = (Server::script([Reply::problem(422, "RESP001")]), pages());
    let account = |name, api: &Server, price| {
        let url = api.base_url();
        format!("[accounts.{name}]\nprovider='zenrows'\nbase_url='{url}'\nprice_per_1000={price}\n")
    };
    let text =
        "max_cost=0.042\n".to_owned() + &account("main", &main, 1) + &account("spare", &spare, 2);
    let members = [(); 2].map(|()| {
        let client = Client::builder(Provider::ZENROWS).api_key(KEY);
        let client = client.policy(retrywise::Policy::from_toml(&text).unwrap());
        client.fleet(Fleet::connect(url).unwrap()).build().unwrap()
    });
    for _ in 0..20 {
        assert_eq!(soon(members[0].get(PAGE)).await.unwrap().report().route(), Some("spare"));
    }
    assert_eq!(ending(&soon(members[1].get(PAGE)).await), (Reason::Success, 1));
    assert_eq!(ending(&soon(members[1].get(PAGE)).await).0, Reason::SpendCap);
    assert_eq!(
        (spare.seen().len(), members[1].usage().money.unwrap().exact()),
        (21, "0.042".into())
    );
}
