//! A fetch that goes on from an earlier pass, or from an earlier run.

use super::Fetch;
use crate::admission::Learned;
use crate::types::{Charge, Reason, Verdict};

impl Fetch {
    /// Resumes from an earlier run. `is_bought` names the routes already paid for on this request,
    /// which are not taken again. `learned` is used only if the host's record has learned nothing
    /// yet.
    #[must_use]
    pub fn resumed(mut self, is_bought: impl Fn(&str) -> bool, learned: Option<Learned>) -> Self {
        if let Some(router) = &mut self.router {
            router.rule_out(is_bought);
            router.learned = learned;
        }
        self
    }

    /// Gives a [`resumed`](Self::resumed) fetch the verdict on the last bad page that was paid for.
    /// The fetch tries a dearer route only if that is likely to help, so it may end with nothing
    /// sent.
    #[must_use]
    pub fn after_a_bad_page(mut self, verdict: Option<&Verdict>) -> Self {
        if let Some((router, verdict)) = self.router.as_mut().zip(verdict) {
            router.resume_after(verdict);
        }
        self
    }

    /// Copies this unstarted fetch for the pass after `last`. The copy skips the routes that have
    /// been paid for, and its report begins with the earlier tries.
    pub(crate) fn after(&self, last: &Self) -> Self {
        let paid = || last.tries().filter(|each| each.verdict.charge != Charge::No);
        let bad_page = paid().map(|each| &each.verdict).rfind(|verdict| verdict.is_bad_page());
        let again = self.clone().resumed(|route| paid().any(|each| each.route == route), None);
        Self { earlier_tries: last.tries().cloned().collect(), ..again.after_a_bad_page(bad_page) }
    }

    /// Ends the fetch between tries, for a reason that the caller gives.
    pub(crate) fn end(&mut self, reason: Reason) {
        self.router = None;
        let _ = self.call.stop(reason);
    }
}
