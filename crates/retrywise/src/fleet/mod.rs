//! One account's slots, pauses, parks, budget and spend, shared through Redis or Valkey.

mod clerk;
mod membership;
mod store;

use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak, mpsc};
use std::time::{Duration, Instant};

use retrywise_core::Time;

pub(crate) use self::clerk::Action;
use self::clerk::{Clerk, Errand};
use self::membership::Share;
pub(crate) use self::membership::{Membership, Reply};
use self::store::Store;
use crate::error::Error;

/// How long the last handle waits for the clerk to give back what cancelled calls held.
const FAREWELL: Duration = Duration::from_secs(1);

/// A connection to the Redis or Valkey server through which processes share their state.
///
/// Clients with the same provider and key share slots, pauses, parked hosts, the retry budget and
/// the spend cap, so give them the same policy. The cap is then the account's: it counts what every
/// process has spent, until `spend.period` ends.
///
/// While the server is away, a client without a spend cap keeps two slots. One with a cap sends
/// nothing, and after 5 s its calls end with [`Reason::SpendCap`](crate::Reason::SpendCap);
/// [`outage`](Self::outage) tells that from a cap that has been reached.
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
    /// Dropped after `errands`, whose end is what stops the clerk.
    _farewell: Arc<Farewell>,
}

/// Keeps a process from ending before the clerk has. The channel closes with the clerk's thread.
struct Farewell(Mutex<mpsc::Receiver<()>>);

impl Drop for Farewell {
    fn drop(&mut self) {
        let _ = lock(&self.0).recv_timeout(FAREWELL);
    }
}

/// What the clerk's thread and the clients tell each other.
struct Notices {
    /// Why the server was lost, until it is back.
    outage: Option<String>,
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
                "cannot use the fleet's server: {cause}; check its URL, and that it runs and takes writes"
            ))
        })?;
        let notices = Notices { outage: None, clock: (now, Instant::now()), shares: Vec::new() };
        let (notices, (errands, inbox)) = (Arc::new(Mutex::new(notices)), mpsc::channel());
        let clerk = Clerk::new(server, store, notices.clone());
        let thread = std::thread::Builder::new().name("retrywise-fleet".to_owned());
        let (working, finished) = mpsc::channel();
        thread
            .spawn(move || {
                clerk.serve(&inbox);
                drop(working);
            })
            .map_err(|error| Error::Setup(error.to_string()))?;
        Ok(Self { errands, notices, _farewell: Arc::new(Farewell(Mutex::new(finished))) })
    }

    /// Whether state is being shared now. Each change is also a `tracing` event.
    pub fn is_connected(&self) -> bool {
        lock(&self.notices).outage.is_none()
    }

    /// Why state is not being shared now, in words that hold no password.
    pub fn outage(&self) -> Option<String> {
        lock(&self.notices).outage.clone()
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
