//! Fetches many pages at once under a spend cap. It needs no key if you give it the address of
//! `retrywise sandbox flaky --listen 127.0.0.1:8787`:
//!
//! ```sh
//! cargo run -p retrywise --example many -- http://127.0.0.1:8787/v1/
//! ```

use retrywise::{Policy, ZenRowsClient};
use tokio::task::JoinSet;

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let sandbox = std::env::args().nth(1).ok_or("usage: many SANDBOX_URL")?;
    let client = ZenRowsClient::builder()
        .base_url(sandbox)
        .api_key("test")
        .policy(Policy::default().max_credits(25))
        .on_retry(|failed| eprintln!("retrying after {}", failed.verdict))
        .build()?;

    // Start them all: the client queues what the plan has no slot for.
    let mut calls = JoinSet::new();
    for number in 1..=30 {
        let request = client.fetch(format!("https://example.com/page/{number}"));
        calls.spawn(async move { (number, request.await) });
    }
    while let Some(call) = calls.join_next().await {
        match call? {
            (number, Ok(page)) => println!("page {number}: {} bytes", page.bytes().len()),
            (number, Err(error)) => println!("page {number}: {error}"),
        }
    }
    println!("{} credits", client.usage().spent.credits);
    Ok(())
}
