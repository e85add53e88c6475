//! Puts a reqwest client that already calls ZenRows under the policy. It needs no key if you give
//! it the address of `retrywise sandbox flaky --listen 127.0.0.1:8787`:
//!
//! ```sh
//! cargo run -p retrywise --features middleware --example middleware -- http://127.0.0.1:8787/v1/
//! ```

use std::time::Duration;

use retrywise::{Policy, Provider, Report, RetryMiddleware};

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let sandbox = std::env::args().nth(1).ok_or("usage: middleware SANDBOX_URL")?;
    let inner = reqwest::Client::builder()
        .retry(reqwest::retry::never())
        .redirect(reqwest::redirect::Policy::none())
        .connect_timeout(Duration::from_secs(10))
        .no_proxy()
        .build()?;
    let retries = RetryMiddleware::new(Provider::ZENROWS, &Policy::default().max_credits(25))?;
    let client = reqwest_middleware::ClientBuilder::new(inner).with(retries.clone()).build();

    for number in 1..=5 {
        let page = format!("https://example.com/page/{number}");
        let url = reqwest::Url::parse_with_params(&sandbox, [("apikey", "test"), ("url", &page)])?;
        let response = client.get(url).send().await?;
        if let Some(report) = response.extensions().get::<Report>() {
            println!("page {number}, try {}: {report}", report.tries().len());
        }
    }
    println!("{} credits", retries.usage().spent.credits);
    Ok(())
}
