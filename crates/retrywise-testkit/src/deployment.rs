//! A real primary and its replica on loopback, under a sentinel or in a cluster.
//!
//! Their own failure detectors are set too slow to fire, so a busy machine causes no failover.
//! A test orders one, which looks the same to a client.

use std::path::PathBuf;

use crate::DeadPort;
use crate::daemon::Daemon;
use crate::redis_node::{ADMIN_PASSWORD, Installation};

/// The least that a member needs, as docs/reference/fleet.md gives it.
const MEMBER: &str = "user member on >hush/data ~retrywise:v1:* +mget +time +psetex +script|load \
                      +evalsha +getrange +set +role +wait +ping +cluster|slots";
const WATCHER: &str = "user watcher on >hush/watch +role +sentinel|masters";
const SLOTS: u16 = 16384;

/// What decides which server is the primary.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Topology {
    /// One sentinel.
    Sentinel,
    /// A cluster, whose other primary has every slot but the fleet's.
    Cluster,
}

/// Three processes that keep nothing on disk.
#[derive(Debug)]
pub struct Deployment {
    primary: Daemon,
    replica: Daemon,
    /// The sentinel, or the cluster's other primary. Members are told of it alone.
    guide: Daemon,
    topology: Topology,
    /// The first stands for a host that is down, and a cluster's nodes gossip on the others.
    spare_ports: [DeadPort; 4],
    servers: Installation,
}

impl Deployment {
    /// Starts `redis` or `valkey`, or gives `None` if the test is to be skipped: see
    /// [`program`](crate::program).
    pub fn start(brand: &str, topology: Topology) -> Option<Self> {
        Installation::find(brand, false).map(|servers| Self::of(servers, topology))
    }

    /// The same, with TLS and ACL logins. Every password in its URL has the word `hush`.
    pub fn secure(brand: &str, topology: Topology) -> Option<Self> {
        Installation::find(brand, true).map(|servers| Self::of(servers, topology))
    }

    fn of(servers: Installation, topology: Topology) -> Self {
        let spare_ports = [(); 4].map(|()| DeadPort::refusing());
        let if_secure = |lines: String| if servers.is_secure { lines } else { String::new() };
        let data = "save \"\"\ndbfilename PORT.rdb\nrepl-diskless-sync-delay 0\n".to_owned()
            + &if_secure(format!("masterauth {ADMIN_PASSWORD}\n{MEMBER}"));
        let [primary, replica, guide] = match topology {
            Topology::Sentinel => {
                let primary = servers.start(&data, &[]);
                let address = format!("127.0.0.1 {}", primary.port());
                let replica = servers.start(&format!("{data}\nreplicaof {address}"), &[]);
                servers.wait_for(&replica, "ROLE", "connected");
                let settings = format!(
                    "sentinel monitor main {address} 1\n\
                     sentinel down-after-milliseconds main 600000\n{}",
                    if_secure(format!("sentinel auth-pass main {ADMIN_PASSWORD}\n{WATCHER}"))
                );
                [primary, replica, servers.start(&settings, &["--sentinel"])]
            }
            Topology::Cluster => cluster(&servers, &data, &spare_ports[1..]),
        };
        servers.wait_for(&primary, "INFO replication", "state=online");
        Self { primary, replica, guide, topology, spare_ports, servers }
    }

    /// The fleet's URL. Its first host is down.
    pub fn url(&self) -> String {
        let hosts = format!("{},127.0.0.1:{}", self.spare_ports[0].addr(), self.guide.port());
        match (self.topology, self.servers.is_secure) {
            (Topology::Sentinel, false) => format!("redis+sentinel://{hosts}/main"),
            (Topology::Cluster, false) => format!("redis+cluster://{hosts}"),
            (Topology::Sentinel, true) => format!(
                "rediss+sentinel://member:hush%2Fdata@{hosts}/main\
                 ?sentinel_user=watcher&sentinel_password=hush%2Fwatch"
            ),
            (Topology::Cluster, true) => format!("rediss+cluster://member:hush%2Fdata@{hosts}"),
        }
    }

    /// The first primary's address, and the sentinel's or the other primary's.
    pub fn addresses(&self) -> [String; 2] {
        [&self.primary, &self.guide].map(|node| format!("127.0.0.1:{}", node.port()))
    }

    /// The file to give as `SSL_CERT_FILE`.
    pub fn roots(&self) -> PathBuf {
        self.servers.folder.path().join("root.pem")
    }

    /// Kills the first primary.
    pub fn kill_primary(&mut self) {
        self.primary.kill();
    }

    /// Cuts the replica off for good, so that a failover loses all later writes.
    pub fn stop_replicating(&self) {
        self.servers.wait_for(&self.replica, "CONFIG SET masterauth wrong", "OK");
        self.servers.ask(&self.replica, "CLIENT KILL TYPE master");
    }

    /// Suspends the replica or lets it go on. Its connections stay open.
    #[cfg(unix)]
    pub fn suspend_replica(&self, is_suspended: bool) {
        use rustix::process::{Pid, Signal, kill_process};
        let signal = if is_suspended { Signal::STOP } else { Signal::CONT };
        kill_process(Pid::from_child(&self.replica.process), signal).expect("signal a server");
    }

    /// Makes the replica the primary, without a word to the first.
    pub fn fail_over(&self) {
        let (node, order) = match self.topology {
            Topology::Sentinel => (&self.guide, "SENTINEL FAILOVER main"),
            Topology::Cluster => (&self.replica, "CLUSTER FAILOVER TAKEOVER"),
        };
        self.servers.wait_for(node, order, "OK");
        self.servers.wait_for(&self.replica, "ROLE", "master");
    }
}

fn cluster(servers: &Installation, settings: &str, buses: &[DeadPort]) -> [Daemon; 3] {
    let nodes = [0, 1, 2].map(|at| {
        let settings = format!(
            "{settings}\ncluster-enabled yes\ncluster-port {}\ncluster-config-file PORT.nodes\n\
             cluster-announce-ip 127.0.0.1\ncluster-node-timeout 600000",
            buses[at].port()
        );
        let node = servers.start(&settings, &[]);
        servers.wait_for(&node, &format!("CLUSTER SET-CONFIG-EPOCH {}", at + 1), "OK");
        node
    });
    let [primary, replica, other] = &nodes;
    let slot: u16 = servers.ask(primary, "CLUSTER KEYSLOT fleet").parse().expect("a slot");
    let the_rest = format!("0 {} {} {}", slot - 1, slot + 1, SLOTS - 1);
    servers.wait_for(primary, &format!("CLUSTER ADDSLOTS {slot}"), "OK");
    servers.wait_for(other, &format!("CLUSTER ADDSLOTSRANGE {the_rest}"), "OK");
    for (from, to) in [(1, 0), (2, 0), (1, 2)] {
        let meet = format!("CLUSTER MEET 127.0.0.1 {} {}", nodes[to].port(), buses[to].port());
        servers.wait_for(&nodes[from], &meet, "OK");
    }
    let replicate = format!("CLUSTER REPLICATE {}", servers.ask(primary, "CLUSTER MYID"));
    servers.wait_for(replica, &replicate, "OK");
    for node in &nodes {
        servers.wait_for(node, "CLUSTER INFO", "cluster_state:ok");
    }
    nodes
}
