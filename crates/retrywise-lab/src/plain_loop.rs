//! The retry loop that people write by hand, as a baseline. Its flaws are the point.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use futures_util::future::join_all;
use reqwest::{Client, StatusCode, redirect, retry};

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
/// If `base_url` is not a URL, or the HTTP client cannot be built.
pub async fn plain_loop(
    base_url: &str,
    urls: &[String],
    concurrency: usize,
    timeout: Duration,
) -> Result<u64, reqwest::Error> {
    let client = Client::builder()
        .no_proxy()
        .retry(retry::never())
        .redirect(redirect::Policy::none())
        // The sandbox speaks plain HTTP, and must work on a machine without root certificates.
        .tls_certs_only([])
        .timeout(timeout)
        .build()?;
    let base_url = client.get(base_url).build()?.url().clone();

    let next = AtomicUsize::new(0);
    let worker = || async {
        let mut pages = 0;
        while let Some(url) = urls.get(next.fetch_add(1, Ordering::Relaxed)) {
            let mut request = base_url.clone();
            request.query_pairs_mut().append_pair("apikey", "sandbox").append_pair("url", url);
            pages += u64::from(obtain(&client, request.as_str()).await);
        }
        pages
    };
    let workers = (0..concurrency.max(1).min(urls.len())).map(|_| worker());
    Ok(join_all(workers).await.into_iter().sum())
}

async fn obtain(client: &Client, request: &str) -> bool {
    for nth in 0..TRIES {
        if nth > 0 {
            tokio::time::sleep(WAIT).await;
        }
        match get(client, request).await {
            Ok(status) if status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS => {}
            Ok(status) => return status.is_success(),
            Err(_) => {}
        }
    }
    false
}

async fn get(client: &Client, request: &str) -> reqwest::Result<StatusCode> {
    let response = client.get(request).send().await?;
    let status = response.status();
    response.bytes().await?;
    Ok(status)
}
