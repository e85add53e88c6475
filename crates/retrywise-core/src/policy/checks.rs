//! The settings of the page checks.

/// What a successful answer must pass to count as a page.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Checks {
    pub(crate) detect_blocks: bool,
}
