//! The real core in virtual time, against the sandbox's own [`Account`](crate::Account).
//!
//! ```
//! use retrywise_lab::Scenario;
//! use retrywise_lab::simulator::{Contender, Setup};
//!
//! let setup = Setup { clients: 10, ..Setup::new(Scenario::Healthy) };
//! for run in setup.compare(&Contender::built_in())? {
//!     assert_eq!(run.bill.pages, run.calls);
//! }
//! # Ok::<(), retrywise_lab::simulator::SetupError>(())
//! ```

mod agenda;
mod contender;
mod contention;
mod engine;
mod load;
mod nights;
mod plot;
mod routes;
mod setup;
mod traffic;
mod wire;

pub use self::contender::Contender;
pub use self::contention::{Contention, contention};
pub use self::engine::Run;
pub use self::load::{Level, Load};
pub use self::nights::{History, HistoryError, Nights, Upkeep, World};
pub use self::plot::plot;
pub use self::routes::{RouteBill, Routes};
pub use self::setup::{Setup, SetupError};

type Generator = rand::rngs::Xoshiro256PlusPlus;
