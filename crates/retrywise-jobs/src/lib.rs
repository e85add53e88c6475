//! Bulk runs. Internal to the retrywise binary.
