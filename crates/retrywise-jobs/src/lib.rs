//! Bulk runs that lose nothing and pay for nothing twice: what `retrywise run` calls.
//!
//! Start at [`Job`]. A job's requests, tries and pages are rows of a SQLite store in its folder. The
//! core's scheduler decides their order, and this crate holds no retry rule of its own.

mod error;
mod events;
mod export;
mod files;
mod folder;
mod job;
mod plan;
mod report;
mod row;
mod run;
mod state;
mod store;

pub use retrywise_core::refresh::Point;
pub use retrywise_core::{BillLine, Cause, FieldValue, Fields, Outlook, Spent, Wait};
pub use retrywise_input::{Options, Parts, Source};

pub use self::error::Error;
pub use self::events::{Event, Finished, Followed, Interrupt, Progress, Refreshed, Stopped};
pub use self::export::{Export, Exported, Format};
pub use self::files::make_private;
pub use self::folder::mark_of;
pub use self::job::{Job, JobHandle};
pub use self::plan::{Plan, Shard};
pub use self::report::{Report, Wording};
pub use self::row::{RefreshFailure, Row};
pub use self::state::State;
pub use self::store::{
    Bound, Estimate, FailureGroup, FieldlessHost, Freshness, HostTally, Loaded, Rechecked,
    Rereading, RouteTally, RunBill, Saving, Snapshot, Status, Tally, Unit, VanishedField,
};
