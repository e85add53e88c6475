//! Bulk runs that lose nothing and pay for nothing twice.
//!
//! This crate is internal to the `retrywise` binary: its API may change in any release. The job
//! folder that it writes may not.
//!
//! `retrywise-input` streams rows into the `store`, which is the truth. The `schedule` takes them from
//! there host by host and drives the core's calls; it holds no retry rule of its own.

mod error;
mod folder;
mod job;
mod pages;
mod report;
mod schedule;
mod state;
mod store;

pub use self::error::Error;
pub use self::job::{Finished, Job, Plan, Settings, Shard};
pub use self::pages::make_private;
pub use self::report::{Report, Wording};
pub use self::schedule::{Event, Interrupt, Progress, Stopped, Waiting};
pub use self::state::State;
pub use self::store::{
    Bound, Estimate, HostTally, Loaded, Rechecked, Refreshed, RouteTally, Saving, SetAside,
    Snapshot, Status, Tally,
};
