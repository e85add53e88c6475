//! Runs the binary.

use std::io::Write;
use std::path::PathBuf;
use std::process::{Child, Command, Output, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use retrywise_testkit::Server;
use tempfile::TempDir;

pub(crate) const KEY: &str = "key-0123456789abcdef";
pub(crate) const URL: &str = "https://shop.test/a?b=1";

/// The state folder of this test's processes.
pub(crate) fn state_home() -> PathBuf {
    thread_local!(static FOLDER: TempDir = TempDir::new().unwrap());
    FOLDER.with(|folder| folder.path().to_owned())
}

/// The binary with these arguments, a test key, no stdin, and its output captured.
pub(crate) fn retrywise(args: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_retrywise"));
    command.args(args).env("ZENROWS_API_KEY", KEY).env("XDG_STATE_HOME", state_home());
    for name in ["http_proxy", "https_proxy", "all_proxy", "no_proxy"] {
        command.env_remove(name).env_remove(name.to_uppercase());
    }
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

/// The same, with `api` in place of the real API.
pub(crate) fn against(api: &Server, args: &[&str]) -> Command {
    let mut command = retrywise(args);
    command.args(["--base-url", &api.base_url()]);
    command
}

/// Fetches [`URL`] through `api`.
pub(crate) fn fetch(api: &Server, flags: &[&str]) -> Ran {
    against(api, &["fetch", URL]).args(flags).run()
}

pub(crate) trait Run {
    fn start(&mut self) -> Running;

    fn run(&mut self) -> Ran {
        self.start().finish()
    }
}

impl Run for Command {
    fn start(&mut self) -> Running {
        Running(Some(self.spawn().unwrap()))
    }
}

/// A process that is killed if its test fails first.
pub(crate) struct Running(Option<Child>);

impl Running {
    pub(crate) fn child(&mut self) -> &mut Child {
        self.0.as_mut().unwrap()
    }

    /// Writes to a piped stdin, and closes it.
    pub(crate) fn feed(mut self, input: &[u8]) -> Self {
        self.child().stdin.take().unwrap().write_all(input).unwrap();
        self
    }

    #[cfg(unix)]
    pub(crate) fn signal(&mut self, signal: rustix::process::Signal) {
        let pid = rustix::process::Pid::from_child(self.child());
        rustix::process::kill_process(pid, signal).unwrap();
    }

    pub(crate) fn finish(mut self) -> Ran {
        let Output { status, stdout, stderr } = self.0.take().unwrap().wait_with_output().unwrap();
        Ran { code: status.code(), stdout, stderr: String::from_utf8(stderr).unwrap() }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if let Some(child) = &mut self.0 {
            let _ = child.kill();
            let _ = child.wait();
        }
    }
}

pub(crate) struct Ran {
    pub(crate) code: Option<i32>,
    pub(crate) stdout: Vec<u8>,
    pub(crate) stderr: String,
}

impl Ran {
    #[track_caller]
    pub(crate) fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{}", self.stderr);
        self
    }

    #[track_caller]
    pub(crate) fn says(self, words: &str) -> Self {
        assert!(self.stderr.contains(words), "no {words:?} in: {}", self.stderr);
        self
    }

    #[track_caller]
    pub(crate) fn hides(self, secret: &str) -> Self {
        let all = self.text() + &self.stderr;
        assert!(!all.contains(secret), "{secret:?} in: {all}");
        self
    }

    #[track_caller]
    pub(crate) fn prints(self, bytes: impl AsRef<[u8]>) -> Self {
        assert_eq!(self.stdout, bytes.as_ref());
        self
    }

    pub(crate) fn text(&self) -> String {
        String::from_utf8_lossy(&self.stdout).into_owned()
    }

    pub(crate) fn json(&self) -> serde_json::Value {
        serde_json::from_slice(&self.stdout).unwrap()
    }
}

#[track_caller]
pub(crate) fn wait_until(holds: impl Fn() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !holds() {
        assert!(Instant::now() < deadline, "it never happened");
        thread::sleep(Duration::from_millis(10));
    }
}
