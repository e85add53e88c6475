//! An input's bytes, unpacked, with the first of them at hand.

use std::io::{self, Chain, Cursor, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;

/// Room for whatever a site prints before its sitemap.
const HEAD_BYTES: u64 = 64 << 10;
const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];
/// Some servers compress a `.gz` file again.
const MAX_GZIP_LAYERS: usize = 2;

pub(super) struct Stream<'a> {
    bytes: Peeked<'a>,
    pub(super) is_gzipped: bool,
}

type Peeked<'a> = Chain<Cursor<Vec<u8>>, Box<dyn Read + 'a>>;

impl<'a> Stream<'a> {
    pub(super) fn open(bytes: impl Read + 'a) -> io::Result<Self> {
        let magic_bytes = GZIP_MAGIC.len() as u64;
        let (mut bytes, mut layers) = (peek(bytes, magic_bytes)?, 0);
        while layers < MAX_GZIP_LAYERS && head(&bytes) == GZIP_MAGIC {
            bytes = peek(Gunzip(MultiGzDecoder::new(bytes)), magic_bytes)?;
            layers += 1;
        }
        // Text with a UTF-16 byte order mark becomes UTF-8, and anything else passes through.
        let text = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes);
        Ok(Self { bytes: peek(text, HEAD_BYTES)?, is_gzipped: layers > 0 })
    }

    pub(super) fn head(&self) -> &[u8] {
        head(&self.bytes)
    }

    /// Goes to this place in the head.
    pub(super) fn skip_to(&mut self, at: usize) {
        self.bytes.get_mut().0.set_position(at as u64);
    }
}

impl Read for Stream<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.bytes.read(buffer)
    }
}

fn peek<'a>(mut bytes: impl Read + 'a, count: u64) -> io::Result<Peeked<'a>> {
    let mut head = Vec::new();
    let rest: Box<dyn Read> = match bytes.by_ref().take(count).read_to_end(&mut head) {
        Err(error) if head.is_empty() => return Err(error),
        // What came before the damage may be all that the reader needs.
        Err(error) => Box::new(Failing(error)),
        // A terminal would wait for a second end of file.
        Ok(length) if (length as u64) < count => Box::new(io::empty()),
        Ok(_) => Box::new(bytes),
    };
    Ok(Cursor::new(head).chain(rest))
}

struct Failing(io::Error);

impl Read for Failing {
    fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
        Err(io::Error::new(self.0.kind(), self.0.to_string()))
    }
}

fn head<'a>(bytes: &'a Peeked<'_>) -> &'a [u8] {
    bytes.get_ref().0.get_ref()
}

/// The decoder's own errors do not say that they are about gzip.
struct Gunzip<R>(MultiGzDecoder<R>);

impl<R: Read> Read for Gunzip<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).map_err(|cause| {
            let message =
                format!("its gzip data is damaged or cut short ({cause}); get a whole copy");
            io::Error::new(cause.kind(), message)
        })
    }
}
