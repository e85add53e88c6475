//! Has the core judge a try, on another thread if that takes parsing a page.

use std::num::NonZero;
use std::sync::LazyLock;
use std::{panic, thread};

use bytes::Bytes;
use http::HeaderMap;
use retrywise_core::{Outcome, Unwrapped, Verdict};
use tokio::sync::Semaphore;

use crate::executor::Ticket;
use crate::transport::{Answer, Broken};

/// A tree is many times its page's size, so no more are built at once than there are cores.
static PARSERS: LazyLock<Semaphore> =
    LazyLock::new(|| Semaphore::new(thread::available_parallelism().map_or(1, NonZero::get)));

impl Ticket {
    /// `body` is as much of the answer's as the checks read, and none if they read nothing.
    /// `download` is the page that it links to.
    pub(crate) async fn read_answer(
        &self,
        answer: &Answer,
        body: Option<Bytes>,
        download: Option<Bytes>,
        wire_bytes: u64,
    ) -> (Verdict, Option<Unwrapped>) {
        let (status, headers) = (answer.status.as_u16(), &answer.headers);
        let seen = outcome(status, headers, &body, &download, &answer.final_url, wire_bytes);
        if let Some(read) = self.fetch().read_if_quick(seen, self.now()) {
            return read;
        }
        let (fetch, now, permit) = (self.fetch().clone(), self.now(), PARSERS.acquire().await);
        let (headers, url) = (headers.clone(), answer.final_url.clone());
        let (body, download) = (body.clone(), download.clone());
        let read = tokio::task::spawn_blocking(move || {
            let _permit = permit;
            fetch.read(outcome(status, &headers, &body, &download, &url, wire_bytes), now)
        });
        match read.await.map_err(|error| error.try_into_panic()) {
            Ok(read) => read,
            Err(Ok(cause)) => panic::resume_unwind(cause),
            // The runtime is shutting down, and starts no more threads.
            Err(Err(_)) => self.fetch().read(seen, self.now()),
        }
    }

    pub(crate) fn judge_failure(&self, broken: &Broken, wire_bytes: u64) -> Verdict {
        let head = broken.head.as_ref().map(|(status, headers)| (status.as_u16(), headers));
        self.judge(Outcome::failure(broken.failure, head).wire_bytes(wire_bytes))
    }
}

fn outcome<'a>(
    status: u16,
    headers: &'a HeaderMap,
    body: &'a Option<Bytes>,
    download: &'a Option<Bytes>,
    final_url: &'a Option<String>,
    wire_bytes: u64,
) -> Outcome<'a> {
    let outcome = match body {
        Some(body) => Outcome::answer(status, headers, body),
        None => Outcome::head(status, headers),
    };
    let outcome = download.as_deref().map_or(outcome, |page| outcome.with_download(page));
    outcome.redirected_to(final_url.as_deref()).wire_bytes(wire_bytes)
}
