//! Finds where a sitemap's XML starts. What comes before need not be XML: servers print warnings
//! there.

use encoding_rs::{Encoding, UTF_8};
use memchr::{memchr_iter, memmem};
use quick_xml::Reader;
use quick_xml::events::Event;

/// What the root element makes of a document.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Root {
    Urlset,
    Index,
    /// RSS or Atom.
    Feed,
}

impl Root {
    pub(super) fn named(name: &str) -> Option<Self> {
        match name.rsplit(':').next()?.to_ascii_lowercase().as_str() {
            "urlset" => Some(Self::Urlset),
            "sitemapindex" => Some(Self::Index),
            "rss" | "feed" | "rdf" => Some(Self::Feed),
            _ => None,
        }
    }
}

/// All that comes before the root element.
pub(crate) struct Prolog {
    pub(crate) length: usize,
    pub(crate) root: Root,
    pub(super) line_ends: u64,
    pub(super) encoding: &'static Encoding,
}

impl Prolog {
    pub(crate) fn of(head: &[u8]) -> Option<Self> {
        let (length, root) = find_root(head)?;
        let prolog = &head[..length];
        let declared = memmem::find(prolog, b"<?xml ").and_then(|at| {
            match Reader::from_reader(&prolog[at..]).read_event() {
                Ok(Event::Decl(declaration)) => declaration.encoder(),
                _ => None,
            }
        });
        // Text that really was UTF-16 is UTF-8 by now.
        let encoding = declared.map_or(UTF_8, Encoding::output_encoding);
        Some(Self { length, root, line_ends: line_ends(prolog), encoding })
    }
}

fn find_root(head: &[u8]) -> Option<(usize, Root)> {
    let (mut comment_end, mut is_in_a_page) = (0, false);
    memchr_iter(b'<', head).find_map(|at| {
        let tag = &head[at + 1..];
        if at >= comment_end && tag.starts_with(b"!--") {
            comment_end = memmem::find(tag, b"-->").map_or(head.len(), |end| at + end);
        }
        let name = tag.split(|b| b.is_ascii_whitespace() || b"/<>".contains(b)).next()?;
        let name = str::from_utf8(name).ok().filter(|_| at >= comment_end)?;
        // Pages and their pictures have RDF in them. A browser wraps a sitemap in a page too.
        is_in_a_page |= name.eq_ignore_ascii_case("html") || name == "svg";
        let root = Root::named(name).filter(|&root| root != Root::Feed || !is_in_a_page)?;
        Some((at, root))
    })
}

pub(super) fn line_ends(text: &[u8]) -> u64 {
    memchr_iter(b'\n', text).count() as u64
}
