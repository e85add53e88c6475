//! A connection to the one server that takes the fleet's writes, and what makes a write safe there.
//!
//! Replication is asynchronous: a failover loses the latest writes, and the old primary may go on
//! taking more. So where a replica can take over, a write counts only once a replica has it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use redis::cluster::{ClusterClient, ClusterConnection};
use redis::cluster_routing::{Route, RoutingInfo, SingleNodeRoutingInfo, SlotAddr};
use redis::{Cmd, ConnectionAddr, ConnectionLike, FromRedisValue, RedisResult, Role, cmd};

use super::connection::ServerError;
use super::sentinels::Sentinels;
use super::server::{Server, TIMEOUT};

/// A step writes all its accounts at once, which a cluster allows only within one slot.
const CLUSTER_TAG: &str = "{fleet}:";
const REPLICATES_WITHIN: Duration = Duration::from_secs(1);
/// Less than members wait on a new primary before they send, so none is still on the old one.
const ASK_SENTINELS_EVERY: Duration = Duration::from_secs(1);

pub(super) struct Primary {
    through: Through,
    /// Once it has had a replica, one that stops confirming may have been promoted.
    has_had_a_replica: bool,
}

enum Through {
    Address(redis::Connection),
    Sentinels(redis::Connection, Named),
    Cluster(Box<ClusterConnection>),
}

/// What the sentinels last said.
struct Named {
    sentinels: Arc<Sentinels>,
    address: ConnectionAddr,
    at: Instant,
}

impl Primary {
    pub(super) fn connect(server: &Server) -> Result<Self, ServerError> {
        let through = match server {
            Server::Single(client) => Through::Address(connect(client)?),
            Server::Sentinel(sentinels) => {
                let (at, client) = (Instant::now(), sentinels.primary()?);
                let address = client.get_connection_info().addr().clone();
                let named = Named { sentinels: sentinels.clone(), address, at };
                Through::Sentinels(connect(&client)?, named)
            }
            Server::Cluster(nodes) => {
                // A redirect must not hide a failover, after which members remind the server.
                let client = ClusterClient::builder(nodes.clone()).retries(0);
                let client = client.connection_timeout(TIMEOUT).response_timeout(TIMEOUT);
                let connection = client.build()?.get_connection()?;
                connection.set_write_timeout(Some(TIMEOUT))?;
                Through::Cluster(connection.into())
            }
        };
        Ok(Self { through, has_had_a_replica: false })
    }

    /// What a key needs ahead of any other hash tag, so that it is kept on this server.
    pub(super) fn hash_tag(&self) -> &'static str {
        if matches!(self.through, Through::Cluster(_)) { CLUSTER_TAG } else { "" }
    }

    /// For commands that name a key.
    pub(super) fn keyed(&mut self) -> &mut dyn ConnectionLike {
        match &mut self.through {
            Through::Address(connection) | Through::Sentinels(connection, _) => connection,
            Through::Cluster(connection) => &mut **connection,
        }
    }

    /// Runs any command here. A cluster's client would send one without a key to other nodes.
    pub(super) fn query<T: FromRedisValue>(&mut self, command: &Cmd) -> RedisResult<T> {
        let Through::Cluster(connection) = &mut self.through else {
            return command.query(self.keyed());
        };
        let node = Route::with_key(CLUSTER_TAG, SlotAddr::Master);
        let routing = RoutingInfo::SingleNode(SingleNodeRoutingInfo::SpecificNode(node));
        Ok(redis::from_redis_value(connection.route_command(command, routing)?)?)
    }

    /// Runs two commands in order, in one round trip where the client can.
    pub(super) fn query_both<A: FromRedisValue, B: FromRedisValue>(
        &mut self,
        first: Cmd,
        second: Cmd,
    ) -> RedisResult<(A, B)> {
        match self.through {
            Through::Cluster(_) => Ok((self.query(&first)?, self.query(&second)?)),
            _ => redis::pipe().add_command(first).add_command(second).query(self.keyed()),
        }
    }

    /// Waits until the last write would outlive a failover, as far as it can be made to.
    pub(super) fn confirm(&mut self) -> Result<(), ServerError> {
        if matches!(self.through, Through::Address(_)) {
            return Ok(());
        }
        if !self.has_had_a_replica {
            let Role::Primary { replicas, .. } = self.query(&cmd("ROLE"))? else {
                return Err(ServerError::Replaced);
            };
            self.has_had_a_replica = !replicas.is_empty();
        }
        if self.has_had_a_replica {
            let millis = REPLICATES_WITHIN.as_millis() as u64;
            let replicas: u32 = self.query(cmd("WAIT").arg(1).arg(millis))?;
            return if replicas > 0 { Ok(()) } else { Err(ServerError::Unreplicated) };
        }
        match &mut self.through {
            // A cluster's primary finds out for itself that it has been replaced.
            Through::Address(_) | Through::Cluster(_) => Ok(()),
            Through::Sentinels(_, named) => named.check(),
        }
    }
}

impl Named {
    fn check(&mut self) -> Result<(), ServerError> {
        if self.at.elapsed() >= ASK_SENTINELS_EVERY {
            if *self.sentinels.primary()?.get_connection_info().addr() != self.address {
                return Err(ServerError::Replaced);
            }
            self.at = Instant::now();
        }
        Ok(())
    }
}

fn connect(client: &redis::Client) -> RedisResult<redis::Connection> {
    let connection = client.get_connection_with_timeout(TIMEOUT)?;
    connection.set_read_timeout(Some(TIMEOUT))?;
    connection.set_write_timeout(Some(TIMEOUT))?;
    Ok(connection)
}
