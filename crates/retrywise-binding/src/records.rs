//! Where a client's records are: in its own process, or in a ledger.

use rand::rand_core::UnwrapErr;
use rand::rngs::SysRng;
use retrywise::internal::{Membership, Operation};
use retrywise_core::{Action, Cost, Engine, Fetch, Queues, Time, Usage, Verdict};

/// The steps are those of the core's `Engine`. With a ledger, each blocks for one write.
pub(crate) enum Records<W> {
    Own(Engine<W>),
    InALedger(Membership, Queues<W>),
}

impl<W: Clone> Records<W> {
    pub(crate) fn next(
        &mut self,
        fetch: &mut Fetch,
        waker: impl FnOnce() -> W,
        now: Time,
    ) -> (Action, Option<W>) {
        match self {
            Self::Own(engine) => engine.next(fetch, waker, now),
            Self::InALedger(ledger, queues) => {
                let position = queues.position(fetch);
                let action = ledger.step(fetch, Operation::Next(position.clone()));
                let woken = queues.follow(fetch, &position, action, waker);
                (queues.in_turn(fetch, action, now), woken)
            }
        }
    }

    pub(crate) fn settle(
        &mut self,
        fetch: &mut Fetch,
        verdict: Verdict,
        now: Time,
    ) -> (Action, Option<W>) {
        let (account, bytes) = (fetch.account(), verdict.cost.bytes);
        match self {
            Self::Own(engine) => {
                engine.spend(account, Cost::new(0, 0, bytes));
                // The system's generator has no state for forked workers to share.
                engine.settle(fetch, verdict, &mut UnwrapErr(SysRng), now)
            }
            Self::InALedger(ledger, queues) => {
                ledger.meter(account, bytes);
                (ledger.step(fetch, Operation::Settle(verdict.into())), queues.freed(account))
            }
        }
    }

    pub(crate) fn leave(&mut self, fetch: &mut Fetch, now: Time) -> Option<W> {
        match self {
            Self::Own(engine) => engine.leave(fetch, now),
            Self::InALedger(_, queues) if !fetch.is_in_flight() => queues.leave(fetch),
            Self::InALedger(ledger, queues) => {
                let _ = ledger.step(fetch, Operation::Abandon);
                queues.freed(fetch.account())
            }
        }
    }

    pub(crate) fn usages(&mut self, now: Time) -> Vec<Usage> {
        match self {
            Self::Own(engine) => engine.usages(now).collect(),
            Self::InALedger(ledger, _) => ledger.usages(),
        }
    }

    pub(crate) fn queues(&mut self) -> &mut Queues<W> {
        match self {
            Self::Own(engine) => engine.queue(),
            Self::InALedger(_, queues) => queues,
        }
    }

    pub(crate) fn ledger(&self) -> Option<&Membership> {
        match self {
            Self::Own(_) => None,
            Self::InALedger(ledger, _) => Some(ledger),
        }
    }
}
