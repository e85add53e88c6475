//! Shares slots and a daily spend cap with other processes. Start `redis-server` and
//! `retrywise sandbox --listen 127.0.0.1:8787`, then run several of these at once:
//!
//! ```sh
//! cargo run -p retrywise --features fleet --example fleet -- \
//!     redis://127.0.0.1:6379 http://127.0.0.1:8787/v1/
//! ```

use retrywise::{Fleet, Policy, Reason, ZenRowsClient};

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut arguments = std::env::args().skip(1);
    let (server, sandbox) =
        arguments.next().zip(arguments.next()).ok_or("usage: fleet REDIS_URL SANDBOX_URL")?;
    let fleet = Fleet::connect(&server)?;
    let client = ZenRowsClient::builder()
        .base_url(sandbox)
        .api_key("test")
        .policy(Policy::default().max_credits(25).set("spend.period", "1d")?)
        .fleet(fleet.clone())
        .build()?;

    for number in 1..=20 {
        match client.fetch(format!("https://example.com/page/{number}")).await {
            Ok(page) => println!("page {number}: {} bytes", page.bytes().len()),
            Err(error) if error.reason() == Some(Reason::SpendCap) => {
                match fleet.outage() {
                    Some(cause) => println!("the fleet's server is away: {cause}"),
                    None => println!("the account has reached today's cap"),
                }
                break;
            }
            Err(error) => println!("page {number}: {error}"),
        }
    }
    println!("all processes together have spent {} credits", client.usage().spent.credits);
    Ok(())
}
