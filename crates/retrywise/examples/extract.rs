//! Prints a page's data as JSON, with the blocking client. It spends 1 to 25 credits.
//!
//! ```sh
//! ZENROWS_API_KEY=... cargo run -p retrywise --example extract -- URL
//! ```

use std::process::ExitCode;

use retrywise::blocking::ZenRowsClient;

fn main() -> ExitCode {
    let Some(url) = std::env::args().nth(1) else {
        eprintln!("usage: extract URL");
        return ExitCode::from(2);
    };
    match ZenRowsClient::from_env().and_then(|client| client.extract(url).send()) {
        Ok(data) => {
            let source = if data.report().fell_back() { "Autoparse" } else { "Extract" };
            eprintln!("{source}, at most {} credits", data.cost().credits_at_most());
            println!("{}", data.text());
            ExitCode::SUCCESS
        }
        Err(error) => {
            eprintln!("{error}");
            ExitCode::FAILURE
        }
    }
}
