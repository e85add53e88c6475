//! A real proxy on loopback.

use std::net::{SocketAddr, TcpStream};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{fs, thread};

use tempfile::TempDir;

use crate::{RefusingPort, program};

const STARTS_WITHIN: Duration = Duration::from_secs(30);

/// A tinyproxy process that wants a login.
#[derive(Debug)]
pub struct Tinyproxy {
    process: Child,
    port: RefusingPort,
    _folder: TempDir,
}

impl Tinyproxy {
    /// Starts it, or gives `None` if the test is to be skipped: see [`program`].
    pub fn start(user: &str, password: &str) -> Option<Self> {
        let program = program("tinyproxy")?;
        let (port, folder) = (RefusingPort::reserve(), TempDir::new().expect("make a folder"));
        let file = folder.path().join("tinyproxy.conf");
        let settings = format!(
            "Listen 127.0.0.1\nPort {}\nTimeout 60\nLogLevel Critical\nBasicAuth {user} {password}\n",
            port.port()
        );
        fs::write(&file, settings).expect("write tinyproxy's settings");
        let mut command = Command::new(program);
        command.args(["-d", "-c"]).arg(file).stdin(Stdio::null()).stdout(Stdio::null());
        let process = command.spawn().expect("start tinyproxy");
        let mut proxy = Self { process, port, _folder: folder };
        proxy.wait_until_listening();
        Some(proxy)
    }

    /// Where it listens.
    pub fn addr(&self) -> SocketAddr {
        self.port.addr()
    }

    fn wait_until_listening(&mut self) {
        let deadline = Instant::now() + STARTS_WITHIN;
        while TcpStream::connect(self.addr()).is_err() {
            assert_eq!(self.process.try_wait().ok().flatten(), None, "tinyproxy has ended");
            assert!(Instant::now() < deadline, "tinyproxy does not listen");
            thread::sleep(Duration::from_millis(10));
        }
    }
}

impl Drop for Tinyproxy {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
