//! The thread that runs a process's calls on shared records. Steps that queue up behind one round
//! trip share the next, so a process never contends with itself.

use std::slice;
use std::sync::{Arc, Mutex, mpsc};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use retrywise_core::{Action, Fetch, Link, Member, Position, Records, Time, Verdict};
use tokio::sync::oneshot;

use super::{Bill, Connected, Connection, Outage, Place, Share, Snapshot, Status};
use crate::backend::lock;

/// How often the worker checks on the store, and one that has lost it tries again.
const HEARTBEAT: Duration = Duration::from_millis(250);
const LARGEST_GROUP: usize = 256;
/// A process that cannot get a write in for this long is as good as cut off.
const LONGEST_CONTEST: Duration = Duration::from_secs(10);

/// One step of a fetch.
pub enum Operation {
    /// Asks what to do, from this place in the queue.
    Next(Position),
    /// Ends the try in flight.
    Settle(Box<Verdict>),
    /// Ends it because its caller has left.
    Abandon,
    /// Gives back a try that was let through just as its caller left, and so was never sent.
    Withdraw,
}

/// The sender in each is dropped once the work is done.
pub(super) enum Message {
    Step(Box<Command>),
    Refresh(Arc<[Arc<Share>]>, mpsc::Sender<()>),
    Close(mpsc::Sender<()>),
}

pub(super) struct Command {
    /// One for each of the fetch's accounts. A step takes them all, since the caps span them.
    pub(super) shares: Arc<[Arc<Share>]>,
    pub(super) fetch: Fetch,
    pub(super) operation: Operation,
    pub(super) reply: Reply,
}

/// Who waits for a step.
pub(super) enum Reply {
    Task(oneshot::Sender<Stepped>),
    Thread(mpsc::SyncSender<Stepped>),
    Unwanted,
}

/// A fetch after its step, and what it must do next if anyone asked.
pub(super) type Stepped = (Fetch, Option<Action>);

impl Reply {
    /// Gives the step back if its task has left.
    fn send(self, stepped: Stepped) -> Option<Stepped> {
        match self {
            Self::Task(task) => task.send(stepped).err(),
            Self::Thread(thread) => thread.send(stepped).err().map(|unsent| unsent.0),
            Self::Unwanted => None,
        }
    }
}

impl Command {
    /// Works on a clone, since the records may yet be refused.
    fn run(&self, links: &[Link], records: &mut [Records<'_>], now: Time) -> Stepped {
        let (mut fetch, rng) = (self.fetch.clone().linked(links.iter().copied()), &mut rand::rng());
        let action = match &self.operation {
            Operation::Next(_) if matches!(&self.reply, Reply::Task(task) if task.is_closed()) => {
                None
            }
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
    Up(Box<dyn Connection>),
    /// Until there is work, which no heartbeat is.
    Closed,
    Down {
        since: Time,
        attempt: JoinHandle<Connected>,
    },
    /// The store is back, and the other members are reminding it of what they know.
    Rejoining {
        since: Time,
        connection: Box<dyn Connection>,
        until: Instant,
    },
}

pub(super) struct Worker {
    place: Arc<dyn Place>,
    state: State,
    status: Arc<Mutex<Status>>,
    /// The start of the last outage, until work has shown it to be over. Without this, a fault
    /// that only a call meets would start the wait of a capped call afresh for ever.
    in_doubt_since: Option<Time>,
    /// What the steps taken during an outage have changed.
    unbilled: Bill,
    heartbeats: usize,
}

impl Worker {
    pub(super) fn new(
        place: Arc<dyn Place>,
        connection: Result<Box<dyn Connection>, Outage>,
        status: Arc<Mutex<Status>>,
    ) -> Self {
        let (state, unbilled) = (State::Closed, Bill::default());
        let mut worker =
            Self { place, state, status, in_doubt_since: None, unbilled, heartbeats: 0 };
        worker.take(connection);
        worker
    }

    /// Works until the last handle on the store is dropped.
    pub(super) fn serve(mut self, inbox: &mpsc::Receiver<Message>) {
        let mut commands: Vec<Command> = Vec::new();
        let mut last_heartbeat = Instant::now();
        loop {
            if last_heartbeat.elapsed() >= HEARTBEAT {
                self.heartbeat();
                last_heartbeat = Instant::now();
            }
            if commands.is_empty() {
                match inbox.recv_timeout(HEARTBEAT.saturating_sub(last_heartbeat.elapsed())) {
                    Ok(message) => self.receive(message, &mut commands),
                    Err(mpsc::RecvTimeoutError::Timeout) => {}
                    Err(mpsc::RecvTimeoutError::Disconnected) => return,
                }
            }
            for message in inbox.try_iter().take(LARGEST_GROUP.saturating_sub(commands.len())) {
                self.receive(message, &mut commands);
            }
            self.reconnect();
            let Some(shares) = commands.first().map(|command| command.shares.clone()) else {
                continue;
            };
            let group: Vec<_> =
                commands.extract_if(.., |command| Arc::ptr_eq(&command.shares, &shares)).collect();
            let results = self.run(&shares, &group);
            for (command, result) in group.into_iter().zip(results) {
                if let Some((fetch, Some(Action::Send(_)))) = command.reply.send(result) {
                    let (shares, reply) = (shares.clone(), Reply::Unwanted);
                    commands.push(Command { shares, fetch, operation: Operation::Withdraw, reply });
                }
            }
        }
    }

    fn receive(&mut self, message: Message, commands: &mut Vec<Command>) {
        match message {
            Message::Step(command) => commands.push(*command),
            Message::Refresh(shares, _doing) => drop(self.run(&shares, &[])),
            Message::Close(_doing) => {
                if let State::Down { attempt, .. } =
                    std::mem::replace(&mut self.state, State::Closed)
                {
                    drop(attempt.join());
                }
            }
        }
    }

    fn run(&mut self, shares: &[Arc<Share>], group: &[Command]) -> Vec<Stepped> {
        if let State::Closed = self.state {
            self.take(self.place.connect().map(|(connection, _)| connection));
        }
        let since = match &mut self.state {
            State::Up(connection) => {
                match transact(&*self.place, &mut **connection, shares, group, &mut self.unbilled) {
                    Ok((now, results)) => {
                        self.heard(now);
                        return results;
                    }
                    Err(outage) => self.lose(outage),
                }
            }
            State::Down { since, .. } | State::Rejoining { since, .. } => *since,
            State::Closed => unreachable!("it has just been opened"),
        };
        let now = lock(&self.status).now();
        shares.iter().for_each(|share| share.read_meter());
        let mut members: Vec<_> = shares.iter().map(|share| share.member()).collect();
        let run_alone = |command: &Command| {
            let own = members.iter_mut().map(|member| member.own(command.fetch.host(), since, now));
            let (links, mut records): (Vec<_>, Vec<_>) = own.unzip();
            let stepped = command.run(&links, &mut records, now);
            if self.place.ledger().is_some() {
                self.unbilled.follow(shares, &command.fetch, &stepped.0);
            }
            stepped
        };
        group.iter().map(run_alone).collect()
    }

    /// Renews the leases of long tries. Also brings one idle member up to date, each in turn: what
    /// it has seen spent is what it can give back to a store that loses its data.
    fn heartbeat(&mut self) {
        if let State::Closed = self.state {
            return;
        }
        let (shares, now) = {
            let status = lock(&self.status);
            (status.shares(), status.now())
        };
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
                Err(outage) => drop(self.lose(outage)),
            }
        }
    }

    fn take(&mut self, connection: Result<Box<dyn Connection>, Outage>) {
        match connection {
            Ok(connection) => {
                (self.state, lock(&self.status).outage) = (State::Up(connection), None)
            }
            Err(outage) => drop(self.lose(outage)),
        }
    }

    fn heard(&mut self, now: Time) {
        self.in_doubt_since = None;
        lock(&self.status).clock = (now, Instant::now());
    }

    /// Returns the time at which the store was lost.
    fn lose(&mut self, outage: Outage) -> Time {
        if self.in_doubt_since.is_none() {
            tracing::warn!("{}", self.place.describe(&outage));
        }
        let since = {
            let mut status = lock(&self.status);
            status.outage = Some(outage);
            *self.in_doubt_since.get_or_insert(status.now())
        };
        self.state = self.try_again(since);
        since
    }

    fn reconnect(&mut self) {
        self.state = match std::mem::replace(&mut self.state, State::Closed) {
            State::Down { since, attempt } if attempt.is_finished() => {
                let connected = attempt.join().ok().and_then(Result::ok);
                match connected.and_then(|(connection, _)| self.remind(connection).ok()) {
                    Some(connection) => {
                        let until = Instant::now() + Member::REJOIN_AFTER;
                        State::Rejoining { since, connection, until }
                    }
                    None => self.try_again(since),
                }
            }
            State::Rejoining { since, mut connection, until } if Instant::now() >= until => {
                // Idle members too hand in what they did meanwhile.
                let shares = lock(&self.status).shares();
                let hand_in = |share| {
                    let share = slice::from_ref(share);
                    transact(&*self.place, &mut *connection, share, &[], &mut self.unbilled)
                };
                if shares.iter().map(hand_in).all(|handed_in| handed_in.is_ok()) {
                    tracing::info!("the {} is back", self.place.name());
                    lock(&self.status).outage = None;
                    State::Up(connection)
                } else {
                    self.try_again(since)
                }
            }
            unchanged => unchanged,
        };
    }

    /// Connects on a thread of its own, as that can take seconds in which calls must go on.
    fn try_again(&self, since: Time) -> State {
        let place = self.place.clone();
        let attempt = thread::spawn(move || {
            thread::sleep(HEARTBEAT / 2);
            place.connect()
        });
        State::Down { since, attempt }
    }

    fn remind(&self, mut connection: Box<dyn Connection>) -> Result<Box<dyn Connection>, Outage> {
        let shares = lock(&self.status).shares();
        for share in shares {
            until_accepted(|| {
                let mut snapshot = connection.read(&share.keys, &[])?;
                share.member().remind(&mut snapshot.account.record, snapshot.now);
                Ok(connection.commit(&[snapshot], &Bill::default())?.then_some(()))
            })?;
        }
        Ok(connection)
    }
}

/// Runs the commands on the store's records, and hands in what is `unbilled`.
fn transact(
    place: &dyn Place,
    connection: &mut dyn Connection,
    shares: &[Arc<Share>],
    group: &[Command],
    unbilled: &mut Bill,
) -> Result<(Time, Vec<Stepped>), Outage> {
    let mut hosts: Vec<_> = group.iter().map(|command| command.fetch.host()).collect();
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
            let at = hosts.partition_point(|&host| host < command.fetch.host());
            let records = snapshots.iter_mut().map(|Snapshot { account, hosts, .. }| Records {
                account: &mut account.record,
                host: &mut hosts[at].record,
            });
            command.run(&links, &mut records.collect::<Vec<_>>(), now)
        };
        let results: Vec<_> = group.iter().map(run).collect();
        let mut bill = unbilled.clone();
        if place.ledger().is_some() {
            for (command, (stepped, _)) in group.iter().zip(&results) {
                bill.follow(shares, &command.fetch, stepped);
            }
        }
        if !connection.commit(&snapshots, &bill)? {
            return Ok(None);
        }
        unbilled.0.clear();
        for (share, snapshot) in shares.iter().zip(snapshots) {
            let records = snapshot.hosts.into_iter().map(|host| host.record);
            let mut member = share.member();
            let before = member.checkpoint();
            member.committed(snapshot.account.record, hosts.iter().copied().zip(records), now);
            if member.checkpoint().follows_a_loss(&before) {
                let name = place.name();
                tracing::warn!("the {name} lost data; its members put back the spend they saw");
            }
        }
        Ok(Some((now, results)))
    })
}

/// Repeats a read and its commit until no one else gets in between.
pub(crate) fn until_accepted<T>(
    mut attempt: impl FnMut() -> Result<Option<T>, Outage>,
) -> Result<T, Outage> {
    let deadline = Instant::now() + LONGEST_CONTEST;
    loop {
        let began = Instant::now();
        match attempt()? {
            Some(accepted) => return Ok(accepted),
            None if began > deadline => {
                return Err(Outage(
                    "other processes always write first, so it may be too far away".into(),
                ));
            }
            None => {}
        }
        // Those who collided would otherwise collide again.
        thread::sleep(began.elapsed().mul_f32(rand::random()));
    }
}
