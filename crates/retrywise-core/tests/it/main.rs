//! The policy's rules, through the public API and on a virtual clock.

mod batch;
mod breaker;
mod budget;
mod cache;
mod fetch;
mod fleet;
mod input;
mod interleavings;
mod layout;
mod no_regret;
mod page_checks;
mod parks;
mod pause;
mod policy;
mod policy_bytes;
mod profiles;
mod providers;
mod rig;
mod routes;
mod schedule;
mod slots;
mod spend;
mod state;
mod wait_queue;
mod waits;
