//! The core's `Engine` and `Fetch`, the job and the command, for Node. `src/native.ts` declares what this exports.

pub mod engine;
pub mod fetch;
pub mod input;
pub mod job;
pub mod judge;
pub mod orphans;
mod schedule;
pub mod zstd;

/// Runs the `retrywise` command, and gives its exit code.
#[napi_derive::napi]
pub fn command(arguments: Vec<String>) -> u8 {
    retrywise_binding::command(arguments.into_iter().map(Into::into).collect())
}

/// The caller's mistake, which `src/native.ts` throws as a `TypeError`.
fn invalid(problem: impl ToString) -> napi::Error {
    napi::Error::new(napi::Status::InvalidArg, problem.to_string())
}
