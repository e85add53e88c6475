//! Loopback servers that misbehave on request, for retrywise's own tests.
//!
//! Each runs on a thread of its own, so async tests, blocking tests and child processes can all
//! use it, and stops when dropped. As befits test code, it panics when it cannot be set up.
//!
//! ```
//! use retrywise_testkit::{Reply, Server};
//!
//! let api = Server::script([Reply::status(503).header("retry-after", "1"), Reply::ok("page")]);
//! assert!(api.base_url().ends_with("/v1/"));
//! assert!(api.seen().is_empty());
//! ```

pub mod conformance;
mod daemon;
mod deployment;
mod listener;
mod ports;
mod programs;
mod proxy;
mod redis;
mod redis_node;
mod relay;
mod reply;
mod request;
mod server;
mod tinyproxy;
mod tls;

pub use deployment::{Deployment, Topology};
pub use ports::{CutHandshake, DeadPort};
pub use programs::program;
pub use proxy::TestProxy;
pub use redis::Redis;
pub use relay::Relay;
pub use reply::Reply;
pub use request::Seen;
pub use server::{Server, ServerBuilder};
pub use tinyproxy::Tinyproxy;
pub use tls::Identity;
