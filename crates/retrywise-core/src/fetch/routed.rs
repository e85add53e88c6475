//! A fetch's moves between its routes. The router decides, and these carry that out.

use std::time::Duration;

use super::{Fetch, Stage};
use crate::admission::Records;
use crate::route::{Candidate, Next};
use crate::types::{Action, Hold, Reason, Time};

impl Fetch {
    /// A fetch may wait long for a slot, so its route is chosen afresh until a try leaves.
    pub(super) fn choose(&mut self, records: &mut [Records<'_>], now: Time) {
        let (Some(router), Stage::Choosing(last)) = (&mut self.router, self.stage) else {
            return;
        };
        let choice = router.choose(records, now);
        if last != Some(choice) {
            let Candidate { account, request, call, .. } = router.candidates()[choice.at].clone();
            self.call = call;
            if choice.explores {
                self.call.make_a_sample();
            }
            self.call.options.yields = choice.yields;
            self.call.options.is_its_own_trouble = router.is_its_own_trouble;
            self.call.options.is_blocked =
                self.earlier.last().is_some_and(|last| last.verdict.is_a_free_block());
            (self.account, self.request, self.stage) =
                (account, request, Stage::Choosing(Some(choice)));
        }
    }

    /// What to do instead of sending the first try on the chosen route, if anything.
    pub(super) fn hold_back(&mut self, records: &mut [Records<'_>], now: Time) -> Option<Action> {
        let (Some(router), Stage::Choosing(_)) = (&mut self.router, self.stage) else {
            return None;
        };
        let Some(next) = router.resume(&self.call, records, now) else {
            return router.awaits_a_test(&self.call, records, now).map(Action::Wait);
        };
        match next {
            Next::AnotherRoute => {
                self.choose(records, now);
                None
            }
            Next::Wait(wait) => Some(Action::Wait(Hold::backoff(wait))),
            Next::Stop => {
                let _ = self.call.stop(Reason::BadPage);
                router.end(&self.call, records, now);
                self.stage = Stage::Calling;
                Some(Action::Stop(Reason::BadPage))
            }
        }
    }

    /// Goes on to another route, if the call that has ended leaves one worth taking.
    pub(super) fn move_on(&mut self, records: &mut [Records<'_>], now: Time) -> Next {
        let Some(router) = self.router.as_mut().filter(|router| !router.is_over) else {
            return Next::Stop;
        };
        let next = router.move_on(&self.call, records, now);
        if next == Next::AnotherRoute {
            self.earlier.extend_from_slice(self.call.tries());
            self.stage = Stage::Choosing(None);
            self.choose(records, now);
            return next;
        }
        if next == Next::Stop {
            router.end(&self.call, records, now);
            self.call.options.yields = router.has_a_usable_account(records, now);
        }
        self.stage = if self.stage == Stage::FallingBack { self.stage } else { Stage::Calling };
        next
    }

    /// If this fetch is testing a climb, keeps the others waiting while it takes this action.
    pub(super) fn keep_testing(
        &self,
        action: Action,
        records: &mut [Records<'_>],
        now: Time,
    ) -> Action {
        let takes = match action {
            Action::Send(attempt) => attempt.timeout,
            Action::Wait(hold) => {
                hold.wait.unwrap_or(Duration::MAX).min(self.call.tuning().timeout)
            }
            Action::Stop(_) => return action,
        };
        if let Some(router) = &self.router {
            router.keep_testing(records, takes, now);
        }
        action
    }
}
