//! Retries that know what you pay for.

mod transport;
