//! Turns what the transport saw of a try into a verdict.

mod answer;
pub mod binding;
mod document;
mod envelope;
mod judge;
pub(crate) mod limit_headers;
mod outputs;
mod page;
mod retry_after;
mod robots;

pub(crate) use self::envelope::TRANSFER_HEADERS;
pub use self::envelope::Unwrapped;
pub(crate) use self::page::{FieldReader, LinkReader, PageUrl, Wanted, insist_on_fields};
pub use self::robots::Robots;
