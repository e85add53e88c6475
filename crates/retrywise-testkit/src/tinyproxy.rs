//! A real proxy on loopback.

use std::fs;
use std::net::SocketAddr;
use std::process::Command;

use tempfile::TempDir;

use crate::daemon::Daemon;
use crate::{DeadPort, program};

/// A tinyproxy process that wants a login.
#[derive(Debug)]
pub struct Tinyproxy {
    daemon: Daemon,
    _folder: TempDir,
}

impl Tinyproxy {
    /// Starts it, or gives `None` if the test is to be skipped: see [`program`].
    pub fn start(user: &str, password: &str) -> Option<Self> {
        let program = program("tinyproxy")?;
        let (port, folder) = (DeadPort::refusing(), TempDir::new().expect("make a folder"));
        let file = folder.path().join("tinyproxy.conf");
        let settings = format!(
            "Listen 127.0.0.1\nPort {}\nTimeout 60\nLogLevel Critical\nBasicAuth {user} {password}\n",
            port.port()
        );
        fs::write(&file, settings).expect("write tinyproxy's settings");
        let mut command = Command::new(program);
        command.args(["-d", "-c"]).arg(file);
        Some(Self { daemon: Daemon::start(command, port), _folder: folder })
    }

    /// Where it listens.
    pub fn addr(&self) -> SocketAddr {
        self.daemon.port.addr()
    }
}
