//! One try through a reqwest client that is the user's, and so has settings of its own.

use std::time::Duration;

use http::response::Parts;
use http_body_util::BodyExt;
use reqwest::{Body, Response, ResponseBuilderExt};
use reqwest_middleware::Error;
use retrywise_core::{Failure, Page};
use tokio::time::timeout_at;
use url::{Position, Url};

use super::spool::Storage;
use super::{Answer, Broken, body, deadline_in, diagnose};

/// A whole answer, and the rest of the response that it was read from.
pub(crate) struct Buffered {
    pub(crate) answer: Answer,
    url: Url,
    parts: Parts,
}

impl Buffered {
    /// A page from the cache, as if it had come from `url`.
    pub(crate) fn of(page: Page, url: Url) -> Self {
        let (mut parts, ()) = http::Response::new(()).into_parts();
        parts.status = page.status;
        Self { answer: page.into(), url, parts }
    }
}

/// Awaits a response from `url` and reads its body, telling `count` of each piece's length.
/// The outer error is another middleware's, which says nothing of what was sent.
pub(crate) async fn receive(
    sending: impl Future<Output = Result<Response, Error>>,
    url: &Url,
    timeout: Duration,
    limit: usize,
    mut count: impl FnMut(usize),
) -> Result<Result<Buffered, Broken>, Error> {
    let deadline = deadline_in(timeout);
    let response = match timeout_at(deadline, sending).await {
        Ok(Ok(response)) => response,
        Ok(Err(Error::Reqwest(error))) => return Ok(Err(broken(error))),
        Ok(Err(other)) => return Err(other),
        Err(_) => return Ok(Err(Broken::unanswered())),
    };
    let redirected = response.url()[..Position::AfterQuery] != url[..Position::AfterQuery];
    let final_url = redirected.then(|| response.url().to_string());
    let url = response.url().clone();
    let (mut parts, chunks) = http::Response::<Body>::from(response).into_parts();
    let chunks = chunks
        .map_err(reqwest::Error::without_url)
        .inspect_frame(|frame| count(frame.data_ref().map_or(0, |chunk| chunk.len())));
    let head = (parts.status, std::mem::take(&mut parts.headers));
    let read = body::read(head, chunks, Storage { limit, folder: None }, deadline).await;
    Ok(read.map(|answer| Buffered { answer: Answer { final_url, ..answer }, url, parts }))
}

/// An error of reqwest's from before the answer's head.
fn broken(error: reqwest::Error) -> Broken {
    let error = error.without_url();
    let failure = if error.is_builder() {
        Failure::Malformed
    } else if error.is_redirect() {
        Failure::Redirects
    } else if error.is_dns() {
        Failure::Dns
    } else {
        match (error.is_connect(), error.is_timeout()) {
            (true, true) => Failure::ConnectTimeout,
            (true, false) => diagnose::connecting(&error),
            (false, true) => Failure::ReadTimeout,
            (false, false) => diagnose::sending(&error),
        }
    };
    Broken::new(failure, diagnose::describe(&error))
}

impl From<Buffered> for Response {
    fn from(Buffered { answer, url, mut parts }: Buffered) -> Self {
        // Only a builder can give a response its URL, which it keeps in a private extension.
        let mut builder = http::Response::builder().url(url);
        parts.extensions.extend(builder.extensions_mut().map(std::mem::take).unwrap_or_default());
        parts.headers = answer.headers;
        http::Response::from_parts(parts, answer.body).into()
    }
}
