//! Which connection a try takes.

use retrywise_testkit::{Reply, Server};

use super::*;
use crate::transport::pool::MAX_IDLE;

fn connections(server: &Server) -> Vec<usize> {
    server.seen().iter().map(|seen| seen.connection).collect()
}

#[tokio::test]
async fn a_try_that_wants_a_new_connection_gets_one_and_leaves_it_for_the_next() {
    let (server, transport) = (Server::script([Reply::ok("")]), transport(settings()));
    for new_connection in [false, false, true, false] {
        transport.send(Outgoing { new_connection, ..get(server.url()) }).await.result.unwrap();
    }
    assert_eq!(connections(&server), [0, 0, 1, 1]);
}

#[tokio::test]
async fn a_redirect_stays_on_the_new_connection() {
    let server =
        Server::script([Reply::ok(""), Reply::status(302).header("location", "/"), Reply::ok("")]);
    let transport = transport(Settings { follow_redirects: true, ..settings() });
    for new_connection in [false, true] {
        transport.send(Outgoing { new_connection, ..get(server.url()) }).await.result.unwrap();
    }
    assert_eq!(connections(&server), [0, 1, 1]);
}

#[tokio::test]
async fn a_retired_connection_is_not_used_again_even_while_its_answer_is_judged() {
    let (server, transport) = (Server::script([Reply::status(429)]), transport(settings()));
    let fetch = || transport.send(get(server.url()));
    let mut refused = fetch().await;
    fetch().await;
    refused.connection.retire();
    drop(refused);
    let _both = (fetch().await, fetch().await);
    assert_eq!(connections(&server), [0, 1, 1, 2]);
}

#[tokio::test]
async fn a_connection_that_closed_while_idle_costs_no_try() {
    let server = Server::script([Reply::ok("page").then_close()]);
    let transport = transport(settings());
    transport.send(get(server.url())).await.result.unwrap();
    tokio::time::sleep(BRIEF).await;
    assert_eq!(transport.send(post(server.url())).await.result.unwrap().body, "page");
    assert_eq!(connections(&server), [0, 1]);
}

#[tokio::test]
async fn idle_connections_are_bounded_over_all_hosts_and_the_oldest_goes() {
    let server = Server::script([Reply::ok("")]);
    let resolver = Some(Resolver::new(|_| async { Ok(vec![Ipv4Addr::LOCALHOST.into()]) }));
    let transport = transport(Settings { resolver, ..settings() });
    for host in (0..=MAX_IDLE).chain([MAX_IDLE, 0]) {
        let url = format!("http://host{host}.test:{}/", server.addr().port());
        transport.send(get(url)).await.result.unwrap();
    }
    assert_eq!(connections(&server)[MAX_IDLE..], [MAX_IDLE, MAX_IDLE, MAX_IDLE + 1]);
}
