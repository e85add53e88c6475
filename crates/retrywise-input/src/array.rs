//! Streams the items of a JSON array: URLs, or objects like those of JSON Lines.

use std::cell::Cell;
use std::fmt;
use std::io::{self, BufReader, Read};

use serde::de::{Deserializer, Error as _, SeqAccess, Visitor};
use serde_json::error::Category;
use serde_json::value::RawValue;

use super::stream::Stream;
use super::{BadLine, Entry, InputError, Line, Options, Problem, Sink, json};

/// Whether text starts as an array of requests does, and not as a title such as `[Shops]`.
pub(super) fn starts(head: &[u8]) -> bool {
    let inside = head[heading(head).len()..].trim_ascii_start().strip_prefix(b"[");
    let inside = inside.unwrap_or_default().trim_ascii_start();
    matches!(inside, [b'{' | b'"' | b'[' | b']', ..]) || inside.starts_with(b"null")
}

/// The comments at the top, and the fence of a Markdown code block that was pasted along.
fn heading(head: &[u8]) -> &[u8] {
    let is_filler =
        |line: &&[u8]| matches!(line.trim_ascii(), [] | [b'#' | b'`', ..] | [b'/', b'/', ..]);
    let lines = head.split_inclusive(|&byte| byte == b'\n').take_while(is_filler);
    &head[..lines.map(<[u8]>::len).sum()]
}

pub(super) fn read(
    mut stream: Stream<'_>,
    options: &Options,
    sink: &mut Sink<'_>,
) -> Result<(), InputError> {
    let (place, limit) = (Place::default(), options.max_line_bytes);
    let heading = heading(stream.head());
    place.pass(heading);
    stream.skip_to(heading.len());
    let text = Counted { text: BufReader::new(stream), place: &place, limit };
    let mut json = serde_json::Deserializer::from_reader(text);
    let mut items = Items { place: &place, options, sink, is_stopped: false };
    // Files that were joined, and the pages of an API, are one array after another.
    loop {
        match json.deserialize_seq(&mut items).map(|()| json.end()) {
            Ok(Ok(())) => return Ok(()),
            Ok(Err(_)) if place.last_byte.get() == b'`' => return Ok(()),
            Ok(Err(more)) if more.is_syntax() => {}
            _ if items.is_stopped => return Ok(()),
            _ if place.item_bytes.get() > limit => {
                return Err(InputError::LongItem { line: place.line(), limit });
            }
            Err(error) | Ok(Err(error)) => return Err(describe(error, place.line())),
        }
    }
}

fn describe(error: serde_json::Error, line: u64) -> InputError {
    let message = error.to_string();
    let cause = match error.classify() {
        Category::Io => return InputError::Read(error.into()),
        Category::Eof => "it is cut short",
        // This message would quote the value, which may be a secret.
        Category::Data => "expected `[`",
        Category::Syntax => message.split(" at line ").next().unwrap_or_default(),
    };
    InputError::Json { line, cause: cause.to_owned() }
}

/// How far the parser has read.
#[derive(Default)]
struct Place {
    line_ends: Cell<u64>,
    item_bytes: Cell<usize>,
    last_byte: Cell<u8>,
}

impl Place {
    fn pass(&self, bytes: &[u8]) {
        for &byte in bytes {
            self.line_ends.update(|ends| ends + u64::from(byte == b'\n'));
            self.last_byte.set(byte);
        }
        self.item_bytes.update(|count| count + bytes.len());
    }

    fn line(&self) -> u64 {
        self.line_ends.get() + 1
    }
}

/// Follows the parser, which takes a byte at a time, and stops it in an item that is too long.
struct Counted<'a, R> {
    text: BufReader<R>,
    place: &'a Place,
    limit: usize,
}

impl<R: Read> Read for Counted<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.text.read(buffer)?;
        self.place.pass(&buffer[..length]);
        let fits = self.place.item_bytes.get() <= self.limit;
        if fits { Ok(length) } else { Err(io::ErrorKind::FileTooLarge.into()) }
    }
}

struct Items<'a, 'b> {
    place: &'a Place,
    options: &'a Options,
    sink: &'a mut Sink<'b>,
    is_stopped: bool,
}

impl<'de> Visitor<'de> for &mut Items<'_, '_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an array")
    }

    fn visit_seq<S: SeqAccess<'de>>(self, mut items: S) -> Result<(), S::Error> {
        while let Some(item) = items.next_element::<Box<RawValue>>()? {
            self.place.item_bytes.set(0);
            let number = self.place.line() - item.get().matches('\n').count() as u64;
            if self.sink.push(parse(number, item.get(), self.options)).is_break() {
                self.is_stopped = true;
                return Err(S::Error::custom("stopped"));
            }
        }
        Ok(())
    }
}

fn parse(number: u64, item: &str, options: &Options) -> Line {
    if item.starts_with('{') {
        return json::parse(number, &compact(item), options);
    }
    let url = serde_json::from_str::<String>(item).map_err(|_| BadLine::new("", Problem::Item));
    Line::bare(number, url.map(Entry::bare))
}

/// A body or a parameter is passed on as written, and indenting a file must not buy it again.
fn compact(json: &str) -> String {
    let (mut in_string, mut is_escaped) = (false, false);
    let is_kept = |&c: &char| {
        in_string ^= c == '"' && !is_escaped;
        is_escaped = c == '\\' && !is_escaped;
        in_string || !c.is_ascii_whitespace()
    };
    json.chars().filter(is_kept).collect()
}
