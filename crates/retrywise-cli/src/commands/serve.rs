//! `retrywise serve`

use std::env;
use std::fs::File;
use std::io::{self, Read};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Context;
use retrywise::{Client, Policy, Provider};
use retrywise_core::{parse_duration, parse_size};
use retrywise_serve::gateway::{self, Gateway, Limits, LogLevel, Settings, Token};
use tokio::sync::oneshot;

use crate::args::{FleetArgs, NameOrFile, PolicyArgs, at_least_one, warn_of_short_timeout};
use crate::console;
use crate::exit::{Exit, Result};
use crate::interrupt::Interrupts;

/// The token has no flag, since any user of the machine can read a process's arguments.
const TOKEN_VARIABLE: &str = "RETRYWISE_TOKEN";

#[derive(clap::Args)]
pub(crate) struct Serve {
    /// The IP address and port to serve on. Port 0 picks a free one. Any address but loopback
    /// needs a token
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8788", value_parser = address)]
    listen: SocketAddr,

    /// A file with the token that callers must show [default: the text of RETRYWISE_TOKEN]
    #[arg(long, value_name = "FILE")]
    token_file: Option<PathBuf>,

    /// A name by which callers reach the gateway, besides localhost and IP addresses. May be
    /// repeated
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    allow_host: Vec<String>,

    /// The most requests in flight for each key [default: the plan's limit, or 16]
    #[arg(short, long, value_name = "N", value_parser = at_least_one::<u32>)]
    concurrency: Option<u32>,

    /// What to log: off, error, warn, info (retries, failures and refusals) or debug (every call)
    #[arg(long, value_name = "LEVEL", default_value = "info")]
    log: LogLevel,

    /// Log one JSON object to a line
    #[arg(long)]
    log_json: bool,

    /// The API to stand in front of: a name, or a FILE.toml. Each caller brings its own key
    #[arg(long, value_name = "NAME", default_value = "zenrows", help_heading = "Provider")]
    #[arg(value_parser = NameOrFile, hide_possible_values = true)]
    provider: Provider,

    /// Another address for the API, such as a sandbox's. Plain http is for loopback only
    #[arg(long, value_name = "URL", help_heading = "Provider")]
    base_url: Option<String>,

    #[command(flatten)]
    policy: PolicyArgs,

    #[command(flatten)]
    limits: LimitArgs,

    #[command(flatten)]
    fleet: FleetArgs,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Limits")]
struct LimitArgs {
    /// The most API keys to keep state for
    #[arg(long, value_name = "N", value_parser = at_least_one::<u64>)]
    #[arg(default_value_t = Limits::default().keys)]
    max_keys: u64,

    /// The most callers that may wait for an answer
    #[arg(long, value_name = "N", value_parser = at_least_one::<u64>)]
    #[arg(default_value_t = Limits::default().waiting)]
    max_waiting: u64,

    /// The most memory for request bodies and unread answers
    #[arg(long, value_name = "SIZE", default_value = "1GiB", value_parser = parse_size)]
    max_held: u64,

    /// The longest target URL [default: the policy's limits.url, 16KiB]
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    max_url: Option<u64>,

    /// The largest request body [default: the policy's limits.body, 16MiB]
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    max_body: Option<u64>,

    /// The most memory for paid pages whose callers have disconnected
    #[arg(long, value_name = "SIZE", default_value = "256MiB", value_parser = parse_size)]
    max_kept: u64,

    /// How long to keep a paid page whose caller has disconnected
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = parse_duration)]
    keep_for: Duration,

    /// How long a caller may take to send its headers or its body, or may leave its answer unread
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = some_time)]
    request_timeout: Duration,
}

impl Serve {
    pub(super) async fn run(self) -> Result<Exit> {
        gateway::log_to_stderr(self.log, self.log_json);
        // Before the address is out, so that whoever reads it can already stop us cleanly.
        let mut interrupts = Interrupts::listen()?;
        let settings = Settings {
            listen: self.listen,
            token: self.token()?,
            allowed_hosts: self.allow_host.clone(),
            limits: self.limits.read(),
        };
        let gateway = Gateway::bind(self.upstream()?, &settings)?;
        console::print(format!("{}\n", gateway.base_url()))?;

        let (drain, told_to_drain) = oneshot::channel();
        let interrupted_twice = async {
            interrupts.next().await;
            let _ = drain.send(());
            interrupts.next().await;
        };
        tokio::select! {
            () = gateway.serve(async { told_to_drain.await.unwrap_or(()) }) => Ok(Exit::Success),
            () = interrupted_twice => Ok(Exit::Interrupted),
        }
    }

    fn upstream(&self) -> anyhow::Result<Client> {
        let flags = [
            ("concurrency", self.concurrency.map(u64::from)),
            ("limits.url", self.limits.max_url),
            ("limits.body", self.limits.max_body),
        ];
        let mut given = flags.into_iter().filter_map(|(key, value)| Some((key, value?)));
        let flags = given.try_fold(Policy::default(), |all, (key, value)| all.set(key, value))?;
        let policy = flags.over(self.policy.read()?);
        if policy != policy.clone().without_fields() {
            console::warn("the gateway hands on pages whole, so it ignores fields and schema");
        }
        let mut client = gateway::client(self.provider, policy)?;
        if let Some(url) = &self.base_url {
            client = client.base_url(url);
        }
        let (client, _) = self.fleet.join(client)?;
        client.executor().check_store()?;
        warn_of_short_timeout(client.executor().rules());
        Ok(client)
    }

    fn token(&self) -> anyhow::Result<Option<Token>> {
        let text = match &self.token_file {
            Some(path) => Some(read_token(path).context("cannot read --token-file")?),
            None => env::var_os(TOKEN_VARIABLE).map(|text| text.to_string_lossy().into_owned()),
        };
        Ok(text.as_deref().map(str::parse).transpose()?)
    }
}

fn read_token(path: &Path) -> anyhow::Result<String> {
    const MAX_BYTES: u64 = 16 << 10;
    let text = io::read_to_string(File::open(path)?.take(MAX_BYTES + 1))?;
    anyhow::ensure!(text.len() as u64 <= MAX_BYTES, "it is over 16KiB; is it the right file?");
    Ok(text)
}

impl LimitArgs {
    fn read(&self) -> Limits {
        Limits {
            keys: self.max_keys,
            waiting: self.max_waiting,
            held_bytes: self.max_held,
            kept_bytes: self.max_kept,
            keep_for: self.keep_for,
            request_timeout: self.request_timeout,
        }
    }
}

fn address(text: &str) -> std::result::Result<SocketAddr, &'static str> {
    text.replacen("localhost:", "127.0.0.1:", 1).parse().map_err(|_| "write it like 127.0.0.1:8788")
}

fn some_time(text: &str) -> anyhow::Result<Duration> {
    let time = Some(parse_duration(text)?).filter(|time| !time.is_zero());
    time.context("no request could arrive in no time; write it like 30s")
}
