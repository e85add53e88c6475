//! The user's own rules: text and elements that a page must have, and text that it must not.

use std::cell::LazyCell;

use super::content::Content;
use super::html;
use crate::policy::{Checks, Phrase};

const EXPECT_TEXT: &str = "expect_text";
const EXPECT_SELECTOR: &str = "expect_selector";
const REJECT_TEXT: &str = "reject_text";
pub(super) const NAMES: [&str; 3] = [EXPECT_TEXT, EXPECT_SELECTOR, REJECT_TEXT];

pub(super) struct Broken {
    pub(super) rule: &'static str,
    pub(super) finding: Box<str>,
}

impl Checks {
    /// The first rule that this body breaks.
    pub(super) fn broken_by(&self, content: &Content<'_>) -> Option<Broken> {
        if !(self.has_rules() && content.is_text()) {
            return None;
        }
        let source = content.text();
        // Users copy their text from the source or from the browser's window.
        let shown = LazyCell::new(|| html::text(&source));
        let has = |Phrase(it): &&Phrase| source.contains(it) || shown.contains(&html::collapse(it));
        let broken = |rule, finding: String| Some(Broken { rule, finding: finding.into() });

        if let Some(Phrase(text)) = self.reject_text.iter().find(has) {
            return broken(REJECT_TEXT, format!("the page has {text:?}"));
        }
        if let Some(Phrase(text)) = self.expect_text.iter().find(|it| !has(it)) {
            return broken(EXPECT_TEXT, format!("the page lacks {text:?}"));
        }
        if self.expect_selector.is_empty() || !content.is_document() {
            return None;
        }
        let selector = html::first_unmatched(&source, &self.expect_selector)?;
        broken(EXPECT_SELECTOR, format!("nothing on the page matches {:?}", selector.text))
    }
}
