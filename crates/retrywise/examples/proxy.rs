//! Fetches pages through the environment's proxy, and stops sending after 50 MB.
//!
//! ```sh
//! ALL_PROXY=http://user:password@host:port cargo run -p retrywise --example proxy -- URL...
//! ```

use retrywise::{Client, Error, Policy, Provider};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Error> {
    let policy = Policy::default().max_bytes(50_000_000);
    let client = Client::builder(Provider::DIRECT).proxy_from_env().policy(policy).build()?;
    eprintln!("Proxy: {}", client.proxy_in_use().as_deref().unwrap_or("none"));
    for url in std::env::args().skip(1) {
        match client.get(&url).await {
            Ok(page) => println!("{url}: {} bytes on the wire", page.cost().bytes),
            Err(error) => eprintln!("{url}: {error}"),
        }
    }
    Ok(())
}
