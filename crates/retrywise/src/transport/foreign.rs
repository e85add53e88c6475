//! One try through a reqwest client that is the user's, and so has settings of its own.

use std::time::Duration;

use reqwest::{Response, ResponseBuilderExt};
use reqwest_middleware::Error;
use retrywise_core::Failure;
use tokio::time::timeout_at;
use url::{Position, Url};

use super::body::{self, Counted};
use super::{Answer, Broken, deadline_in, diagnose};

/// A whole answer, and the drained response that it was read from.
pub(crate) struct Buffered {
    pub(crate) answer: Answer,
    drained: Response,
}

/// Awaits a response from `url` and reads its body, telling `count` of each piece's length.
/// The outer error is another middleware's, which says nothing of what was sent.
pub(crate) async fn receive(
    sending: impl Future<Output = Result<Response, Error>>,
    url: &Url,
    timeout: Duration,
    limit: usize,
    count: impl FnMut(usize),
) -> Result<Result<Buffered, Broken>, Error> {
    let deadline = deadline_in(timeout);
    let mut response = match timeout_at(deadline, sending).await {
        Ok(Ok(response)) => response,
        Ok(Err(Error::Reqwest(error))) => return Ok(Err(broken(error))),
        Ok(Err(other)) => return Err(other),
        Err(_) => return Ok(Err(Broken::unanswered())),
    };
    let redirected = response.url()[..Position::AfterQuery] != url[..Position::AfterQuery];
    let final_url = redirected.then(|| response.url().to_string());
    let head = (response.status(), std::mem::take(response.headers_mut()));
    let read = body::read(head, Counted { response: &mut response, count }, limit, deadline).await;
    Ok(read.map(|answer| Buffered { answer: Answer { final_url, ..answer }, drained: response }))
}

/// Adds to the diagnosis what our own client never does: follow redirects, and time itself out.
fn broken(error: reqwest::Error) -> Broken {
    let (redirects, timed_out) = (error.is_redirect(), error.is_timeout());
    let broken = diagnose::direct(error);
    match broken.failure {
        Failure::Reset if redirects => Broken { failure: Failure::Redirects, ..broken },
        Failure::Reset if timed_out => Broken { failure: Failure::ReadTimeout, ..broken },
        _ => broken,
    }
}

impl From<Buffered> for Response {
    fn from(Buffered { answer, mut drained }: Buffered) -> Self {
        // Only a builder can give a response its URL, which it keeps in a private extension.
        let mut builder = http::Response::builder().url(drained.url().clone());
        let mut whole = http::Response::new(answer.body);
        *whole.status_mut() = answer.status;
        *whole.version_mut() = drained.version();
        *whole.headers_mut() = answer.headers;
        *whole.extensions_mut() = std::mem::take(drained.extensions_mut());
        whole
            .extensions_mut()
            .extend(builder.extensions_mut().map(std::mem::take).unwrap_or_default());
        whole.into()
    }
}
