//! Starts and asks the servers of a [`Deployment`](crate::Deployment).

use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::thread;
use std::time::{Duration, Instant};

use tempfile::TempDir;

use crate::daemon::Daemon;
use crate::{DeadPort, Identity, program};

/// Of the `default` user, as whom the servers talk to each other and tests give orders.
pub(crate) const ADMIN_PASSWORD: &str = "admin";
/// A sentinel that was starved of CPU does nothing for 30 s.
const HAPPENS_WITHIN: Duration = Duration::from_secs(90);

/// What the nodes of one deployment have in common.
#[derive(Debug)]
pub(crate) struct Installation {
    server: PathBuf,
    cli: PathBuf,
    pub(crate) is_secure: bool,
    pub(crate) folder: TempDir,
}

impl Installation {
    pub(crate) fn find(brand: &str, is_secure: bool) -> Option<Self> {
        let server = program(&format!("{brand}-server"))?;
        let cli = program(&format!("{brand}-cli"))?;
        let (folder, identity) = (TempDir::new().expect("make a folder"), Identity::generate());
        let (certificate, key) = identity.server_pem();
        for (name, pem) in [("root", identity.root_pem()), ("cert", certificate), ("key", key)] {
            fs::write(folder.path().join(format!("{name}.pem")), pem).expect("write a file");
        }
        Some(Self { server, cli, is_secure, folder })
    }

    /// Starts a server with these further settings and arguments.
    pub(crate) fn start(&self, settings: &str, arguments: &[&str]) -> Daemon {
        let reserved = DeadPort::refusing();
        let port = reserved.port();
        let listening = match self.is_secure {
            true => format!(
                "port 0\ntls-port {port}\ntls-auth-clients no\ntls-replication yes\n\
                 tls-cluster yes\ntls-ca-cert-file root.pem\ntls-cert-file cert.pem\n\
                 tls-key-file key.pem\nrequirepass {ADMIN_PASSWORD}"
            ),
            false => format!("port {port}"),
        };
        let file = self.folder.path().join(format!("{port}.conf"));
        let settings = settings.replace("PORT", &port.to_string());
        fs::write(&file, format!("bind 127.0.0.1\nlogfile {port}.log\n{listening}\n{settings}\n"))
            .expect("write a file");
        let mut server = Command::new(&self.server);
        server.arg(file).args(arguments).current_dir(&self.folder);
        let node = Daemon::start(server, reserved);
        self.wait_for(&node, "PING", "PONG");
        node
    }

    /// The node's answer to a command, or why there is none.
    pub(crate) fn ask(&self, node: &Daemon, command: &str) -> String {
        let mut cli = Command::new(&self.cli);
        cli.args(["-h", "127.0.0.1", "-p", &node.port().to_string()]).current_dir(&self.folder);
        if self.is_secure {
            cli.args(["--tls", "--cacert", "root.pem"]).env("REDISCLI_AUTH", ADMIN_PASSWORD);
        }
        let output = cli.args(command.split(' ')).output().expect("run the server's client");
        String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).trim().to_owned()
    }

    /// Repeats a command until its answer has these words.
    pub(crate) fn wait_for(&self, node: &Daemon, command: &str, words: &str) {
        let deadline = Instant::now() + HAPPENS_WITHIN;
        loop {
            let answer = self.ask(node, command);
            if answer.contains(words) {
                return;
            }
            let log =
                || fs::read_to_string(self.folder.path().join(format!("{}.log", node.port())));
            assert!(Instant::now() < deadline, "{command} gives {answer:?}; log: {:?}", log());
            thread::sleep(Duration::from_millis(50));
        }
    }
}
