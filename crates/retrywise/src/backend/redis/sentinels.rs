//! Asking the sentinels which server is the primary.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc;
use std::{io, thread};

use redis::sentinel::{Sentinel, SentinelNodeConnectionInfo};
use redis::{Client, ConnectionInfo, RedisConnectionInfo, RedisResult, TlsMode};

use super::connection::ServerError;
use super::server::TIMEOUT;

pub(super) struct Sentinels {
    addresses: Vec<ConnectionInfo>,
    /// The one that answered last, which is asked first.
    preferred: AtomicUsize,
    name: String,
    primary: SentinelNodeConnectionInfo,
}

impl Sentinels {
    pub(super) fn new(
        addresses: Vec<ConnectionInfo>,
        name: String,
        primarys_login: RedisConnectionInfo,
        has_tls: bool,
    ) -> Self {
        let primary =
            SentinelNodeConnectionInfo::default().set_redis_connection_info(primarys_login);
        let primary = if has_tls { primary.set_tls_mode(TlsMode::Secure) } else { primary };
        Self { addresses, preferred: AtomicUsize::new(0), name, primary }
    }

    /// The first primary that a sentinel names, and that agrees that it is one.
    pub(super) fn primary(&self) -> Result<Client, ServerError> {
        let (first, count) = (self.preferred.load(Ordering::Relaxed), self.addresses.len());
        let mut failures = Vec::new();
        for at in (first..count).chain(0..first) {
            match self.ask(self.addresses[at].clone()) {
                Ok(primary) => {
                    self.preferred.store(at, Ordering::Relaxed);
                    return Ok(primary);
                }
                Err(error) => failures.push(ServerError::from(error).to_string()),
            }
        }
        failures.dedup();
        Err(ServerError::NoPrimary(failures.join("; ")))
    }

    /// The library's look-up has no timeout, so it gets a thread that can be left behind.
    fn ask(&self, address: ConnectionInfo) -> RedisResult<Client> {
        let mut sentinel = Sentinel::build(vec![address])?;
        let (name, primary) = (self.name.clone(), self.primary.clone());
        let (answer, answered) = mpsc::channel();
        thread::Builder::new()
            .spawn(move || drop(answer.send(sentinel.master_for(&name, Some(&primary)))))?;
        answered.recv_timeout(TIMEOUT).map_err(|_| io::Error::from(io::ErrorKind::TimedOut))?
    }
}
