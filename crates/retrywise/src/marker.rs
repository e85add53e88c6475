//! The type parameters of a client and of a [`RequestBuilder`](crate::RequestBuilder). You need to
//! name them only to pass a request around.

#[cfg(feature = "blocking")]
pub use crate::blocking::runtime::Blocking;

/// The request may be for any provider, so its parameters are given by name.
#[derive(Clone, Copy, Debug)]
pub enum AnyProvider {}

/// The request is for ZenRows, and has a typed setter for each parameter.
#[derive(Clone, Copy, Debug)]
pub enum ZenRows {}

/// The request is awaited.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Async;

/// Whether a client's requests are awaited or block.
pub trait Mode: Clone {
    #[doc(hidden)]
    fn start() -> Result<Self, crate::Error>;
}

impl Mode for Async {
    fn start() -> Result<Self, crate::Error> {
        Ok(Self)
    }
}
