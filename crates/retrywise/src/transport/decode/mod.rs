//! Undoes gzip, deflate and brotli under a size limit.

use std::io::{self, Read};

use bytes::Bytes;
use flate2::bufread::{DeflateDecoder, GzDecoder, ZlibDecoder};
use http::header::{CONTENT_ENCODING, CONTENT_LENGTH, TRANSFER_ENCODING};
use http::{HeaderMap, HeaderValue};
use retrywise_core::Failure;

use super::{Answer, Broken};

pub(super) const ACCEPTED: HeaderValue = HeaderValue::from_static("gzip, deflate, br");

/// More output than this would hold up the runtime's other tasks, so it goes to a blocking thread.
const INLINE_BYTES: usize = 1 << 20;

/// Each layer may cost a whole limit's worth of work, and real servers use one.
const MAX_LAYERS: usize = 4;

const GZIP_MAGIC: &[u8] = &[0x1f, 0x8b];

#[derive(Clone, Copy)]
enum Coding {
    Gzip,
    Deflate,
    Brotli,
}

/// Decodes the body and makes the headers agree. An unknown encoding is left as it came.
pub(super) async fn decode(mut answer: Answer, limit: usize) -> Result<Answer, Broken> {
    // The headers of a HEAD, 204 or 304 describe a body that is not there.
    if answer.body.is_empty() {
        return Ok(answer);
    }
    let Some(layers) = layers(&answer.headers).filter(|layers| !layers.is_empty()) else {
        return Ok(answer);
    };
    if layers.len() > MAX_LAYERS {
        let detail = format!("more than {MAX_LAYERS} content encodings");
        return Err(Broken::new(Failure::Undecodable, detail).after(answer));
    }
    for coding in layers.into_iter().rev() {
        match coding.undo(answer.body.clone(), limit).await {
            Ok(Some(body)) => answer.body = body.into(),
            Ok(None) => return Err(Broken::too_large(limit).after(answer)),
            Err(error) => return Err(damaged(&error).after(answer)),
        }
    }
    answer.headers.remove(CONTENT_ENCODING);
    answer.headers.remove(TRANSFER_ENCODING);
    answer.headers.insert(CONTENT_LENGTH, answer.body.len().into());
    Ok(answer)
}

/// The encodings in the order applied, if all are known.
fn layers(headers: &HeaderMap) -> Option<Vec<Coding>> {
    let mut layers = Vec::new();
    for value in headers.get_all(CONTENT_ENCODING) {
        for name in value.to_str().ok()?.split(',') {
            match name.trim().to_ascii_lowercase().as_str() {
                "gzip" | "x-gzip" => layers.push(Coding::Gzip),
                "deflate" => layers.push(Coding::Deflate),
                "br" => layers.push(Coding::Brotli),
                "identity" | "" => {}
                _ => return None,
            }
        }
    }
    Some(layers)
}

fn damaged(error: &io::Error) -> Broken {
    match error.kind() {
        // When a close ends the body, this is the only sign that it came too soon.
        io::ErrorKind::UnexpectedEof => {
            Broken::new(Failure::CutBody, "the compressed stream ends early")
        }
        _ => Broken::new(Failure::Undecodable, error.to_string()),
    }
}

impl Coding {
    /// The decoded bytes, or `None` if there are more than `limit`.
    async fn undo(self, input: Bytes, limit: usize) -> io::Result<Option<Vec<u8>>> {
        if input.len() <= INLINE_BYTES / 4 {
            let output = self.inflate(&input, limit.min(INLINE_BYTES))?;
            if output.is_some() || limit <= INLINE_BYTES {
                return Ok(output);
            }
        }
        tokio::task::spawn_blocking(move || self.inflate(&input, limit)).await?
    }

    /// Stops one byte past `limit`, however much more the input would yield.
    fn inflate(self, mut input: &[u8], limit: usize) -> io::Result<Option<Vec<u8>>> {
        let mut output = Vec::with_capacity(input.len().saturating_mul(4).min(limit));
        let mut drain = |decoder: &mut dyn Read| {
            let room = (limit - output.len()) as u64;
            decoder.take(room.saturating_add(1)).read_to_end(&mut output)?;
            io::Result::Ok(output.len() <= limit)
        };
        let fits = match self {
            // Members may follow one another. Other trailing bytes are ignored, as browsers do.
            Self::Gzip => loop {
                let fits = drain(&mut GzDecoder::new(&mut input))?;
                if !fits || !input.starts_with(GZIP_MAGIC) {
                    break fits;
                }
            },
            // "deflate" means zlib, but some servers send the bare stream.
            Self::Deflate if is_zlib(input) => drain(&mut ZlibDecoder::new(input))?,
            Self::Deflate => drain(&mut DeflateDecoder::new(input))?,
            Self::Brotli => {
                drain(&mut brotli_decompressor::Decompressor::new(input.chain(Exhausted), 8192))?
            }
        };
        Ok(fits.then_some(output))
    }
}

/// Whether `input` opens with a zlib header (RFC 1950, section 2.2).
fn is_zlib(input: &[u8]) -> bool {
    matches!(*input, [method, flags, ..]
        if method & 0x8f == 8 && u16::from_be_bytes([method, flags]).is_multiple_of(31))
}

/// Fails any read past the input's end, which the brotli decoder would report as mere bad data.
struct Exhausted;

impl Read for Exhausted {
    fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
        Err(io::ErrorKind::UnexpectedEof.into())
    }
}
