//! Follows a chain of pages in a job that survives a crash. Run it twice: the second time it buys
//! nothing. It needs no key if you give it the address of
//! `retrywise sandbox flaky --listen 127.0.0.1:8787`:
//!
//! ```sh
//! cargo run -p retrywise-jobs --example crawl -- http://127.0.0.1:8787/v1/ crawl
//! ```

use retrywise::{Client, Policy, Provider};
use retrywise_jobs::{Job, Plan, State};

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut arguments = std::env::args().skip(1);
    let (sandbox, folder) =
        arguments.next().zip(arguments.next()).ok_or("usage: crawl SANDBOX_URL FOLDER")?;
    let client = Client::builder(Provider::ZENROWS)
        .base_url(sandbox)
        .api_key("test")
        .policy(Policy::default().max_credits(100))
        .build()?;

    let mut job = Job::open(folder, &client, Plan::default())?;
    job.add((1..=3).map(|number| format!("https://example.com/list/{number}"))).await?;
    while let Some(row) = job.next().await {
        if row.state != State::Done {
            println!("{}: {}", row.url, row.state);
            continue;
        }
        println!("{}: {} bytes", row.url, row.read()?.len());
        if row.url.contains("/list/") {
            job.add([row.url.replace("/list/", "/item/")]).await?;
        }
    }
    let total = job.close().await?.status.total;
    println!("{} pages for {} credits", total.done, total.credits);
    Ok(())
}
