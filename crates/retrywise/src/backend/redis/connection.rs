//! The records in Redis: read with the server's time, and written back by compare-and-set.
//! The server holds no rule, and understands nothing of what it keeps.

use std::time::Duration;

use redis::Script;
use retrywise_core::{Account, Host, HostKey, Provider, Time};
use serde::Serialize;
use serde::de::DeserializeOwned;
use sha2::{Digest, Sha256};

use crate::error::Error;

/// Another format gets other keys, so that two releases never misread each other.
const FORMAT: &str = "v1";
const REVISION_LENGTH: usize = 16;
const TIMEOUT: Duration = Duration::from_secs(2);
/// Longer than any pause. A park is written again by each probe.
const KEEP_IDLE: Duration = Duration::from_secs(6 * 3600);

/// Why the store cannot be used now. It never holds the server's URL.
#[derive(Debug, thiserror::Error)]
pub(super) enum ServerError {
    #[error("{}", in_words(.0))]
    Redis(#[from] redis::RedisError),
    #[error("the key {0} holds something that is not ours")]
    Unreadable(String),
    #[error("other processes always write first, so it may be too far away")]
    Contended,
}

fn in_words(error: &redis::RedisError) -> String {
    if error.is_timeout() {
        "it does not answer".to_owned()
    } else {
        error.to_string().trim_end_matches('.').to_owned()
    }
}

pub(super) fn server(url: &str) -> Result<redis::Client, Error> {
    let problem = "the fleet's URL is not usable; write it like redis://:password@host:6379, \
                   with the password percent-encoded";
    // In any other form, a password would not be known for one, and so not be blanked.
    let scheme = url.split_once("://").map(|(scheme, _)| scheme);
    let has_tls = matches!(scheme, Some("rediss" | "valkeys"));
    let is_plain = (has_tls || matches!(scheme, Some("redis" | "valkey")))
        && !url.contains(char::is_whitespace);
    if has_tls {
        // `redis` takes the process's default, and panics if a program links two and sets none.
        let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    }
    let server = redis::Client::open(url).ok().filter(|_| is_plain);
    server.ok_or_else(|| Error::Setup(problem.to_owned()))
}

/// The names of one account's keys. They share a hash tag, and so a cluster's slot.
pub(super) struct Keys {
    provider: Provider,
    prefix: String,
}

impl Keys {
    pub(super) fn new(provider: Provider, secret: &str) -> Self {
        let hash = Sha256::digest(format!("{provider}\n{secret}"));
        let tag: String = hash[..16].iter().map(|byte| format!("{byte:02x}")).collect();
        Self { provider, prefix: format!("retrywise:{FORMAT}:{{{tag}}}") }
    }

    pub(super) fn prefix(&self) -> &str {
        &self.prefix
    }
}

/// A record to change, and what it was when it was read.
pub(super) struct Read<T> {
    pub(super) record: T,
    key: String,
    revision: String,
    original: T,
}

impl<T: Clone + Default + PartialEq + Serialize + DeserializeOwned> Read<T> {
    fn parse(key: String, value: Option<String>) -> Result<Self, ServerError> {
        let parsed = value.map_or(Some((String::new(), T::default())), |value| {
            let (revision, json) = value.split_at_checked(REVISION_LENGTH)?;
            Some((revision.to_owned(), serde_json::from_str(json).ok()?))
        });
        let Some((revision, original)) = parsed else { return Err(ServerError::Unreadable(key)) };
        Ok(Self { record: original.clone(), key, revision, original })
    }

    fn write(&self, keep: Option<Duration>) -> Write<'_> {
        // A random revision cannot come round again after the server loses its data.
        let json = (self.record != self.original).then(|| serde_json::to_string(&self.record).ok());
        let value = json.flatten().map(|json| format!("{:016x}{json}", rand::random::<u64>()));
        Write { key: &self.key, revision: &self.revision, value, keep }
    }
}

struct Write<'a> {
    key: &'a str,
    revision: &'a str,
    value: Option<String>,
    keep: Option<Duration>,
}

/// One account and some of its hosts, as they were at one moment.
pub(super) struct Snapshot {
    provider: Provider,
    pub(super) now: Time,
    pub(super) account: Read<Account>,
    pub(super) hosts: Vec<Read<Host>>,
}

pub(super) struct Connection {
    connection: redis::Connection,
    compare_and_set: Script,
}

impl Connection {
    /// Also gives the server's time.
    pub(super) fn connect(server: &redis::Client) -> Result<(Self, Time), ServerError> {
        let mut connection = server.get_connection_with_timeout(TIMEOUT)?;
        connection.set_read_timeout(Some(TIMEOUT))?;
        connection.set_write_timeout(Some(TIMEOUT))?;
        let compare_and_set = Script::new(include_str!("compare_and_set.lua"));
        compare_and_set.load(&mut connection)?;
        // A replica, or a server that is out of memory, would pass for healthy until a commit.
        redis::cmd("PSETEX")
            .arg(format!("retrywise:{FORMAT}:probe"))
            .arg(1)
            .arg("")
            .exec(&mut connection)?;
        let mut store = Self { connection, compare_and_set };
        let now = store.time()?;
        Ok((store, now))
    }

    pub(super) fn time(&mut self) -> Result<Time, ServerError> {
        Ok(time(redis::cmd("TIME").query(&mut self.connection)?))
    }

    pub(super) fn read(
        &mut self,
        Keys { provider, prefix }: &Keys,
        hosts: &[HostKey],
    ) -> Result<Snapshot, ServerError> {
        let account_key = format!("{prefix}:account");
        let host_keys: Vec<_> = hosts.iter().map(|host| format!("{prefix}:host:{host}")).collect();
        // The time comes second, so that it is never earlier than one in the records.
        let mut commands = redis::pipe();
        commands.cmd("MGET").arg(&account_key).arg(&host_keys).cmd("TIME");
        let (values, now): (Vec<Option<String>>, _) = commands.query(&mut self.connection)?;
        let mut values = values.into_iter();
        let account = Read::parse(account_key, values.next().flatten())?;
        let hosts = host_keys.into_iter().zip(values).map(|(key, value)| Read::parse(key, value));
        Ok(Snapshot {
            provider: *provider,
            now: time(now),
            account,
            hosts: hosts.collect::<Result<_, _>>()?,
        })
    }

    /// Writes what has changed. Returns false, having written nothing, if someone else has first.
    pub(super) fn commit(&mut self, snapshots: &[Snapshot]) -> Result<bool, ServerError> {
        let writes = snapshots.iter().flat_map(|Snapshot { provider, account, hosts, .. }| {
            let keep_account = (!account.record.has_spent(*provider)).then_some(KEEP_IDLE);
            let hosts = hosts.iter().map(|host| host.write(Some(KEEP_IDLE)));
            [account.write(keep_account)].into_iter().chain(hosts)
        });
        let writes: Vec<_> = writes.collect();
        if writes.iter().all(|write| write.value.is_none()) {
            return Ok(true);
        }
        let mut script = self.compare_and_set.prepare_invoke();
        for Write { key, revision, value, keep } in writes {
            let seconds = keep.map_or(0, |keep| keep.as_secs());
            script.key(key).arg(revision).arg(value.unwrap_or_default()).arg(seconds);
        }
        Ok(script.invoke(&mut self.connection)?)
    }
}

fn time((seconds, micros): (u64, u64)) -> Time {
    Time::at(Duration::from_secs(seconds)) + Duration::from_micros(micros)
}

#[cfg(test)]
mod tests {
    use super::{Keys, Provider};

    /// Another tag would lose every stored account's spend.
    #[test]
    fn an_accounts_tag_is_that_of_format_1() {
        let keys = Keys::new(Provider::ZENROWS, "key-CANARY-0123456789");
        assert_eq!(keys.prefix, "retrywise:v1:{7dd2be568e9f498a8c6661014ba6efe3}");
    }
}
