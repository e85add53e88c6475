//! Whole jobs, run against loopback servers.

mod hosts;
mod money;
mod passes;
mod provider;
mod rows;
mod stopping;
mod support;
