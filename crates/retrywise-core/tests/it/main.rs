//! The policy's rules, through the public API and on a virtual clock.

mod breaker;
mod budget;
mod bulk;
mod fleet;
mod input;
mod interleavings;
mod line;
mod pause;
mod policy;
mod policy_bytes;
mod profiles;
mod providers;
mod rig;
mod slots;
mod spend;
mod state;
mod waits;
