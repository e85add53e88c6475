//! Reads an answer's body under a size limit and a deadline.

use std::error::Error;

use bytes::Bytes;
use http::{HeaderMap, StatusCode};
use http_body_util::BodyExt;
use hyper::body::Body;
use retrywise_core::Failure;
use tokio::time::{Instant, timeout_at};

use super::{Answer, Broken, Pooled, diagnose};

/// The most that is allocated on the word of a `Content-Length`.
const MAX_RESERVE: usize = 8 << 20;

/// Completes an answer whose head has arrived. A failure keeps that head.
pub(super) async fn read(
    (status, headers): (StatusCode, HeaderMap),
    chunks: impl Body<Data = Bytes, Error: Error + 'static> + Unpin,
    limit: usize,
    deadline: Instant,
) -> Result<Answer, Broken> {
    let late = || Broken::new(Failure::ReadTimeout, "the body did not end within the timeout");
    match timeout_at(deadline, collect(chunks, limit)).await.unwrap_or_else(|_| Err(late())) {
        Ok(body) => {
            Ok(Answer { status, headers, body, final_url: None, connection: Pooled::default() })
        }
        Err(broken) => Err(Broken { head: Some((status, headers)), ..broken }),
    }
}

async fn collect(
    mut chunks: impl Body<Data = Bytes, Error: Error + 'static> + Unpin,
    limit: usize,
) -> Result<Bytes, Broken> {
    let promised = usize::try_from(chunks.size_hint().lower()).unwrap_or(usize::MAX);
    if promised > limit {
        return Err(Broken::too_large(limit));
    }
    let cut = |error| Broken::new(Failure::CutBody, diagnose::describe(&error));
    // A body that comes in one piece is never copied.
    let mut only = Bytes::new();
    let mut joined = Vec::new();
    while let Some(frame) = chunks.frame().await.transpose().map_err(cut)? {
        let Ok(chunk) = frame.into_data() else { continue };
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
