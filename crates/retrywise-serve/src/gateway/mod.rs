//! The gateway: a provider's own protocol, with the policy applied on the caller's behalf.
//!
//! A request is accepted by `server`, let in by `guard`, and read by `routes` and `scrape`. Then
//! `call` makes its tries with the client that `keys` holds for its key, each once there is `room`
//! for its answer, and `delivery` writes the page. If the caller leaves meanwhile, `Orphans` keeps
//! it. No retry rule is here: the gate decides.

mod allowance;
mod call;
mod delivery;
mod guard;
mod headers;
mod heap;
mod keys;
mod log;
mod metrics;
mod problem;
mod room;
mod routes;
mod scrape;
mod server;
mod settings;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use retrywise::Client;
use retrywise::internal::Orphans;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use self::allowance::Allowance;
use self::guard::Guard;
pub use self::guard::Token;
use self::keys::Keys;
pub use self::log::{LogLevel, log_to_stderr};
use self::metrics::Metrics;
use self::room::Room;
pub use self::server::Gateway;
pub use self::settings::{Limits, Settings, SetupError, client};

/// The provider's answer, or ours.
type Reply = http::Response<bytes::Bytes>;

/// A SHA-256 digest.
type Digest = [u8; 32];

/// What all connections share.
struct Shared {
    /// Has the rules and the connections, and no one's key.
    upstream: Client,
    /// The provider's own path, such as `/v1/`.
    base_path: String,
    limits: Limits,
    guard: Guard,
    keys: Keys,
    orphans: Orphans<Reply>,
    callers: Arc<Allowance>,
    bodies: Arc<Allowance>,
    room: Room,
    metrics: Metrics,
    draining: CancellationToken,
    /// The connections, and the tries whose callers have left.
    tasks: TaskTracker,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
