//! The retrywise command.
