//! One account's slots, pauses, parks, budget and spend, shared through Redis or Valkey.

mod checkpoints;
mod connection;
mod primary;
mod sentinels;
mod server;

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use retrywise_core::{LedgerSetting, Rules};

pub use self::checkpoints::ResumeError;
use self::connection::Connection;
use self::server::Server;
use super::shared::{Connected, Keys, Membership, Outage, Place, Queued, Shared};
use super::{Opened, Store};
use crate::error::Error;
use crate::transport::Meter;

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
    shared: Shared,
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
        let connected = server.connect().map_err(|cause| {
            Error::Setup(format!(
                "cannot use the fleet's server: {cause}; check its URL, and that it runs and takes writes"
            ))
        })?;
        Ok(Self { shared: Shared::start(Arc::new(server.clone()), Ok(connected)), server })
    }

    /// Whether state is being shared now. Each change is also a `tracing` event.
    pub fn is_connected(&self) -> bool {
        self.shared.outage().is_none()
    }

    /// Why state is not being shared now, in words that hold no password.
    pub fn outage(&self) -> Option<String> {
        self.shared.outage().map(|outage| outage.0)
    }
}

impl Store for Fleet {
    fn open(&self, rules: &Rules, secrets: &[String], meters: &[Meter]) -> Opened {
        let keys = Keys::of(rules, secrets);
        let refuse = |problem: &str| Err(Error::Setup(problem.to_owned()));
        if keys.iter().map(|keys| &keys.tag).collect::<BTreeSet<_>>().len() < keys.len() {
            return refuse(
                "two of the policy's accounts have the same key and address, and so are one \
                 account to a fleet; give its routes one of them",
            );
        } else if let LedgerSetting::File(_) = rules.ledger() {
            return refuse(
                "a fleet's server keeps the count, in place of a ledger; leave one of them out",
            );
        }
        Ok(Box::new(Queued::new(Membership::new(&self.shared, keys, meters), rules)))
    }
}

impl Place for Server {
    fn connect(&self) -> Connected {
        let (connection, now) = Connection::connect(self)?;
        Ok((Box::new(connection), now))
    }

    fn describe(&self, outage: &Outage) -> String {
        format!("the fleet's server is away ({outage})")
    }

    fn fails_over(&self) -> bool {
        Self::fails_over(self)
    }
}

/// Leaves out the URL, which may hold a password.
impl fmt::Debug for Fleet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Fleet").field("is_connected", &self.is_connected()).finish_non_exhaustive()
    }
}
