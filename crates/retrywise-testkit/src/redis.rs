//! A real Redis server on loopback.

use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;

use crate::daemon::Daemon;
use crate::{DeadPort, program};

/// A redis-server process that keeps nothing on disk.
#[derive(Debug)]
pub struct Redis {
    server: Daemon,
    cli: PathBuf,
    password: String,
    _folder: TempDir,
}

impl Redis {
    /// Starts it, or gives `None` if the test is to be skipped: see [`program`].
    pub fn start() -> Option<Self> {
        Self::with_password("")
    }

    /// The same, wanting this password.
    pub fn with_password(password: &str) -> Option<Self> {
        let (mut server, cli) = (Command::new(program("redis-server")?), program("redis-cli")?);
        let (port, folder) = (DeadPort::refusing(), TempDir::new().expect("make a folder"));
        server.args(["--bind", "127.0.0.1", "--port", &port.port().to_string()]);
        server.args(["--save", "", "--requirepass", password]).current_dir(&folder);
        let server = Daemon::start(server, port);
        Some(Self { server, cli, password: password.to_owned(), _folder: folder })
    }

    /// Its URL, with the password if it has one.
    pub fn url(&self) -> String {
        match self.password.as_str() {
            "" => format!("redis://{}", self.server.port.addr()),
            password => format!("redis://:{password}@{}", self.server.port.addr()),
        }
    }

    /// Runs one command, and gives the lines of its answer.
    pub fn command(&self, words: &[&str]) -> Vec<String> {
        let mut cli = Command::new(&self.cli);
        cli.args(["-h", "127.0.0.1", "-p", &self.server.port().to_string()]).args(words);
        if !self.password.is_empty() {
            cli.env("REDISCLI_AUTH", &self.password);
        }
        let output = cli.output().expect("run redis-cli");
        assert!(output.status.success(), "redis-cli failed: {output:?}");
        String::from_utf8_lossy(&output.stdout).lines().map(str::to_owned).collect()
    }

    /// Kills it. Its port then refuses connections.
    pub fn stop(&mut self) {
        self.server.kill();
    }

    /// Kills it if it runs, and starts it on the same port with no data.
    pub fn restart(&mut self) {
        self.server.restart();
    }
}
