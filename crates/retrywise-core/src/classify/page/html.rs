//! Reads HTML in one pass that builds no tree, so that no page can make it slow.

use std::borrow::Cow;
use std::cell::Cell;
use std::collections::HashSet;
use std::rc::Rc;

use encoding_rs::Encoding;
use lol_html::html_content::{Element, TextType};
use lol_html::{
    ElementContentHandlers, HandlerResult, HtmlRewriter, MemorySettings, Settings, doc_text,
    element,
};

use super::content::charset;
use crate::policy::Selector;

/// For the parser's stack of open elements. A page is read no further than this allows.
const MOST_MEMORY: usize = 16 << 20;
/// `:nth-of-type` costs each end tag a step for each tag name so far. No real page has this many.
const MOST_TAG_NAMES: usize = 500;
/// The longest spelling of a character that pages use much, `&#1234;`.
const BYTES_PER_CHARACTER: usize = 7;
const HIDDEN: &str = r#"template, [hidden], [style*="display:none" i], [style*="display: none" i]"#;

/// What a reader sees of a page, with its references decoded and its white space collapsed.
pub(super) struct Visible {
    pub(super) title: String,
    pub(super) text: String,
}

/// What a reader sees, unless that is far more than `most` characters.
pub(super) fn visible(html: &str, most: usize) -> Option<Visible> {
    let (mut title, mut text, mut length) = (String::new(), String::new(), 0);
    let (hidden, titles) = (Rc::new(Cell::new(0)), Rc::new(Cell::new(0)));
    let settings = Settings::new()
        .append_element_content_handler(element!(HIDDEN, |it| count_while_open(it, &hidden)))
        .append_element_content_handler(element!("title", |it| count_while_open(it, &titles)))
        .append_document_content_handler(doc_text!(|chunk| {
            // An SVG's title is ordinary text to the parser.
            if titles.get() > 0 && chunk.text_type() == TextType::RCData {
                title.push_str(chunk.as_str());
            } else if hidden.get() == 0 && is_prose(chunk.text_type()) {
                text.push_str(chunk.as_str());
                length += chunk.as_str().split_ascii_whitespace().map(str::len).sum::<usize>();
            }
            stop_if(length > most * BYTES_PER_CHARACTER)
        }));
    let is_whole = parse(html.as_bytes(), settings);
    is_whole.then(|| Visible { title: plain(&title), text: plain(&text) })
}

/// All the text outside tags, scripts and styles, in the form that [`collapse`] gives.
pub(super) fn text(html: &str) -> String {
    let mut text = String::new();
    let settings = Settings::new().append_document_content_handler(doc_text!(|chunk| {
        if is_prose(chunk.text_type()) {
            text.push_str(chunk.as_str());
        }
        Ok(())
    }));
    parse(html.as_bytes(), settings);
    plain(&text)
}

/// The first of these selectors that matches nothing.
pub(super) fn first_unmatched<'s>(html: &str, selectors: &'s [Selector]) -> Option<&'s Selector> {
    let matched = &vec![Cell::new(false); selectors.len()];
    let (mut settings, mut names) = (Settings::new(), HashSet::new());
    if selectors.iter().any(|it| it.text.to_ascii_lowercase().contains("-of-type")) {
        settings = settings.append_element_content_handler(element!("*", move |element| {
            stop_if(names.insert(element.tag_name()) && names.len() > MOST_TAG_NAMES)
        }));
    }
    for (selector, has_matched) in selectors.iter().zip(matched) {
        let handlers = ElementContentHandlers::default().element(move |_: &mut Element<'_, '_>| {
            stop_if(!has_matched.replace(true) && matched.iter().all(Cell::get))
        });
        settings =
            settings.append_element_content_handler((Cow::Borrowed(&selector.parsed), handlers));
    }
    parse(html.as_bytes(), settings);
    selectors.iter().zip(matched).find(|(_, matched)| !matched.get()).map(|(selector, _)| selector)
}

/// The charset of the first `<meta>` that names one.
pub(super) fn declared_charset(start: &[u8]) -> Option<&'static Encoding> {
    const META: &str = r#"meta[charset], meta[http-equiv="content-type" i]"#;
    let mut declared = None;
    let settings = Settings::new().append_element_content_handler(element!(META, |meta| {
        declared = match meta.get_attribute("charset") {
            Some(label) => Encoding::for_label_no_replacement(label.as_bytes()),
            None => meta.get_attribute("content").as_deref().and_then(charset),
        };
        stop_if(declared.is_some())
    }));
    parse(start, settings);
    // A page that could be read this far is not in UTF-16, whatever it says.
    declared.map(Encoding::output_encoding)
}

/// The text with one space for each run of white space, no-break spaces included.
pub(super) fn collapse(text: &str) -> String {
    text.split_whitespace().fold(String::new(), |mut collapsed, word| {
        if !collapsed.is_empty() {
            collapsed.push(' ');
        }
        collapsed + word
    })
}

fn plain(text: &str) -> String {
    collapse(&html_escape::decode_html_entities(text))
}

fn is_prose(text: TextType) -> bool {
    !matches!(text, TextType::ScriptData | TextType::RawText)
}

fn count_while_open(element: &mut Element<'_, '_>, count: &Rc<Cell<usize>>) -> HandlerResult {
    if let Some(handlers) = element.end_tag_handlers() {
        let count = count.clone();
        count.set(count.get() + 1);
        handlers.push(Box::new(move |_| {
            count.set(count.get() - 1);
            Ok(())
        }));
    }
    Ok(())
}

/// An error is a handler's only way to end the parse.
fn stop_if(is_done: bool) -> HandlerResult {
    if is_done { Err("read enough".into()) } else { Ok(()) }
}

/// Returns whether it read to the end.
fn parse(html: &[u8], settings: Settings<'_, '_>) -> bool {
    let memory = MemorySettings::new().with_max_allowed_memory_usage(MOST_MEMORY);
    let settings = settings.with_strict(false).with_memory_settings(memory);
    let mut parser = HtmlRewriter::new(settings, |_: &[u8]| {});
    parser.write(html).is_ok() && parser.end().is_ok()
}
