//! A page's bytes as something that an agent can read.

use base64::prelude::{BASE64_STANDARD, Engine};
use encoding_rs::{Encoding, UTF_8};
use file_format::FileFormat;
use retrywise::HeaderMap;
use retrywise::http::header::CONTENT_TYPE;
use retrywise_core::secrets::blank_url;
use rmcp::model::{ContentBlock, ResourceContents};

/// How far into a body to look for a zero byte, which text does not have.
const SNIFFED_BYTES: usize = 1024;

/// An image, a file or text. The bytes decide, since an API may label any of them `text/plain`.
pub(super) fn of_page(
    body: &[u8],
    headers: &HeaderMap,
    url: &str,
    max_chars: usize,
) -> Vec<ContentBlock> {
    let Some(mime) = binary_type(body) else {
        let (text, ..) = encoding(body, headers).decode(body);
        return of_text(&text, max_chars);
    };
    let data = BASE64_STANDARD.encode(body);
    vec![if mime.starts_with("image/") {
        ContentBlock::image(data, mime)
    } else {
        ContentBlock::resource(ResourceContents::blob(data, blank_url(url)).with_mime_type(mime))
    }]
}

/// The text, and after it a note if it was cut.
pub(super) fn of_text(text: &str, max_chars: usize) -> Vec<ContentBlock> {
    let (kept, note) = cut(text, max_chars);
    [ContentBlock::text(kept)].into_iter().chain(note).collect()
}

/// The first `max_chars` characters, and a note if there were more.
pub(super) fn cut(text: &str, max_chars: usize) -> (&str, Option<ContentBlock>) {
    let Some((end, _)) = text.char_indices().nth(max_chars) else {
        return (text, None);
    };
    let note = format!(
        "The text was cut after {max_chars} of its {} characters. The same call would be charged \
         again and cut again: ask for a part with css_extractor, or have the user raise --max-chars.",
        text.chars().count()
    );
    (&text[..end], Some(ContentBlock::text(note)))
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
