//! What a page offers to a job that follows links.

use std::sync::Arc;

/// A page's links to follow. Clones are cheap.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Links {
    /// Whole URLs, each once.
    pub urls: Arc<[String]>,
    /// The selectors that gave any.
    pub selectors: Arc<[String]>,
    /// The page lacks what `expect_*` asks for, and is good only because it has links.
    pub is_spared: bool,
}
