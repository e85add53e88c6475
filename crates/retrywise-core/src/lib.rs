//! Every decision that retrywise makes, and nothing else.
//!
//! This crate opens no socket, reads no clock, spawns nothing and has no random source of its
//! own: the time and the generator are passed in. The same inputs give the same decisions, in a
//! test, in the simulator, in Python and across a fleet. To make requests, use the `retrywise`
//! crate; use this one to drive the policy over a transport of your own.
//!
//! - **Classifying**: a [`Provider`]'s profile turns an [`Outcome`] into a [`Verdict`].
//! - **Deciding**: a [`Call`] turns verdicts into [`Step`]s, under a [`Policy`]'s [`Rules`].
//! - **Paying**: slots, budget, breakers, pauses and spend live in the [`Records`].
//!
//! Items that are hidden from these docs serve retrywise's own drivers, and may change in any
//! release.
//!
//! ```
//! use rand::SeedableRng;
//! use retrywise_core::*;
//!
//! let rules = Rules::new(Provider::ZENROWS, &Policy::default())?;
//! let mut ledger = Ledger::new(&rules);
//! let mut rng = rand::rngs::Xoshiro256PlusPlus::seed_from_u64(1);
//! let (mut now, headers) = (Time::default(), http::HeaderMap::new());
//! let mut statuses = [503, 200].into_iter();
//!
//! let mut call = rules.call(&Request::get("https://example.com/")?);
//! loop {
//!     let records = ledger.records(call.host(), now);
//!     match call.next(records, Turn::Alone, now) {
//!         Step::Send { .. } => {
//!             let verdict = call.judge(Outcome::answer(statuses.next().unwrap(), &headers, b""), now);
//!             let _ = call.settle(ledger.records(call.host(), now), verdict, &mut rng, now);
//!         }
//!         Step::Wait(hold) => now = now + hold.wait.unwrap(),
//!         Step::Stop(_) => break,
//!     }
//! }
//! let report = call.report();
//! assert_eq!((report.reason(), report.tries().len()), (Reason::Success, 2));
//! assert_eq!(report.cost().credits, 1);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod admission;
mod batch;
mod cache;
mod call;
mod classify;
mod engine;
mod explain;
mod fetch;
mod policy;
mod profile;
mod route;
mod types;

pub use self::admission::{Account, Host, Ledger, Records, Usage};
pub use self::call::Call;
pub use self::policy::{Backoff, Jitter, Policy, PolicyError, Preset, Rules};
pub use self::profile::{
    Endpoint, EndpointError, HostKey, Provider, ProviderError, Terms, UnknownProvider, Wire,
};
pub use self::types::{
    Cause, Charge, Cost, Failure, Fault, Fix, Hold, Money, MoneyError, Outcome, Price, Reason,
    Report, Request, RequestError, Step, Time, Try, Turn, UnitError, Verdict, parse_duration,
    parse_size, show_duration, show_size,
};
#[doc(hidden)]
pub use self::{
    admission::{Checkpoint, Learned, Link, LostSpend, Member, Patience, WaitQueue, Waiter},
    batch::{Batch, Ending, Halt, HostStanding, Past, Progress, Schedule, Task},
    cache::{Cookies, MAX_CACHED_BYTES, Page, Query, Scope, Stored},
    classify::{Unwrapped, binding},
    engine::{Claim, Engine, Kept, OrphanId, Orphans, Position, Queues},
    explain::Explanation,
    fetch::{Action, Attempt, Download, Fetch, Offer},
    policy::NamedAccount,
    route::Lesson,
    types::{Identity, secrets},
    types::{OldPage, Tariff, Validators},
};
// The names of the first release.
#[doc(hidden)]
pub use self::{Batch as Bulk, Engine as Desk, WaitQueue as Line, Waiter as Seat};
