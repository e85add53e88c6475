//! The thread that runs a process's calls on the fleet's records. Steps that queue up behind one
//! round trip share the next, so a process never contends with itself.

use std::sync::{Arc, Mutex, Weak, mpsc};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use retrywise_core::{Call, Link, Member, Records, Step, Time, Turn, Verdict};
use tokio::sync::oneshot;

use super::membership::Share;
use super::store::{Store, StoreError};
use super::{Notices, lock};

/// How often an idle clerk checks on the server, and one that has lost it tries again.
const HEARTBEAT: Duration = Duration::from_millis(250);
const LARGEST_GROUP: usize = 256;

/// One step of a call.
pub(crate) enum Action {
    Next(Turn),
    Settle(Box<Verdict>),
    Abandon,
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
}

impl Clerk {
    pub(super) fn new(server: redis::Client, store: Store, notices: Arc<Mutex<Notices>>) -> Self {
        Self { server, connection: Connection::Up(store), notices }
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
                // The caller left just as its try was let through.
                if let Err((call, Some(Step::Send { .. }))) = errand.reply.send(result) {
                    let (share, reply) = (share.clone(), oneshot::channel().0);
                    errands.push(Errand { share, call, action: Action::Abandon, reply });
                }
            }
        }
    }

    fn run(&mut self, share: &Share, group: &[Errand]) -> Vec<(Call, Option<Step>)> {
        share.read_meter();
        let since = match &mut self.connection {
            Connection::Up(store) => match transact(store, share, group) {
                Ok((now, results)) => {
                    lock(&self.notices).clock = (now, Instant::now());
                    return results;
                }
                Err(error) => self.lose(&error),
            },
            Connection::Down { since, .. } | Connection::Rejoining { since, .. } => *since,
        };
        let now = lock(&self.notices).now();
        let mut member = share.member();
        let run_alone = |errand: &Errand| {
            let (link, records) = member.own(errand.call.host(), since, now);
            errand.run(link, records, now)
        };
        group.iter().map(run_alone).collect()
    }

    fn check_on_the_server(&mut self) {
        if let Connection::Up(store) = &mut self.connection
            && let Err(error) = store.time()
        {
            self.lose(&error);
        }
    }

    /// Returns the time at which the server was lost.
    fn lose(&mut self, cause: &StoreError) -> Time {
        tracing::warn!(%cause, "the fleet's server is away: a spend cap stops sending, and otherwise a small local share goes on");
        let mut notices = lock(&self.notices);
        notices.is_connected = false;
        self.connection = try_again(&self.server, notices.now());
        notices.now()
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
                    lock(&self.notices).is_connected = true;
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
        loop {
            let mut snapshot = store.read(&share.keys, &[])?;
            share.member().remind(&mut snapshot.account.record, snapshot.now);
            if store.commit(&snapshot)? {
                break;
            }
        }
    }
    Ok(store)
}

type Results = Vec<(Call, Option<Step>)>;

/// Runs the errands on the store's records, again and again until no one else gets in between.
fn transact(
    store: &mut Store,
    share: &Share,
    group: &[Errand],
) -> Result<(Time, Results), StoreError> {
    let mut hosts: Vec<_> = group.iter().map(|errand| errand.call.host()).collect();
    hosts.sort_unstable();
    hosts.dedup();
    loop {
        let began = Instant::now();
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
        if store.commit(&snapshot)? {
            let hosts = hosts.into_iter().zip(snapshot.hosts.into_iter().map(|host| host.record));
            share.member().committed(snapshot.account.record, hosts, now);
            return Ok((now, results));
        }
        // Those who collided would otherwise collide again.
        thread::sleep(began.elapsed().mul_f32(rand::random()));
    }
}
