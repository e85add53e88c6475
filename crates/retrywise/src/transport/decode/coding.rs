//! The decoders. Each stops at the size limit, however much more its input would yield.

use std::io::{self, BufRead, Read};

use flate2::CrcReader;
use flate2::bufread::{DeflateDecoder, GzDecoder, ZlibDecoder};
use retrywise_core::Failure;

use crate::transport::Broken;
use crate::transport::spool::{Content, Spool, Storage, unkept};

const BUFFER_BYTES: usize = 16 << 10;
const ZLIB_HEADER_BYTES: u64 = 2;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Coding {
    Gzip,
    Zlib,
    Deflate,
    Brotli,
    Zstd,
}

impl Coding {
    /// The coding whose signature opens `bytes`, even if they end within it.
    pub(super) fn by_signature(bytes: &[u8]) -> Option<Self> {
        match bytes {
            [0x1f] | [0x1f, 0x8b, ..] => Some(Self::Gzip),
            [0x28] | [0x28, 0xb5] | [0x28, 0xb5, 0x2f] | [0x28, 0xb5, 0x2f, 0xfd, ..] => {
                Some(Self::Zstd)
            }
            // A frame to be skipped.
            [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Some(Self::Zstd),
            _ => None,
        }
    }

    /// Gzip members and zstd frames may follow one another. Other trailing bytes are ignored, as
    /// browsers do.
    pub(super) fn undo(self, encoded: &Content, storage: Storage) -> Result<Content, Broken> {
        let mut input = encoded.reader().map_err(unkept)?;
        match self.undo_stream(&mut input, encoded.len(), storage.clone()) {
            // If only zlib's checksum is missing, the data between it and the header is whole.
            Err(Broken { failure: Failure::CutBody, .. }) if self == Self::Zlib => {
                let mut input = encoded.reader().map_err(unkept)?;
                up_to(ZLIB_HEADER_BYTES, &mut input)?;
                Self::Deflate.undo_stream(&mut input, encoded.len(), storage)
            }
            result => result,
        }
    }

    fn undo_stream(
        self,
        mut input: &mut dyn BufRead,
        length: usize,
        storage: Storage,
    ) -> Result<Content, Broken> {
        let mut output = Spool::new(storage);
        output.expect(length.saturating_mul(4));
        let mut start = Vec::new();
        loop {
            let mut input = start.chain(&mut input);
            match self {
                Self::Gzip => gzip_member(&mut input, &mut output)?,
                Self::Zstd => zstd_frame(&mut input, &mut output)?,
                Self::Zlib => drain(ZlibDecoder::new(&mut input), &mut output)?,
                Self::Deflate => drain(DeflateDecoder::new(&mut input), &mut output)?,
                Self::Brotli => {
                    let input = input.by_ref().chain(Exhausted);
                    drain(
                        brotli_decompressor::Decompressor::new(input, BUFFER_BYTES),
                        &mut output,
                    )?;
                }
            }
            start = up_to(4, input)?;
            if Self::by_signature(&start) != Some(self) {
                return output.finish();
            }
        }
    }
}

/// Whether `input` opens with a zlib header (RFC 1950, section 2.2).
pub(super) fn is_zlib(input: &[u8]) -> bool {
    matches!(*input, [method, flags, ..]
        if method & 0x8f == 8 && u16::from_be_bytes([method, flags]).is_multiple_of(31))
}

/// `GzDecoder` alone would refuse a whole page whose trailer is missing, which browsers show.
fn gzip_member(mut input: impl BufRead, output: &mut Spool) -> Result<(), Broken> {
    let header = GzDecoder::new(&mut input);
    if header.header().is_none() {
        return drain(header, output);
    }
    let mut data = CrcReader::new(DeflateDecoder::new(&mut input));
    drain(&mut data, output)?;
    let trailer = [data.crc().sum(), data.crc().amount()].map(u32::to_le_bytes).concat();
    let wrong = || Broken::new(Failure::Undecodable, "the compressed stream's checksum is wrong");
    trailer.starts_with(&up_to(8, input)?).then_some(()).ok_or_else(wrong)
}

fn zstd_frame(input: impl BufRead, output: &mut Spool) -> Result<(), Broken> {
    drain(zstd::Decoder::with_buffer(input).map_err(damaged)?.single_frame(), output)
}

fn drain(mut decoder: impl Read, output: &mut Spool) -> Result<(), Broken> {
    let mut buffer = [0; BUFFER_BYTES];
    while let length @ 1.. = decoder.read(&mut buffer).map_err(damaged)? {
        output.push(&buffer[..length])?;
        if output.is_full() {
            output.spill()?;
        }
    }
    Ok(())
}

fn up_to(length: u64, input: impl Read) -> Result<Vec<u8>, Broken> {
    let mut bytes = Vec::new();
    input.take(length).read_to_end(&mut bytes).map_err(unkept)?;
    Ok(bytes)
}

fn damaged(error: io::Error) -> Broken {
    match error.kind() {
        io::ErrorKind::UnexpectedEof => ends_early(),
        _ => Broken::new(Failure::Undecodable, error.to_string()),
    }
}

/// When a close ends the body, this is the only sign that it came too soon.
fn ends_early() -> Broken {
    Broken::new(Failure::CutBody, "the compressed stream ends early")
}

/// Fails any read past the input's end, which a decoder would take for bad data or for no harm.
struct Exhausted;

impl Read for Exhausted {
    fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
        Err(io::ErrorKind::UnexpectedEof.into())
    }
}
