//! Tells text from workbooks and from other files, by the first bytes.

use encoding_rs::{Encoding, UTF_16BE, UTF_16LE};

use super::InputError;

pub(super) const HEAD_BYTES: u64 = 4096;

const UNPACK: &str = "unpack it first, or pipe the unpacked text to `retrywise run -`";
const SAVE_AS_TEXT: &str = "save the URLs as UTF-8 text, CSV or xlsx";

/// First bytes, what they announce, and what the user can do.
const UNSUPPORTED: &[(&[u8], &str, &str)] = &[
    (
        b"\xD0\xCF\x11\xE0",
        "an old Office file (.xls) or a workbook with a password",
        "save it as .xlsx or .csv, without a password",
    ),
    (b"%PDF-", "a PDF", SAVE_AS_TEXT),
    (b"{\\rtf", "rich text (RTF)", SAVE_AS_TEXT),
    (b"<?xml", "XML", SAVE_AS_TEXT),
    (b"SQLite format 3", "an SQLite database", SAVE_AS_TEXT),
    (b"\xFF\xFE\0\0", "UTF-32 text", SAVE_AS_TEXT),
    (b"\0\0\xFE\xFF", "UTF-32 text", SAVE_AS_TEXT),
    (b"\x1F\x8B", "compressed with gzip", UNPACK),
    (b"\x28\xB5\x2F\xFD", "compressed with zstd", UNPACK),
    (b"\xFD7zXZ", "compressed with xz", UNPACK),
];

pub(super) enum Signature {
    Zip,
    /// Text in this UTF-16 encoding, or else in one that extends ASCII.
    Text(Option<&'static Encoding>),
}

impl Signature {
    pub(super) fn of(head: &[u8]) -> Result<Self, InputError> {
        if head.starts_with(b"PK\x03\x04") {
            return Ok(Self::Zip);
        }
        if let Some(&(_, kind, fix)) = UNSUPPORTED.iter().find(|row| head.starts_with(row.0)) {
            return Err(InputError::Unsupported { kind, fix });
        }
        let utf16 = utf16(head);
        if utf16.is_none() && is_binary(head) {
            return Err(InputError::Unsupported { kind: "a binary file", fix: SAVE_AS_TEXT });
        }
        Ok(Self::Text(utf16))
    }
}

/// URLs are mostly ASCII, so UTF-16 without a BOM shows as zeros on one side of each pair.
fn utf16(head: &[u8]) -> Option<&'static Encoding> {
    let pairs_with_zero_at = |side: usize| {
        head.chunks_exact(2).filter(|pair| pair[side] == 0 && pair[1 - side] != 0).count()
    };
    let (big, little) = (pairs_with_zero_at(0), pairs_with_zero_at(1));
    let dominates = |side: usize, other: usize| side > head.len() / 8 && side > other * 4;
    if head.starts_with(b"\xFF\xFE") || dominates(little, big) {
        Some(UTF_16LE)
    } else if head.starts_with(b"\xFE\xFF") || dominates(big, little) {
        Some(UTF_16BE)
    } else {
        None
    }
}

/// A few stray control bytes in a list of URLs spoil their own lines only.
fn is_binary(head: &[u8]) -> bool {
    let controls = head.iter().filter(|b| b.is_ascii_control() && !b.is_ascii_whitespace()).count();
    let has_url_line = || head.split(|b| b"\r\n".contains(b)).any(|line| line.starts_with(b"http"));
    controls > 1 + head.len() / 20 && !has_url_line()
}
