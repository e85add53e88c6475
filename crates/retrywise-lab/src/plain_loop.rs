//! The retry loop that people write by hand, as a baseline. Its flaws are the point.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::join_all;
use http::StatusCode;
use http_body_util::{BodyExt, Empty};
use hyper_util::client::legacy::{self, connect::HttpConnector};
use hyper_util::rt::TokioExecutor;
use url::Url;

type Client = legacy::Client<HttpConnector, Empty<Bytes>>;

const TRIES: u32 = 3;
const WAIT: Duration = Duration::from_millis(500);

/// Fetches `urls` through the sandbox at `base_url`, and returns how many came with status 2xx.
/// Any parameters in `base_url` go with every try.
///
/// Each of `concurrency` workers (at least one) gives a URL three tries, half a second apart,
/// repeating after a 429, a 5xx or any transport error, its own `timeout` included.
///
/// # Errors
///
/// If `base_url` is not a URL.
pub async fn plain_loop(
    base_url: &str,
    urls: &[String],
    concurrency: usize,
    timeout: Duration,
) -> Result<u64, url::ParseError> {
    let client =
        legacy::Client::builder(TokioExecutor::new()).retry_canceled_requests(false).build_http();
    let base_url = Url::parse(base_url)?;

    let next = AtomicUsize::new(0);
    let worker = || async {
        let mut pages = 0;
        while let Some(url) = urls.get(next.fetch_add(1, Ordering::Relaxed)) {
            let mut request = base_url.clone();
            request.query_pairs_mut().append_pair("apikey", "sandbox").append_pair("url", url);
            pages += u64::from(obtain(&client, &request, timeout).await);
        }
        pages
    };
    let workers = (0..concurrency.max(1).min(urls.len())).map(|_| worker());
    Ok(join_all(workers).await.into_iter().sum())
}

async fn obtain(client: &Client, request: &Url, timeout: Duration) -> bool {
    for nth in 0..TRIES {
        if nth > 0 {
            tokio::time::sleep(WAIT).await;
        }
        match tokio::time::timeout(timeout, get(client, request)).await.ok().flatten() {
            Some(status) if status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS => {
            }
            Some(status) => return status.is_success(),
            None => {}
        }
    }
    false
}

/// The status, if a whole answer comes.
async fn get(client: &Client, request: &Url) -> Option<StatusCode> {
    let (head, body) = client.get(request.as_str().parse().ok()?).await.ok()?.into_parts();
    body.collect().await.ok().map(|_| head.status)
}
