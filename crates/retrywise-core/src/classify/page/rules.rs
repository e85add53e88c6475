//! The user's own rules: what a page must have, what it must not, and what shows it to be missing.

use super::content::Content;
use super::tree::collapse;
use crate::policy::{Checks, Phrase, Selector};
use crate::types::{MISSING_SELECTOR, MISSING_TEXT};

const EXPECT_TEXT: &str = "expect_text";
const EXPECT_SELECTOR: &str = "expect_selector";
const REJECT_TEXT: &str = "reject_text";
pub(super) const CODES: [&str; 3] = [EXPECT_TEXT, EXPECT_SELECTOR, REJECT_TEXT];

/// The rule that a page breaks, and a description of what it found.
pub(super) struct Finding {
    pub(super) code: &'static str,
    pub(super) words: String,
}

impl Checks {
    /// The first rule by which this page is missing.
    pub(super) fn shows_missing(&self, content: &Content<'_>) -> Option<Finding> {
        let found = |code, words| Some(Finding { code, words });
        if !content.is_text() {
            return None;
        }
        if let Some(Phrase(text)) = self.missing_text.iter().find(|text| content.has(text)) {
            return found(MISSING_TEXT, format!("the page is missing, as it has {text:?}"));
        }
        let mut selectors = self.missing_selector.iter().filter(|_| content.is_document());
        let Selector { text, .. } =
            selectors.find(|selector| content.tree().has(&selector.matcher) == Some(true))?;
        found(MISSING_SELECTOR, format!("the page is missing, as it matches {text:?}"))
    }

    /// The first rule that this page breaks. A listing that leads to other pages need not pass
    /// `expect_*`.
    pub(super) fn broken_by(
        &self,
        content: &Content<'_>,
        is_a_list: impl Fn() -> bool,
    ) -> Option<Finding> {
        if !content.is_text() {
            return None;
        }
        self.rejects(content)
            .or_else(|| if is_a_list() { None } else { self.lacking_from(content) })
    }

    /// The first `reject_text` that this page has.
    pub(super) fn rejects(&self, content: &Content<'_>) -> Option<Finding> {
        let Phrase(text) = self.reject_text.iter().find(|text| content.has(text))?;
        Some(Finding { code: REJECT_TEXT, words: format!("the page has {text:?}") })
    }

    /// The first thing that is expected, and that this page lacks.
    pub(super) fn lacking_from(&self, content: &Content<'_>) -> Option<Finding> {
        let found = |code, words| Some(Finding { code, words });
        if let Some(Phrase(text)) = self.expect_text.iter().find(|text| !content.has(text)) {
            return found(EXPECT_TEXT, format!("the page lacks {text:?}"));
        }
        let mut selectors = self.expect_selector.iter().filter(|_| content.is_document());
        selectors.find_map(|Selector { text, matcher, .. }| match content.tree().has(matcher) {
            Some(true) => None,
            Some(false) => found(EXPECT_SELECTOR, format!("nothing on the page matches {text:?}")),
            None => found(
                EXPECT_SELECTOR,
                format!("nothing matches {text:?} in as much of the page as the limits allow"),
            ),
        })
    }
}

impl Content<'_> {
    /// Whether the page has this text, in its source or as a browser shows it, since users copy
    /// from both.
    fn has(&self, Phrase(phrase): &Phrase) -> bool {
        let shown = collapse(phrase);
        self.source().contains(phrase)
            || self.readable().contains(phrase)
            || self.texts().iter().any(|text| text.contains(&shown))
    }
}
