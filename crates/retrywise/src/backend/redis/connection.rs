//! The records in Redis: read with the server's time, and written back by compare-and-set.
//! The server holds no rule, and understands nothing of what it keeps.

use std::time::Duration;

use redis::{Script, ServerErrorKind, cmd};
use retrywise_core::{HostKey, Time};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::primary::Primary;
use super::server::Server;
use crate::backend::shared::{self, Bill, Keys, Outage, Read, Snapshot};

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

impl From<ServerError> for Outage {
    fn from(error: ServerError) -> Self {
        Self(error.to_string())
    }
}

/// What names an account in a job's folder, whatever the kind of server.
pub(super) fn prefix(tag: &str) -> String {
    format!("retrywise:{FORMAT}:{{{tag}}}")
}

/// A value is a revision, and then the record.
fn parse<T>(key: String, value: Option<String>) -> Result<Read<T>, ServerError>
where
    T: Clone + Default + PartialEq + Serialize + DeserializeOwned,
{
    let parts =
        value.as_deref().map(|value| value.split_at_checked(REVISION_LENGTH).unwrap_or_default());
    let (revision, json) = parts.unzip();
    let mut read = Read::parse(key.clone(), json).map_err(|_| ServerError::Unreadable(key))?;
    read.revision = revision.unwrap_or_default().to_owned();
    Ok(read)
}

impl<'a> Write<'a> {
    fn of<T>(read: &'a Read<T>, keep: Option<Duration>) -> Self
    where
        T: Clone + Default + PartialEq + Serialize + DeserializeOwned,
    {
        // A random revision cannot come round again after the server loses its data.
        let value = read.changed().map(|json| format!("{:016x}{json}", rand::random::<u64>()));
        Self { key: &read.key, revision: &read.revision, value, keep }
    }
}

struct Write<'a> {
    key: &'a str,
    revision: &'a str,
    value: Option<String>,
    keep: Option<Duration>,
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
        let now = store.clock()?;
        Ok((store, now))
    }

    fn clock(&mut self) -> Result<Time, ServerError> {
        Ok(time(self.primary.query(&cmd("TIME"))?))
    }

    fn snapshot(
        &mut self,
        Keys { rules, tag, .. }: &Keys,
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
        let account = parse(account_key, values.next().flatten())?;
        let hosts = host_keys.into_iter().zip(values).map(|(key, value)| parse(key, value));
        Ok(Snapshot {
            provider: rules.provider(),
            now: time(now),
            account,
            hosts: hosts.collect::<Result<_, _>>()?,
        })
    }

    fn compare_and_set(&mut self, snapshots: &[Snapshot]) -> Result<bool, ServerError> {
        let writes = snapshots.iter().flat_map(|Snapshot { provider, account, hosts, .. }| {
            let keep_account = (!account.record.has_spent(*provider)).then_some(KEEP_IDLE);
            let hosts = hosts.iter().map(|host| Write::of(host, Some(KEEP_IDLE)));
            [Write::of(account, keep_account)].into_iter().chain(hosts)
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

impl shared::Connection for Connection {
    fn time(&mut self) -> Result<Time, Outage> {
        Ok(self.clock()?)
    }

    fn read(&mut self, keys: &Keys, hosts: &[HostKey]) -> Result<Snapshot, Outage> {
        Ok(self.snapshot(keys, hosts)?)
    }

    fn commit(&mut self, snapshots: &[Snapshot], _: &Bill) -> Result<bool, Outage> {
        Ok(self.compare_and_set(snapshots)?)
    }
}

fn time((seconds, micros): (u64, u64)) -> Time {
    Time::at(Duration::from_secs(seconds)) + Duration::from_micros(micros)
}

#[cfg(test)]
mod tests {
    use retrywise_core::Provider;

    use super::{Keys, prefix};

    /// Another tag would lose every stored account's spend.
    #[test]
    fn an_accounts_tag_is_that_of_format_1() {
        let tag = Keys::tag(Provider::ZENROWS, "key-CANARY-0123456789");
        assert_eq!(prefix(&tag), "retrywise:v1:{7dd2be568e9f498a8c6661014ba6efe3}");
    }
}
