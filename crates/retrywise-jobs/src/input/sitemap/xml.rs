//! The entries of a sitemap's XML.
//!
//! Elements are known by their names and places, since sites get the namespace wrong. A DTD is
//! skipped, so no entity is expanded and nothing outside the file is read.

use std::io::{self, BufReader, Read};
use std::ops::ControlFlow;

use encoding_rs::{Encoding, UTF_8};
use encoding_rs_io::DecodeReaderBytesBuilder;
use memchr::{memchr_iter, memmem};
use quick_xml::Reader;
use quick_xml::escape::resolve_xml_entity;
use quick_xml::events::{BytesRef, Event};
use quick_xml::name::QName;

use crate::input::{BadLine, InputError, Line, Problem, excerpt};

const ROOTS: [&str; 2] = ["urlset", "sitemapindex"];
/// An entry's URL, and then what becomes its columns.
const FIELDS: [&str; 4] = ["loc", "lastmod", "changefreq", "priority"];
const MAX_DEPTH: usize = 100;

/// Where the root element starts. What comes before need not be XML: servers print warnings there.
pub(in crate::input) fn find_root(head: &[u8]) -> Option<usize> {
    let mut comment_end = 0;
    memchr_iter(b'<', head).find(|&at| {
        let tag = &head[at + 1..];
        if at >= comment_end && tag.starts_with(b"!--") {
            comment_end = memmem::find(tag, b"-->").map_or(head.len(), |end| at + end);
        }
        let name = tag.split(|b| b.is_ascii_whitespace() || b"/<>".contains(b)).next();
        let name = name.and_then(|name| str::from_utf8(name).ok());
        at >= comment_end && name.is_some_and(|name| is_root(QName(name)))
    })
}

fn is_root(name: QName<'_>) -> bool {
    ROOTS.iter().any(|root| is_named(name, root))
}

fn is_named(name: QName<'_>, local_name: &str) -> bool {
    name.local_name().into_inner().eq_ignore_ascii_case(local_name)
}

/// All that comes before the root element.
pub(super) struct Prolog {
    pub(super) length: usize,
    line_ends: u64,
    encoding: &'static Encoding,
}

impl Prolog {
    pub(super) fn of(head: &[u8]) -> Option<Self> {
        let prolog = &head[..find_root(head)?];
        let declared = memmem::find(prolog, b"<?xml ").and_then(|at| {
            match Reader::from_reader(&prolog[at..]).read_event() {
                Ok(Event::Decl(declaration)) => declaration.encoder(),
                _ => None,
            }
        });
        // Text that really was UTF-16 is UTF-8 by now.
        let encoding = declared.map_or(UTF_8, Encoding::output_encoding);
        Some(Self { length: prolog.len(), line_ends: line_ends(prolog), encoding })
    }
}

fn line_ends(text: &[u8]) -> u64 {
    memchr_iter(b'\n', text).count() as u64
}

/// `bytes` start at the root element.
pub(super) fn read(
    bytes: impl Read,
    prolog: &Prolog,
    limit: usize,
    each: &mut dyn FnMut(Line) -> ControlFlow<()>,
) -> Result<(), InputError> {
    // A stray byte in a caption is replaced, and so does not cost the whole sitemap.
    let text = DecodeReaderBytesBuilder::new().encoding(Some(prolog.encoding)).build(bytes);
    let mut xml = Reader::from_reader(BufReader::new(text));
    xml.config_mut().allow_dangling_amp = true;
    xml.config_mut().expand_empty_elements = true;

    let (mut buffer, mut line, mut depth) = (Vec::new(), prolog.line_ends + 1, 0);
    let (mut open, mut has_ended) = (None::<Element>, false);
    loop {
        let damaged = |cause: &str| Err(InputError::Xml { line, cause: excerpt(cause) });
        buffer.clear();
        match (xml.read_event_into(&mut buffer), &mut open) {
            // Files that were joined have another root. Anything else after one is a server's junk.
            (Ok(Event::Start(tag)), _) if depth == 0 && is_root(tag.name()) => depth = 1,
            (Ok(Event::Eof) | Err(_), _) if depth == 0 && has_ended => return Ok(()),
            (Err(quick_xml::Error::Io(cause)), _) => {
                return Err(io::Error::new(cause.kind(), cause).into());
            }
            (Err(error), _) => return damaged(&error.to_string()),
            (Ok(Event::Eof), _) => return damaged("it is cut short"),
            _ if depth == 0 => {}
            (Ok(Event::Start(tag)), open) => {
                depth += 1;
                match (depth, open) {
                    (2, open) => *open = Element::start(tag.name(), line),
                    (3, Some(element)) => element.enter(tag.name()),
                    (MAX_DEPTH.., _) => return damaged("its elements are nested too deep"),
                    _ => {}
                }
            }
            (Ok(Event::End(_)), open) => {
                depth -= 1;
                has_ended |= depth == 0;
                if let Some(element) = open.take_if(|_| depth == 1)
                    && each(element.into_line(limit)).is_break()
                {
                    return Ok(());
                }
            }
            (Ok(Event::Text(text)), Some(element)) if depth == 3 => element.push(&text),
            (Ok(Event::CData(text)), Some(element)) if depth == 3 => element.push(&text),
            (Ok(Event::GeneralRef(name)), Some(element)) if depth == 3 => element.resolve(&name),
            _ => {}
        }
        line += line_ends(&buffer);
    }
}

/// A `<url>` or a `<sitemap>`, as far as it has been read.
struct Element {
    line: u64,
    is_sitemap: bool,
    prefix: Option<String>,
    texts: [Option<String>; FIELDS.len()],
    /// Which of those its latest child is, if any.
    field: Option<usize>,
    has_unknown_entity: bool,
}

impl Element {
    fn start(name: QName<'_>, line: u64) -> Option<Self> {
        let is_sitemap = is_named(name, "sitemap");
        (is_sitemap || is_named(name, "url")).then(|| Self {
            line,
            is_sitemap,
            prefix: name.prefix().map(|prefix| prefix.into_inner().to_owned()),
            texts: Default::default(),
            field: None,
            has_unknown_entity: false,
        })
    }

    /// An extension has a prefix of its own, so `<image:loc>` is never taken for the page.
    fn enter(&mut self, child: QName<'_>) {
        let prefix = child.prefix().map(|prefix| prefix.into_inner());
        let is_ours = prefix.is_none() || prefix == self.prefix.as_deref();
        let field = FIELDS.iter().position(|field| is_ours && is_named(child, field));
        self.field = field.filter(|&at| self.texts[at].is_none());
    }

    fn push(&mut self, text: &str) {
        if let Some(at) = self.field {
            self.texts[at].get_or_insert_default().push_str(text);
        }
    }

    fn resolve(&mut self, name: &BytesRef<'_>) {
        match (name.resolve_char_ref(), resolve_xml_entity(name)) {
            (Ok(Some(character)), _) => self.push(character.encode_utf8(&mut [0; 4])),
            (_, Some(text)) => self.push(text),
            _ => {
                // In `?a=1&b=2;c` the ampersand is only unescaped.
                self.has_unknown_entity |= self.field == Some(0) && !name.contains('=');
                self.push(&format!("&{};", &**name));
            }
        }
    }

    fn into_line(self, limit: usize) -> Line {
        let is_too_long = self.texts.iter().flatten().any(|text| text.len() > limit);
        let [url, others @ ..] = self.texts;
        let url = url.unwrap_or_default();
        if is_too_long || self.has_unknown_entity {
            let problem = if is_too_long { Problem::TooLong { limit } } else { Problem::Entity };
            return Line::bare(self.line, Err(BadLine::new(&url, problem)));
        }
        let cells = FIELDS[1..].iter().zip(others);
        let columns = cells.filter_map(|(&name, text)| Some((name.into(), text?.trim().into())));
        let line = Line::bare(self.line, super::entry(&url, self.is_sitemap));
        Line { columns: columns.collect(), ..line }
    }
}
