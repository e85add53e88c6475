//! Measures a workbook before calamine opens it.
//!
//! A few KiB of zip can unpack to GiB, and calamine holds whatever it is given: each whole cell,
//! and all shared strings, styles and links.

use std::collections::HashMap;
use std::io::{self, BufReader, Read, Seek};

use quick_xml::events::{BytesStart, Event};
use retrywise_core::show_size;
use zip::ZipArchive;

use super::damaged;
use crate::InputError;

pub(super) const MAX_UNPACKED_BYTES: u64 = 4 << 30;
const MAX_HELD_BYTES: u64 = 320 << 20;
/// Excel's longest cell has 32,767 characters.
const MAX_CELL_BYTES: u64 = 4 << 20;
const MAX_SHEETS: u32 = 10_000;
const MAX_DEPTH: u32 = 1000;

/// A limit that a workbook is over.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message is its variant's documentation")]
pub enum Limit {
    #[error("it unpacks to more than {}", show_size(MAX_UNPACKED_BYTES))]
    Unpacked,
    #[error(
        "its shared strings, styles and links need more than {} of memory",
        show_size(MAX_HELD_BYTES)
    )]
    Held,
    #[error("one cell or tag has more than {}", show_size(MAX_CELL_BYTES))]
    Cell,
    #[error("row {number} of sheet {sheet:?} has more than --max-line, {}", show_size(*limit))]
    Row { sheet: String, number: u64, limit: u64 },
    #[error("it has more than {MAX_SHEETS} sheets")]
    Sheets,
    #[error("its XML is nested more than {MAX_DEPTH} deep")]
    Depth,
}

impl From<Limit> for InputError {
    fn from(limit: Limit) -> Self {
        Self::OverLimit(limit)
    }
}

/// What one pass over a workbook has found.
#[derive(Default)]
pub(super) struct Survey {
    pub(super) has_links: bool,
    sheets: u32,
    /// An estimate of the memory that reading it takes.
    held: u64,
    /// The longest target with each id. Every link that names one gets a copy.
    targets: HashMap<String, u64>,
}

/// An element that calamine reads in one piece.
struct Piece {
    name: &'static str,
    start: u64,
    /// Whether its text stays in memory.
    is_held: bool,
}

impl Survey {
    /// Reads every part to its checksum. calamine stops short of that, so a damaged file could
    /// give altered URLs.
    pub(super) fn of(file: impl Read + Seek) -> Result<Self, InputError> {
        let mut archive = ZipArchive::new(file).map_err(damaged)?;
        let (mut parts, mut unpacked) = (Vec::new(), 0_u64);
        for index in 0..archive.len() {
            let part = archive.by_index_raw(index).map_err(damaged)?;
            unpacked = unpacked.saturating_add(part.size());
            parts.push((PartKind::of(part.name_raw()), index, part.size()));
        }
        if unpacked > MAX_UNPACKED_BYTES {
            return Err(Limit::Unpacked.into());
        }
        parts.sort_unstable();

        let mut survey = Self::default();
        for (kind, index, size) in parts {
            let mut part = archive.by_index(index).map_err(damaged)?.take(size + 1);
            if kind != PartKind::Unread {
                survey.measure(&mut part)?;
            }
            io::copy(&mut part, &mut io::sink()).map_err(damaged)?;
            if part.limit() == 0 {
                return Err(InputError::Workbook("a part is longer than it says".to_owned()));
            }
        }
        Ok(survey)
    }

    /// Stops at bad XML, as calamine will if it needs the part.
    fn measure(&mut self, part: impl Read) -> Result<(), InputError> {
        let mut xml = quick_xml::Reader::from_reader(BufReader::new(part).take(0));
        xml.config_mut().check_end_names = false;
        let (mut buffer, mut depth, mut piece) = (Vec::new(), 0_u32, None::<Piece>);
        loop {
            let at = xml.buffer_position();
            let used = piece.as_ref().map_or(0, |piece| at - piece.start);
            xml.get_mut().set_limit(MAX_CELL_BYTES.saturating_sub(used));
            buffer.clear();
            let event = xml.read_event_into(&mut buffer);
            if xml.get_ref().limit() == 0 {
                return Err(Limit::Cell.into());
            }
            match event {
                Ok(Event::Start(tag)) => {
                    depth += 1;
                    self.count(&tag);
                    let name = PIECES.into_iter().find(|name| *name == tag.local_name().as_ref());
                    match (&mut piece, name) {
                        (None, Some(name)) => {
                            piece = Some(Piece { name, start: at, is_held: name != "c" });
                        }
                        (Some(piece), _) => piece.is_held |= is_shared_formula(&tag),
                        (None, None) => {}
                    }
                }
                Ok(Event::Empty(tag)) => self.count(&tag),
                Ok(Event::End(tag)) => {
                    piece.take_if(|open| open.name == tag.local_name().as_ref());
                    depth = depth.saturating_sub(1);
                }
                Err(quick_xml::Error::Io(error)) => return Err(damaged(error)),
                Ok(Event::Eof) | Err(_) => return Ok(()),
                Ok(_) if piece.as_ref().is_some_and(|piece| piece.is_held) => {
                    self.held += xml.buffer_position() - at;
                }
                Ok(_) => {}
            }
            self.check(depth)?;
        }
    }

    /// Adds what calamine keeps for an element, besides its text.
    fn count(&mut self, tag: &BytesStart<'_>) {
        let attributes = tag.len() as u64;
        self.held += match tag.local_name().as_ref() {
            "si" => 64,
            "f" if is_shared_formula(tag) => 128,
            "definedName" | "numFmt" => 128 + attributes,
            "xf" | "font" | "fill" | "border" => 1024,
            "sheet" => {
                self.sheets += 1;
                2 * attributes
            }
            "Relationship" => {
                let target = attribute(tag, "Target").map_or(0, |target| target.len() as u64);
                let id = attribute(tag, "Id").unwrap_or_default();
                let bytes = 160 + id.len() as u64 + target;
                let longest = self.targets.entry(id).or_default();
                *longest = target.max(*longest);
                bytes
            }
            "hyperlink" => {
                self.has_links = true;
                let target = attribute(tag, "id").and_then(|id| self.targets.get(&id));
                160 + attributes + target.unwrap_or(&0)
            }
            _ => 0,
        };
    }

    fn check(&self, depth: u32) -> Result<(), Limit> {
        if self.held > MAX_HELD_BYTES {
            Err(Limit::Held)
        } else if self.sheets > MAX_SHEETS {
            Err(Limit::Sheets)
        } else if depth > MAX_DEPTH {
            Err(Limit::Depth)
        } else {
            Ok(())
        }
    }
}

/// A cell, a shared string and a named range.
const PIECES: [&str; 3] = ["c", "si", "definedName"];

/// In the order of measuring, so that targets are known before the links to them.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum PartKind {
    Relationships,
    Xml,
    /// Pictures, macros and add-ins' data.
    Unread,
}

impl PartKind {
    fn of(name: &[u8]) -> Self {
        match name.to_ascii_lowercase() {
            name if name.ends_with(b".rels") => Self::Relationships,
            name if name.ends_with(b".xml") && !name.starts_with(b"customxml/") => Self::Xml,
            _ => Self::Unread,
        }
    }
}

/// One that other cells take theirs from.
fn is_shared_formula(tag: &BytesStart<'_>) -> bool {
    tag.local_name().as_ref() == "f"
        && attribute(tag, "ref").is_some()
        && attribute(tag, "t").is_some_and(|kind| kind == "shared")
}

fn attribute(tag: &BytesStart<'_>, name: &str) -> Option<String> {
    let mut attributes = tag.attributes();
    let mut attributes = attributes.with_checks(false).map_while(Result::ok);
    attributes
        .find(|attribute| attribute.key.local_name().as_ref() == name)
        .map(|attribute| attribute.value.into_owned())
}
