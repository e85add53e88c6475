//! What curl and browsers put up with, and hyper has no option for: a sloppy status line, and TLS
//! that ends without `close_notify`.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::socket::Stream;

/// A longer first line goes to hyper as it is.
const MAX_LINE_BYTES: usize = 8 << 10;

/// An HTTP/1 stream on which the first line of each answer is put in its standard form.
pub(super) struct Lenient {
    stream: Stream,
    status_line: Arc<StatusLine>,
    /// Read from the stream, and not yet passed on.
    held: Vec<u8>,
}

/// What the stream and its connection tell each other.
#[derive(Default)]
pub(super) struct StatusLine {
    is_next: AtomicBool,
    had_other_version: AtomicBool,
}

impl StatusLine {
    /// Says that the next bytes to arrive begin an answer.
    pub(super) fn expect(&self) {
        self.is_next.store(true, Relaxed);
    }

    /// hyper is told HTTP/1.1 in any case, since it refuses other versions, and chunks under 1.0.
    /// It therefore cannot know that such a server closes after each answer.
    pub(super) fn allows_reuse(&self) -> bool {
        !self.had_other_version.load(Relaxed)
    }
}

impl Lenient {
    pub(super) fn new(stream: Stream, status_line: Arc<StatusLine>) -> Self {
        Self { stream, status_line, held: Vec::new() }
    }

    /// Rewrites the held status line, if it is whole. Returns whether more must be read first.
    fn mend(&mut self) -> bool {
        let text = self.held.trim_ascii_start();
        if !text.iter().zip(b"HTTP/").all(|(ours, theirs)| ours.eq_ignore_ascii_case(theirs)) {
            return false;
        }
        let Some(end) = text.iter().position(|&byte| byte == b'\n') else {
            return self.held.len() < MAX_LINE_BYTES;
        };
        let mut words = text[..end].split(u8::is_ascii_whitespace).filter(|word| !word.is_empty());
        if let (Some(version), Some(status)) = (words.next(), words.next()) {
            let is_other = !version.eq_ignore_ascii_case(b"HTTP/1.1");
            self.status_line.had_other_version.store(is_other, Relaxed);
            let digits = status.iter().take_while(|byte| byte.is_ascii_digit()).count();
            self.held = [b"HTTP/1.1 ", &status[..digits], b"\r", &text[end..]].concat();
        }
        false
    }
}

/// Whether `bytes` open with a whole status line that needs no mending, as nearly all do.
fn is_standard(bytes: &[u8]) -> bool {
    let mut answer = httparse::Response::new(&mut []);
    // With no room for headers, it stops after the first line.
    let _ = answer.parse(bytes);
    answer.version == Some(1) && answer.reason.is_some()
}

impl AsyncRead for Lenient {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let this = self.get_mut();
        let before = buf.filled().len();
        while this.status_line.is_next.load(Relaxed) {
            ready!(poll_any_ending(&mut this.stream, cx, buf))?;
            let read = &buf.filled()[before..];
            if read.is_empty() || this.held.is_empty() && is_standard(read) {
                this.status_line.is_next.store(false, Relaxed);
                return Poll::Ready(Ok(()));
            }
            this.held.extend_from_slice(read);
            buf.set_filled(before);
            let needs_more = this.mend();
            this.status_line.is_next.store(needs_more, Relaxed);
        }
        if this.held.is_empty() {
            return poll_any_ending(&mut this.stream, cx, buf);
        }
        let fitting = this.held.len().min(buf.remaining());
        buf.put_slice(this.held.drain(..fitting).as_slice());
        Poll::Ready(Ok(()))
    }
}

/// Takes a missing `close_notify` for a plain end. hyper still sees if that cuts a framed body.
fn poll_any_ending(
    stream: &mut Stream,
    cx: &mut Context<'_>,
    buf: &mut ReadBuf<'_>,
) -> Poll<io::Result<()>> {
    Pin::new(stream).poll_read(cx, buf).map(|read| match read {
        Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Ok(()),
        read => read,
    })
}

impl AsyncWrite for Lenient {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(cx, buf)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}
