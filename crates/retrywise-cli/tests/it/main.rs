//! The real binary, against servers on loopback.

mod calls;
mod crashes;
mod disks;
mod format;
mod harness;
mod job;
mod output;
mod runs;
mod sandbox;
mod usage;
