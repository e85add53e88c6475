//! The entries of a sitemap's XML, or of a feed's.
//!
//! Elements are known by their names and places, since sites get the namespace wrong, and an end
//! tag may be missing or stray. A DTD is skipped, so no entity is expanded and nothing outside the
//! file is read.

use std::io::{self, BufReader, Read};
use std::ops::ControlFlow;

use encoding_rs_io::DecodeReaderBytesBuilder;
use quick_xml::Reader;
use quick_xml::events::{BytesStart, Event};
use quick_xml::name::QName;
use url::Url;

use super::element::{Element, Field};
use super::links::Listed;
use super::prolog::{Prolog, Root, line_ends};
use crate::{InputError, Line, excerpt};

const MAX_DEPTH: usize = 100;

/// `bytes` start at the root element.
pub(super) fn read(
    bytes: impl Read,
    prolog: &Prolog,
    limit: usize,
    base: Option<&Url>,
    each: &mut dyn FnMut(Line) -> ControlFlow<()>,
) -> Result<(), InputError> {
    // A stray byte in a caption is replaced, and so does not cost the whole sitemap.
    let text = DecodeReaderBytesBuilder::new().encoding(Some(prolog.encoding)).build(bytes);
    let mut xml = Reader::from_reader(BufReader::new(text));
    let config = xml.config_mut();
    (config.allow_dangling_amp, config.expand_empty_elements) = (true, true);
    (config.allow_unmatched_ends, config.check_end_names) = (true, false);

    let mut walk = Walk::new(prolog.root);
    let (mut buffer, mut line) = (Vec::new(), prolog.line_ends + 1);
    let failure = loop {
        let damaged = |cause: &str| InputError::Xml { line, cause: excerpt(cause) };
        buffer.clear();
        let mut ended = None;
        match xml.read_event_into(&mut buffer) {
            // What follows the root is a server's junk, or a gzip trailer that nothing needs.
            Ok(Event::Eof) | Err(_) if walk.has_ended() => return Ok(()),
            Err(quick_xml::Error::Io(cause)) => break io::Error::new(cause.kind(), cause).into(),
            Err(error) => break damaged(&error.to_string()),
            Ok(Event::Eof) => break damaged("it is cut short"),
            Ok(Event::Start(_)) if walk.open.len() + 1 >= MAX_DEPTH => {
                break damaged("its elements are nested too deep");
            }
            Ok(Event::Start(tag)) => ended = walk.start(&tag, line),
            Ok(Event::End(tag)) => ended = walk.end(tag.name()),
            Ok(Event::Text(text)) => walk.fill(|entry, field| entry.push(field, &text)),
            Ok(Event::CData(text)) => walk.fill(|entry, field| entry.push(field, &text)),
            Ok(Event::GeneralRef(name)) => {
                walk.fill(|entry, field| entry.push_entity(field, &name))
            }
            Ok(_) => {}
        }
        if ended.is_some_and(|entry| each(entry.into_line(limit, base)).is_break()) {
            return Ok(());
        }
        line += line_ends(&buffer);
    };
    if let Some(entry) = walk.into_whole_entry() {
        let _ = each(entry.into_line(limit, base));
    }
    Err(failure)
}

/// What an open element is to the entries.
#[derive(Clone, Copy, PartialEq)]
enum Role {
    Entry,
    /// Its text, and that of all within it, goes to this field.
    Field(Field),
    Other,
}

/// The place in the document.
struct Walk {
    root: Root,
    has_begun: bool,
    /// The root's prefix, which the protocol's other elements may have too.
    prefix: Option<String>,
    open: Vec<(String, Role)>,
    entry: Option<Element>,
}

impl Walk {
    fn new(root: Root) -> Self {
        Self { root, has_begun: false, prefix: None, open: Vec::new(), entry: None }
    }

    fn has_ended(&self) -> bool {
        self.has_begun && self.open.is_empty()
    }

    fn name(&self, name: QName<'_>) -> String {
        let is_ours = name.prefix().map(|prefix| prefix.into_inner()) == self.prefix.as_deref();
        let name = if is_ours { name.local_name().into_inner() } else { name.into_inner() };
        name.to_ascii_lowercase()
    }

    /// Gives the entry that this tag ends, if its end tag was left out.
    fn start(&mut self, tag: &BytesStart<'_>, line: u64) -> Option<Element> {
        // Files that were joined have several roots.
        if self.open.is_empty() {
            self.root = Root::named(tag.name().into_inner())?;
            self.prefix = tag.name().prefix().map(|prefix| prefix.into_inner().to_owned());
            self.has_begun = true;
            self.open.push((self.name(tag.name()), Role::Other));
            return None;
        }
        let (name, is_a_feed) = (self.name(tag.name()), self.root == Root::Feed);
        let parent = self.open.last().map_or(Role::Other, |&(_, role)| role);
        let is_an_extensions = self.entry.is_some() && parent == Role::Other;
        let mut ended = None;
        let role = match (self.entry_named(&name), Field::named(&name, is_a_feed), parent) {
            _ if is_an_extensions => Role::Other,
            // Some sites write `<loc><url>`.
            (Some(_), _, Role::Field(Field::Link)) if !self.has(Field::Link) => parent,
            (Some(listed), ..) => {
                ended = self.close_entry();
                self.entry = Some(Element::new(line, listed));
                Role::Entry
            }
            // The entry's own tag was left out, and the link's stands in for it.
            (_, Some(Field::Link), Role::Other) if !is_a_feed => {
                self.entry = Some(Element::new(line, self.listed()));
                Role::Field(Field::Link)
            }
            (_, Some(field), Role::Entry | Role::Field(_)) => {
                self.open.pop_if(|(_, role)| *role != Role::Entry);
                // A feed's further links are other forms of its page, and a sitemap's are entries.
                if field == Field::Link && self.has(field) && !is_a_feed {
                    ended = self.entry.take();
                    self.entry = ended.as_ref().map(|ended| Element::new(line, ended.listed));
                }
                if self.has(field) { Role::Other } else { Role::Field(field) }
            }
            _ => Role::Other,
        };
        if let Some(entry) = self.entry.as_mut().filter(|_| role == Role::Field(Field::Link)) {
            entry.push_href(tag);
        }
        self.open.push((name, role));
        ended
    }

    /// Closes the element of this name and all within it, and gives any entry among those.
    fn end(&mut self, name: QName<'_>) -> Option<Element> {
        let name = self.name(name);
        self.open.truncate(self.open.iter().rposition(|(open, _)| *open == name)?);
        self.entry.take_if(|_| self.open.iter().all(|&(_, role)| role == Role::Other))
    }

    fn close_entry(&mut self) -> Option<Element> {
        let outside = self.open.iter().take_while(|&&(_, role)| role == Role::Other).count();
        self.open.truncate(outside);
        self.entry.take()
    }

    /// Has `add` put text in the field that is open, if any.
    fn fill(&mut self, add: impl FnOnce(&mut Element, Field)) {
        match (&mut self.entry, self.open.last()) {
            (Some(entry), Some(&(_, Role::Field(field)))) => add(entry, field),
            (Some(entry), Some((_, Role::Entry))) => add(entry, Field::Spare),
            _ => {}
        }
    }

    /// The entry in which the document broke off, unless its link may be cut.
    fn into_whole_entry(mut self) -> Option<Element> {
        let is_cut = self.open.iter().any(|&(_, role)| role == Role::Field(Field::Link));
        self.entry.take_if(|entry| entry.has(Field::Link) && !is_cut)
    }

    fn has(&self, field: Field) -> bool {
        self.entry.as_ref().is_some_and(|entry| entry.has(field))
    }

    fn entry_named(&self, name: &str) -> Option<Listed> {
        match (name, self.root) {
            ("item" | "entry", Root::Feed) => Some(Listed::Page),
            ("url", Root::Urlset | Root::Index) => Some(self.listed()),
            ("sitemap", Root::Urlset | Root::Index) => Some(Listed::Sitemap),
            _ => None,
        }
    }

    /// An index lists sitemaps, whatever it calls them.
    fn listed(&self) -> Listed {
        if self.root == Root::Index { Listed::Sitemap } else { Listed::Page }
    }
}
