//! An answer on its way to its caller. A paid one is counted as lost if the caller never takes it.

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

/// A reply's body.
pub(super) struct Delivery {
    rest: Bytes,
    /// Where its loss would be counted, if it is paid for.
    paid: Option<Arc<Shared>>,
}

pub(super) fn deliver(shared: &Arc<Shared>, reply: Reply) -> http::Response<Delivery> {
    let paid = reply.extensions().get::<Paid>().map(|Paid| shared.clone());
    reply.map(|rest| Delivery { rest, paid })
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
        if let Some(shared) = self.paid.as_ref().filter(|_| !self.rest.is_empty()) {
            shared.metrics.unread.inc();
            tracing::warn!(unread_bytes = self.rest.len(), "a caller did not take its paid page");
        }
    }
}
