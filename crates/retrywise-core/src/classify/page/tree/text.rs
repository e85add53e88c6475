//! The text of a tree, as a reader sees it.

use std::borrow::Cow;
use std::cell::Cell;

use dom_query::{Element, NodeData, NodeRef, local_name};
use html5ever::ns;
use unicode_normalization::{UnicodeNormalization, is_nfc};

use super::Tree;

const STEPS_PER_NODE: usize = 8;

/// What a page shows as it loads, in lower case and with its white space collapsed.
pub(crate) struct Shown {
    pub(crate) title: String,
    pub(crate) text: String,
}

impl Tree {
    pub(crate) fn shown(&self) -> Shown {
        let is_title = |element: &Element| {
            element.name.ns == ns!(html) && element.name.local == local_name!("title")
        };
        let title =
            self.nodes().find(|node| node.element_ref().is_some_and(|element| is_title(&element)));
        let title = title.map(|title| collapse(&title.text())).unwrap_or_default();
        let skips = |element: &Element| is_title(element) || is_hidden(element);
        let text = text_below(self.document.root(), " ", skips);
        Shown { title: title.to_ascii_lowercase(), text: text.to_ascii_lowercase() }
    }

    /// All the text outside scripts and styles, with `gap` between blocks. Hidden text counts,
    /// since a click may show it.
    pub(crate) fn text(&self, gap: &str) -> String {
        text_below(self.document.root(), gap, |_| false)
    }
}

/// Reads the text of many elements. They may be nested in each other, so the total work is limited.
pub(crate) struct TextReader {
    steps_left: Cell<usize>,
}

impl TextReader {
    pub(crate) fn new(tree: &Tree) -> Self {
        Self { steps_left: Cell::new(tree.most_steps) }
    }

    /// The element's text. None once the limit on work is reached.
    pub(crate) fn text(&self, element: NodeRef<'_>) -> Option<String> {
        for node in element.descendants_it() {
            let length = node.query_or(0, |node| match &node.data {
                NodeData::Text { contents } => contents.len(),
                _ => 0,
            });
            let steps_left = self.steps_left.get().checked_sub(STEPS_PER_NODE + length);
            self.steps_left.set(steps_left.unwrap_or(0));
            steps_left?;
        }
        Some(text_below(element, " ", |_| false))
    }
}

/// The text with its character references read, such as `&amp;`.
pub(crate) fn unescape(text: &str) -> Cow<'_, str> {
    if !(text.contains('&') && text.contains(';')) {
        return text.into();
    }
    Tree::parse(&text.replace('<', "&lt;")).text(" ").into()
}

fn text_below(root: NodeRef<'_>, gap: &str, skips: impl Fn(&Element) -> bool) -> String {
    enum Step<'a> {
        Enter(NodeRef<'a>),
        EndBlock,
    }
    let (mut text, mut steps) =
        (String::new(), Vec::from_iter(root.first_child().map(Step::Enter)));
    while let Some(step) = steps.pop() {
        let Step::Enter(node) = step else {
            text += gap;
            continue;
        };
        steps.extend(node.next_sibling().map(Step::Enter));
        let enters = node.query_or(false, |node| match &node.data {
            NodeData::Text { contents } => {
                text += contents;
                false
            }
            NodeData::Element(element) if is_code(element) || skips(element) => false,
            NodeData::Element(element) if is_block(element) => {
                text += gap;
                steps.push(Step::EndBlock);
                true
            }
            _ => true,
        });
        steps.extend(node.first_child().filter(|_| enters).map(Step::Enter));
    }
    collapse(&text)
}

/// The text with one space for each run of white space, no-break spaces included, and with
/// one spelling for each accented letter.
pub(crate) fn collapse(text: &str) -> String {
    let collapsed = text.split_whitespace().fold(String::new(), |mut collapsed, word| {
        if !collapsed.is_empty() {
            collapsed.push(' ');
        }
        collapsed + word
    });
    if is_nfc(&collapsed) { collapsed } else { collapsed.nfc().collect() }
}

/// Whether an element's content is code, or a fallback for browsers that lack a feature.
fn is_code(element: &Element) -> bool {
    matches!(
        &*element.name.local,
        "script" | "style" | "noscript" | "iframe" | "noembed" | "noframes"
    )
}

fn is_hidden(element: &Element) -> bool {
    let hides = |style: &str| style.to_ascii_lowercase().replace(' ', "").contains("display:none");
    element.has_attr("hidden") || element.attr_ref(local_name!("style")).is_some_and(hides)
}

#[rustfmt::skip]
fn is_block(element: &Element) -> bool {
    matches!(
        &*element.name.local,
        "address" | "article" | "aside" | "blockquote" | "br" | "button" | "caption" | "center"
            | "dd" | "details" | "div" | "dt" | "fieldset" | "figcaption" | "figure" | "footer"
            | "form" | "h1" | "h2" | "h3" | "h4" | "h5" | "h6" | "header" | "hr" | "legend" | "li"
            | "main" | "nav" | "option" | "p" | "pre" | "section" | "summary" | "td" | "th" | "title"
    )
}
