//! Fetches a page under a policy file, such as the `policy.toml` beside this example.
//!
//! ```sh
//! ZENROWS_API_KEY=... cargo run -p retrywise --example policy_file -- FILE URL
//! ```

use std::process::ExitCode;

use retrywise::{Error, Response, ZenRowsClient, load_policy};

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let mut args = std::env::args().skip(1);
    let (Some(file), Some(url)) = (args.next(), args.next()) else {
        eprintln!("usage: policy_file FILE URL");
        return ExitCode::from(2);
    };
    match fetch(&file, url).await {
        Ok(page) => {
            println!("{} bytes: {}", page.bytes().len(), page.report());
            ExitCode::SUCCESS
        }
        Err(error) => {
            eprintln!("{error}");
            ExitCode::FAILURE
        }
    }
}

async fn fetch(file: &str, url: String) -> Result<Response, Error> {
    let client = ZenRowsClient::builder().policy(load_policy(file)?).build()?;
    client.fetch(url).await
}
