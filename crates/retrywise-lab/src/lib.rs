//! Failure scenarios. Internal to the retrywise binary.
