//! The real binary, against servers on loopback.

mod calls;
mod harness;
mod output;
mod sandbox;
mod usage;
