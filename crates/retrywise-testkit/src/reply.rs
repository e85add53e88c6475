//! What a server does with one request.

use std::io;
use std::time::Duration;

use bytes::Bytes;
use http::{Method, StatusCode};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};

/// An answer, or a way of failing to give one.
#[derive(Clone, Debug)]
#[must_use]
pub struct Reply {
    status: u16,
    headers: Vec<(String, String)>,
    body: Bytes,
    delay: Duration,
    extent: Extent,
    then: Then,
}

/// How much of the answer is written.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Extent {
    Nothing,
    HalfBody,
    Whole,
    /// The body stands for the whole answer, and is written in pieces of this size.
    Raw(usize),
}

/// What becomes of the connection afterwards.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Then {
    KeepAlive,
    Close,
    /// A close with no TLS `close_notify`.
    HangUp,
    Reset,
    Hang,
}

impl Reply {
    /// A 200 with this body.
    pub fn ok(body: impl AsRef<[u8]>) -> Self {
        Self::status(200).body(body)
    }

    /// This status, with an empty body.
    pub fn status(status: u16) -> Self {
        Self {
            status,
            headers: Vec::new(),
            body: Bytes::new(),
            delay: Duration::ZERO,
            extent: Extent::Whole,
            then: Then::KeepAlive,
        }
    }

    /// An error as ZenRows writes it, such as `problem(422, "RESP001")`.
    pub fn problem(status: u16, code: &str) -> Self {
        let document = serde_json::json!({
            "code": code,
            "detail": format!("The test server was told to answer {code}."),
            "instance": "/v1",
            "status": status,
            "title": format!("{} ({code})", reason(status)),
            "type": format!("https://docs.zenrows.com/api-error-codes#{code}"),
        });
        Self::status(status)
            .header("content-type", "application/problem+json")
            .body(document.to_string())
    }

    /// Exactly these bytes, head and all.
    pub fn raw(bytes: impl AsRef<[u8]>) -> Self {
        Self::raw_in_pieces(bytes, usize::MAX)
    }

    /// As [`raw`](Self::raw), with a pause after every `size` bytes.
    pub fn raw_in_pieces(bytes: impl AsRef<[u8]>, size: usize) -> Self {
        Self { extent: Extent::Raw(size), ..Self::ok(bytes) }
    }

    /// Reads the request, then resets the connection.
    pub fn reset() -> Self {
        Self { extent: Extent::Nothing, then: Then::Reset, ..Self::status(200) }
    }

    /// Reads the request, then says nothing until the client leaves.
    pub fn hang() -> Self {
        Self { extent: Extent::Nothing, then: Then::Hang, ..Self::status(200) }
    }

    /// Adds a header. `Content-Length` is the body's unless it or `Transfer-Encoding` is given.
    pub fn header(mut self, name: impl Into<String>, value: impl ToString) -> Self {
        self.headers.push((name.into(), value.to_string()));
        self
    }

    /// Replaces the body.
    pub fn body(self, body: impl AsRef<[u8]>) -> Self {
        Self { body: Bytes::copy_from_slice(body.as_ref()), ..self }
    }

    /// Waits this long before doing anything.
    pub fn delay(self, delay: Duration) -> Self {
        Self { delay, ..self }
    }

    /// Promises the whole body, sends half, and closes.
    pub fn cut_body(self) -> Self {
        Self { extent: Extent::HalfBody, then: Then::Close, ..self }
    }

    /// Promises the whole body, sends half, and says no more until the client leaves.
    pub fn stall_body(self) -> Self {
        Self { extent: Extent::HalfBody, then: Then::Hang, ..self }
    }

    /// Closes the connection afterwards, without having said that it would.
    pub fn then_close(self) -> Self {
        Self { then: Then::Close, ..self }
    }

    /// Closes the socket afterwards, with no TLS `close_notify`.
    pub fn then_hang_up(self) -> Self {
        Self { then: Then::HangUp, ..self }
    }

    /// Resets the connection afterwards.
    pub fn then_reset(self) -> Self {
        Self { then: Then::Reset, ..self }
    }

    pub(crate) async fn play(
        &self,
        method: &Method,
        stream: &mut (impl AsyncRead + AsyncWrite + Unpin),
    ) -> io::Result<Then> {
        if !self.delay.is_zero() {
            tokio::time::sleep(self.delay).await;
        }
        if let Extent::Raw(size) = self.extent {
            for piece in self.body.chunks(size) {
                stream.write_all(piece).await?;
                stream.flush().await?;
                tokio::time::sleep(Duration::from_millis(1)).await;
            }
        } else if self.extent != Extent::Nothing {
            let sent = match self.extent {
                _ if method == Method::HEAD => 0,
                Extent::HalfBody => self.body.len() / 2,
                _ => self.body.len(),
            };
            stream.write_all(&[self.head().as_bytes(), &self.body[..sent]].concat()).await?;
            stream.flush().await?;
        }
        if self.then == Then::Hang {
            tokio::io::copy(stream, &mut tokio::io::sink()).await?;
        }
        Ok(self.then)
    }

    fn head(&self) -> String {
        let mut head = format!("HTTP/1.1 {} {}\r\n", self.status, reason(self.status));
        for (name, value) in &self.headers {
            head += &format!("{name}: {value}\r\n");
        }
        let has = |wanted| self.headers.iter().any(|(name, _)| name.eq_ignore_ascii_case(wanted));
        if !has("content-length") && !has("transfer-encoding") {
            // Even an empty body must be seen to fall short when it is cut.
            let least = usize::from(self.extent == Extent::HalfBody);
            head += &format!("content-length: {}\r\n", self.body.len().max(least));
        }
        head + "\r\n"
    }
}

fn reason(status: u16) -> &'static str {
    StatusCode::from_u16(status).ok().and_then(|code| code.canonical_reason()).unwrap_or("Unknown")
}
