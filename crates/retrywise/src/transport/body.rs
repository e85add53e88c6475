//! Reads an answer's body under a size limit and a deadline.

use std::error::Error;

use bytes::Bytes;
use http::{HeaderMap, StatusCode};
use http_body_util::BodyExt;
use hyper::body::Body;
use retrywise_core::Failure;
use tokio::time::{Instant, timeout_at};

use super::spool::{Content, Spool, Storage, unblock};
use super::{Answer, Broken, diagnose};

/// Completes an answer whose head has arrived. A failure keeps that head.
pub(super) async fn read(
    (status, headers): (StatusCode, HeaderMap),
    chunks: impl Body<Data = Bytes, Error: Error + 'static> + Unpin,
    storage: Storage,
    deadline: Instant,
) -> Result<Answer, Broken> {
    match collect(chunks, storage, deadline).await {
        Ok(content) => Ok(Answer::new(status, headers, content)),
        Err(broken) => Err(broken.with_head(status, headers)),
    }
}

async fn collect(
    mut chunks: impl Body<Data = Bytes, Error: Error + 'static> + Unpin,
    storage: Storage,
    deadline: Instant,
) -> Result<Content, Broken> {
    let promised = usize::try_from(chunks.size_hint().lower()).unwrap_or(usize::MAX);
    if promised > storage.limit {
        return Err(Broken::too_large(storage.limit));
    }
    let late = |_| Broken::new(Failure::ReadTimeout, "the body did not end within the timeout");
    let mut spool = Spool::new(storage);
    let (mut only, mut is_first) = (None, true);
    while let Some(frame) = timeout_at(deadline, chunks.frame()).await.map_err(late)? {
        let Ok(chunk) = frame.map_err(|error| diagnose::reading(&error))?.into_data() else {
            continue;
        };
        if std::mem::take(&mut is_first) {
            // A body that comes in one piece is never copied.
            if chunk.len() == promised {
                only = Some(chunk);
                continue;
            }
            spool.expect(promised);
        }
        if let Some(first) = only.take() {
            spool.push(&first)?;
        }
        spool.push(&chunk)?;
        if spool.is_full() {
            spool = unblock(|| spool.spill().map(|()| spool)).await?;
        }
    }
    match only {
        Some(bytes) => Ok(Content { bytes, spooled: None }),
        None if spool.has_file() => unblock(|| spool.finish()).await,
        None => spool.finish(),
    }
}
