//! What the tests have in common.

use std::io;
use std::sync::{Mutex, Once};
use std::time::Duration;

use retrywise::{
    Client, ClientBuilder, Error, Failure, Policy, Provider, Reason, Response, Try, ZenRowsClient,
};
use retrywise_testkit::{Reply, Server};

pub(crate) const KEY: &str = "key-CANARY-0123456789";
/// Only ever named to a stand-in for the API, which does not fetch it.
pub(crate) const PAGE: &str = "https://shop.test/page";
/// A try's timeout: quick to wait out, and long enough to connect on a busy machine.
pub(crate) const SHORT: Duration = ms(800);

pub(crate) const fn ms(milliseconds: u64) -> Duration {
    Duration::from_millis(milliseconds)
}

pub(crate) fn policy(settings: &[(&str, &str)]) -> Policy {
    settings.iter().fold(Policy::default(), |policy, (key, value)| policy.set(key, value).unwrap())
}

/// The provider's own preset, with waits of a few milliseconds.
pub(crate) fn quick() -> Policy {
    policy(&[("base", "4ms"), ("floor", "1ms")])
}

/// With quick waits, and its events kept for [`log`].
pub(crate) fn logged<C>(builder: ClientBuilder<C>) -> ClientBuilder<C> {
    start_log();
    builder.policy(quick())
}

pub(crate) fn pointed_at<C>(builder: ClientBuilder<C>, base_url: String) -> ClientBuilder<C> {
    logged(builder).api_key(KEY).base_url(base_url)
}

pub(crate) fn zenrows_at(base_url: String) -> ClientBuilder<ZenRowsClient> {
    pointed_at(ZenRowsClient::builder(), base_url)
}

pub(crate) fn zenrows(api: &Server, policy: Policy) -> ZenRowsClient {
    zenrows_at(api.base_url()).policy(policy).build().unwrap()
}

pub(crate) fn direct_builder() -> ClientBuilder {
    logged(Client::builder(Provider::DIRECT))
}

pub(crate) fn direct(policy: Policy) -> Client {
    direct_builder().policy(policy).build().unwrap()
}

/// Fails once for each target, then serves `page`.
pub(crate) fn failing_once(failure: Reply) -> Server {
    Server::script([failure, Reply::ok("page")])
}

/// Why a call ended, and after how many tries.
pub(crate) fn ending(result: &Result<Response, Error>) -> (Reason, usize) {
    (result.as_ref().map_or_else(|e| e.reason().unwrap(), |_| Reason::Success), tries(result).len())
}

pub(crate) fn tries(result: &Result<Response, Error>) -> &[Try] {
    result.as_ref().map_or_else(|error| error.report().unwrap().tries(), Response::tries)
}

pub(crate) fn failures(result: &Result<Response, Error>) -> Vec<Failure> {
    tries(result).iter().filter_map(|each| each.verdict.failure).collect()
}

pub(crate) fn waits(result: &Result<Response, Error>) -> Vec<Duration> {
    tries(result).iter().filter_map(|each| each.wait).collect()
}

/// The wait that a GET chooses after its first try. The call is dropped before it sleeps it out.
pub(crate) async fn first_wait(builder: ClientBuilder, url: &str) -> Duration {
    let (sender, mut waits) = tokio::sync::mpsc::unbounded_channel();
    let client = builder.on_retry(move |failed| sender.send(failed.wait).unwrap()).build().unwrap();
    tokio::select! {
        biased;
        wait = waits.recv() => wait.flatten().unwrap(),
        result = client.get(url).send() => self::waits(&result)[0],
    }
}

pub(crate) async fn until(holds: impl Fn() -> bool) {
    let poll = async {
        while !holds() {
            tokio::time::sleep(ms(2)).await;
        }
    };
    soon(poll).await;
}

/// Turns a hang into a failure.
pub(crate) async fn soon<T>(future: impl IntoFuture<Output = T>) -> T {
    tokio::time::timeout(Duration::from_secs(20), future).await.expect("it should not hang")
}

static LOG: Mutex<Vec<u8>> = Mutex::new(Vec::new());

/// Every event of every test and library so far.
pub(crate) fn log() -> String {
    String::from_utf8_lossy(&LOG.lock().unwrap()).into_owned()
}

/// One subscriber for the process: those of single threads race in tracing's call-site cache.
fn start_log() {
    static STARTED: Once = Once::new();
    STARTED.call_once(|| {
        let subscriber = tracing_subscriber::fmt().with_max_level(tracing::Level::TRACE);
        subscriber.without_time().with_writer(|| LogWriter).init();
    });
}

struct LogWriter;

impl io::Write for LogWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        LOG.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
