//! What a page offers to a job that follows links.

use std::sync::Arc;

/// A page's links to follow. Clones are cheap.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Links {
    /// Each selector that matches a link, with its absolute URLs. A URL is listed under only the
    /// first selector that finds it.
    pub by_selector: Arc<[(String, Vec<String>)]>,
    /// The page lacks what `expect_*` asks for, and is good only because it has links.
    pub is_spared: bool,
}

impl Links {
    /// Whether there is nothing to follow.
    pub fn is_empty(&self) -> bool {
        self.by_selector.iter().all(|(_, urls)| urls.is_empty())
    }
}
