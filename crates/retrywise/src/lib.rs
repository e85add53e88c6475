//! Retries that know what you pay for.

mod client;
mod error;
mod gate;
mod response;
mod transport;

pub use retrywise_core::{
    Charge, Cost, EndpointError, Failure, Fault, Fix, Policy, PolicyError, Preset, Provider,
    Reason, Report, RequestError, Try, UnknownProvider, Usage, Verdict,
};

pub use self::client::{Client, ClientBuilder, RequestBuilder};
pub use self::error::{Error, Failed};
pub use self::response::{Answer, Response};

/// What the `retrywise` binary's own crates build on. It may change in any release.
#[doc(hidden)]
pub mod internal {
    pub use crate::gate::{Gate, Ticket};
}
