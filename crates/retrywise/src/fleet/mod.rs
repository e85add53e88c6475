//! One account's slots, pauses, parks, budget and spend, shared through Redis or Valkey.

mod clerk;
mod membership;
mod store;

use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak, mpsc};
use std::time::Instant;

use retrywise_core::Time;

pub(crate) use self::clerk::Action;
use self::clerk::{Clerk, Errand};
use self::membership::Share;
pub(crate) use self::membership::{Membership, Reply};
use self::store::Store;
use crate::error::Error;

/// A connection to the Redis or Valkey server through which processes share their state.
///
/// Clients with the same provider and key share slots, pauses, parked hosts, the retry budget and
/// the spend cap, so give them the same policy. If the server goes away, a client with a spend cap
/// stops sending and one without keeps two slots, until it is back.
///
/// ```no_run
/// # fn main() -> Result<(), retrywise::Error> {
/// let fleet = retrywise::Fleet::connect("redis://127.0.0.1:6379")?;
/// let client = retrywise::ZenRowsClient::builder().fleet(fleet).build()?;
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Fleet {
    errands: mpsc::Sender<Errand>,
    notices: Arc<Mutex<Notices>>,
}

/// What the clerk's thread and the clients tell each other.
struct Notices {
    is_connected: bool,
    /// The server's time, and when it was read.
    clock: (Time, Instant),
    shares: Vec<Weak<Share>>,
}

impl Fleet {
    /// Connects to a `redis://` or `rediss://` URL, blocking for a few seconds at most. A server
    /// that is away now is an error, since a wrong address is the likelier cause.
    pub fn connect(url: &str) -> Result<Self, Error> {
        let server = store::server(url)?;
        let (store, now) = Store::connect(&server).map_err(|cause| {
            Error::Setup(format!(
                "cannot use the fleet's server: {cause}; check its URL, and that it runs"
            ))
        })?;
        let notices =
            Notices { is_connected: true, clock: (now, Instant::now()), shares: Vec::new() };
        let (notices, (errands, inbox)) = (Arc::new(Mutex::new(notices)), mpsc::channel());
        let clerk = Clerk::new(server, store, notices.clone());
        let thread = std::thread::Builder::new().name("retrywise-fleet".to_owned());
        thread
            .spawn(move || clerk.serve(&inbox))
            .map_err(|error| Error::Setup(error.to_string()))?;
        Ok(Self { errands, notices })
    }

    /// Whether state is being shared now. Each change is also a `tracing` event.
    pub fn is_connected(&self) -> bool {
        lock(&self.notices).is_connected
    }
}

impl Notices {
    fn now(&self) -> Time {
        self.clock.0 + self.clock.1.elapsed()
    }
}

/// Leaves out the URL, which may hold a password.
impl fmt::Debug for Fleet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Fleet").field("is_connected", &self.is_connected()).finish_non_exhaustive()
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
