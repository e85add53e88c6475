//! Prints a page through the provider that you name, with the key in that provider's variable.
//!
//! ```sh
//! SCRAPINGBEE_API_KEY=... cargo run -p retrywise --example provider -- scrapingbee URL
//! ```

use std::error::Error;
use std::process::ExitCode;

use retrywise::Client;

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let [provider, url] = args.as_slice() else {
        eprintln!("usage: provider NAME URL");
        return ExitCode::from(2);
    };
    if let Err(error) = print_page(provider, url).await {
        eprintln!("{error}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}

async fn print_page(provider: &str, url: &str) -> Result<(), Box<dyn Error>> {
    let client = Client::builder(provider.parse()?).build()?;
    let page = client.get(url).send().await?;
    eprintln!("{} tries, at most {} credits", page.tries().len(), page.cost().credits_at_most());
    println!("{}", page.text());
    Ok(())
}
