//! Reads a sitemap or a sitemap index, within the protocol's limits.

mod xml;

use std::io::{self, Read};
use std::ops::ControlFlow;

pub(super) use self::xml::find_root;
use super::lines::{Lines, Lookahead};
use super::stream::Stream;
use super::{BadLine, Entry, InputError, Line, Options, Problem, Sink, address};

const MAX_ENTRIES: u32 = 50_000;
const MAX_BYTES: u64 = 50 << 20;

pub(super) fn read(
    mut stream: Stream<'_>,
    options: &Options,
    sink: &mut Sink<'_>,
) -> Result<(), InputError> {
    let prolog = xml::Prolog::of(stream.head());
    stream.skip_to(prolog.as_ref().map_or(0, |prolog| prolog.length));
    let mut text = Limited { bytes: stream, count: 0 };
    let mut entries = 0;
    let mut each = |line| {
        entries += 1;
        if entries > MAX_ENTRIES { ControlFlow::Break(()) } else { sink.push(line) }
    };
    let read = match prolog {
        Some(prolog) => xml::read(&mut text, &prolog, options.max_line_bytes, &mut each),
        None => read_text(Lines::new(&mut text, options.max_line_bytes), &mut each),
    };
    if text.count > MAX_BYTES {
        Err(InputError::LargeSitemap("50 MiB"))
    } else if entries > MAX_ENTRIES {
        Err(InputError::LargeSitemap("50,000 URLs"))
    } else {
        read
    }
}

/// A plain-text sitemap has a whole URL on each line.
fn read_text(
    mut lines: Lines<'_>,
    each: &mut dyn FnMut(Line) -> ControlFlow<()>,
) -> Result<(), InputError> {
    let sample = lines.sample()?;
    let urls = sample.iter().filter(|line| address::has_scheme(&line.text)).count();
    let comments = sample.iter().filter(|line| line.trimmed().starts_with('#')).count();
    if urls * 2 < sample.len() - comments {
        return Err(InputError::Unsupported {
            kind: "not a sitemap".to_owned(),
            fix: "a site's robots.txt usually names its sitemaps",
        });
    }
    while let Some(line) = lines.next()? {
        let entry = match (line.trimmed(), line.problem.clone()) {
            (text, _) if text.starts_with('#') => continue,
            (text, Some(problem)) => Err(BadLine::new(text, problem)),
            (text, None) => entry(text, false),
        };
        if each(Line::bare(line.number, entry)).is_break() {
            break;
        }
    }
    Ok(())
}

/// No scheme is added: here `about.us` is more likely a relative link than a host.
fn entry(url: &str, is_sitemap: bool) -> Result<Entry, BadLine> {
    match address::trim(url) {
        "" => Err(BadLine::new("", Problem::NoUrl)),
        url if !url.contains("//") => Err(BadLine::new(url, Problem::NotAUrl)),
        url if is_sitemap => Ok(Entry::sitemap(url)),
        url => Ok(Entry::bare(url)),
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
