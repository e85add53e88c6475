//! A page's bytes as something that an agent can read.

use encoding_rs::{Encoding, UTF_8};
use file_format::FileFormat;
use retrywise::HeaderMap;
use retrywise::http::header::CONTENT_TYPE;
use retrywise_core::secrets::blank_url;

use super::paging::Document;

/// How far into a body to look for a zero byte, which text does not have.
const SNIFFED_BYTES: usize = 1024;

/// An image, a file or text. The bytes decide, since an API may label any of them `text/plain`.
pub(super) fn page(body: &[u8], headers: &HeaderMap, url: &str) -> Document {
    match binary_type(body) {
        Some(mime) => Document::File { bytes: body.into(), mime, url: blank_url(url) },
        None => Document::Text(encoding(body, headers).decode(body).0.into_owned()),
    }
}

fn binary_type(body: &[u8]) -> Option<&'static str> {
    // Many other formats have a signature that text can start with.
    Some(match FileFormat::from_bytes(body) {
        FileFormat::PortableNetworkGraphics | FileFormat::AnimatedPortableNetworkGraphics => {
            "image/png"
        }
        FileFormat::JointPhotographicExpertsGroup => "image/jpeg",
        FileFormat::GraphicsInterchangeFormat => "image/gif",
        FileFormat::Webp => "image/webp",
        FileFormat::PortableDocumentFormat => "application/pdf",
        _ if Encoding::for_bom(body).is_some() => return None,
        _ if body.iter().take(SNIFFED_BYTES).any(|&byte| byte == 0) => "application/octet-stream",
        _ => return None,
    })
}

/// An API may convert a page to UTF-8 and keep its label, so the label comes second.
fn encoding(body: &[u8], headers: &HeaderMap) -> &'static Encoding {
    let labelled = || {
        let content_type = headers.get(CONTENT_TYPE)?.to_str().ok()?.to_ascii_lowercase();
        let label = content_type.split_once("charset=")?.1.split(';').next()?;
        Encoding::for_label(label.trim_matches(['"', ' ']).as_bytes())
    };
    if str::from_utf8(body).is_ok() { UTF_8 } else { labelled().unwrap_or(UTF_8) }
}
