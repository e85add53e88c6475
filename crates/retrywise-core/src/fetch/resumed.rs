//! A fetch that goes on from an earlier pass, or from an earlier run.

use super::Fetch;
use crate::admission::Learned;
use crate::types::{Charge, Reason, Verdict};

impl Fetch {
    /// Picks up from an earlier run: with the routes that it has paid for this request already,
    /// and what it knew of the host. That counts only if the records know nothing.
    #[must_use]
    pub fn resumed(mut self, is_bought: impl Fn(&str) -> bool, learned: Option<Learned>) -> Self {
        if let Some(router) = &mut self.router {
            router.rule_out(is_bought);
            router.learned = learned;
        }
        self
    }

    /// For a [`resumed`](Self::resumed) fetch: the verdict on the last bad page that it paid for. It
    /// climbs from there only on evidence, and may end with nothing sent.
    #[must_use]
    pub fn after_a_bad_page(mut self, verdict: Option<&Verdict>) -> Self {
        if let Some((router, verdict)) = self.router.as_mut().zip(verdict) {
            router.resume_after(verdict);
        }
        self
    }

    /// A copy of this new fetch for the pass after `last`. It takes no route that has been paid
    /// for, and its report begins with the earlier tries.
    pub(crate) fn after(&self, last: &Self) -> Self {
        let paid = || last.tries().filter(|each| each.verdict.charge != Charge::No);
        let bad_page = paid().map(|each| &each.verdict).rfind(|verdict| verdict.is_bad_page());
        let again = self.clone().resumed(|route| paid().any(|each| each.route == route), None);
        Self { earlier: last.tries().cloned().collect(), ..again.after_a_bad_page(bad_page) }
    }

    /// Ends it between tries, for a reason of its caller's.
    pub(crate) fn end(&mut self, reason: Reason) {
        self.router = None;
        let _ = self.call.stop(reason);
    }
}
