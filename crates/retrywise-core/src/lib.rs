//! The decisions of retrywise, free of I/O.
