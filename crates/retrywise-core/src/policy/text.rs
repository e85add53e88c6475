//! Turns a policy file's bytes into text, whichever editor saved it.

use super::{Policy, PolicyError};
use crate::types::show_size;

impl Policy {
    /// The size of the largest policy file. A loader need not read more than one byte past it.
    #[doc(hidden)]
    pub const MAX_FILE_BYTES: u64 = 16 << 20;

    /// Reads the bytes of a policy file: UTF-8 or UTF-16, with or without a byte order mark.
    /// Comments may be in a legacy encoding such as Windows-1252.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, PolicyError> {
        let refuse = |problem| Err(PolicyError { line: None, problem });
        if bytes.len() as u64 > Self::MAX_FILE_BYTES {
            let limit = show_size(Self::MAX_FILE_BYTES);
            return refuse(format!("it is over {limit}; is it the right file?"));
        }
        let text = decode(bytes);
        if text.contains('\0') {
            return refuse("this is not UTF-8 or UTF-16 text; save it as UTF-8".to_owned());
        }
        Self::from_toml(&text).map_err(|mut error| {
            if error.problem.contains(char::REPLACEMENT_CHARACTER) {
                error.problem.push_str(", and save the file as UTF-8");
            }
            error
        })
    }
}

/// What cannot be decoded becomes U+FFFD, which is harmless in a comment and valid in no key, host
/// or value. A guess at the code page could silently name the wrong host.
fn decode(bytes: &[u8]) -> String {
    // TOML starts with a byte order mark or with ASCII, which in UTF-16 has a zero on one side.
    let unit = match bytes {
        [0xfe, 0xff, ..] | [0, _, ..] => u16::from_be_bytes,
        [0xff, 0xfe, ..] | [_, 0, ..] => u16::from_le_bytes,
        _ => return String::from_utf8_lossy(bytes).into_owned(),
    };
    let units = bytes.chunks(2).map(|pair| pair.try_into().map_or(0xfffd, unit));
    String::from_utf16_lossy(&units.collect::<Vec<_>>())
}

/// The text with no byte order mark, and with the line ends and spaces that TOML takes. Text
/// copied from a web page has no-break spaces, which mean nothing else in any setting.
pub(super) fn tidy(text: &str) -> String {
    let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
    text.replace('\r', "\n").replace(['\u{a0}', '\u{202f}'], " ")
}
