//! Whole jobs, run against loopback servers.

mod api;
mod changes;
mod follow;
mod fresh;
mod history;
mod hosts;
mod money;
mod passes;
mod provider;
mod rows;
mod stopping;
mod support;
