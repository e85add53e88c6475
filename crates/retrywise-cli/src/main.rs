//! The `retrywise` command. The Python and Node packages call the same function.

use std::env;
use std::process::ExitCode;

fn main() -> ExitCode {
    retrywise_cli::main(env::args_os().skip(1).collect()).into()
}
