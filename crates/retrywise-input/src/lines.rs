//! Turns bytes into numbered lines of bounded length, whatever the encoding and line end.

use std::collections::VecDeque;
use std::io::{self, BufRead, BufReader, Read};

use encoding_rs::WINDOWS_1252;

use super::{Problem, SAMPLE_BYTES, SAMPLE_ROWS, address};

/// How much of a line over the limit is kept, to show which one it was.
const KEPT_OF_LONG_LINE: usize = 512;

/// A line that is not blank.
#[derive(Clone)]
pub(super) struct TextLine {
    pub(super) number: u64,
    pub(super) text: String,
    /// Set when `text` is only the start of a line over the limit.
    pub(super) problem: Option<Problem>,
}

impl TextLine {
    pub(super) fn trimmed(&self) -> &str {
        address::trim(&self.text)
    }

    /// The edge of a Markdown code block, pasted along with its content.
    pub(super) fn is_fence(&self) -> bool {
        self.trimmed().strip_prefix("```").is_some_and(|tag| tag.chars().all(char::is_alphabetic))
    }
}

pub(super) struct Lines<'a> {
    bytes: BufReader<Box<dyn Read + 'a>>,
    pub(super) limit: usize,
    ahead: VecDeque<TextLine>,
    number: u64,
    after_cr: bool,
    at_end: bool,
    pub(super) first_windows_1252: Option<u64>,
}

impl<'a> Lines<'a> {
    pub(super) fn new(stream: impl Read + 'a, limit: usize) -> Self {
        Self {
            bytes: BufReader::with_capacity(64 << 10, Box::new(stream)),
            limit,
            ahead: VecDeque::new(),
            number: 0,
            after_cr: false,
            at_end: false,
            first_windows_1252: None,
        }
    }

    /// A sample, to be read like the input that it came from.
    pub(super) fn of_sample(sample: &[TextLine], limit: usize) -> Self {
        Self { ahead: sample.iter().cloned().collect(), ..Self::new(io::empty(), limit) }
    }

    /// The next lines, which stay to be read.
    pub(super) fn sample(&mut self) -> io::Result<&[TextLine]> {
        let (mut count, mut bytes) = (0, 0);
        while count < SAMPLE_ROWS && bytes < SAMPLE_BYTES {
            let Some(line) = self.peek(count)? else { break };
            bytes += line.text.len();
            count += 1;
        }
        Ok(self.ahead.make_contiguous())
    }

    fn read_line(&mut self) -> io::Result<Option<TextLine>> {
        while !self.at_end {
            let mut bytes = self.read_to_line_end()?;
            self.number += 1;
            let (text, problem) = if bytes.len() > self.limit {
                bytes.truncate(KEPT_OF_LONG_LINE);
                let start = String::from_utf8_lossy(&bytes).into_owned();
                (start, Some(Problem::TooLong { limit: self.limit }))
            } else {
                (self.decode(bytes), None)
            };
            let line = TextLine { number: self.number, text, problem };
            if line.problem.is_some() || !line.trimmed().is_empty() {
                return Ok(Some(line));
            }
        }
        Ok(None)
    }

    /// Consumes a whole line, and returns no more of it than the limit and one byte.
    fn read_to_line_end(&mut self) -> io::Result<Vec<u8>> {
        let mut line = Vec::new();
        loop {
            let chunk = match self.bytes.fill_buf() {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                chunk => chunk?,
            };
            if chunk.is_empty() {
                self.at_end = true;
                return Ok(line);
            }
            if std::mem::take(&mut self.after_cr) && chunk[0] == b'\n' {
                self.bytes.consume(1);
                continue;
            }
            let end = memchr::memchr2(b'\n', b'\r', chunk);
            let length = end.unwrap_or(chunk.len());
            let room = self.limit.saturating_add(1) - line.len();
            line.extend_from_slice(&chunk[..length.min(room)]);
            if end.is_some() {
                self.after_cr = chunk[length] == b'\r';
                self.bytes.consume(length + 1);
                return Ok(line);
            }
            self.bytes.consume(length);
        }
    }

    /// Each line is decoded alone: the first byte that is not UTF-8 may come at any point, and
    /// files joined with `cat` mix encodings.
    fn decode(&mut self, bytes: Vec<u8>) -> String {
        String::from_utf8(bytes).unwrap_or_else(|error| {
            self.first_windows_1252.get_or_insert(self.number);
            WINDOWS_1252.decode_without_bom_handling(error.as_bytes()).0.into_owned()
        })
    }

    pub(super) fn next(&mut self) -> io::Result<Option<TextLine>> {
        match self.ahead.pop_front() {
            None => self.read_line(),
            line => Ok(line),
        }
    }

    /// The line that comes after `skip` others.
    pub(super) fn peek(&mut self, skip: usize) -> io::Result<Option<&TextLine>> {
        while self.ahead.len() <= skip {
            let Some(line) = self.read_line()? else { break };
            self.ahead.push_back(line);
        }
        Ok(self.ahead.get(skip))
    }
}
