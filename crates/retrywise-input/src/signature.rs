//! Tells which reader an input needs, by its first bytes.

use file_format::{FileFormat, Kind};

use super::sitemap::Prolog;
use super::{Format, InputError, array, sitemap};

/// How much of the start tells binary data from text.
const MAGIC_BYTES: usize = 4096;

const UNPACK: &str = "unpack it first, or pipe the unpacked text to `retrywise run -`";
const SAVE_AS_TEXT: &str = "save the URLs as UTF-8 text, CSV or xlsx";

/// Any lines of text pass for a list here, since only their rows can show more.
pub(super) fn format(head: &[u8], is_csv: bool) -> Result<Format, InputError> {
    if array::starts(head) {
        return Ok(Format::Json);
    }
    // A row may quote a sitemap, and an archive may hold one.
    let is_junk = |before: &[u8]| {
        let is_row = |line: &[u8]| line.starts_with(b"http") || line.starts_with(b"{");
        let is_quoted = is_csv && !before.is_empty() && !before.starts_with(b"<");
        !is_quoted && !before.contains(&0) && !before.split(|&b| b == b'\n').any(is_row)
    };
    if sitemap::is_robots(head)
        || Prolog::of(head).is_some_and(|prolog| is_junk(head[..prolog.length].trim_ascii_start()))
    {
        return Ok(Format::Sitemap);
    }

    let head = &head[..head.len().min(MAGIC_BYTES)];
    let refuse = |kind: &str, fix| Err(InputError::Unsupported { kind: kind.to_owned(), fix });
    let is_control = |byte: &&u8| byte.is_ascii_control() && !byte.is_ascii_whitespace();
    let controls = head.iter().filter(is_control).count();
    let has_url_line = head.split(|b| b"\r\n".contains(b)).any(|line| line.starts_with(b"http"));

    match FileFormat::from_bytes(head) {
        FileFormat::Zip => Ok(Format::Xlsx),
        FileFormat::CompoundFileBinary => refuse(
            "an old Office file (.xls) or a workbook with a password",
            "save it as .xlsx or .csv, without a password",
        ),
        format @ (FileFormat::PortableDocumentFormat
        | FileFormat::RichTextFormat
        | FileFormat::HypertextMarkupLanguage) => refuse(&name(format), SAVE_AS_TEXT),
        FileFormat::ExtensibleMarkupLanguage => refuse("XML, but not a sitemap", SAVE_AS_TEXT),
        // A table may start with a short signature by chance, such as `MZ` or `P1`.
        _ if controls <= 1 => Ok(Format::List),
        // A few stray control bytes spoil their own lines only.
        FileFormat::ArbitraryBinaryData if has_url_line || controls <= head.len() / 20 => {
            Ok(Format::List)
        }
        FileFormat::ArbitraryBinaryData => {
            refuse("a binary file, or text in an unusual encoding", SAVE_AS_TEXT)
        }
        format if matches!(format.kind(), Kind::Archive | Kind::Compressed) => {
            refuse(&name(format), UNPACK)
        }
        format => refuse(&name(format), SAVE_AS_TEXT),
    }
}

fn name(format: FileFormat) -> String {
    format!("in the format {} (.{})", format.name(), format.extension())
}
