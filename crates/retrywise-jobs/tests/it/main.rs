//! Whole jobs, run against loopback servers.

mod api;
mod changes;
mod history;
mod hosts;
mod money;
mod passes;
mod provider;
mod rows;
mod stopping;
mod support;
