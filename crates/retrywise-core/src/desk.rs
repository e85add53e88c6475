//! All that the calls of one process share, when nothing is shared with other processes.

use std::time::Duration;

use rand::Rng;

use crate::call::Call;
use crate::cost::Cost;
use crate::line::{Line, Seat};
use crate::policy::Rules;
use crate::report::Reason;
use crate::state::Ledger;
use crate::step::Step;
use crate::time::Time;
use crate::verdict::Verdict;

/// A [`Ledger`] and a [`Line`], kept in step. Put it behind a lock, and wake whoever a method
/// returns. `W` is whatever wakes one waiting call.
#[derive(Debug)]
pub struct Desk<W> {
    /// The records.
    pub ledger: Ledger,
    /// The calls that wait for a slot.
    pub line: Line<W>,
}

impl<W: Clone> Desk<W> {
    /// For an account that has done nothing yet.
    pub fn new(rules: &Rules) -> Self {
        Self { ledger: Ledger::new(rules), line: Line::default() }
    }

    /// [`Call::next`], in its turn. `waker` is used if the call has to join the line.
    pub fn next(
        &mut self,
        call: &mut Call,
        seat: &mut Seat,
        waker: impl FnOnce() -> W,
        now: Time,
    ) -> (Step, Option<W>) {
        let records = self.ledger.records(call.host(), now);
        let step = call.next(records, self.line.turn(seat), now);
        (step, self.line.follow(seat, &step, waker))
    }

    /// [`Call::settle`].
    pub fn settle(
        &mut self,
        call: &mut Call,
        verdict: Verdict,
        rng: &mut impl Rng,
        now: Time,
    ) -> (Result<Duration, Reason>, Option<W>) {
        let records = self.ledger.records(call.host(), now);
        (call.settle(records, verdict, rng, now), self.line.freed())
    }

    /// Gives back whatever the call holds: its place in line, or its slot and its probe.
    /// For a call that holds nothing it does nothing.
    pub fn leave(&mut self, call: &mut Call, seat: &mut Seat, now: Time) -> Option<W> {
        if !call.is_in_flight() {
            return self.line.leave(seat);
        }
        call.abandon(self.ledger.records(call.host(), now), now);
        self.line.freed()
    }

    /// Counts bytes on the wire towards `max_bytes`. A verdict's own are only for its report.
    pub fn meter(&mut self, bytes: u64) {
        self.ledger.account().spend(Cost::new(0, 0, bytes));
    }
}
