//! Tells text from workbooks and from other files, by the first bytes.

use file_format::{FileFormat, Kind};

use super::InputError;

pub(super) const HEAD_BYTES: u64 = 4096;

const UNPACK: &str = "unpack it first, or pipe the unpacked text to `retrywise run -`";
const SAVE_AS_TEXT: &str = "save the URLs as UTF-8 text, CSV or xlsx";

pub(super) enum Signature {
    Zip,
    Text,
}

impl Signature {
    pub(super) fn of(head: &[u8]) -> Result<Self, InputError> {
        let refuse = |kind: &str, fix| Err(InputError::Unsupported { kind: kind.to_owned(), fix });
        let is_control = |byte: &&u8| byte.is_ascii_control() && !byte.is_ascii_whitespace();
        let controls = head.iter().filter(is_control).count();
        let has_url_line = head.split(|b| b"\r\n".contains(b)).any(|it| it.starts_with(b"http"));

        match FileFormat::from_bytes(head) {
            FileFormat::Zip => Ok(Self::Zip),
            FileFormat::CompoundFileBinary => refuse(
                "an old Office file (.xls) or a workbook with a password",
                "save it as .xlsx or .csv, without a password",
            ),
            format @ (FileFormat::PortableDocumentFormat
            | FileFormat::RichTextFormat
            | FileFormat::HypertextMarkupLanguage
            | FileFormat::ExtensibleMarkupLanguage) => refuse(&name(format), SAVE_AS_TEXT),
            // A table may start with a short signature by chance, such as `MZ` or `P1`.
            _ if controls <= 1 => Ok(Self::Text),
            // A few stray control bytes spoil their own lines only.
            FileFormat::ArbitraryBinaryData if has_url_line || controls <= head.len() / 20 => {
                Ok(Self::Text)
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
}

fn name(format: FileFormat) -> String {
    format!("in the format {} (.{})", format.name(), format.extension())
}
