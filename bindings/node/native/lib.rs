//! The core's step machine, for Node. `src/native.ts` declares what this exports.
//!
//! Nothing here waits or does I/O, and a gate stays on the thread that made it, so there is no lock.

pub mod call;
pub mod gate;
pub mod input;

/// The caller's mistake, which `src/native.ts` throws as a `TypeError`.
fn invalid(problem: impl ToString) -> napi::Error {
    napi::Error::new(napi::Status::InvalidArg, problem.to_string())
}
