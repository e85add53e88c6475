//! Reads a TCP server's greeting under the policy, waiting for the server to come up.
//!
//! ```sh
//! cargo run -p retrywise --example operation -- 127.0.0.1:2525
//! ```

use std::io::{self, ErrorKind};

use retrywise::{Policy, Runner, Verdict};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::net::TcpStream;

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let address = std::env::args().nth(1).ok_or("usage: operation HOST:PORT")?;
    let runner = Runner::new(&Policy::default().set("timeout", "5s")?)?;

    let outcome = runner.on(&address).run(|| greeting(&address), classify).await;
    eprintln!("{}", outcome.report);
    print!("{}", outcome.result??);
    Ok(())
}

async fn greeting(address: &str) -> io::Result<String> {
    let mut line = String::new();
    BufReader::new(TcpStream::connect(address).await?.take(1024)).read_line(&mut line).await?;
    Ok(line)
}

fn classify(result: &io::Result<String>) -> Verdict {
    match result.as_ref().map_err(io::Error::kind) {
        Ok(_) => Verdict::success(),
        Err(ErrorKind::ConnectionRefused | ErrorKind::ConnectionReset) => Verdict::transient(),
        Err(_) => Verdict::permanent(),
    }
}
