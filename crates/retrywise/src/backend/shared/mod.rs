//! Records that several processes share, in a fleet's server or in a ledger. Both only keep what
//! they are given: every rule is the core's, and runs here, on a thread for each connection.

mod bill;
mod membership;
mod records;
mod worker;

use std::path::Path;
use std::sync::{Arc, Mutex, Weak, mpsc};
use std::time::{Duration, Instant};
use std::{io, thread};

use retrywise_core::Time;

pub(super) use self::bill::Bill;
pub use self::membership::Membership;
pub(super) use self::membership::{Queued, Share};
pub(super) use self::records::{Connected, Connection, Keys, Outage, Place, Read, Snapshot};
pub use self::worker::Operation;
#[cfg(feature = "fleet")]
pub(super) use self::worker::until_accepted;
use self::worker::{Message, Worker};
use super::lock;

/// How long the last handle waits for the worker to give back what cancelled calls held.
const JOIN_TIMEOUT: Duration = Duration::from_secs(1);

/// A handle on the thread that talks to one store.
#[derive(Clone)]
pub(super) struct Shared {
    place: Arc<dyn Place>,
    messages: mpsc::Sender<Message>,
    status: Arc<Mutex<Status>>,
    /// Dropped after `messages`, whose end is what stops the worker.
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
    /// Why the store was lost, until it is back.
    outage: Option<Outage>,
    /// The store's time, and when it was read.
    clock: (Time, Instant),
    shares: Vec<Weak<Share>>,
}

impl Shared {
    /// Starts the thread. If the first try to connect has failed, that goes on trying.
    pub(super) fn start(place: Arc<dyn Place>, connected: Connected) -> Self {
        let now = connected.as_ref().map_or_else(|_| retrywise_cache::now(), |&(_, now)| now);
        let status = Status { outage: None, clock: (now, Instant::now()), shares: Vec::new() };
        let (status, (messages, inbox)) = (Arc::new(Mutex::new(status)), mpsc::channel());
        let connection = connected.map(|(connection, _)| connection);
        let worker = Worker::new(place.clone(), connection, status.clone());
        let (working, finished) = mpsc::channel();
        let spawned = thread::Builder::new().name("retrywise-store".to_owned()).spawn(move || {
            worker.serve(&inbox);
            drop(working);
        });
        let no_thread = |error: io::Error| Outage(format!("cannot be used: {error}"));
        if let Err(outage) = spawned.map_err(no_thread) {
            lock(&status).outage = Some(outage);
        }
        Self { place, messages, status, _join: Arc::new(JoinOnDrop(Mutex::new(finished))) }
    }

    /// Why the store cannot be used now.
    pub(super) fn outage(&self) -> Option<Outage> {
        lock(&self.status).outage.clone()
    }

    pub(super) fn ledger(&self) -> Option<&Path> {
        self.place.ledger()
    }

    /// Each account's part of every membership.
    #[cfg(feature = "fleet")]
    pub(super) fn shares(&self) -> Vec<Arc<Share>> {
        lock(&self.status).shares()
    }
}

impl Status {
    fn now(&self) -> Time {
        self.clock.0 + self.clock.1.elapsed()
    }

    fn shares(&self) -> Vec<Arc<Share>> {
        self.shares.iter().filter_map(Weak::upgrade).collect()
    }
}
