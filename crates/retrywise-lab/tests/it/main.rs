//! The model and the account on a virtual clock; the server on loopback sockets.

mod account;
mod apis;
mod model;
mod nights;
mod plain_loop;
mod routes;
mod sandbox;
mod shops;
mod simulator;

const ANY_PORT: ([u8; 4], u16) = ([127, 0, 0, 1], 0);

fn target(url: &str) -> retrywise_lab::Target<'_> {
    let host = url.split('/').nth(2).unwrap();
    retrywise_lab::Target { url, host, tier: retrywise_lab::Tier::Basic }
}
