//! Page checks: whether an answer is the page that was asked for.

use crate::policy::Checks;
use crate::types::{Fix, Outcome, Seen, Verdict};

impl Checks {
    /// Lays the checks over the profile's verdict on an outcome.
    pub(crate) fn amend(&self, outcome: Outcome<'_>, verdict: Verdict) -> Verdict {
        let Seen::Answer { headers, .. } = outcome.seen else { return verdict };
        let is_challenged = headers.get("cf-mitigated").is_some_and(|it| it == "challenge");
        if self.detect_blocks && is_challenged && verdict.fix == Fix::Success {
            return verdict.reject("cloudflare");
        }
        verdict
    }
}
