//! A real Redis server on loopback.

use std::net::TcpStream;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use tempfile::TempDir;

use crate::{RefusingPort, program};

const STARTS_WITHIN: Duration = Duration::from_secs(30);

/// A redis-server process that keeps nothing on disk.
#[derive(Debug)]
pub struct Redis {
    server: PathBuf,
    cli: PathBuf,
    password: String,
    port: RefusingPort,
    folder: TempDir,
    process: Option<Child>,
}

impl Redis {
    /// Starts it, or gives `None` if the test is to be skipped: see [`program`].
    pub fn start() -> Option<Self> {
        Self::with_password("")
    }

    /// The same, wanting this password.
    pub fn with_password(password: &str) -> Option<Self> {
        let mut redis = Self {
            server: program("redis-server")?,
            cli: program("redis-cli")?,
            password: password.to_owned(),
            port: RefusingPort::reserve(),
            folder: TempDir::new().expect("make a folder"),
            process: None,
        };
        redis.restart();
        Some(redis)
    }

    /// Its URL, with the password if it has one.
    pub fn url(&self) -> String {
        match self.password.as_str() {
            "" => format!("redis://{}", self.port.addr()),
            password => format!("redis://:{password}@{}", self.port.addr()),
        }
    }

    /// Runs one command, and gives the lines of its answer.
    pub fn command(&self, words: &[&str]) -> Vec<String> {
        let mut cli = Command::new(&self.cli);
        cli.args(["-h", "127.0.0.1", "-p", &self.port.port().to_string()]).args(words);
        if !self.password.is_empty() {
            cli.env("REDISCLI_AUTH", &self.password);
        }
        let output = cli.output().expect("run redis-cli");
        assert!(output.status.success(), "redis-cli failed: {output:?}");
        String::from_utf8_lossy(&output.stdout).lines().map(str::to_owned).collect()
    }

    /// Kills it. Its port then refuses connections.
    pub fn stop(&mut self) {
        if let Some(mut process) = self.process.take() {
            let _ = process.kill();
            let _ = process.wait();
        }
    }

    /// Kills it if it runs, and starts it on the same port with no data.
    pub fn restart(&mut self) {
        self.stop();
        let mut command = Command::new(&self.server);
        command.args(["--bind", "127.0.0.1", "--port", &self.port.port().to_string()]);
        command.args(["--save", "", "--requirepass", &self.password]).current_dir(&self.folder);
        let spawned = command.stdin(Stdio::null()).stdout(Stdio::null()).spawn();
        let process = self.process.insert(spawned.expect("start redis-server"));
        let deadline = Instant::now() + STARTS_WITHIN;
        while TcpStream::connect(self.port.addr()).is_err() {
            assert_eq!(process.try_wait().ok().flatten(), None, "redis-server has ended");
            assert!(Instant::now() < deadline, "redis-server does not listen");
            thread::sleep(Duration::from_millis(10));
        }
    }
}

impl Drop for Redis {
    fn drop(&mut self) {
        self.stop();
    }
}
