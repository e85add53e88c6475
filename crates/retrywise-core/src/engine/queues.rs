//! One wait queue for each account, since each has slots of its own.

use smallvec::SmallVec;

use crate::admission::WaitQueue;
use crate::fetch::Fetch;
use crate::policy::Rules;
use crate::types::{Action, Cause, Hold, Time, Turn};

/// The fetches of one process that wait for a slot. `W` is whatever wakes one of them.
#[derive(Debug)]
pub struct Queues<W>(SmallVec<[WaitQueue<W>; 1]>);

/// A fetch's position in the queues before a step.
#[derive(Clone, Debug, PartialEq)]
pub struct Position {
    /// The fetch's turn at each account.
    pub turns: SmallVec<[Turn; 2]>,
    queued_at: Option<usize>,
}

impl<W: Clone> Queues<W> {
    /// An empty queue for each account.
    pub fn new(rules: &Rules) -> Self {
        Self(rules.accounts().map(|_| WaitQueue::default()).collect())
    }

    /// The fetch's position in the queues. Call this before [`Fetch::next`].
    pub fn position(&self, fetch: &mut Fetch) -> Position {
        let queued_at = fetch.waiter().is_taken().then_some(fetch.account());
        Position {
            turns: self.0.iter().map(|queue| queue.turn(fetch.waiter())).collect(),
            queued_at,
        }
    }

    /// Updates the queues for the action that [`Fetch::next`] returned. Returns whom to wake.
    pub fn follow(
        &mut self,
        fetch: &mut Fetch,
        before: &Position,
        action: Action,
        waker: impl FnOnce() -> W,
    ) -> Option<W> {
        let queue = &mut self.0[before.queued_at.unwrap_or(fetch.account())];
        queue.follow(fetch.waiter(), action, waker)
    }

    /// Lengthens a wait for a host's rate until the fetch's own turn, so that each turn wakes only
    /// the next fetch in line. Other actions are returned unchanged.
    pub fn in_turn(&self, fetch: &mut Fetch, action: Action, now: Time) -> Action {
        let Action::Wait(hold @ Hold { cause: Cause::HostPaced, .. }) = action else {
            return action;
        };
        let hold = hold.behind(self.0[fetch.account()].ahead_of(fetch.waiter()));
        Action::Wait(Hold { wait: hold.wait.min(Some(fetch.deadline().since(now))), ..hold })
    }

    /// Takes the fetch out of its queue, if it is in one. Returns whom to wake.
    pub fn leave(&mut self, fetch: &mut Fetch) -> Option<W> {
        self.0[fetch.account()].leave(fetch.waiter())
    }

    /// Notes that a try through this account has ended. Returns whom to wake.
    pub fn freed(&mut self, account: usize) -> Option<W> {
        self.0[account].freed()
    }

    /// How many fetches are waiting.
    pub fn waiting(&self) -> usize {
        self.0.iter().map(WaitQueue::waiting).sum()
    }
}
