//! Recognises HTML with no content: an empty page, a JavaScript shell, or a stub that only
//! redirects.
//!
//! A false alarm costs money, so anything that could be text, a picture or data counts as content.

use dom_query::{Element, NodeRef, local_name};
use memchr::{memmem, memrchr};

use super::content::Content;
use super::{Bad, EMPTY, JS_SHELL, REFRESH_STUB};

/// A larger page always has data in it, if only in its scripts.
const LARGEST: usize = 256 << 10;
/// The longest notice about JavaScript, in bytes. "You need to enable JavaScript to run this app"
/// has 45, and some are much wordier.
const LONGEST_NOTICE: usize = 300;
/// The longest placeholder, such as "Loading, please wait".
const LONGEST_PLACEHOLDER: usize = 30;
/// The longest text of a redirect stub, such as "Click here if you are not redirected".
const LONGEST_STUB: usize = 150;
/// The longest script that only loads others. A longer script may hold the page's data.
const LONGEST_LOADER: usize = 4 << 10;
/// A script that only loads others may still have this many values, as in `{event: 'gtm.js'}`.
const MOST_VALUES_IN_A_LOADER: usize = 7;
/// The longest refresh delay of a stub, in seconds. A page that waits longer is meant to be read.
const LONGEST_STUB_DELAY: f64 = 10.0;

impl Content<'_> {
    /// Whether the page must be parsed to tell. Nearly every page shows enough text in its first
    /// lines.
    pub(super) fn may_be_hollow(&self) -> bool {
        self.bytes.len() <= LARGEST && self.is_html() && !has_enough_text(self.bytes)
    }

    pub(super) fn hollow(&self) -> Option<Bad> {
        if !(self.may_be_hollow() && self.is_text() && self.tree().is_whole) {
            return None;
        }
        let mut parts = Parts::default();
        for node in self.tree().nodes() {
            parts.add(node);
        }
        let text = parts.text.split_whitespace().collect::<Vec<_>>().join(" ").to_lowercase();
        if parts.has_content || parts.is_described && !parts.describes_the_site {
            None
        } else if parts.refreshes {
            (text.is_empty() || is_a_forwarding_note(&text)).then_some(REFRESH_STUB)
        } else if parts.has_a_script {
            (text.is_empty() || is_a_placeholder(&text)).then_some(JS_SHELL)
        } else {
            (text.is_empty() && !parts.has_other_elements).then_some(EMPTY)
        }
    }
}

/// What a page is made of.
#[derive(Default)]
struct Parts {
    /// The page's text, including hidden text, which a script may only have to reveal.
    text: String,
    /// The page has a picture, a form, data or the like.
    has_content: bool,
    has_a_script: bool,
    /// The page has an element that is not a mere container.
    has_other_elements: bool,
    refreshes: bool,
    /// The page has OpenGraph tags. They count as data unless they describe the whole site.
    is_described: bool,
    describes_the_site: bool,
}

impl Parts {
    fn add(&mut self, node: NodeRef<'_>) {
        if node.is_text() {
            return self.add_text(node);
        }
        let Some(element) = node.element_ref() else { return };
        let has_data = |value: &str| value.starts_with(['{', '[']) && values_in(value) > 0;
        match &*element.name.local {
            "script" => {
                self.has_a_script = true;
                self.has_content |= holds_data(&element, &node.text());
                return;
            }
            "meta" => self.add_meta(&element),
            "img" => self.has_content |= !is_decoration(&element),
            "template" => self.has_content |= has_markup(node, &element),
            "audio" | "embed" | "form" | "frame" | "iframe" | "input" | "object" | "textarea"
            | "video" => self.has_content = true,
            "base" | "body" | "br" | "center" | "div" | "head" | "html" | "link" | "main"
            | "noscript" | "p" | "span" | "style" | "title" => {}
            _ => self.has_other_elements = true,
        }
        self.has_content |= element.has_attr("itemprop")
            || element.attrs.iter().any(|attribute| has_data(&attribute.value));
    }

    fn add_text(&mut self, node: NodeRef<'_>) {
        let (text, parent) = (node.text(), node.parent().and_then(|parent| parent.node_name()));
        match parent.as_deref() {
            Some("script" | "style" | "title") => {}
            // Some sites put the whole page in `<noscript>`, whose markup the parser treats as
            // text.
            Some("noscript") => {
                let is_a_notice = text.to_ascii_lowercase().contains("javascript");
                self.has_content |= !is_a_notice && has_words_outside_tags(&text);
            }
            _ => self.text.extend([&text, " "]),
        }
    }

    fn add_meta(&mut self, meta: &Element) {
        let value = |name| meta.attr_ref(name).unwrap_or_default().trim();
        let content = value(local_name!("content"));
        if value(local_name!("http-equiv")).eq_ignore_ascii_case("refresh") {
            let delay = content.split([';', ',', ' ']).next().and_then(|delay| delay.parse().ok());
            self.refreshes |= delay.is_some_and(|delay: f64| delay <= LONGEST_STUB_DELAY);
        }
        for name in [value(local_name!("property")), value(local_name!("name"))] {
            match name {
                "og:title" | "og:description" => self.is_described |= !content.is_empty(),
                "og:url" => {
                    self.describes_the_site =
                        content.trim_end_matches('/').matches('/').count() < 3;
                }
                _ => self.has_content |= name.contains(":price"),
            }
        }
    }
}

/// Whether the page plainly has text. This counts the text before each end tag, which needs no
/// parser and can stop early.
fn has_enough_text(html: &[u8]) -> bool {
    let (mut after, mut length, mut has_a_script) = (0, 0, false);
    let has_plenty = memmem::find_iter(html, b"</").any(|end| {
        let ends = |name: &[u8]| {
            html.get(end + 2..end + 2 + name.len())
                .is_some_and(|tag| tag.eq_ignore_ascii_case(name))
        };
        has_a_script |= ends(b"script");
        if !(ends(b"script") || ends(b"style") || ends(b"title")) {
            let start = memrchr(b'>', &html[after..end]).map_or(end, |at| after + at + 1);
            length += html[start..end].trim_ascii().len();
        }
        after = end;
        length > LONGEST_NOTICE
    });
    // A little text is a mere notice only if the page has a script or a refresh.
    let may_refresh =
        || ["efresh", "EFRESH"].iter().any(|word| memmem::find(html, word.as_bytes()).is_some());
    has_plenty || length > 0 && !has_a_script && !may_refresh()
}

fn has_words_outside_tags(markup: &str) -> bool {
    let mut texts =
        markup.split('<').map(|piece| piece.split_once('>').map_or(piece, |(_, text)| text));
    // Text with a brace is probably a style sheet.
    texts.any(|text| text.contains(char::is_alphanumeric) && !text.contains('{'))
}

fn has_markup(template: NodeRef<'_>, element: &Element) -> bool {
    let content = element.template_contents.and_then(|id| template.tree.get(&id));
    content.is_some_and(|content| content.first_child().is_some())
}

fn is_decoration(image: &Element) -> bool {
    image.attrs.iter().any(|attribute| {
        let value = attribute.value.to_ascii_lowercase();
        ["logo", "loader", "loading", "spinner", "splash"].iter().any(|word| value.contains(word))
    })
}

fn holds_data(script: &Element, source: &str) -> bool {
    // What Next.js writes for a page that is filled in by the browser.
    const NO_PROPS: &str = r#"{"props":{"pageProps":{}},"#;
    let kind = script.attr_ref(local_name!("type")).unwrap_or_default().to_ascii_lowercase();
    let source = source.trim();
    if source.is_empty() || source.starts_with(NO_PROPS) {
        return false;
    }
    match &*kind {
        "importmap" | "speculationrules" => false,
        kind if kind.contains("json") => source.contains(char::is_alphanumeric),
        _ if source.len() > LONGEST_LOADER || source.contains("document.write") => true,
        _ if source.contains("function") || source.contains("=>") => {
            values_in(source) > MOST_VALUES_IN_A_LOADER
        }
        _ => source.len() > LONGEST_NOTICE || values_in(source) > 0 || assigns_a_value(source),
    }
}

/// How many strings and numbers begin a field or a list, as in `"price": 9` or `["hat"]`.
fn values_in(source: &str) -> usize {
    source.split([':', '[']).skip(1).filter(|rest| starts_with_a_value(rest)).count()
}

fn assigns_a_value(source: &str) -> bool {
    source.split('=').skip(1).any(starts_with_a_value) && !source.contains("location")
}

fn starts_with_a_value(text: &str) -> bool {
    let text = text.trim_start().trim_start_matches('\\');
    text.starts_with(|first: char| first.is_ascii_digit() || "\"'`".contains(first))
}

fn is_a_placeholder(text: &str) -> bool {
    let has_any = |words: &[&str]| words.iter().any(|word| text.contains(word));
    let asks_for_scripts = text.contains("javascript")
        && has_any(&["enable", "disabled", "require", "need", "turn on", "activ", "aktiv"]);
    let is_loading = ["loading", "please wait", "redirecting", "chargement", "cargando", "laden"]
        .iter()
        .any(|start| text.starts_with(start));
    asks_for_scripts && text.len() <= LONGEST_NOTICE
        || is_loading && text.len() <= LONGEST_PLACEHOLDER
}

fn is_a_forwarding_note(text: &str) -> bool {
    let words = ["redir", "moved", "click here", "continue", "wait", "loading", "weiterge", "http"];
    text.len() <= LONGEST_STUB && words.iter().any(|word| text.contains(word))
}
