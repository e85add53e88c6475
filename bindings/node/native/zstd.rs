//! The content coding that browsers ask for, and that Node before 22.15 cannot decode.

use std::io::{self, Read};

use napi::Result;
use napi::bindgen_prelude::{Buffer, Uint8Array};
use napi_derive::napi;
use ruzstd::decoding::StreamingDecoder;

/// Decodes every frame, but stops one byte past `max_bytes`.
#[napi(catch_unwind)]
pub fn unzstd(encoded: Uint8Array, max_bytes: f64) -> Result<Buffer> {
    let (mut input, mut page) = (&encoded[..], Vec::new());
    let room = |page: &Vec<u8>| (max_bytes as u64).saturating_add(1) - page.len() as u64;
    while !input.is_empty() && room(&page) > 0 {
        let frame = StreamingDecoder::new(&mut input).map_err(io::Error::other)?;
        frame.take(room(&page)).read_to_end(&mut page)?;
    }
    Ok(page.into())
}
