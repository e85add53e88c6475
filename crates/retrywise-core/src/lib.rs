//! The decisions of retrywise, free of I/O.
mod failure;
pub use failure::Failure;
