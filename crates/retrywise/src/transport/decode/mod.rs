//! Undoes an answer's content codings. Their labels are often wrong, so the bytes have a say.

mod coding;

use http::header::{CONTENT_ENCODING, CONTENT_LENGTH, TRANSFER_ENCODING};
use http::{HeaderMap, HeaderName, HeaderValue};
use retrywise_core::Failure;
use tokio::sync::Semaphore;

use self::coding::Coding;
use super::spool::{Content, Storage, THRESHOLD, unblock};
use super::{Answer, Broken};

pub(super) const ACCEPTED: HeaderValue = HeaderValue::from_static("gzip, deflate, br");

/// More output than this would hold up the runtime's other tasks, so it goes to a blocking thread.
const INLINE_BYTES: usize = THRESHOLD;

/// Each layer may cost a whole limit's worth of work, and real servers use one.
const MAX_LAYERS: usize = 4;

/// How many spooled bodies are decoded at once. Each decoder may hold a window of megabytes.
pub(super) const SPOOLING_DECODERS: usize = 4;

/// What servers write as a coding when there is none, besides the names of charsets.
const NO_CODING: [&str; 7] = ["", "identity", "none", "binary", "7bit", "8bit", "aws-chunked"];

/// Decodes the body and makes the headers agree. A failure keeps the answer as it came.
pub(super) async fn decode(
    mut answer: Answer,
    storage: Storage,
    decoders: &Semaphore,
) -> Result<Answer, Broken> {
    // The headers of a HEAD, 204 or 304 describe a body that is not there.
    if answer.body.is_empty() {
        return Ok(answer);
    }
    let labels = labels(&answer.headers);
    if labels.is_empty() {
        return Ok(answer);
    }
    let encoded = Content { bytes: answer.body.clone(), spooled: answer.spooled.clone() };
    match decoded(labels, encoded, storage, decoders).await {
        Ok(content) => {
            answer.headers.remove(CONTENT_ENCODING);
            answer.headers.remove(TRANSFER_ENCODING);
            answer.headers.insert(CONTENT_LENGTH, content.len().into());
            Ok(Answer { body: content.bytes, spooled: content.spooled, ..answer })
        }
        Err(broken) if answer.status.is_success() => Err(broken.keeping(answer)),
        // An error's status says what to do next, with or without its text.
        Err(Broken { failure: Failure::Undecodable, .. }) => Ok(answer),
        Err(broken) => Err(broken.after(answer)),
    }
}

/// The codings that the headers name, in the order applied.
fn labels(headers: &HeaderMap) -> Vec<String> {
    let listed = |name: HeaderName| {
        let values = headers.get_all(name).into_iter();
        let names = values.flat_map(|value| value.as_bytes().split(|&byte| byte == b','));
        names.map(|name| String::from_utf8_lossy(name.trim_ascii()).to_ascii_lowercase())
    };
    let mut labels: Vec<_> = listed(CONTENT_ENCODING).chain(listed(TRANSFER_ENCODING)).collect();
    // hyper has undone this one, provided that it comes last.
    while labels.pop_if(|label| label == "chunked").is_some() {}
    labels.retain(|label| {
        !NO_CODING.contains(&label.as_str())
            && encoding_rs::Encoding::for_label(label.as_bytes()).is_none()
    });
    labels
}

async fn decoded(
    labels: Vec<String>,
    encoded: Content,
    storage: Storage,
    decoders: &Semaphore,
) -> Result<Content, Broken> {
    if encoded.len() <= INLINE_BYTES / 4 {
        let small = Storage { limit: storage.limit.min(INLINE_BYTES), folder: None };
        match undo(&labels, encoded.clone(), &small) {
            Err(Broken { failure: Failure::TooLarge, .. }) if storage.limit > small.limit => {}
            result => return result,
        }
    }
    let _turn = if storage.folder.is_some() { decoders.acquire().await.ok() } else { None };
    unblock(move || undo(&labels, encoded, &storage)).await
}

fn undo(labels: &[String], mut content: Content, storage: &Storage) -> Result<Content, Broken> {
    if labels.len() > MAX_LAYERS {
        let detail = format!("more than {MAX_LAYERS} content encodings");
        return Err(Broken::new(Failure::Undecodable, detail));
    }
    for label in labels.iter().rev() {
        if let Some(coding) = applied(label, &content.bytes)? {
            content = coding.undo(&content, storage.clone())?;
        }
    }
    Ok(content)
}

/// The coding that a body with this label really has, if any.
fn applied(label: &str, body: &[u8]) -> Result<Option<Coding>, Broken> {
    // A shorter stream with no signature, such as brotli's, could pass for text by chance.
    const TELLING_BYTES: usize = 8;

    if let Some(coding) = Coding::by_signature(body) {
        return Ok(Some(coding));
    }
    let is_short = body.len() < TELLING_BYTES;
    match label {
        "gzip" | "x-gzip" | "zstd" if is_text(body) => Ok(None),
        "deflate" | "br" if is_text(body) && !is_short => Ok(None),
        "gzip" | "x-gzip" | "deflate" if coding::is_zlib(body) => Ok(Some(Coding::Zlib)),
        "gzip" | "x-gzip" => Ok(Some(Coding::Gzip)),
        // "deflate" means zlib, but some servers send the bare stream.
        "deflate" => Ok(Some(Coding::Deflate)),
        "br" => Ok(Some(Coding::Brotli)),
        "zstd" => Ok(Some(Coding::Zstd)),
        // Other text could be the coding's own, as base64 is.
        _ if is_text(body) && is_document(body) => Ok(None),
        _ => {
            let detail = format!("the content encoding {:?} is not known", format!("{label:.40}"));
            Err(Broken::new(Failure::Undecodable, detail))
        }
    }
}

/// Compressed data is full of control bytes, and is not UTF-8.
fn is_text(body: &[u8]) -> bool {
    let start = &body[..body.len().min(256)];
    let is_control = |byte: &u8| byte.is_ascii_control() && !byte.is_ascii_whitespace();
    let is_utf8 = !str::from_utf8(start).is_err_and(|error| error.error_len().is_some());
    encoding_rs::Encoding::for_bom(body).is_some()
        || !start.iter().any(is_control) && (is_utf8 || is_document(body))
}

/// Whether it opens as HTML, XML or JSON does.
fn is_document(body: &[u8]) -> bool {
    encoding_rs::Encoding::for_bom(body).is_some()
        || matches!(body.trim_ascii_start(), [b'<' | b'{' | b'[', ..])
}
