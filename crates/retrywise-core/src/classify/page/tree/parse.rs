//! Runs html5ever, and stops it where a hostile page would make it slow or large.
//!
//! The standard's algorithm searches the open elements for most tags, copies misnested formatting
//! elements again and again, and compares each attribute of a tag with all those before it.

use std::cell::Cell;

use dom_query::{Document, NodeId};
use encoding_rs::Encoding;
use html5ever::tokenizer::{
    BufferQueue, EndTag, StartTag, Tag, Token, TokenSink, TokenSinkResult, Tokenizer,
};
use html5ever::tree_builder::{Tracer, TreeBuilder};
use html5ever::{LocalName, TokenizerResult, local_name};

use super::{MOST_DEPTH, Tree, most_steps};

const MOST_BYTES: usize = 64 << 20;
/// The most nodes and attributes together. A product page of 1 MB has about 20,000.
const MOST_PARTS: usize = 1_000_000;
/// The most attributes of one element.
const MOST_ATTRIBUTES: usize = 1000;
/// The cost of a text token, since each piece of text in a table is held in a list until the next
/// tag.
const STEPS_PER_TEXT: usize = 16;
/// The limits are checked after this many bytes.
const CHUNK: usize = 1024;

impl Tree {
    pub(crate) fn parse(html: &str) -> Self {
        let tokenizer = Tokenizer::new(Builder::new(html.len()), Default::default());
        let (builder, input) = (&tokenizer.sink, BufferQueue::default());
        let (mut at, mut token_began, mut charset) = (0, Some(0), None);
        while at < html.len().min(MOST_BYTES) && builder.has_room() {
            let end = (at + CHUNK..html.len()).find(|&end| html.is_char_boundary(end));
            let end = end.unwrap_or(html.len());
            input.push_back(html[at..end].into());
            loop {
                match tokenizer.feed(&input) {
                    TokenizerResult::Done => break,
                    TokenizerResult::Script(_) => {}
                    TokenizerResult::EncodingIndicator(label) => {
                        let named = Encoding::for_label_no_replacement(label.as_bytes());
                        charset = charset.or(named);
                    }
                }
            }
            if builder.has_had_a_token.take() {
                token_began = Some(at);
            } else if let Some(from) = token_began.take() {
                builder.look_ahead(&html.as_bytes()[from..]);
            }
            at = end;
        }
        tokenizer.end();
        let is_whole = at == html.len() && builder.has_room();
        let document = tokenizer.sink.inner.sink;
        Self { document, is_whole, charset, most_steps: most_steps(html.len()) }
    }
}

/// Passes tokens to the tree builder, and counts what they cost.
struct Builder {
    inner: TreeBuilder<NodeId, Document>,
    most_steps: usize,
    most_parts: usize,
    steps: Cell<usize>,
    /// The attributes of all elements so far, copies included.
    attributes: Cell<usize>,
    /// The attributes of `<html>` and `<body>`. Each repetition of those tags adds more.
    root_attributes: Cell<usize>,
    /// The elements that can leave a marker in the list of formatting elements for good.
    markers: Cell<usize>,
    /// How many elements are open, counting the formatting elements that may be reopened.
    open: Cell<usize>,
    /// The newest element whose attributes are counted.
    newest: Cell<Option<NodeId>>,
    has_had_a_token: Cell<bool>,
    is_stopped: Cell<bool>,
}

impl Builder {
    fn new(bytes: usize) -> Self {
        Self {
            inner: TreeBuilder::new(Document::default(), Default::default()),
            most_steps: most_steps(bytes),
            most_parts: (bytes + 1000).min(MOST_PARTS),
            steps: Cell::default(),
            attributes: Cell::default(),
            root_attributes: Cell::default(),
            markers: Cell::default(),
            open: Cell::default(),
            newest: Cell::default(),
            has_had_a_token: Cell::default(),
            is_stopped: Cell::default(),
        }
    }

    fn has_room(&self) -> bool {
        !self.is_stopped.get()
            && self.steps.get() <= self.most_steps
            && self.nodes() + self.attributes.get() <= self.most_parts
            && self.root_attributes.get() <= MOST_ATTRIBUTES
    }

    fn nodes(&self) -> usize {
        self.inner.sink.tree.len()
    }

    /// The tokenizer emits nothing while it is inside a tag. So when a long token has begun in the
    /// first chunk of `rest`, this counts the attributes of each tag that could begin there.
    fn look_ahead(&self, rest: &[u8]) {
        for start in memchr::memchr_iter(b'<', &rest[..rest.len().min(CHUNK + 4)]) {
            let (attributes, length) = measure_tag(&rest[start..]);
            add(&self.steps, length / 4);
            self.is_stopped.set(self.is_stopped.get() || attributes > MOST_ATTRIBUTES);
            if !self.has_room() {
                return;
            }
        }
    }

    fn process_tag(&self, tag: Tag, line: u64) -> TokenSinkResult<NodeId> {
        let (name, is_start, was_open) = (tag.name.clone(), tag.kind == StartTag, self.open.get());
        add(&self.steps, tag.attrs.len().pow(2) / 8 + self.markers.get() / 8);
        match name {
            local_name!("html") | local_name!("body") => {
                add(&self.root_attributes, tag.attrs.len());
            }
            local_name!("applet")
            | local_name!("marquee")
            | local_name!("object")
            | local_name!("template") => add(&self.markers, is_start.into()),
            _ => {}
        }
        let attributes = self.attributes.get() + tag.attrs.len();
        let result = self.inner.process_token(Token::TagToken(tag), line);
        self.count_open_elements();
        // Count the tag's own attributes too, since a void element such as `<img>` is never open.
        self.attributes.set(self.attributes.get().max(attributes));
        // A browser puts an element that is too deep beside its parent. Closing it at once has that
        // effect.
        if is_start
            && self.open.get() > was_open.max(MOST_DEPTH)
            && result == TokenSinkResult::Continue
        {
            return self.process_tag(end_tag(name), line);
        }
        result
    }

    fn count_open_elements(&self) {
        self.open.set(0);
        self.inner.trace_handles(self);
        self.inner.sink.errors.borrow_mut().clear();
    }
}

impl TokenSink for Builder {
    type Handle = NodeId;

    fn process_token(&self, token: Token, line: u64) -> TokenSinkResult<NodeId> {
        if matches!(token, Token::ParseError(_)) || !self.has_room() {
            return TokenSinkResult::Continue;
        }
        self.has_had_a_token.set(true);
        if let Token::TagToken(tag) = token {
            return self.process_tag(tag, line);
        }
        let nodes = self.nodes();
        let result = self.inner.process_token(token, line);
        add(&self.steps, STEPS_PER_TEXT + self.open.get() / 8);
        self.inner.sink.errors.borrow_mut().clear();
        // Text opens misnested formatting elements again.
        if self.nodes() > nodes + 1 {
            self.count_open_elements();
        }
        result
    }

    fn end(&self) {
        self.inner.end();
    }

    fn adjusted_current_node_present_but_not_in_html_namespace(&self) -> bool {
        self.inner.adjusted_current_node_present_but_not_in_html_namespace()
    }
}

impl Tracer for Builder {
    type Handle = NodeId;

    fn trace_handle(&self, id: &NodeId) {
        let tree = &self.inner.sink.tree;
        let attributes =
            tree.query_node_or(id, 0, |node| node.as_element().map_or(0, |open| open.attrs.len()));
        add(&self.open, 1);
        add(&self.steps, 1 + attributes);
        if Some(*id) > self.newest.get() {
            self.newest.set(Some(*id));
            add(&self.attributes, attributes);
        }
    }
}

fn add(count: &Cell<usize>, more: usize) {
    count.set(count.get().saturating_add(more));
}

fn end_tag(name: LocalName) -> Tag {
    Tag { kind: EndTag, name, self_closing: false, attrs: vec![], had_duplicate_attributes: false }
}

/// The attributes and the length of the tag at the start of `html`, as the tokenizer would read it.
pub(super) fn measure_tag(html: &[u8]) -> (usize, usize) {
    let until = |from: usize, ends: &dyn Fn(u8) -> bool| {
        (from..html.len()).find(|&at| ends(html[at])).unwrap_or(html.len())
    };
    let is_space = |byte: u8| byte.is_ascii_whitespace();
    let name = if html.starts_with(b"</") { 2 } else { 1 };
    if !html.get(name).is_some_and(u8::is_ascii_alphabetic) {
        return (0, 0);
    }
    let mut at = until(name, &|byte| is_space(byte) || b"/>".contains(&byte));
    for attributes in 0..=MOST_ATTRIBUTES {
        at = until(at, &|byte| !is_space(byte) && byte != b'/');
        if html.get(at).is_none_or(|&byte| byte == b'>') {
            return (attributes, at);
        }
        at = until(at + 1, &|byte| is_space(byte) || b"/>=".contains(&byte));
        at = until(at, &|byte| !is_space(byte));
        if html.get(at) == Some(&b'=') {
            at = until(at + 1, &|byte| !is_space(byte));
            at = match html.get(at) {
                Some(&quote @ (b'"' | b'\'')) => until(at + 1, &|byte| byte == quote) + 1,
                _ => until(at, &|byte| is_space(byte) || byte == b'>'),
            };
        }
    }
    (MOST_ATTRIBUTES + 1, at)
}
