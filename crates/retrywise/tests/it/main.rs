//! The clients as users see them, against servers on loopback.

#[cfg(feature = "blocking")]
mod blocking;
mod cache;
mod conformance;
mod extract;
mod fields;
mod fleet;
mod many;
mod middleware;
mod operation;
mod page_checks;
mod pay_per_success;
#[cfg(all(feature = "blocking", feature = "fleet", feature = "middleware"))]
mod promised;
mod providers;
mod requests;
mod retry_after;
mod secrets;
mod sharing;
mod standard;
mod support;
mod telemetry;
