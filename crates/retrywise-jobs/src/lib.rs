//! Bulk runs. Internal to the retrywise binary.

pub mod input;
