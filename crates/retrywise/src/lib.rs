//! Retries that know what you pay for.
//!
//! An HTTP client for scraping through ZenRows, through a per-GB proxy, or directly. It retries
//! what is free and can succeed, does not resend what an API may have charged for, and stops
//! sending to a host that is down.
//!
//! ```no_run
//! # use retrywise::ZenRowsClient;
//! # async fn example(url: &str) -> Result<(), retrywise::Error> {
//! let page = ZenRowsClient::from_env()?.fetch(url).js_render(true).await?;
//! println!("{} credits for {}", page.cost().credits, page.text());
//! # Ok(()) }
//! ```
//!
//! | To | Use |
//! |---|---|
//! | Call ZenRows, with typed parameters | [`ZenRowsClient`] |
//! | Fetch directly or through a proxy | [`Client`], with [`Provider::DIRECT`] |
//! | Fetch a list of any length | [`FetchMany`] |
//! | Do either without async | `blocking` (a default cargo feature) |
//! | Keep your own reqwest client | `RetryMiddleware` (the cargo feature `middleware`) |
//! | Retry any async operation | [`Runner`] |
//! | Change retries, waits and spend caps, or keep pages in a cache | [`Policy`] |
//! | See what a call did and cost | [`Response`], [`Error`], [`Report`] |
//!
//! # Calls and tries
//!
//! A *call* is one request as you see it, made of one or more *tries*. Each try gets a
//! [`Verdict`]: can another fix it, was it charged, and whose problem is it? A call that gets no
//! page is an [`Error`] that keeps the last answer, every try, the cost and one [`Reason`].
//!
//! ```no_run
//! use retrywise::{Policy, Reason, ZenRowsClient};
//!
//! # async fn example() -> Result<(), retrywise::Error> {
//! let policy = Policy::default().retries(4).max_credits(10_000);
//! let client = ZenRowsClient::builder().policy(policy).build()?;
//! match client.fetch("https://example.com/").await {
//!     Ok(page) => println!("{} bytes in {} tries", page.bytes().len(), page.tries().len()),
//!     Err(error) if error.reason().is_some_and(Reason::is_transient) => println!("try later"),
//!     Err(error) => return Err(error),
//! }
//! # Ok(()) }
//! ```
//!
//! Calls share their client's slots, retry budget, breakers and spend cap, so make one client for
//! each key and clone it. The async clients run on tokio.
//!
//! # Logging
//!
//! Each call has a [`tracing`] span, `call`, with its method and host. A retry or a fallback is an
//! `INFO` event, and the call's end a `DEBUG` one. No event, error or `Debug` output holds a key, a
//! password or a cookie.

mod backend;
#[cfg(feature = "blocking")]
pub mod blocking;
mod cache;
mod client;
mod error;
mod executor;
mod judge;
pub mod marker;
#[cfg(feature = "middleware")]
mod middleware;
pub mod operation;
mod orphans;
mod page_rules;
mod policy_file;
mod response;
mod transport;
pub mod zenrows;

#[doc(no_inline)]
pub use bytes::Bytes;
#[doc(no_inline)]
pub use http::{self, HeaderMap, StatusCode};
pub use retrywise_core::{
    Charge, Cost, EndpointError, Failure, Fault, FieldValue, Fields, Fix, Money, MoneyError,
    Policy, PolicyError, Preset, Provider, ProviderError, Reason, Report, RequestError, Try,
    UnknownProvider, Usage, Verdict,
};
#[doc(no_inline)]
pub use serde_json::{self, json};

#[cfg(feature = "fleet")]
pub use self::backend::Fleet;
pub use self::client::{Client, ClientBuilder, ClientOf, FetchMany, RequestBuilder};
pub use self::error::{Error, Failed};
#[cfg(feature = "middleware")]
pub use self::middleware::RetryMiddleware;
#[doc(inline)]
pub use self::operation::Runner;
pub use self::policy_file::{load_policy, load_provider};
pub use self::response::{Answer, Response};
#[doc(inline)]
pub use self::zenrows::ZenRowsClient;

/// What the `retrywise` binary's own crates build on. It may change in any release.
#[doc(hidden)]
pub mod internal {
    #[cfg(feature = "fleet")]
    pub use crate::backend::ResumeError;
    pub use crate::backend::{Book, BookError, Entry, Ledger, Membership, Operation, Sharing};
    pub use crate::cache::{Cache, Fresh};
    pub use crate::executor::{Executor, Fetched, Observer, Sender, Sent, Ticket};
    pub use crate::orphans::Orphans;
}

#[cfg(all(doctest, feature = "blocking"))]
#[doc = include_str!("../../../docs/reference/rust.md")]
struct Guide;
