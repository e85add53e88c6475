//! The records in Redis: read with the server's time, and written back by compare-and-set.
//! The server holds no rule, and understands nothing of what it keeps.

use std::time::Duration;

use redis::{Script, ServerErrorKind, cmd};
use retrywise_core::{Account, Host, HostKey, Provider, Time};
use serde::Serialize;
use serde::de::DeserializeOwned;
use sha2::{Digest, Sha256};

use super::primary::Primary;
use super::server::Server;

/// Another format gets other keys, so that two releases never misread each other.
const FORMAT: &str = "v1";
const REVISION_LENGTH: usize = 16;
const COMPARE_AND_SET: &str = include_str!("compare_and_set.lua");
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
    #[error("no sentinel names a primary that can be used: {0}")]
    NoPrimary(String),
    #[error("another server has become the primary")]
    Replaced,
    #[error("no replica confirms its writes")]
    Unreplicated,
}

fn in_words(error: &redis::RedisError) -> String {
    if error.is_timeout() {
        "it does not answer".to_owned()
    } else if error.kind() == ServerErrorKind::Moved.into() {
        "another node of its cluster has the keys, and only redis+cluster:// finds it".to_owned()
    } else {
        error.to_string().trim_end_matches('.').to_owned()
    }
}

/// What the names of one account's keys have in common.
pub(super) struct Keys {
    provider: Provider,
    tag: String,
}

impl Keys {
    pub(super) fn new(provider: Provider, secret: &str) -> Self {
        let hash = Sha256::digest(format!("{provider}\n{secret}"));
        let tag: String = hash[..16].iter().map(|byte| format!("{byte:02x}")).collect();
        Self { provider, tag }
    }

    /// It also names the account in a job's folder, whatever the kind of server.
    pub(super) fn prefix(&self) -> String {
        format!("retrywise:{FORMAT}:{{{}}}", self.tag)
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
    primary: Primary,
    /// What every key starts with.
    namespace: String,
    compare_and_set: Script,
}

impl Connection {
    /// Also gives the server's time.
    pub(super) fn connect(server: &Server) -> Result<(Self, Time), ServerError> {
        let mut primary = Primary::connect(server)?;
        let namespace = format!("retrywise:{FORMAT}:{}", primary.hash_tag());
        primary.query::<()>(cmd("SCRIPT").arg("LOAD").arg(COMPARE_AND_SET))?;
        // A replica, or a server that is out of memory, would pass for healthy until a commit.
        primary.query::<()>(cmd("PSETEX").arg(format!("{namespace}probe")).arg(1).arg(""))?;
        primary.confirm()?;
        let mut store = Self { primary, namespace, compare_and_set: Script::new(COMPARE_AND_SET) };
        let now = store.time()?;
        Ok((store, now))
    }

    pub(super) fn time(&mut self) -> Result<Time, ServerError> {
        Ok(time(self.primary.query(&cmd("TIME"))?))
    }

    pub(super) fn read(
        &mut self,
        Keys { provider, tag }: &Keys,
        hosts: &[HostKey],
    ) -> Result<Snapshot, ServerError> {
        let prefix = format!("{}{{{tag}}}", self.namespace);
        let account_key = format!("{prefix}:account");
        let host_keys: Vec<_> = hosts.iter().map(|host| format!("{prefix}:host:{host}")).collect();
        let mut get = cmd("MGET");
        get.arg(&account_key).arg(&host_keys);
        // The time comes second, so that it is never earlier than one in the records.
        let (values, now): (Vec<Option<String>>, _) = self.primary.query_both(get, cmd("TIME"))?;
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
        let is_written = script.invoke(self.primary.keyed())?;
        if is_written {
            self.primary.confirm()?;
        }
        Ok(is_written)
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
        assert_eq!(keys.prefix(), "retrywise:v1:{7dd2be568e9f498a8c6661014ba6efe3}");
    }
}
