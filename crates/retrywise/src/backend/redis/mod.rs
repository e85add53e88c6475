//! One account's slots, pauses, parks, budget and spend, shared through Redis or Valkey.

mod checkpoints;
mod connection;
mod membership;
mod primary;
mod sentinels;
mod server;
mod worker;

use std::fmt;
use std::sync::{Arc, Mutex, Weak, mpsc};
use std::time::{Duration, Instant};

use retrywise_core::Time;

pub use self::checkpoints::ResumeError;
use self::connection::Connection;
use self::membership::Share;
use self::server::Server;
use self::worker::{Command, Worker};
use super::lock;
use crate::error::Error;

/// How long the last handle waits for the worker to give back what cancelled calls held.
const JOIN_TIMEOUT: Duration = Duration::from_secs(1);

/// A connection to the Redis or Valkey server through which processes share their state.
///
/// Clients with the same provider and key share slots, pauses, parked hosts, the retry budget and
/// the spend cap, so give them the same policy. The cap is then the account's: it counts what every
/// process has spent, until `spend.period` ends.
///
/// While the server is away, a client without a spend cap keeps two slots. One with a cap sends
/// nothing, and after 5 s, or 2 minutes with Sentinel or Cluster, its calls end with
/// [`Reason::SpendCap`](crate::Reason::SpendCap); [`outage`](Self::outage) tells that from a cap
/// that has been reached.
///
/// ```no_run
/// # fn main() -> Result<(), retrywise::Error> {
/// let fleet = retrywise::Fleet::connect("redis://127.0.0.1:6379")?;
/// let client = retrywise::ZenRowsClient::builder().fleet(fleet).build()?;
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Fleet {
    server: Server,
    commands: mpsc::Sender<Command>,
    status: Arc<Mutex<Status>>,
    /// Dropped after `commands`, whose end is what stops the worker.
    _join: Arc<JoinOnDrop>,
}

/// Keeps a process from ending before the worker has. The channel closes with the worker's thread.
struct JoinOnDrop(Mutex<mpsc::Receiver<()>>);

impl Drop for JoinOnDrop {
    fn drop(&mut self) {
        let _ = lock(&self.0).recv_timeout(JOIN_TIMEOUT);
    }
}

/// What the worker's thread and the clients tell each other.
struct Status {
    /// Why the server was lost, until it is back.
    outage: Option<String>,
    /// The server's time, and when it was read.
    clock: (Time, Instant),
    shares: Vec<Weak<Share>>,
}

impl Fleet {
    /// Connects to a `redis://`, `rediss://`, `valkey://` or `valkeys://` URL, blocking for a few
    /// seconds at most. A server that is away now is an error, since a wrong address is the
    /// likelier cause.
    ///
    /// Each scheme also has the forms `redis+sentinel://host1,host2/NAME` and
    /// `redis+cluster://host1,host2`, which follow a failover.
    pub fn connect(url: &str) -> Result<Self, Error> {
        let server = Server::parse(url)?;
        let (connection, now) = Connection::connect(&server).map_err(|cause| {
            Error::Setup(format!(
                "cannot use the fleet's server: {cause}; check its URL, and that it runs and takes writes"
            ))
        })?;
        let status = Status { outage: None, clock: (now, Instant::now()), shares: Vec::new() };
        let (status, (commands, inbox)) = (Arc::new(Mutex::new(status)), mpsc::channel());
        let worker = Worker::new(server.clone(), connection, status.clone());
        let thread = std::thread::Builder::new().name("retrywise-fleet".to_owned());
        let (working, finished) = mpsc::channel();
        thread
            .spawn(move || {
                worker.serve(&inbox);
                drop(working);
            })
            .map_err(|error| Error::Setup(error.to_string()))?;
        let _join = Arc::new(JoinOnDrop(Mutex::new(finished)));
        Ok(Self { server, commands, status, _join })
    }

    /// Whether state is being shared now. Each change is also a `tracing` event.
    pub fn is_connected(&self) -> bool {
        lock(&self.status).outage.is_none()
    }

    /// Why state is not being shared now, in words that hold no password.
    pub fn outage(&self) -> Option<String> {
        lock(&self.status).outage.clone()
    }
}

impl Status {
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
