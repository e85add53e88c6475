//! The content coding that browsers ask for, and that Node before 22.15 cannot decode.

use std::io::Read;

use napi::Result;
use napi::bindgen_prelude::{Buffer, Uint8Array};
use napi_derive::napi;

/// Decodes every frame, but stops one byte past `max_bytes`.
#[napi(catch_unwind)]
pub fn unzstd(encoded: Uint8Array, max_bytes: f64) -> Result<Buffer> {
    let mut page = Vec::new();
    let limit = (max_bytes as u64).saturating_add(1);
    ::zstd::Decoder::with_buffer(&encoded[..])?.take(limit).read_to_end(&mut page)?;
    Ok(page.into())
}
