//! Every decision that retrywise makes, and nothing else.
//!
//! This crate opens no socket, reads no clock, spawns nothing and has no random source of its
//! own: the time and the generator are passed in. The same inputs give the same decisions, in a
//! test, in the simulator, in Python and across a fleet. To make requests, use the `retrywise`
//! crate; use this one to drive the policy over a transport of your own.
//!
//! The code that sends the requests is called a driver. It holds two things:
//!
//! - a [`Fetch`] for each page. It says what to do next, as an [`Action`]: send a try, wait, or
//!   stop. Its [`Provider`]'s profile turns each try's [`Outcome`] into a [`Verdict`].
//! - one [`Engine`], with the state that the fetches share: concurrency slots, the retry budget,
//!   circuit breakers, pauses, rates and spend.
//!
//! Both are made from [`Rules`], which are a [`Policy`] checked against a provider. An [`Endpoint`]
//! has the key, and turns [`Fetch::request`] into the [`Wire`] request to send.
//!
//! This is a whole driver, with a list of statuses for a transport and a variable for a clock:
//!
//! ```
//! use rand::SeedableRng;
//! use retrywise_core::{
//!     Action, Engine, Fetch, Outcome, Policy, Provider, Reason, Request, Rules, Time,
//! };
//!
//! let rules = Rules::new(Provider::ZENROWS, &Policy::default())?;
//! let mut engine = Engine::new(&rules);
//! let mut rng = rand::rngs::Xoshiro256PlusPlus::seed_from_u64(1);
//! let mut now = Time::default();
//! let mut statuses = [503, 200].into_iter();
//!
//! let mut fetch = Fetch::new(&rules, Request::get("https://example.com/")?)?;
//! let reason = loop {
//!     // With one fetch there is nobody to wake, so `()` will do for a waker.
//!     match engine.next(&mut fetch, || (), now).0 {
//!         Action::Send(_) => {
//!             let (status, headers) = (statuses.next().unwrap(), http::HeaderMap::new());
//!             let verdict = fetch.judge(Outcome::answer(status, &headers, b"A page"), now);
//!             let _ = engine.settle(&mut fetch, verdict, &mut rng, now);
//!         }
//!         Action::Wait(hold) => now = now + hold.wait.unwrap(),
//!         Action::Stop(reason) => break reason,
//!     }
//! };
//!
//! let report = fetch.report();
//! assert_eq!((reason, report.tries().len(), report.cost().credits), (Reason::Success, 2, 1));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! The rest is for drivers that do more:
//!
//! | To | See |
//! |---|---|
//! | Run many requests, and send failed ones again later | [`Scheduler`], or [`Batch`] if they are in memory |
//! | Order a crawling framework's requests | [`Crawl`] |
//! | Choose the pages of a table to buy again | [`refresh::Planner`] |
//! | Use a cache | [`Fetch::query`] and [`Query`] |
//! | Take a page out of an API's JSON envelope | [`Fetch::read`] and [`Fetch::download`] |
//! | Keep a paid page whose caller has left | [`Orphans`] |
//! | Share the [`Records`] among processes | [`Member`], and [`Queues`] in place of an `Engine` |
//! | Keep keys and passwords out of messages | [`secrets`] |
//!
//! This API changes as the drivers need it to. Only what the `retrywise` crate shows is stable,
//! which is why some methods of [`Provider`], [`Verdict`] and its other types are hidden here.

mod admission;
mod cache;
mod call;
mod classify;
mod engine;
mod explain;
mod fetch;
mod policy;
mod profile;
pub mod refresh;
mod route;
mod schedule;
mod types;

pub use self::admission::{
    AccountRecord, Amounts, Cap, Checkpoint, Count, HostRecord, Learned, Link, LostSpend, Member,
    RecordTable, Records, Spent, Usage, WaitQueue, Waiter,
};
pub use self::cache::{Cookies, MAX_CACHED_BYTES, Page, Query, Scope, Stored};
pub use self::classify::{Robots, Unwrapped, binding};
pub use self::engine::{Claim, Engine, Kept, OrphanId, Orphans, Position, Queues};
pub use self::explain::Explanation;
pub use self::fetch::{Billed, Download, Fetch, Offer};
pub use self::policy::{
    Backoff, Jitter, LedgerSetting, NamedAccount, Policy, PolicyError, Preset, Rules,
};
pub use self::profile::{
    Balance, Endpoint, EndpointError, HostKey, Provider, ProviderError, Terms, UnknownProvider,
    Wire,
};
pub use self::route::LearnedRoute;
pub use self::schedule::{
    Batch, Crawl, CrawlTask, Ending, Fate, Halt, Input, News, Outlook, Past, Priority, Rank,
    Scheduler, SetAside, Task, Wait,
};
pub use self::types::{
    Action, Attempt, BillLine, Cause, Charge, Cost, DAY, Failure, Fault, FieldValue, Fields, Fix,
    Hold, Identity, Links, Money, MoneyError, OldPage, Outcome, Period, Price, Reason, Report,
    Request, RequestError, Site, Tariff, Time, Try, Turn, UnitError, Validators, Verdict,
    parse_duration, parse_size, parse_timestamp, secrets, show_duration, show_size,
};

/// The header that marks the sandbox's answers, so that no job mistakes them for real pages.
pub const SANDBOX_HEADER: &str = "retrywise-sandbox";
