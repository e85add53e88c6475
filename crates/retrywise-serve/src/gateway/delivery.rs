//! A paid answer on its way to its caller, which is counted as lost if the caller never takes it.

use std::convert::Infallible;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use bytes::Bytes;
use hyper::body::{Body, Frame, SizeHint};

use super::{Reply, Shared};

/// hyper takes the next piece only when the socket has taken most of the last.
const PIECE: usize = 128 << 10;

/// Marks a reply that was paid for, or may have been.
#[derive(Clone, Copy)]
pub(super) struct Paid;

pub(super) fn deliver(shared: Arc<Shared>, reply: Reply) -> axum::response::Response {
    match reply.extensions().get::<Paid>() {
        Some(Paid) => reply.map(|rest| axum::body::Body::new(Delivery { shared, rest })),
        None => reply.map(Into::into),
    }
}

struct Delivery {
    shared: Arc<Shared>,
    rest: Bytes,
}

impl Body for Delivery {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        let length = self.rest.len().min(PIECE);
        Poll::Ready((length > 0).then(|| Ok(Frame::data(self.rest.split_to(length)))))
    }

    fn is_end_stream(&self) -> bool {
        self.rest.is_empty()
    }

    fn size_hint(&self) -> SizeHint {
        SizeHint::with_exact(self.rest.len() as u64)
    }
}

impl Drop for Delivery {
    fn drop(&mut self) {
        if !self.rest.is_empty() {
            self.shared.metrics.page_unread();
            tracing::warn!(unread_bytes = self.rest.len(), "a caller did not take its paid page");
        }
    }
}
