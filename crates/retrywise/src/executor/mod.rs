//! The one async loop over the core's `Fetch`. The clients, the middleware, jobs, the gateway and
//! the MCP server all call it, each with a [`Sender`] for its tries.

mod ticket;

use std::fmt;
use std::ops::ControlFlow;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use retrywise_core::{
    Attempt, Cap, Fetch, Hold, Page, PolicyError, Rules, Spent, Time, Usage, Verdict,
};
use tokio_util::sync::CancellationToken;

pub use self::ticket::{Fetched, Ticket};
use crate::backend::{self, Backend, Ledger, Membership, Memory, Sharing, Store};
use crate::cache::{Cache, Fresh, Warn};
use crate::error::Error;
use crate::transport::Meter;

/// Sends tries for the executor.
pub trait Sender {
    /// A whole answer.
    type Answer;

    /// Sends one try of the ticket's request, and judges it. None gives the fetch up.
    fn send(
        &mut self,
        ticket: &Ticket,
        attempt: Attempt,
    ) -> impl Future<Output = Option<Sent<Self::Answer>>>;

    /// Where its pages are kept, if anywhere.
    fn cache(&self) -> Option<&Cache> {
        None
    }

    /// A page from the cache as an answer, unless a check of the caller's own turns it down.
    fn recall(&mut self, _page: Page) -> Option<Self::Answer> {
        None
    }

    /// An answer as a page for the cache.
    fn to_cache(_answer: &Self::Answer) -> Option<Fresh> {
        None
    }
}

/// A try's verdict, and its whole answer or the transport's account of why none came.
pub type Sent<A> = (Verdict, Result<A, String>);

/// Follows a fetch, and may leave it between tries.
pub trait Observer {
    /// Once this is cancelled a wait ends at once, and nothing more is sent. A try in flight still
    /// finishes: it may be paid for, and its slot and its cost must stay true.
    fn cancellation(&self) -> Option<&CancellationToken> {
        None
    }

    /// A wait is about to start. On `Break` the fetch leaves instead, and may be run again later.
    fn waiting(&mut self, _hold: &Hold) -> ControlFlow<()> {
        ControlFlow::Continue(())
    }

    /// Whether the try that the gate has let through may leave. If not, it is given back unsent and
    /// the fetch leaves, to be run again later.
    fn may_send(&mut self, _fetch: &Fetch) -> impl Future<Output = bool> {
        std::future::ready(true)
    }

    /// A try is about to leave.
    fn sending(&mut self, _fetch: &Fetch) {}

    /// The try in flight has passed its timeout, and is still listened to.
    fn late(&mut self) {}

    /// A try has been settled.
    fn tried(&mut self, _fetch: &Fetch) {}
}

impl Observer for () {}

/// Runs one policy's fetches. Clones share its accounts' records.
#[derive(Clone, Debug)]
pub struct Executor(Arc<Inner>);

struct Inner {
    rules: Rules,
    meters: Vec<Meter>,
    /// A store that no one has asked for is opened at its first use, as a job would not use it.
    backend: OnceLock<Box<dyn Backend>>,
    store: Arc<dyn Store>,
    secrets: Vec<String>,
}

impl Executor {
    /// For a caller that sends its tries itself, and so can take no route but its own.
    pub(crate) fn new(rules: Rules) -> Result<Self, PolicyError> {
        rules.require_no_routes()?;
        // Its requests bring their own keys, so it is one account whatever those are.
        let secrets = vec![String::new()];
        let store = backend::store_for(&rules, false, &Warn::default());
        Ok(Self::unopened(rules, store, secrets))
    }

    /// For the accounts that these secrets belong to.
    pub(crate) fn in_store(
        rules: Rules,
        store: Arc<dyn Store>,
        secrets: Vec<String>,
    ) -> Result<Self, Error> {
        let executor = Self::unopened(rules, store, secrets);
        if !executor.0.store.is_unasked() {
            let _ = executor.0.backend.set(executor.open()?);
        }
        Ok(executor)
    }

    /// The same rules and store, for another account.
    pub(crate) fn for_account(&self, secret: String) -> Result<Self, Error> {
        Self::in_store(self.0.rules.clone(), self.0.store.clone(), vec![secret])
    }

    fn unopened(rules: Rules, store: Arc<dyn Store>, secrets: Vec<String>) -> Self {
        let meters = secrets.iter().map(|_| Meter::default()).collect();
        Self(Arc::new(Inner { rules, meters, backend: OnceLock::new(), store, secrets }))
    }

    fn open(&self) -> Result<Box<dyn Backend>, Error> {
        self.0.store.open(&self.0.rules, &self.0.secrets, &self.0.meters)
    }

    fn backend(&self) -> &dyn Backend {
        &**self.0.backend.get_or_init(|| self.open().expect("only a fleet refuses, and at once"))
    }

    /// Opens the store now, and says why if it cannot be used.
    pub fn check_store(&self) -> Result<(), Error> {
        self.backend().membership().inspect(|membership| membership.refresh());
        match self.sharing() {
            Sharing::CutOff(why) => Err(Error::Setup(why)),
            Sharing::Alone | Sharing::Shared => Ok(()),
        }
    }

    /// Has its count be that of the job with this mark, unless a ledger or a fleet was asked for.
    pub fn belong_to_a_job(&self, mark: i64) {
        let Inner { rules, meters, backend, .. } = &*self.0;
        backend.get_or_init(|| Box::new(Memory::new(rules, meters))).bill_to(mark);
    }

    /// Takes in a fetch. Nothing happens until its ticket is run.
    pub fn enter(&self, fetch: Fetch) -> Ticket {
        Ticket::new(self.clone(), fetch)
    }

    /// The rules in force.
    pub fn rules(&self) -> &Rules {
        &self.0.rules
    }

    /// The time on the records' clock.
    pub fn now(&self) -> Time {
        self.backend().now()
    }

    /// The accounts at a glance.
    pub fn usage(&self) -> Usage {
        self.backend().usage()
    }

    /// Every cap, and how much of it is used.
    pub fn caps(&self) -> Vec<Cap<'_>> {
        self.0.rules.caps(&self.backend().usages(), self.now())
    }

    /// Whether the records are shared with other processes.
    pub fn sharing(&self) -> Sharing {
        self.backend().membership().map_or(Sharing::Alone, Membership::sharing)
    }

    /// The ledger that keeps the records, if one does.
    pub fn ledger(&self) -> Option<&Path> {
        self.backend().membership()?.ledger()
    }

    /// What tells each account from any other in a ledger, and gives nothing away.
    pub fn tags(&self) -> impl Iterator<Item = String> {
        Ledger::tags(&self.0.rules, &self.0.secrets)
    }

    /// For a call that a cap has ended: how the count stands and where, if not in this process alone.
    pub fn explain_the_cap(&self) -> Option<String> {
        Some(self.backend().membership()?.explain_the_cap(&self.0.rules))
    }

    /// Has the caps count what a job spent through an account before this process.
    pub fn spent_before(&self, account: usize, bills: [Spent; 2]) {
        self.backend().spent_before(account, bills);
    }

    /// Lowers `limits.hosts`.
    pub fn remember_at_most(&self, hosts: usize) {
        self.backend().remember_at_most(hosts);
    }

    /// The bytes that this process has put on the wire, both ways.
    pub fn bytes(&self) -> u64 {
        self.0.meters.iter().map(Meter::total).sum()
    }

    pub(crate) fn max_answer_bytes(&self) -> usize {
        self.0.rules.max_answer_bytes().try_into().unwrap_or(usize::MAX)
    }

    /// Bytes added here count towards the spend cap.
    pub(crate) fn meter(&self, account: usize) -> &Meter {
        &self.0.meters[account]
    }
}

/// Leaves out the secrets.
impl fmt::Debug for Inner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Executor");
        fields.field("rules", &self.rules).field("backend", &self.backend).finish_non_exhaustive()
    }
}
