//! The real binary, against servers on loopback.

mod cache;
mod calls;
mod crashes;
mod disks;
mod fleet;
mod fleet_format;
mod format;
mod harness;
mod inputs;
mod job;
mod kept;
mod output;
mod page_checks;
mod policy;
mod providers;
mod proxies;
mod report;
mod routes;
mod runs;
mod sandbox;
mod secrets;
mod serve_command;
mod simulate;
mod sitemaps;
mod text;
mod usage;
