//! HTTP on an open connection.
//!
//! A connection serves one try at a time, over HTTP/2 too. Its bytes are then that try's, and its
//! failure leaves no other try in doubt.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::Response;
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::client::conn::{TrySendError, http1, http2};
use hyper_util::rt::{TokioExecutor, TokioIo};
use retrywise_core::Failure;
use tokio::time::timeout;

use super::lenient::{Lenient, StatusLine};
use super::request::{Form, Request};
use super::socket::Stream;
use super::{Broken, Meter, diagnose};

/// A connection that has brought a whole answer is ready at once, unless it is still writing a
/// request that the server stopped reading.
const READY_TIMEOUT: Duration = Duration::from_millis(250);

/// Above Chrome's 256 KiB and curl's 300 KiB.
const MAX_HEAD_KIB: u32 = 384;
/// hyper sets aside room for this many with each answer.
const MAX_HEADERS: usize = 4000;

/// glibc would grow the heap for that room and shrink it again, with every answer. It stops once it
/// has seen a larger block freed (see `M_MMAP_THRESHOLD` in mallopt(3)).
pub(super) fn keep_room_for_headers() {
    drop(std::hint::black_box(Vec::<u8>::with_capacity(128 * MAX_HEADERS)));
}

pub(super) struct Connection {
    origin: String,
    form: Form,
    sender: Sender,
    status_line: Arc<StatusLine>,
    /// The socket's bytes that no try has claimed yet.
    unclaimed: Meter,
}

enum Sender {
    Http1(http1::SendRequest<Full<Bytes>>),
    Http2(http2::SendRequest<Full<Bytes>>),
}

impl Connection {
    /// Starts HTTP on `stream`, in a task that ends when the connection is dropped.
    pub(super) async fn start(
        stream: Stream,
        origin: &str,
        form: Form,
        unclaimed: Meter,
    ) -> hyper::Result<Self> {
        let status_line = Arc::<StatusLine>::default();
        let sender = if matches!(form, Form::Http2) {
            let (sender, driver) = http2::Builder::new(TokioExecutor::new())
                .max_header_list_size(MAX_HEAD_KIB << 10)
                .handshake(TokioIo::new(stream))
                .await?;
            tokio::spawn(driver);
            Sender::Http2(sender)
        } else {
            let (sender, driver) = http1::Builder::new()
                // As curl and browsers write them: some servers know no other spelling.
                .title_case_headers(true)
                .allow_spaces_after_header_name_in_responses(true)
                .allow_obsolete_multiline_headers_in_responses(true)
                .ignore_invalid_headers_in_responses(true)
                .max_headers(MAX_HEADERS)
                .max_header_size((MAX_HEAD_KIB as usize) << 10)
                .handshake(TokioIo::new(Lenient::new(stream, Arc::clone(&status_line))))
                .await?;
            tokio::spawn(driver);
            Sender::Http1(sender)
        };
        Ok(Self { origin: origin.to_owned(), form, sender, status_line, unclaimed })
    }

    pub(super) fn origin(&self) -> &str {
        &self.origin
    }

    /// Whether a proxy reads the requests, and may answer them itself.
    pub(super) fn is_forwarded(&self) -> bool {
        matches!(self.form, Form::Forwarded { .. })
    }

    pub(super) fn is_reusable(&self) -> bool {
        let closed = match &self.sender {
            Sender::Http1(sender) => sender.is_closed(),
            Sender::Http2(sender) => sender.is_closed(),
        };
        !closed && !self.is_forwarded() && self.status_line.allows_reuse()
    }

    /// Whether a connection that has been used can take another request.
    pub(super) async fn is_ready(&mut self) -> bool {
        match &mut self.sender {
            Sender::Http1(sender) => {
                matches!(timeout(READY_TIMEOUT, sender.ready()).await, Ok(Ok(())))
            }
            Sender::Http2(sender) => sender.is_ready(),
        }
    }

    /// Sends the request, and waits for the head of its answer.
    pub(super) async fn send(&mut self, request: &Request) -> Result<Response<Incoming>, Broken> {
        let message = request.message(&self.form);
        self.status_line.expect();
        match &mut self.sender {
            Sender::Http1(sender) => sender.try_send_request(message).await.map_err(failed),
            Sender::Http2(sender) => {
                sender.try_send_request(message).await.map_err(failed).map_err(|mut broken| {
                    // h2 reports its header limit as it does any other breach of the protocol.
                    if broken.failure == Failure::MalformedAnswer {
                        broken.detail += &format!(", or its headers are over {MAX_HEAD_KIB} KiB");
                    }
                    broken
                })
            }
        }
    }

    /// The bytes since the last claim, so the first try pays for the handshakes.
    pub(super) fn claim_bytes(&self) -> u64 {
        self.unclaimed.take()
    }
}

/// hyper hands a request back only if none of it was written.
fn failed<T>(mut error: TrySendError<T>) -> Broken {
    let unwritten = error.take_message().is_some();
    let error = error.into_error();
    if error.is_parse_too_large() {
        let detail =
            format!("its headers are over the limit of {MAX_HEADERS} lines or {MAX_HEAD_KIB} KiB");
        return Broken::new(Failure::MalformedAnswer, detail);
    }
    let failure = if unwritten { Failure::Refused } else { diagnose::sending(&error) };
    Broken::new(failure, diagnose::describe(&error))
}
