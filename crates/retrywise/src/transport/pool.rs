//! Idle connections, kept for the next try.
//!
//! hyper-util has a pool too, but it bounds idle connections only per host, cannot be bypassed for
//! one request, and opens spare connections that a per-GB proxy would bill.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::Duration;

use tokio::runtime::Handle;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep};

use super::connection::Connection;

/// Below the 5 s keep-alive of Apache and Node. A request written to a connection that the server
/// is just closing looks like a reset, and so would count as maybe charged.
const IDLE_TIMEOUT: Duration = Duration::from_secs(4);

/// Over all hosts: half of the 256 open files that macOS allows a process by default.
pub(super) const MAX_IDLE: usize = 128;

#[derive(Default)]
pub(super) struct Pool(Mutex<Idle>);

#[derive(Default)]
struct Idle {
    /// Oldest first, each with the time when it expires.
    connections: VecDeque<(Connection, Instant)>,
    sweeper: Option<JoinHandle<()>>,
}

impl Pool {
    /// The connection to `origin` that was used last.
    pub(super) fn take(&self, origin: &str) -> Option<Connection> {
        let connections = &mut self.unexpired().connections;
        let newest =
            connections.iter().rposition(|(connection, _)| connection.origin() == origin)?;
        connections.remove(newest).map(|(connection, _)| connection)
    }

    fn put(self: &Arc<Self>, connection: Connection) {
        let mut idle = self.unexpired();
        if idle.connections.len() == MAX_IDLE {
            idle.connections.pop_front();
        }
        idle.connections.push_back((connection, Instant::now() + IDLE_TIMEOUT));
        if idle.sweeper.as_ref().is_none_or(JoinHandle::is_finished) {
            let runtime = Handle::try_current().ok();
            idle.sweeper = runtime.map(|runtime| runtime.spawn(sweep(Arc::downgrade(self))));
        }
    }

    fn unexpired(&self) -> MutexGuard<'_, Idle> {
        let mut idle = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let now = Instant::now();
        let expired = idle.connections.partition_point(|&(_, expiry)| expiry <= now);
        idle.connections.drain(..expired);
        idle
    }
}

/// Closes the connections of a pool that is no longer used, and ends with the last.
async fn sweep(pool: Weak<Pool>) {
    loop {
        sleep(IDLE_TIMEOUT).await;
        let Some(pool) = pool.upgrade() else { return };
        let mut idle = pool.unexpired();
        if idle.connections.is_empty() {
            idle.sweeper = None;
            return;
        }
    }
}

/// The connection that brought an answer. It goes back to the pool when this is dropped, so no
/// other try can take it while the answer is being judged.
#[derive(Default)]
pub(crate) struct Pooled(Option<(Connection, Arc<Pool>)>);

impl Pooled {
    pub(super) fn new(connection: Connection, pool: &Arc<Pool>) -> Self {
        Self(connection.is_reusable().then(|| (connection, Arc::clone(pool))))
    }

    /// Keeps the connection from being used again.
    pub(crate) fn retire(&mut self) {
        self.0 = None;
    }

    /// The connection itself, if it leads to `origin`.
    pub(super) fn reuse(mut self, origin: &str) -> Option<Connection> {
        self.0
            .take_if(|(connection, _)| connection.origin() == origin)
            .map(|(connection, _)| connection)
    }
}

impl Drop for Pooled {
    fn drop(&mut self) {
        if let Some((connection, pool)) = self.0.take() {
            pool.put(connection);
        }
    }
}
