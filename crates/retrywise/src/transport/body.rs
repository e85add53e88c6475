//! Reads an answer's body under a size limit and a deadline.

use bytes::Bytes;
use http::{HeaderMap, StatusCode};
use retrywise_core::Failure;
use tokio::time::{Instant, timeout_at};

use super::{Answer, Broken, diagnose};

/// The most that is allocated on the word of a `Content-Length`.
const MAX_RESERVE: usize = 8 << 20;

/// A body that arrives piece by piece.
pub(super) trait Chunks {
    type Error: std::error::Error + 'static;

    /// The length that the head promised, or 0.
    fn promised(&self) -> u64;

    async fn next(&mut self) -> Result<Option<Bytes>, Self::Error>;
}

/// A reqwest body that tells `count` the size of each piece.
pub(super) struct Counted<'a, F> {
    pub(super) response: &'a mut reqwest::Response,
    pub(super) count: F,
}

impl<F: FnMut(usize)> Chunks for Counted<'_, F> {
    type Error = reqwest::Error;

    fn promised(&self) -> u64 {
        self.response.content_length().unwrap_or(0)
    }

    async fn next(&mut self) -> reqwest::Result<Option<Bytes>> {
        let chunk = self.response.chunk().await.map_err(reqwest::Error::without_url)?;
        Ok(chunk.inspect(|chunk| (self.count)(chunk.len())))
    }
}

/// Completes an answer whose head has arrived. A failure keeps that head.
pub(super) async fn read(
    (status, headers): (StatusCode, HeaderMap),
    chunks: impl Chunks,
    limit: usize,
    deadline: Instant,
) -> Result<Answer, Broken> {
    let late = || Broken::new(Failure::ReadTimeout, "the body did not end within the timeout");
    match timeout_at(deadline, collect(chunks, limit)).await.unwrap_or_else(|_| Err(late())) {
        Ok(body) => Ok(Answer { status, headers, body, final_url: None }),
        Err(broken) => Err(Broken { head: Some((status, headers)), ..broken }),
    }
}

async fn collect(mut chunks: impl Chunks, limit: usize) -> Result<Bytes, Broken> {
    let promised = usize::try_from(chunks.promised()).unwrap_or(usize::MAX);
    if promised > limit {
        return Err(Broken::too_large(limit));
    }
    let cut = |error| Broken::new(Failure::CutBody, diagnose::describe(&error));
    // A body that comes in one piece is never copied.
    let mut only = Bytes::new();
    let mut joined = Vec::new();
    while let Some(chunk) = chunks.next().await.map_err(cut)? {
        if only.len() + joined.len() + chunk.len() > limit {
            return Err(Broken::too_large(limit));
        }
        if only.is_empty() && joined.is_empty() {
            only = chunk;
            continue;
        }
        if joined.is_empty() {
            joined.reserve(promised.min(MAX_RESERVE).max(only.len() + chunk.len()));
            joined.extend_from_slice(&std::mem::take(&mut only));
        }
        joined.extend_from_slice(&chunk);
    }
    Ok(if joined.is_empty() { only } else { joined.into() })
}
