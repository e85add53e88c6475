//! The tree that a browser builds of a page, within limits on time and memory.

mod parse;
mod select;
mod skim;
mod text;

use dom_query::NodeRef;
use encoding_rs::Encoding;

pub(crate) use self::text::{Shown, TextReader, collapse, unescape};

/// The deepest nesting of elements, which is also Chrome's limit.
const MOST_DEPTH: usize = 512;

pub(crate) struct Tree {
    document: dom_query::Document,
    /// False if the page exceeded a limit, so that the tree covers only its start.
    pub(crate) is_whole: bool,
    /// The charset of the first `<meta>` that names one.
    pub(crate) charset: Option<&'static Encoding>,
    /// How many steps one selector may take.
    most_steps: usize,
}

impl Tree {
    /// Every node in document order, apart from what templates hold.
    pub(crate) fn nodes(&self) -> impl Iterator<Item = NodeRef<'_>> {
        self.document
            .tree
            .descendant_ids_of_it(&self.document.root().id)
            .map(|id| self.document.tree.get_unchecked(&id))
    }
}

/// The work that parsing or one selector may do on a page of this length. A step is about one
/// look at an element or an attribute.
fn most_steps(bytes: usize) -> usize {
    bytes.saturating_mul(100).clamp(1_000_000, 100_000_000)
}
