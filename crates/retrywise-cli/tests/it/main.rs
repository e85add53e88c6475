//! The real binary, against servers on loopback.

mod calls;
mod crashes;
mod disks;
mod format;
mod harness;
mod job;
mod output;
mod policy;
mod providers;
mod proxies;
mod runs;
mod sandbox;
mod usage;
