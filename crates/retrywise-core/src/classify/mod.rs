//! Turns what the transport saw of a try into a verdict.

pub mod binding;
mod judge;
mod page;
mod retry_after;
