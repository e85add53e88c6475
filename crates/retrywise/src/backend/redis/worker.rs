//! The thread that runs a process's calls on the fleet's records. Steps that queue up behind one
//! round trip share the next, so a process never contends with itself.

use std::slice;
use std::sync::{Arc, Mutex, Weak, mpsc};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use retrywise_core::{Action, Fetch, HostKey, Link, Member, Position, Records, Time, Verdict};
use tokio::sync::oneshot;

use super::Status;
use super::connection::{Connection, ServerError, Snapshot};
use super::membership::Share;
use super::server::Server;
use crate::backend::lock;

/// How often the worker checks on the server, and one that has lost it tries again.
const HEARTBEAT: Duration = Duration::from_millis(250);
const LARGEST_GROUP: usize = 256;
/// A process that cannot get a write in for this long is as good as cut off.
const LONGEST_CONTEST: Duration = Duration::from_secs(10);

/// One step of a fetch.
pub(super) enum Operation {
    Next(Position),
    Settle(Box<Verdict>),
    Abandon,
    /// Gives back a try that was let through just as its caller left, and so was never sent.
    Withdraw,
}

pub(super) struct Command {
    /// One for each of the fetch's accounts. A step takes them all, since the caps span them.
    pub(super) shares: Arc<[Arc<Share>]>,
    pub(super) fetch: Fetch,
    pub(super) operation: Operation,
    pub(super) reply: oneshot::Sender<Stepped>,
}

/// A fetch after its step, and what it must do next if anyone asked.
pub(super) type Stepped = (Fetch, Option<Action>);

impl Command {
    fn host(&self) -> HostKey {
        self.fetch.host()
    }

    /// Works on a clone, since the records may yet be refused.
    fn run(&self, links: &[Link], records: &mut [Records<'_>], now: Time) -> Stepped {
        let (mut fetch, rng) = (self.fetch.clone().linked(links.iter().copied()), &mut rand::rng());
        let action = match &self.operation {
            Operation::Next(_) if self.reply.is_closed() => None,
            Operation::Next(position) => Some(fetch.next(records, &position.turns, now)),
            Operation::Settle(verdict) => {
                Some(fetch.settle(records, (**verdict).clone(), rng, now))
            }
            Operation::Abandon => Some(Action::Stop(fetch.abandon(records, now))),
            Operation::Withdraw => {
                let unsent = fetch.withdraw(now);
                Some(fetch.settle(records, unsent, rng, now))
            }
        };
        (fetch, action)
    }
}

enum State {
    Up(Connection),
    Down {
        since: Time,
        attempt: JoinHandle<Result<(Connection, Time), ServerError>>,
    },
    /// The server is back, and the other members are reminding it of what they know.
    Rejoining {
        since: Time,
        connection: Connection,
        until: Instant,
    },
}

pub(super) struct Worker {
    server: Server,
    state: State,
    status: Arc<Mutex<Status>>,
    /// The start of the last outage, until work has shown it to be over. Without this, a fault
    /// that only a call meets would start the wait of a capped call afresh for ever.
    in_doubt_since: Option<Time>,
    heartbeats: usize,
}

impl Worker {
    pub(super) fn new(server: Server, connection: Connection, status: Arc<Mutex<Status>>) -> Self {
        Self { server, state: State::Up(connection), status, in_doubt_since: None, heartbeats: 0 }
    }

    /// Works until the last handle on the fleet is dropped.
    pub(super) fn serve(mut self, inbox: &mpsc::Receiver<Command>) {
        let mut commands: Vec<Command> = Vec::new();
        let mut last_heartbeat = Instant::now();
        loop {
            if last_heartbeat.elapsed() >= HEARTBEAT {
                self.heartbeat();
                last_heartbeat = Instant::now();
            }
            if commands.is_empty() {
                match inbox.recv_timeout(HEARTBEAT.saturating_sub(last_heartbeat.elapsed())) {
                    Ok(command) => commands.push(command),
                    Err(mpsc::RecvTimeoutError::Timeout) => {}
                    Err(mpsc::RecvTimeoutError::Disconnected) => return,
                }
            }
            commands.extend(inbox.try_iter().take(LARGEST_GROUP.saturating_sub(commands.len())));
            self = self.reconnect();
            let Some(shares) = commands.first().map(|command| command.shares.clone()) else {
                continue;
            };
            let group: Vec<_> =
                commands.extract_if(.., |command| Arc::ptr_eq(&command.shares, &shares)).collect();
            let results = self.run(&shares, &group);
            for (command, result) in group.into_iter().zip(results) {
                if let Err((fetch, Some(Action::Send(_)))) = command.reply.send(result) {
                    let (shares, reply) = (shares.clone(), oneshot::channel().0);
                    commands.push(Command { shares, fetch, operation: Operation::Withdraw, reply });
                }
            }
        }
    }

    fn run(&mut self, shares: &[Arc<Share>], group: &[Command]) -> Vec<Stepped> {
        let since = match &mut self.state {
            State::Up(connection) => match transact(connection, shares, group) {
                Ok((now, results)) => {
                    self.heard(now);
                    return results;
                }
                Err(error) => self.lose(&error),
            },
            State::Down { since, .. } | State::Rejoining { since, .. } => *since,
        };
        let now = lock(&self.status).now();
        shares.iter().for_each(|share| share.read_meter());
        let mut members: Vec<_> = shares.iter().map(|share| share.member()).collect();
        let run_alone = |command: &Command| {
            let own = members.iter_mut().map(|member| member.own(command.host(), since, now));
            let (links, mut records): (Vec<_>, Vec<_>) = own.unzip();
            command.run(&links, &mut records, now)
        };
        group.iter().map(run_alone).collect()
    }

    /// Renews the leases of long tries. Also brings one idle member up to date, each in turn: what
    /// it has seen spent is what it can give back to a server that loses its data.
    fn heartbeat(&mut self) {
        let (shares, now) = (shares(&self.status), lock(&self.status).now());
        self.heartbeats = self.heartbeats.wrapping_add(1);
        for (place, share) in shares.iter().enumerate() {
            let has_turn = place == self.heartbeats % shares.len();
            let is_due = {
                let member = share.member();
                member.must_renew(now) || has_turn && member.silent_for(now) >= HEARTBEAT / 2
            };
            if is_due {
                self.run(slice::from_ref(share), &[]);
            }
            share.save_checkpoint();
        }
        if let (State::Up(connection), []) = (&mut self.state, &*shares) {
            match connection.time() {
                Ok(now) => self.heard(now),
                Err(error) => {
                    self.lose(&error);
                }
            }
        }
    }

    fn heard(&mut self, now: Time) {
        self.in_doubt_since = None;
        lock(&self.status).clock = (now, Instant::now());
    }

    /// Returns the time at which the server was lost.
    fn lose(&mut self, cause: &ServerError) -> Time {
        tracing::warn!(%cause, "the fleet's server is away");
        let mut status = lock(&self.status);
        status.outage = Some(cause.to_string());
        let since = *self.in_doubt_since.get_or_insert(status.now());
        self.state = try_again(&self.server, since);
        since
    }

    fn reconnect(mut self) -> Self {
        self.state = match self.state {
            State::Down { since, attempt } if attempt.is_finished() => {
                let connected = attempt.join().ok().and_then(Result::ok);
                match connected.and_then(|(connection, _)| remind(connection, &self.status).ok()) {
                    Some(connection) => {
                        let until = Instant::now() + Member::REJOIN_AFTER;
                        State::Rejoining { since, connection, until }
                    }
                    None => try_again(&self.server, since),
                }
            }
            State::Rejoining { since, mut connection, until } if Instant::now() >= until => {
                // Idle members too hand in what they did meanwhile.
                if shares(&self.status)
                    .iter()
                    .all(|command| transact(&mut connection, slice::from_ref(command), &[]).is_ok())
                {
                    tracing::info!("the fleet's server is back");
                    lock(&self.status).outage = None;
                    State::Up(connection)
                } else {
                    try_again(&self.server, since)
                }
            }
            unchanged => unchanged,
        };
        self
    }
}

/// Connects on a thread of its own, as that can take seconds in which calls must go on.
fn try_again(server: &Server, since: Time) -> State {
    let server = server.clone();
    let attempt = thread::spawn(move || {
        thread::sleep(HEARTBEAT / 2);
        Connection::connect(&server)
    });
    State::Down { since, attempt }
}

pub(super) fn shares(status: &Mutex<Status>) -> Vec<Arc<Share>> {
    lock(status).shares.iter().filter_map(Weak::upgrade).collect()
}

fn remind(mut connection: Connection, status: &Mutex<Status>) -> Result<Connection, ServerError> {
    for share in shares(status) {
        until_accepted(|| {
            let mut snapshot = connection.read(&share.keys, &[])?;
            share.member().remind(&mut snapshot.account.record, snapshot.now);
            Ok(connection.commit(&[snapshot])?.then_some(()))
        })?;
    }
    Ok(connection)
}

/// Runs the commands on the server's records.
fn transact(
    connection: &mut Connection,
    shares: &[Arc<Share>],
    group: &[Command],
) -> Result<(Time, Vec<Stepped>), ServerError> {
    let mut hosts: Vec<_> = group.iter().map(|command| command.host()).collect();
    hosts.sort_unstable();
    hosts.dedup();
    shares.iter().for_each(|share| share.read_meter());
    until_accepted(|| {
        let snapshots = shares.iter().map(|share| connection.read(&share.keys, &hosts));
        let mut snapshots = snapshots.collect::<Result<Vec<_>, _>>()?;
        let now = snapshots.iter().map(|snapshot| snapshot.now).max().unwrap_or_default();
        let links = shares.iter().zip(&mut snapshots).map(|(share, snapshot)| {
            let mut member = share.member();
            member.reconcile(&mut snapshot.account.record, now);
            member.linked()
        });
        let links: Vec<_> = links.collect();
        let run = |command: &Command| {
            let at = hosts.partition_point(|&host| host < command.host());
            let records = snapshots.iter_mut().map(|Snapshot { account, hosts, .. }| Records {
                account: &mut account.record,
                host: &mut hosts[at].record,
            });
            command.run(&links, &mut records.collect::<Vec<_>>(), now)
        };
        let results = group.iter().map(run).collect();
        if !connection.commit(&snapshots)? {
            return Ok(None);
        }
        for (share, snapshot) in shares.iter().zip(snapshots) {
            let records = snapshot.hosts.into_iter().map(|host| host.record);
            let mut member = share.member();
            let before = member.checkpoint();
            member.committed(snapshot.account.record, hosts.iter().copied().zip(records), now);
            if member.checkpoint().follows_a_loss(&before) {
                tracing::warn!(
                    "the fleet's server lost data; its members put back the spend they saw"
                );
            }
        }
        Ok(Some((now, results)))
    })
}

/// Repeats a read and its commit until no one else gets in between.
pub(super) fn until_accepted<T>(
    mut attempt: impl FnMut() -> Result<Option<T>, ServerError>,
) -> Result<T, ServerError> {
    let deadline = Instant::now() + LONGEST_CONTEST;
    loop {
        let began = Instant::now();
        match attempt()? {
            Some(accepted) => return Ok(accepted),
            None if began > deadline => return Err(ServerError::Contended),
            None => {}
        }
        // Those who collided would otherwise collide again.
        thread::sleep(began.elapsed().mul_f32(rand::random()));
    }
}
