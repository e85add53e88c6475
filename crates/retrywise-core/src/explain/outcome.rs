//! What the policy does with an outcome, found by putting real calls through it.

use std::convert::Infallible;
use std::time::Duration;

use rand::TryRng;

use crate::admission::RecordTable;
use crate::call::Call;
use crate::fetch::Fetch;
use crate::policy::Rules;
use crate::schedule::{Fate, Halt, News, Scheduler};
use crate::types::{Action, Cause, Outcome, Reason, Request, Time, Turn, Verdict};

/// A call that is still retrying after this many steps is taken to run out of retries.
const MOST_STEPS: usize = 100;

/// What happens when a call's first try ends at once in some outcome, with no other call running.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Explanation {
    /// The profile's verdict.
    pub verdict: Verdict,
    /// The wait before the retry, or why there is none: with the lowest random draw, and with the
    /// highest.
    pub decisions: [Result<Duration, Reason>; 2],
    /// What then holds back another call to the same host.
    pub hold: Option<Cause>,
    /// How long `hold` lasts, with the lowest draw and with the highest, if that is known.
    pub hold_lasts: Option<[Duration; 2]>,
    /// What a bulk run does with the request if its retries end the same way.
    pub fate: Fate,
    /// What a bulk run does about the request's host.
    pub news: Option<News>,
    /// Why a bulk run stops, if it does.
    pub halt: Option<Halt>,
}

impl Rules {
    /// Rehearses a call whose first try ends in this outcome. Nothing is sent.
    pub fn explain(&self, request: &Request, outcome: Outcome<'_>, now: Time) -> Explanation {
        let call = Call::new(self, request);
        let verdict = call.judge(outcome, now);
        let fetch = Fetch::starting_with(call, request.clone(), None);
        let rehearsal = Rehearsal { rules: self, fetch, verdict, now };
        let [(low, first_hold), (high, hold)] =
            [Draw::LOWEST, Draw::HIGHEST].map(|draw| rehearsal.first_try(draw));
        let (fate, news, halt) = rehearsal.in_bulk();
        // The lowest draw may give no pause at all, and then a rate's gap would show instead.
        let first_hold = first_hold.filter(|first| hold.is_some_and(|last| first.0 == last.0));
        let shortest = first_hold.and_then(|(_, wait)| wait).unwrap_or_default();
        Explanation {
            verdict: rehearsal.verdict,
            decisions: [low, high],
            hold: hold.map(|(cause, _)| cause),
            hold_lasts: hold.and_then(|(_, longest)| Some([shortest, longest?])),
            fate,
            news,
            halt,
        }
    }
}

struct Rehearsal<'a> {
    rules: &'a Rules,
    fetch: Fetch,
    verdict: Verdict,
    now: Time,
}

type HoldAndWait = Option<(Cause, Option<Duration>)>;

impl Rehearsal<'_> {
    fn first_try(&self, mut draw: Draw) -> (Result<Duration, Reason>, HoldAndWait) {
        let (mut call, mut table) = (self.fetch.call().clone(), RecordTable::new(self.rules));
        let (host, now) = (call.host(), self.now);
        // A call that the gate refuses gives its reason again when it is settled.
        let _ = call.next(table.records(host, now), Turn::Alone, now);
        let decision = call.settle(table.records(host, now), self.verdict.clone(), &mut draw, now);

        // Use a bulk run's call, which reports any wait. Another call might stop without naming the
        // cause.
        let mut other = self.fetch.clone();
        Scheduler::of_one(self.rules, &mut other, now);
        match other.next(&mut [table.records(host, now)], &[Turn::Alone], now) {
            Action::Wait(hold) => (decision, Some((hold.cause, hold.wait))),
            Action::Send(_) | Action::Stop(_) => (decision, None),
        }
    }

    fn in_bulk(&self) -> (Fate, Option<News>, Option<Halt>) {
        let (mut fetch, mut table) = (self.fetch.clone(), RecordTable::new(self.rules));
        let mut scheduler = Scheduler::of_one(self.rules, &mut fetch, self.now);
        let (host, mut now, mut draw) = (fetch.host(), self.now, Draw::LOWEST);
        for _ in 0..MOST_STEPS {
            match fetch.next(&mut [table.records(host, now)], &[Turn::Alone], now) {
                Action::Send(_) => {
                    let verdict = self.verdict.clone();
                    let _ = fetch.settle(&mut [table.records(host, now)], verdict, &mut draw, now);
                }
                Action::Wait(hold) => now = now + hold.wait.unwrap_or_default(),
                Action::Stop(_) => break,
            }
        }
        fetch.end(fetch.reason().unwrap_or(Reason::Retries));
        let (fate, news) = scheduler.take_back(0, &mut fetch, None, now);
        (fate, news, scheduler.halt())
    }
}

/// A generator that always draws one end of a range.
struct Draw(u8);

impl Draw {
    const LOWEST: Self = Self(u8::MIN);
    const HIGHEST: Self = Self(u8::MAX);
}

impl TryRng for Draw {
    type Error = Infallible;

    fn try_next_u32(&mut self) -> Result<u32, Infallible> {
        Ok(u32::from_ne_bytes([self.0; 4]))
    }

    fn try_next_u64(&mut self) -> Result<u64, Infallible> {
        Ok(u64::from_ne_bytes([self.0; 8]))
    }

    fn try_fill_bytes(&mut self, bytes: &mut [u8]) -> Result<(), Infallible> {
        bytes.fill(self.0);
        Ok(())
    }
}
