//! Refetching a page that the driver already has: which tries may be conditional, what a 304 means,
//! and which answers must not replace the old page.

use std::sync::Arc;

use http::Method;

use super::Fetch;
use crate::policy::Preset;
use crate::types::{Fault, Fields, Fix, OldPage, Outcome, Validators, Verdict};

impl Fetch {
    /// Gives the fields of the driver's old page. A new page that has lost them is a bad page.
    #[must_use]
    pub fn replacing(self, old: Option<&Fields>) -> Self {
        let old_fields = old.filter(|_| self.call.tuning().checks.insist_on_fields()).cloned();
        Self { old_fields, ..self }
    }

    /// Makes direct tries conditional on the old page's validators. The site may then answer 304,
    /// which is a success with no body. Tries through an API stay unconditional, as it charges
    /// anyway.
    #[must_use]
    pub fn unless_unchanged(self, old_page: OldPage) -> Self {
        let has_validators = old_page.validators != Validators::default();
        Self { old_page: has_validators.then(|| old_page.into()), ..self }
    }

    /// The old page, if the next try may send its validators. They hold only on the route that
    /// fetched the page, since a site may show another route a different page with the same date.
    pub fn old_page(&self) -> Option<&Arc<OldPage>> {
        let is_its_route = |old_page: &&Arc<OldPage>| match &old_page.route {
            Some(route) => route == self.route(),
            None => self.router.is_none(),
        };
        let may_ask = !self.call.rules().provider().is_api()
            && self.request.method() == Method::GET
            && !Validators::are_in(self.request.headers());
        self.old_page.as_ref().filter(|_| may_ask).filter(is_its_route)
    }

    /// Turns a 304 into a failure if no validator was sent, since the caller has no page to reuse.
    pub(super) fn refuse_a_stray_304(&self, outcome: Outcome<'_>, verdict: Verdict) -> Verdict {
        let rules = self.call.rules();
        let is_stray = verdict.fix == Fix::Success
            && verdict.status == Some(304)
            && !self.sent_validators_to(outcome.final_url.unwrap_or(self.request.url()))
            && !self.call.terms.wanted_statuses.contains(&304)
            && !(rules.preset() == Preset::Sdk && rules.provider().is_api());
        if !is_stray {
            return verdict;
        }
        let meaning = "the site sent Not Modified and no page, though it was given no validator";
        Verdict { fix: Fix::Permanent, fault: Fault::Host, meaning, ..verdict }
    }

    fn sent_validators_to(&self, url: &str) -> bool {
        self.relays_validators
            || Validators::are_in(self.request.headers())
            || self.old_page().is_some_and(|old_page| !old_page.conditions_for(url).is_empty())
    }
}
