//! Serves the conformance cases to a runner in any language: see `conformance/README.md`.

use std::io::{self, Write};

use retrywise_testkit::conformance::Suite;

fn main() -> io::Result<()> {
    let suite = Suite::start();
    writeln!(io::stdout(), "{}", serde_json::to_string(&suite.cases().collect::<Vec<_>>())?)?;
    // Stdin closes however the runner ends, so no server outlives it.
    io::copy(&mut io::stdin(), &mut io::sink()).map(drop)
}
