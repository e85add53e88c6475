//! Which proxy a request takes, and how to get through it.

mod address;
mod choice;
pub(super) mod refusal;
pub(super) mod socks;
pub(super) mod tunnel;

use retrywise_core::Failure;

pub(super) use self::address::{Protocol, Proxy};
pub(crate) use self::choice::Proxies;
use super::{Broken, diagnose};

/// A proxy that breaks off or talks nonsense is as good as absent, and no fault of the target's.
fn unreachable(error: impl std::error::Error + 'static) -> Broken {
    Broken::new(Failure::ProxyUnreachable, diagnose::describe(&error))
}
