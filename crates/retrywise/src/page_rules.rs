//! The caller's own page checks.

use std::fmt;
use std::sync::Arc;

use retrywise_core::{Fix, Verdict};

use crate::response::Answer;

type Test = Arc<dyn Fn(&Answer) -> bool + Send + Sync>;

/// Callbacks that each say whether a page is bad, by their names.
#[derive(Clone, Default)]
pub(crate) struct PageRules(Vec<(String, Test)>);

impl PageRules {
    pub(crate) fn add(&mut self, name: String, is_bad: Test) {
        self.0.push((name, is_bad));
    }

    pub(crate) fn pass(&self, page: &Answer) -> bool {
        !self.0.iter().any(|(_, is_bad)| is_bad(page))
    }

    /// Lays these over a verdict. They see only what has passed the policy's checks.
    pub(crate) fn amend(&self, verdict: Verdict, page: impl FnOnce() -> Answer) -> Verdict {
        if self.0.is_empty() || verdict.fix != Fix::Success {
            return verdict;
        }
        let page = page();
        match self.0.iter().find(|(_, is_bad)| is_bad(&page)) {
            Some((name, _)) => verdict.reject(name),
            None => verdict,
        }
    }
}

impl fmt::Debug for PageRules {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.0.iter().map(|(name, _)| name)).finish()
    }
}
