//! A gateway on a loopback port, and callers that write their own bytes.

mod answers;
mod cache;
mod clients;
mod guards;
mod limits;
mod orphans;
mod parks;
mod requests;
mod routes;

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::thread;
use std::time::{Duration, Instant};

use retrywise::{ClientBuilder, Policy, Provider};
use retrywise_serve::gateway::{self, Gateway, Limits, Settings};
use retrywise_testkit::{Reply, Server};
use tokio::runtime::{Builder, Runtime};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

const KEY: &str = "key-0123456789abcdef";
const PATIENCE: Duration = Duration::from_secs(30);

/// The path and query that ask for `https://shop.test/{name}`.
fn page(name: &str) -> String {
    page_for(KEY, name)
}

fn page_for(key: &str, name: &str) -> String {
    format!("/v1/?apikey={key}&url=https://shop.test/{name}")
}

fn pages() -> Server {
    Server::script([Reply::ok("page")])
}

/// Never answers for the page `hang`.
fn hanging() -> Server {
    Server::start(
        |seen| if seen.target().ends_with("hang") { Reply::hang() } else { Reply::ok("page") },
    )
}

fn quick() -> Policy {
    Policy::default().max_wait(Duration::from_millis(5))
}

fn upstream(api: &Server, policy: Policy) -> ClientBuilder {
    gateway::client(Provider::ZENROWS, in_memory(policy)).unwrap().base_url(api.base_url())
}

fn settings() -> Settings {
    let listen = "127.0.0.1:0".parse().unwrap();
    Settings { listen, token: None, allowed_hosts: Vec::new(), limits: Limits::default() }
}

#[track_caller]
fn wait_until(holds: impl Fn() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !holds() {
        assert!(Instant::now() < deadline, "it never happened");
        thread::sleep(Duration::from_millis(5));
    }
}

struct Running {
    address: SocketAddr,
    base_url: String,
    stop: CancellationToken,
    serving: JoinHandle<()>,
    runtime: Runtime,
}

impl Running {
    fn start(upstream: ClientBuilder, settings: &Settings) -> Self {
        let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let bind = async { Gateway::bind(upstream.build().unwrap(), settings).unwrap() };
        let (gateway, stop) = (runtime.block_on(bind), CancellationToken::new());
        let (address, base_url) = (gateway.address(), gateway.base_url());
        let serving = runtime.spawn(gateway.serve(stop.clone().cancelled_owned()));
        Self { address, base_url, stop, serving, runtime }
    }

    fn before(api: &Server) -> Self {
        Self::with(api, quick(), |_| {})
    }

    fn with(api: &Server, policy: Policy, limit: impl FnOnce(&mut Limits)) -> Self {
        let mut settings = settings();
        limit(&mut settings.limits);
        Self::start(upstream(api, policy), &settings)
    }

    fn write(&self, bytes: &str) -> Caller {
        let mut socket = TcpStream::connect(self.address).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        socket.write_all(bytes.as_bytes()).unwrap();
        Caller(socket)
    }

    fn send(&self, method: &str, target: &str, headers: &[&str], body: &str) -> Caller {
        let mut head = format!("{method} {target} HTTP/1.1\r\nconnection: close\r\n");
        if !headers.iter().any(|header| header.starts_with("host:")) {
            head += &format!("host: {}\r\n", self.address);
        }
        head.extend(headers.iter().flat_map(|header| [header, "\r\n"]));
        self.write(&format!("{head}\r\n{body}"))
    }

    fn ask(&self, target: &str) -> Caller {
        self.send("GET", target, &[], "")
    }

    fn get(&self, target: &str) -> Answer {
        self.ask(target).answer()
    }

    fn get_with(&self, target: &str, headers: &[&str]) -> Answer {
        self.send("GET", target, headers, "").answer()
    }

    fn post(&self, target: &str, body: &str) -> Caller {
        self.send("POST", target, &[&format!("content-length: {}", body.len())], body)
    }

    fn metric(&self, name: &str) -> u64 {
        let (all, prefix) = (self.get("/metrics").body, format!("retrywise_{name} "));
        let value = all.lines().find_map(|line| line.strip_prefix(&prefix));
        value.unwrap_or_else(|| panic!("no {name} in {all}")).parse().unwrap()
    }

    #[track_caller]
    fn wait_for(&self, metric: &str, value: u64) {
        wait_until(|| self.metric(metric) == value);
    }
}

/// A connection. Dropping it is how a caller leaves.
struct Caller(TcpStream);

impl Caller {
    fn until_closed(mut self) -> String {
        let mut text = String::new();
        self.0.read_to_string(&mut text).unwrap();
        text
    }

    fn answer(self) -> Answer {
        let text = self.until_closed();
        let (head, body) = text.split_once("\r\n\r\n").unwrap();
        Answer { status: head[9..12].parse().unwrap(), head: head.into(), body: body.into() }
    }
}

#[derive(Debug)]
struct Answer {
    status: u16,
    head: String,
    body: String,
}

impl Answer {
    fn header(&self, name: &str) -> Option<&str> {
        self.head.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "))
    }

    #[track_caller]
    fn is(self, status: u16, body: &str) -> Self {
        assert_eq!((self.status, &*self.body), (status, body));
        self
    }

    #[track_caller]
    fn problem(self, status: u16, code: &str) -> Self {
        assert_eq!(self.header("content-type"), Some("application/problem+json"), "{self:?}");
        let document: serde_json::Value = serde_json::from_str(&self.body).unwrap();
        assert_eq!(document["code"], format!("retrywise_{code}"));
        assert_eq!(self.status, status);
        assert_eq!(self.header("retry-after").is_some(), status == 503);
        assert!(!self.body.contains(KEY));
        self
    }

    #[track_caller]
    fn ended(self, reason: &str, tries: usize) -> Self {
        assert_eq!(self.header("retrywise-reason"), Some(reason));
        assert_eq!(self.header("retrywise-tries"), Some(&*tries.to_string()));
        self
    }
}

/// Keeps a cap out of the user's state folder, unless the policy names a ledger.
fn in_memory(policy: Policy) -> Policy {
    policy.over(Policy::default().set("ledger", "none").unwrap())
}
