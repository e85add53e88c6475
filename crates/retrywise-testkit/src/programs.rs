//! Outside programs that some tests need.

use std::env;
use std::io::{self, Write};
use std::path::PathBuf;

/// Where servers are installed, and which a user's `PATH` often lacks.
const SERVER_FOLDERS: [&str; 3] = ["/usr/sbin", "/usr/local/sbin", "/opt/homebrew/sbin"];

/// The path of a program that the calling test needs, or `None` after saying that it is skipped.
///
/// With `CI` set, a missing program fails the test instead.
///
/// ```no_run
/// let Some(curl) = retrywise_testkit::program("curl") else { return };
/// ```
#[track_caller]
pub fn program(name: &str) -> Option<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    let found = env::split_paths(&path)
        .chain(SERVER_FOLDERS.map(PathBuf::from))
        .map(|folder| folder.join(format!("{name}{}", env::consts::EXE_SUFFIX)))
        .find(|file| file.is_file());
    if found.is_none() {
        let in_ci = env::var_os("CI").is_some_and(|value| !value.is_empty());
        assert!(!in_ci, "{name} is not installed, and with CI set no test is skipped");
        let thread = std::thread::current();
        let test = thread.name().unwrap_or("a test");
        // The harness would swallow an `eprintln!` from a test that passes.
        let _ = writeln!(io::stderr(), "skipped {test}: {name} is not installed");
    }
    found
}
