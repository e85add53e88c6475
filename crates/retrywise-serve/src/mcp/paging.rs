//! Long pages, a part at a time. A page is bought once and kept, so the `read_more` tool is free.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, PoisonError};

use base64::prelude::{BASE64_STANDARD, Engine};
use retrywise::Fields;
use rmcp::model::{ContentBlock, ResourceContents, Tool, ToolAnnotations};
use schemars::JsonSchema;
use serde::Deserialize;
use sha2::{Digest, Sha256};

use super::result::NoPage;
use super::schema;

pub(super) const NAME: &str = "read_more";

const DESCRIPTION: &str = "The next part of a page that scrape or extract cut short. It is free.";

/// What one part may take in a message. The official TypeScript client ends its session at 10 MiB.
pub(super) const LARGEST_PART: usize = 9 << 20;
/// The most bytes of a file that fit in a part, as Base64.
pub(super) const LARGEST_FILE_PART: usize = LARGEST_PART / 4 * 3;
/// Past this the oldest pages are dropped, but never the newest.
const KEPT_BYTES: usize = 128 << 20;

/// The arguments of `read_more`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct ReadMore {
    /// The cursor from the note after the last part.
    cursor: String,
}

impl ReadMore {
    pub(super) fn tool() -> Tool {
        let annotations = ToolAnnotations::with_title("Read more of a page");
        Tool::new(NAME, DESCRIPTION, schema::of::<Self>())
            .annotate(annotations.read_only(true).open_world(false))
    }
}

/// A page, or a part of one, as a result shows it.
pub(super) struct Part {
    pub(super) block: ContentBlock,
    pub(super) rest: Option<Rest>,
}

/// What a part has left out.
pub(super) struct Rest {
    pub(super) cursor: String,
    /// What the agent is told.
    pub(super) note: String,
}

#[derive(Debug)]
pub(super) enum Document {
    Text(String),
    File { bytes: Vec<u8>, mime: &'static str, url: String },
}

impl Document {
    fn bytes(&self) -> &[u8] {
        match self {
            Self::Text(text) => text.as_bytes(),
            Self::File { bytes, .. } => bytes,
        }
    }

    fn rest(&self, id: &str, from: usize) -> Rest {
        let cut = match self {
            Self::Text(text) => {
                let (shown, all) = (text[..from].chars().count(), text.chars().count());
                format!("The text was cut after {shown} of its {all} characters")
            }
            Self::File { bytes, mime, .. } => {
                format!("The file ({mime}) was cut after {from} of its {} bytes", bytes.len())
            }
        };
        let cursor = format!("{id}-{from}");
        let note = format!(
            "{cut}. For the next part, which is free, call {NAME} with cursor \"{cursor}\". \
             Getting the page again would be charged again."
        );
        Rest { cursor, note }
    }
}

/// Cuts pages into parts, and keeps those that have more than one.
#[derive(Debug)]
pub(super) struct Pager {
    pub(super) max_chars: usize,
    /// Each under its id, oldest first.
    kept: Mutex<VecDeque<(String, Arc<Document>)>>,
}

impl Pager {
    pub(super) fn new(max_chars: usize) -> Self {
        Self { max_chars, kept: Mutex::default() }
    }

    pub(super) fn first_part(&self, page: Document) -> Part {
        let (block, end) = self.block(&page, 0).expect("every page has a start");
        Part { block, rest: self.keep_rest(page, end) }
    }

    /// A page's fields as JSON. The page is kept too, for an agent whose selector has missed.
    pub(super) fn fields_of(&self, page: Document, fields: &Fields) -> Part {
        let page = self.keep_rest(page, 0).map(|Rest { cursor, .. }| {
            let note = format!(
                "To read the page itself, which is free, call {NAME} with cursor \"{cursor}\"."
            );
            Rest { cursor, note }
        });
        let json = serde_json::to_string(fields).expect("fields are only text");
        let Part { block, rest } = self.first_part(Document::Text(json));
        Part { block, rest: rest.or(page) }
    }

    /// Keeps a page of which the first `shown` bytes have been shown, unless that is all of it.
    pub(super) fn keep_rest(&self, page: Document, shown: usize) -> Option<Rest> {
        if shown == page.bytes().len() {
            return None;
        }
        // A serial number would name another page after a restart.
        let hash = Sha256::digest(page.bytes());
        let id: String = hash[..6].iter().map(|byte| format!("{byte:02x}")).collect();
        let rest = page.rest(&id, shown);
        let mut kept = self.kept.lock().unwrap_or_else(PoisonError::into_inner);
        kept.retain(|(other, _)| *other != id);
        kept.push_back((id, page.into()));
        let mut bytes: usize = kept.iter().map(|(_, page)| page.bytes().len()).sum();
        while bytes > KEPT_BYTES && kept.len() > 1 {
            bytes -= kept.pop_front().map_or(0, |(_, page)| page.bytes().len());
        }
        Some(rest)
    }

    pub(super) fn next_part(&self, ReadMore { cursor }: &ReadMore) -> Result<Part, NoPage> {
        let part = || {
            let (id, from) = cursor.trim().split_once('-')?;
            let page = self.find(id)?;
            let (block, end) = self.block(&page, from.parse().ok()?)?;
            Some(Part { block, rest: (end < page.bytes().len()).then(|| page.rest(id, end)) })
        };
        part().ok_or_else(|| {
            let problem = "cursor: no kept page has it. Copy it from the note; if it is right, \
                           the page is no longer kept, and getting it again is charged";
            NoPage::Arguments(problem.into())
        })
    }

    fn find(&self, id: &str) -> Option<Arc<Document>> {
        let kept = self.kept.lock().unwrap_or_else(PoisonError::into_inner);
        kept.iter().find(|(other, _)| other == id).map(|(_, page)| page.clone())
    }

    /// The part that starts at this byte, and where it ends.
    fn block(&self, page: &Document, from: usize) -> Option<(ContentBlock, usize)> {
        Some(match page {
            Document::Text(text) => {
                let part = start_of(text.get(from..)?, self.max_chars, LARGEST_PART);
                (ContentBlock::text(part), from + part.len())
            }
            Document::File { bytes, mime, url } => {
                let part = bytes.get(from..)?.chunks(LARGEST_FILE_PART).next().unwrap_or_default();
                let is_whole = part.len() == bytes.len();
                let data = BASE64_STANDARD.encode(part);
                // A host would try to show a piece of an image.
                let mime = if is_whole { mime } else { "application/octet-stream" };
                let block = if mime.starts_with("image/") {
                    ContentBlock::image(data, mime)
                } else {
                    ContentBlock::resource(ResourceContents::blob(data, url).with_mime_type(mime))
                };
                (block, from + part.len())
            }
        })
    }
}

/// The longest start of a text within so many characters, and so many bytes as a JSON string.
pub(super) fn start_of(text: &str, max_chars: usize, max_bytes: usize) -> &str {
    let mut bytes = 0;
    let past = text.char_indices().enumerate().find(|&(count, (_, char))| {
        bytes += match char {
            '"' | '\\' | '\n' | '\r' | '\t' => 2,
            ..' ' => r"\u0000".len(),
            _ => char.len_utf8(),
        };
        count == max_chars || bytes > max_bytes
    });
    past.map_or(text, |(_, (end, _))| &text[..end])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_start_is_bounded_by_its_characters_and_by_its_size_as_json() {
        assert_eq!(start_of("aé語", 2, 99), "aé");
        assert_eq!(start_of("aé語", 3, 6), "aé語");
        assert_eq!(start_of("a\"\u{1}b", 99, 9), "a\"\u{1}");
        assert_eq!(start_of("a\"\u{1}b", 99, 8), "a\"");
    }

    #[test]
    fn the_oldest_page_makes_room_and_its_cursor_is_refused() {
        let pager = Pager::new(1);
        let [first, second] = [1, 2].map(|byte| {
            let bytes = vec![byte; KEPT_BYTES / 2 + 1];
            let page = Document::File { bytes, mime: "application/pdf", url: String::new() };
            let cursor = pager.keep_rest(page, KEPT_BYTES / 2).unwrap().cursor;
            ReadMore { cursor }
        });
        assert!(pager.next_part(&first).is_err() && pager.next_part(&second).is_ok());
    }
}
