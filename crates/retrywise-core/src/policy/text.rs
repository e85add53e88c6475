//! Turns a policy file's bytes into text, whichever editor saved it, and bounds its size.

use toml_parser::Source;
use toml_parser::lexer::TokenKind::{Dot, LeftCurlyBracket, LeftSquareBracket};

use super::{Policy, PolicyError, refuse};
use crate::types::show_size;

const MAX_TOKENS: usize = 2_000_000;
const MAX_TABLES: usize = 250_000;

impl Policy {
    /// The size of the largest policy file. A loader need not read more than one byte past it.
    #[doc(hidden)]
    pub const MAX_FILE_BYTES: u64 = 16 << 20;

    /// Reads the bytes of a policy file: UTF-8, or UTF-16 with a byte order mark.
    /// Comments may be in a legacy encoding such as Windows-1252.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, PolicyError> {
        check_size(bytes.len())?;
        // What cannot be decoded becomes U+FFFD, which is harmless in a comment and valid in no
        // key, host or value. A guess at the code page could silently name the wrong host.
        let (text, ..) = encoding_rs::UTF_8.decode(bytes);
        if text.contains('\0') {
            let problem =
                "this is not UTF-8 text, nor UTF-16 with a byte order mark; save it as UTF-8";
            return refuse(None, problem);
        }
        Self::from_toml(&text).map_err(|mut error| {
            if error.problem.contains(char::REPLACEMENT_CHARACTER) {
                error.problem.push_str(", and save the file as UTF-8");
            }
            error
        })
    }
}

fn check_size(bytes: usize) -> Result<(), PolicyError> {
    if bytes as u64 > Policy::MAX_FILE_BYTES {
        return over_limit(show_size(Policy::MAX_FILE_BYTES));
    }
    Ok(())
}

/// Counts tokens and tables before parsing, since the parser takes about 80 bytes for each token
/// and 1 KiB for each table.
pub(super) fn check_limits(text: &str) -> Result<(), PolicyError> {
    check_size(text.len())?;
    let mut tables = 0;
    for (tokens, token) in Source::new(text).lex().enumerate() {
        tables += usize::from(matches!(token.kind(), Dot | LeftSquareBracket | LeftCurlyBracket));
        if tokens > MAX_TOKENS {
            return over_limit(format!("{MAX_TOKENS} TOML tokens"));
        } else if tables > MAX_TABLES {
            return over_limit(format!("{MAX_TABLES} tables and lists"));
        }
    }
    Ok(())
}

fn over_limit(limit: String) -> Result<(), PolicyError> {
    refuse(None, format!("it is over {limit}; is it the right file?"))
}
