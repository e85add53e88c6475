//! What a fleet's URL names: one server, the sentinels of a primary, or a cluster.

use std::sync::Arc;
use std::time::Duration;

use percent_encoding::percent_decode_str;
use redis::{ConnectionInfo, IntoConnectionInfo, RedisConnectionInfo};
use url::Url;

use super::sentinels::Sentinels;
use crate::error::Error;

/// A server that is silent for this long is away.
pub(super) const TIMEOUT: Duration = Duration::from_secs(2);
const MOST_HOSTS: usize = 16;
const SERVER_PORT: u16 = 6379;
const SENTINEL_PORT: u16 = 26379;

#[derive(Clone)]
pub(super) enum Server {
    Single(Arc<redis::Client>),
    Sentinel(Arc<Sentinels>),
    Cluster(Vec<ConnectionInfo>),
}

impl Server {
    pub(super) fn parse(url: &str) -> Result<Self, Error> {
        let (scheme, rest) = url.split_once("://").unwrap_or_default();
        let (scheme, topology) = scheme.split_at(scheme.find('+').unwrap_or(scheme.len()));
        let has_tls = matches!(scheme, "rediss" | "valkeys");
        if has_tls {
            // `redis` takes the process's default, and panics if a program links two and sets none.
            let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
        }
        let parts = Parts::of(scheme, rest);
        let (server, example) = match topology {
            "+sentinel" => (
                parts.and_then(|parts| parts.sentinel(has_tls)),
                format!(
                    "redis+sentinel://:password@host1:26379,host2:26379/NAME?sentinel_password=…, \
                     with at most {MOST_HOSTS} hosts and the passwords"
                ),
            ),
            "+cluster" => (
                parts.and_then(|parts| parts.cluster()),
                format!(
                    "redis+cluster://:password@host1:6379,host2:6379, with at most {MOST_HOSTS} \
                     hosts and the password"
                ),
            ),
            _ => (
                redis::Client::open(url).ok().map(|client| Self::Single(client.into())),
                "redis://:password@host:6379, redis+sentinel://… or redis+cluster://…, with the \
                 password"
                    .to_owned(),
            ),
        };
        // In any other form, a password would not be known for one, and so not be blanked.
        let is_plain = (has_tls || matches!(scheme, "redis" | "valkey"))
            && matches!(topology, "" | "+sentinel" | "+cluster")
            && !url.contains(char::is_whitespace);
        server.filter(|_| is_plain).ok_or_else(|| {
            Error::Setup(format!(
                "the fleet's URL is not usable; write it like {example} percent-encoded"
            ))
        })
    }

    /// Whether a replica is there to take over, so that an outage is worth waiting out.
    pub(super) fn fails_over(&self) -> bool {
        !matches!(self, Self::Single(_))
    }
}

/// `scheme://login@host,host/path?query`, which no URL parser takes because of its many hosts.
struct Parts<'a> {
    scheme: &'a str,
    /// Empty, or with its `@`.
    login: &'a str,
    hosts: Vec<&'a str>,
    path: &'a str,
    query: &'a str,
}

impl<'a> Parts<'a> {
    fn of(scheme: &'a str, text: &'a str) -> Option<Self> {
        let (login, rest) = text.split_at(text.rfind('@').map_or(0, |at| at + 1));
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (hosts, path) = rest.split_once('/').unwrap_or((rest, ""));
        let hosts: Vec<_> = hosts.split(',').collect();
        // A password would be blanked only up to one of these.
        let is_encoded =
            !login.contains(['/', '?']) && !query.contains(['?', ';']) && !text.contains('#');
        let parts = Self { scheme, login, hosts, path, query };
        (is_encoded && parts.hosts.len() <= MOST_HOSTS).then_some(parts)
    }

    /// Each host, with the URL's login.
    fn nodes(&self, usual_port: u16, database: &str) -> Option<Vec<ConnectionInfo>> {
        let Self { scheme, login, .. } = self;
        let node = |host| {
            let mut url = Url::parse(&format!("{scheme}://{login}{host}/{database}")).ok()?;
            url.set_port(url.port().or(Some(usual_port))).ok()?;
            url.into_connection_info().ok()
        };
        self.hosts.iter().map(node).collect()
    }

    fn sentinel(&self, has_tls: bool) -> Option<Server> {
        let (name, database) = self.path.split_once('/').unwrap_or((self.path, ""));
        let name = decoded(name).filter(|name| !name.is_empty())?;
        let mut own_login = RedisConnectionInfo::default();
        for pair in self.query.split_terminator('&') {
            own_login = match pair.split_once('=')? {
                ("sentinel_user", user) => own_login.set_username(decoded(user)?),
                ("sentinel_password", password) => own_login.set_password(decoded(password)?),
                _ => return None,
            };
        }
        let nodes = self.nodes(SENTINEL_PORT, database)?;
        let primarys_login = nodes.first()?.redis_settings().clone();
        let nodes = nodes.into_iter().map(|node| node.set_redis_settings(own_login.clone()));
        Some(Server::Sentinel(
            Sentinels::new(nodes.collect(), name, primarys_login, has_tls).into(),
        ))
    }

    fn cluster(&self) -> Option<Server> {
        let nodes = self.nodes(SERVER_PORT, "")?;
        (self.path.is_empty() && self.query.is_empty()).then_some(Server::Cluster(nodes))
    }
}

fn decoded(text: &str) -> Option<String> {
    percent_decode_str(text).decode_utf8().ok().map(String::from)
}

#[cfg(test)]
mod tests {
    use retrywise_core::secrets::blank_address;

    use super::*;

    #[test]
    fn each_host_gets_the_login_and_the_usual_port() {
        let parts = Parts::of("redis", "me:a%2Fb,c@one,[::1]:7/main/3").unwrap();
        let nodes = parts.nodes(SENTINEL_PORT, "3").unwrap();
        let addresses: Vec<_> = nodes.iter().map(|node| node.addr().clone()).collect();
        let tcp = |host: &str, port| redis::ConnectionAddr::Tcp(host.to_owned(), port);
        assert_eq!(addresses, [tcp("one", 26379), tcp("::1", 7)]);
        for login in nodes.iter().map(ConnectionInfo::redis_settings) {
            assert_eq!(
                (login.username(), login.password(), login.db()),
                (Some("me"), Some("a/b,c"), 3)
            );
        }
    }

    #[test]
    fn the_passwords_of_a_usable_url_can_be_blanked() {
        for url in [
            "redis+sentinel://:hush@a,b:1/main",
            "valkeys+sentinel://me:hush@a/main/2?sentinel_user=me&sentinel_password=hush%40hush",
            "redis+sentinel://a:1,b:2/main?sentinel_password=hush/hush=hush",
            "rediss+cluster://me:hush@hush@a:1,b:2/",
        ] {
            assert!(Server::parse(url).is_ok_and(|server| server.fails_over()), "{url}");
            assert!(!blank_address(url).contains("hush"), "{url}");
        }
    }

    #[test]
    fn a_mistake_is_refused_with_the_form_to_use() {
        let too_many = format!("redis+cluster://{}", ["a"; MOST_HOSTS + 1].join(","));
        for (url, form) in [
            ("redis+sentinel://:hush@a", "/NAME"),
            ("redis+sentinel://a,/main", "/NAME"),
            ("redis+sentinel://a/main/first", "/NAME"),
            ("redis+sentinel://a/main?password=hush", "/NAME"),
            ("redis+sentinel://a/main?sentinel_password=x@hush/x", "/NAME"),
            ("redis+sentinel://a/main?sentinel_password=x#hush", "/NAME"),
            ("redis+sentinel://a/main?sentinel_password=x;hush", "/NAME"),
            ("redis+cluster://:hush@a/1", "host1:6379,host2"),
            ("redis+cluster://a:port", "host1:6379,host2"),
            ("http+cluster://a", "host1:6379,host2"),
            (&too_many, "at most 16 hosts"),
            ("redis+unix:///socket?pass=hush", "redis://"),
            ("redis://a:1,b:2", "redis+cluster://"),
        ] {
            let error = Server::parse(url).err().expect(url).to_string();
            assert!(error.contains(form) && !error.contains("hush"), "{url}: {error}");
        }
    }
}
