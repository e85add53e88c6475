//! Reads a sitemap, an index, a feed or a robots.txt, within the protocol's limits.

mod element;
mod links;
mod prolog;
mod text;
mod xml;

use std::io::{self, Read};
use std::ops::ControlFlow;

use url::Url;

pub(super) use self::prolog::{Prolog, Root};
pub(super) use self::text::is_robots;
use super::lines::Lines;
use super::stream::Stream;
use super::{InputError, Options, Sink};

const MAX_ENTRIES: u32 = 50_000;
const MAX_BYTES: u64 = 50 << 20;

/// Relative links need a `base`, the URL that the sitemap came from.
pub(super) fn read(
    mut stream: Stream<'_>,
    options: &Options,
    base: Option<&Url>,
    sink: &mut Sink<'_>,
) -> Result<(), InputError> {
    let prolog = Prolog::of(stream.head());
    stream.skip_to(prolog.as_ref().map_or(0, |prolog| prolog.length));
    let mut bytes = Limited { bytes: stream, count: 0 };
    let mut entries = 0;
    let mut each = |line| {
        entries += 1;
        if entries > MAX_ENTRIES { ControlFlow::Break(()) } else { sink.push(line) }
    };
    let read = match prolog {
        Some(prolog) => xml::read(&mut bytes, &prolog, options.max_line_bytes, base, &mut each),
        None => text::read(Lines::new(&mut bytes, options.max_line_bytes), base, &mut each),
    };
    if bytes.count > MAX_BYTES {
        Err(InputError::LargeSitemap("50 MiB"))
    } else if entries > MAX_ENTRIES {
        Err(InputError::LargeSitemap("50,000 URLs"))
    } else {
        read
    }
}

/// Fails past the limit. To end there would make a whole line of a part of one.
struct Limited<R> {
    bytes: R,
    count: u64,
}

impl<R: Read> Read for Limited<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.bytes.read(buffer)?;
        self.count += length as u64;
        if self.count > MAX_BYTES { Err(io::ErrorKind::FileTooLarge.into()) } else { Ok(length) }
    }
}
