//! The thread that runs a process's calls on the fleet's records. Steps that queue up behind one
//! round trip share the next, so a process never contends with itself.

use std::sync::{Arc, Mutex, Weak, mpsc};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use retrywise_core::{
    Call, Cost, Failure, Link, Member, Outcome, Records, Step, Time, Turn, Verdict,
};
use tokio::sync::oneshot;

use super::membership::Share;
use super::store::{Store, StoreError};
use super::{Notices, lock};

/// How often an idle clerk checks on the server, and one that has lost it tries again.
const HEARTBEAT: Duration = Duration::from_millis(250);
const LARGEST_GROUP: usize = 256;
/// A process that cannot get a write in for this long is as good as cut off.
const LONGEST_CONTEST: Duration = Duration::from_secs(10);

/// One step of a call.
pub(crate) enum Action {
    Next(Turn),
    Settle(Box<Verdict>),
    Abandon,
    /// Gives back a try that was let through just as its caller left, and so was never sent.
    Withdraw,
}

pub(super) struct Errand {
    pub(super) share: Arc<Share>,
    pub(super) call: Call,
    pub(super) action: Action,
    pub(super) reply: oneshot::Sender<(Call, Option<Step>)>,
}

impl Errand {
    /// Works on a clone, since the records may yet be refused.
    fn run(&self, link: Link, records: Records<'_>, now: Time) -> (Call, Option<Step>) {
        let mut call = self.call.clone().linked(link);
        let mut step = None;
        match &self.action {
            Action::Next(_) if self.reply.is_closed() => {}
            Action::Next(turn) => step = Some(call.next(records, *turn, now)),
            Action::Settle(verdict) => {
                let _ = call.settle(records, (**verdict).clone(), &mut rand::rng(), now);
            }
            Action::Abandon => {
                call.abandon(records, now);
            }
            Action::Withdraw => {
                let mut verdict = call.judge(Outcome::failure(Failure::Cancelled, None), now);
                verdict.cost = Cost::default();
                let _ = call.settle(records, verdict, &mut rand::rng(), now);
            }
        }
        (call, step)
    }
}

enum Connection {
    Up(Store),
    Down {
        since: Time,
        attempt: JoinHandle<Result<(Store, Time), StoreError>>,
    },
    /// The server is back, and the other members are reminding it of what they know.
    Rejoining {
        since: Time,
        store: Store,
        until: Instant,
    },
}

pub(super) struct Clerk {
    server: redis::Client,
    connection: Connection,
    notices: Arc<Mutex<Notices>>,
    /// The start of the last outage, until work has shown it to be over. Without this, a fault
    /// that only a call meets would start the wait of a capped call afresh for ever.
    in_doubt_since: Option<Time>,
    heartbeats: usize,
}

impl Clerk {
    pub(super) fn new(server: redis::Client, store: Store, notices: Arc<Mutex<Notices>>) -> Self {
        Self {
            server,
            connection: Connection::Up(store),
            notices,
            in_doubt_since: None,
            heartbeats: 0,
        }
    }

    /// Works until the last handle on the fleet is dropped.
    pub(super) fn serve(mut self, inbox: &mpsc::Receiver<Errand>) {
        let mut errands: Vec<Errand> = Vec::new();
        loop {
            if errands.is_empty() {
                match inbox.recv_timeout(HEARTBEAT) {
                    Ok(errand) => errands.push(errand),
                    Err(mpsc::RecvTimeoutError::Timeout) => self.check_on_the_server(),
                    Err(mpsc::RecvTimeoutError::Disconnected) => return,
                }
            }
            errands.extend(inbox.try_iter().take(LARGEST_GROUP.saturating_sub(errands.len())));
            self = self.reconnect();
            let Some(share) = errands.first().map(|errand| errand.share.clone()) else { continue };
            let group: Vec<_> =
                errands.extract_if(.., |it| Arc::ptr_eq(&it.share, &share)).collect();
            let results = self.run(&share, &group);
            for (errand, result) in group.into_iter().zip(results) {
                if let Err((call, Some(Step::Send { .. }))) = errand.reply.send(result) {
                    let (share, reply) = (share.clone(), oneshot::channel().0);
                    errands.push(Errand { share, call, action: Action::Withdraw, reply });
                }
            }
        }
    }

    fn run(&mut self, share: &Share, group: &[Errand]) -> Vec<(Call, Option<Step>)> {
        let since = match &mut self.connection {
            Connection::Up(store) => match transact(store, share, group) {
                Ok((now, results)) => {
                    self.heard(now);
                    return results;
                }
                Err(error) => self.lose(&error),
            },
            Connection::Down { since, .. } | Connection::Rejoining { since, .. } => *since,
        };
        let now = lock(&self.notices).now();
        share.read_meter();
        let mut member = share.member();
        let run_alone = |errand: &Errand| {
            let (link, records) = member.own(errand.call.host(), since, now);
            errand.run(link, records, now)
        };
        group.iter().map(run_alone).collect()
    }

    /// Also brings one idle member up to date, each in turn: what it has seen spent is what it can
    /// give back to a server that loses its data.
    fn check_on_the_server(&mut self) {
        let Connection::Up(store) = &mut self.connection else { return };
        let shares = shares(&self.notices);
        self.heartbeats = self.heartbeats.wrapping_add(1);
        let now = match self.heartbeats.checked_rem(shares.len()) {
            Some(turn) => transact(store, &shares[turn], &[]).map(|(now, _)| now),
            None => store.time(),
        };
        match now {
            Ok(now) => self.heard(now),
            Err(error) => {
                self.lose(&error);
            }
        }
    }

    fn heard(&mut self, now: Time) {
        self.in_doubt_since = None;
        lock(&self.notices).clock = (now, Instant::now());
    }

    /// Returns the time at which the server was lost.
    fn lose(&mut self, cause: &StoreError) -> Time {
        tracing::warn!(%cause, "the fleet's server is away");
        let mut notices = lock(&self.notices);
        notices.outage = Some(cause.to_string());
        let since = *self.in_doubt_since.get_or_insert(notices.now());
        self.connection = try_again(&self.server, since);
        since
    }

    fn reconnect(mut self) -> Self {
        self.connection = match self.connection {
            Connection::Down { since, attempt } if attempt.is_finished() => {
                let connected = attempt.join().ok().and_then(Result::ok);
                match connected.and_then(|(store, _)| remind(store, &self.notices).ok()) {
                    Some(store) => {
                        let until = Instant::now() + Member::REJOIN_AFTER;
                        Connection::Rejoining { since, store, until }
                    }
                    None => try_again(&self.server, since),
                }
            }
            Connection::Rejoining { since, mut store, until } if Instant::now() >= until => {
                // Idle members too hand in what they did meanwhile.
                if shares(&self.notices).iter().all(|it| transact(&mut store, it, &[]).is_ok()) {
                    tracing::info!("the fleet's server is back");
                    lock(&self.notices).outage = None;
                    Connection::Up(store)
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
fn try_again(server: &redis::Client, since: Time) -> Connection {
    let server = server.clone();
    let attempt = thread::spawn(move || {
        thread::sleep(HEARTBEAT / 2);
        Store::connect(&server)
    });
    Connection::Down { since, attempt }
}

fn shares(notices: &Mutex<Notices>) -> Vec<Arc<Share>> {
    lock(notices).shares.iter().filter_map(Weak::upgrade).collect()
}

fn remind(mut store: Store, notices: &Mutex<Notices>) -> Result<Store, StoreError> {
    for share in shares(notices) {
        until_accepted(|| {
            let mut snapshot = store.read(&share.keys, &[])?;
            share.member().remind(&mut snapshot.account.record, snapshot.now);
            Ok(store.commit(&snapshot)?.then_some(()))
        })?;
    }
    Ok(store)
}

type Results = Vec<(Call, Option<Step>)>;

/// Runs the errands on the store's records.
fn transact(
    store: &mut Store,
    share: &Share,
    group: &[Errand],
) -> Result<(Time, Results), StoreError> {
    let mut hosts: Vec<_> = group.iter().map(|errand| errand.call.host()).collect();
    hosts.sort_unstable();
    hosts.dedup();
    share.read_meter();
    until_accepted(|| {
        let mut snapshot = store.read(&share.keys, &hosts)?;
        let (now, account) = (snapshot.now, &mut snapshot.account.record);
        share.member().reconcile(account, now);
        let link = share.member().linked();
        let run = |errand: &Errand| {
            let host =
                &mut snapshot.hosts[hosts.partition_point(|&it| it < errand.call.host())].record;
            errand.run(link, Records { account, host }, now)
        };
        let results = group.iter().map(run).collect();
        if !store.commit(&snapshot)? {
            return Ok(None);
        }
        let hosts = hosts.iter().copied().zip(snapshot.hosts.into_iter().map(|host| host.record));
        share.member().committed(snapshot.account.record, hosts, now);
        Ok(Some((now, results)))
    })
}

/// Repeats a read and its commit until no one else gets in between.
fn until_accepted<T>(
    mut attempt: impl FnMut() -> Result<Option<T>, StoreError>,
) -> Result<T, StoreError> {
    let deadline = Instant::now() + LONGEST_CONTEST;
    loop {
        let began = Instant::now();
        match attempt()? {
            Some(accepted) => return Ok(accepted),
            None if began > deadline => return Err(StoreError::Contended),
            None => {}
        }
        // Those who collided would otherwise collide again.
        thread::sleep(began.elapsed().mul_f32(rand::random()));
    }
}
