//! A stand-in for a scraping API that fails in named ways and keeps its own bill.
//!
//! This crate is internal to the `retrywise` binary: its API may change in any release.
//!
//! Each layer builds on the one before, and only the sandbox does I/O or reads a clock:
//!
//! 1. A [`Model`] of a [`Scenario`] says what one try meets. It is a pure function.
//! 2. An [`Account`] adds the plan's slots and credits, and keeps the [`Bill`].
//! 3. The [`simulator`] runs the core against an account in virtual time, or a [`Sandbox`] serves
//!    one over HTTP, in the words of one [`Api`].
//!
//! ```
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! use std::time::Duration;
//! use retrywise_lab::{Api, Model, Sandbox, Scenario, plain_loop};
//!
//! let model = Model::new(Scenario::Healthy);
//! let sandbox = Sandbox::start(Api::ZENROWS, model, None, ([127, 0, 0, 1], 0)).await?;
//! let urls = Scenario::Healthy.urls(10);
//! let pages = plain_loop(sandbox.base_url(), &urls, 10, Duration::from_secs(60)).await?;
//! assert_eq!(pages, sandbox.bill().total.pages);
//! # Ok(()) }
//! ```

mod account;
mod bill;
mod dice;
mod guard;
mod model;
mod page;
mod plain_loop;
mod problem;
mod sandbox;
mod scenario;
mod shop;
pub mod simulator;

pub use account::{Account, Flight, Order};
pub use bill::{Bill, CREDITS_PER_DOLLAR, Tally};
pub use guard::{Junk, Tier};
pub use model::{Answer, Model, Target};
pub use page::{PAGE_TEXT, page};
pub use plain_loop::plain_loop;
pub use problem::Problem;
pub use sandbox::{Api, Sandbox, StartError};
pub use scenario::Scenario;
