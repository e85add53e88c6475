//! Structured logs on stderr.

use std::io;

pub use tracing::level_filters::LevelFilter as LogLevel;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

/// Writes this process's events to stderr, one to a line, as text or as JSON.
pub fn log_to_stderr(level: LogLevel, json: bool) {
    // Other crates' events may hold a URL, and so a key.
    let ours = tracing_subscriber::registry().with(Targets::new().with_target("retrywise", level));
    let lines = tracing_subscriber::fmt::layer()
        .with_writer(io::stderr)
        .with_target(false)
        .log_internal_errors(false);
    // It fails only if the process has chosen a subscriber already.
    let _ = if json {
        ours.with(lines.json().flatten_event(true)).try_init()
    } else {
        ours.with(lines).try_init()
    };
}
