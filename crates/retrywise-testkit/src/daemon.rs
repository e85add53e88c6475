//! An outside server's process, on a port of its own.

use std::net::TcpStream;
use std::process::{Child, Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use crate::DeadPort;

const STARTS_WITHIN: Duration = Duration::from_secs(30);

/// Dropping it kills the process.
#[derive(Debug)]
pub(crate) struct Daemon {
    command: Command,
    pub(crate) process: Child,
    pub(crate) port: DeadPort,
}

impl Daemon {
    /// Runs a command that listens on this port, and waits until it does.
    pub(crate) fn start(mut command: Command, port: DeadPort) -> Self {
        let spawned = command.stdin(Stdio::null()).stdout(Stdio::null()).spawn();
        let mut daemon = Self { process: spawned.expect("start a server"), command, port };
        daemon.wait_until_listening();
        daemon
    }

    pub(crate) fn restart(&mut self) {
        self.kill();
        self.process = self.command.spawn().expect("start a server");
        self.wait_until_listening();
    }

    pub(crate) fn kill(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }

    pub(crate) fn port(&self) -> u16 {
        self.port.port()
    }

    fn wait_until_listening(&mut self) {
        let (deadline, program) = (Instant::now() + STARTS_WITHIN, self.command.get_program());
        while TcpStream::connect(self.port.addr()).is_err() {
            assert_eq!(self.process.try_wait().ok().flatten(), None, "{program:?} has ended");
            assert!(Instant::now() < deadline, "{program:?} does not listen");
            thread::sleep(Duration::from_millis(10));
        }
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        self.kill();
    }
}
