//! The core's `Engine` and `Fetch`, for Node. `src/native.ts` declares what this exports.

pub mod engine;
pub mod fetch;
pub mod input;
pub mod judge;
mod schedule;
pub mod zstd;

/// The caller's mistake, which `src/native.ts` throws as a `TypeError`.
fn invalid(problem: impl ToString) -> napi::Error {
    napi::Error::new(napi::Status::InvalidArg, problem.to_string())
}
