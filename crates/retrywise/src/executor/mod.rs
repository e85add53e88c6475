//! The one async loop over the core's `Fetch`. The clients, the middleware, jobs, the gateway and
//! the MCP server all call it, each with a [`Sender`] for its tries.

mod ticket;

use std::ops::ControlFlow;
use std::sync::Arc;

use retrywise_core::{
    Attempt, Cost, Fetch, Hold, Money, Page, PolicyError, Rules, Time, Usage, Verdict,
};
use tokio_util::sync::CancellationToken;

pub use self::ticket::{Fetched, Ticket};
use crate::backend::{Backend, Memory, Sharing, Store};
use crate::cache::{Cache, Fresh};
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

#[derive(Debug)]
struct Inner {
    rules: Rules,
    meters: Vec<Meter>,
    backend: Box<dyn Backend>,
}

impl Executor {
    /// For a caller that sends its tries itself, and so can take no route but its own.
    pub(crate) fn new(rules: Rules) -> Result<Self, PolicyError> {
        rules.require_no_routes()?;
        let meters = vec![Meter::default()];
        Ok(Self(Arc::new(Inner { backend: Box::new(Memory::new(&rules, &meters)), rules, meters })))
    }

    /// For the accounts that these secrets belong to.
    pub(crate) fn in_store(
        rules: Rules,
        store: &dyn Store,
        secrets: &[String],
    ) -> Result<Self, Error> {
        let meters: Vec<_> = secrets.iter().map(|_| Meter::default()).collect();
        Ok(Self(Arc::new(Inner { backend: store.open(&rules, secrets, &meters)?, rules, meters })))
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
        self.0.backend.now()
    }

    /// The accounts at a glance.
    pub fn usage(&self) -> Usage {
        self.0.backend.usage()
    }

    /// Whether the records are a fleet's.
    pub fn sharing(&self) -> Sharing {
        self.0.backend.sharing()
    }

    /// Has the cap count what a job spent through an account before this process, and what
    /// it `paid` for that at the prices of the time.
    pub fn spent_before(&self, account: usize, cost: Cost, paid: Money) {
        self.0.backend.spent_before(account, cost, paid);
    }

    /// Lowers `limits.hosts`.
    pub fn remember_at_most(&self, hosts: usize) {
        self.0.backend.remember_at_most(hosts);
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
