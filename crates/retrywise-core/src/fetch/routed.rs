//! Moves a fetch between its routes. The router decides, and these methods carry the decision out.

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
            self.call.options.has_another_route = choice.has_another_route;
            self.call.options.url_is_to_blame = router.url_is_to_blame;
            self.call.options.is_blocked =
                self.earlier_tries.last().is_some_and(|last| last.verdict.is_a_free_block());
            (self.account, self.request, self.stage) =
                (account, request, Stage::Choosing(Some(choice)));
        }
    }

    /// The wait or stop that must come before the first try on the chosen route, if there is one.
    pub(super) fn check_before_first_try(
        &mut self,
        records: &mut [Records<'_>],
        now: Time,
    ) -> Option<Action> {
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

    /// After a call has ended, switches to another route if one is worth taking.
    pub(super) fn move_on(&mut self, records: &mut [Records<'_>], now: Time) -> Next {
        let Some(router) = self.router.as_mut().filter(|router| !router.is_over) else {
            return Next::Stop;
        };
        let next = router.move_on(&self.call, records, now);
        if next == Next::AnotherRoute {
            self.earlier_tries.extend_from_slice(self.call.tries());
            self.stage = Stage::Choosing(None);
            self.choose(records, now);
            return next;
        }
        if next == Next::Stop {
            router.end(&self.call, records, now);
            self.call.options.has_another_route = router.has_a_usable_account(records, now);
        }
        self.stage = if self.stage == Stage::FallingBack { self.stage } else { Stage::Calling };
        next
    }

    /// If this fetch is testing whether a dearer route helps, keeps the fetches that await the
    /// result waiting for as long as this action may take.
    pub(super) fn extend_climb_test(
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
            router.extend_climb_test(records, takes, now);
        }
        action
    }
}
