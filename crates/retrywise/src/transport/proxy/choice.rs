//! Which proxy, if any, a URL goes through.

use std::fmt;
use std::sync::Arc;

use hyper_util::client::proxy::matcher::Matcher;
use url::Url;

use super::Proxy;
use crate::error::Error;

/// A proxy for each scheme, and the hosts that use none. The default is no proxy at all.
#[derive(Clone, Debug, Default)]
pub(crate) struct Proxies {
    http: Option<Chosen>,
    https: Option<Chosen>,
    exempt: Option<Exempt>,
}

#[derive(Clone, Debug)]
struct Chosen {
    proxy: Proxy,
    variable: Option<String>,
}

/// The hosts of `NO_PROXY`.
#[derive(Clone, Debug)]
struct Exempt {
    variable: String,
    others: Arc<Matcher>,
}

impl Proxies {
    /// This proxy for every URL.
    pub(crate) fn only(url: &str) -> Result<Self, Error> {
        let chosen = Some(Chosen { proxy: Proxy::parse(url)?, variable: None });
        Ok(Self { http: chosen.clone(), https: chosen, exempt: None })
    }

    /// The proxies of the environment. One that is unusable is an error, since going without it
    /// would show the target the user's own address.
    pub(crate) fn from_env() -> Result<Self, Error> {
        Self::from_variables(|name| Some(std::env::var_os(name)?.to_string_lossy().into_owned()))
    }

    pub(in crate::transport) fn from_variables(
        read: impl Fn(&str) -> Option<String>,
    ) -> Result<Self, Error> {
        // Under CGI, a visitor's `Proxy` header arrives as HTTP_PROXY.
        let trusted = |name: &String| name != "HTTP_PROXY" || read("REQUEST_METHOD").is_none();
        let either_case = |name: &str| {
            [name.to_owned(), name.to_ascii_uppercase()].into_iter().filter(trusted).find_map(
                |name| {
                    read(&name).filter(|value| !value.trim().is_empty()).map(|value| (name, value))
                },
            )
        };
        let choose = |name| {
            let set = either_case(name).or_else(|| either_case("all_proxy"));
            let Some((variable, url)) = set else { return Ok(None) };
            match Proxy::parse(&url) {
                Ok(proxy) => Ok(Some(Chosen { proxy, variable: Some(variable) })),
                Err(error) => Err(Error::Setup(format!("{variable}: {error}"))),
            }
        };
        let exempt = match either_case("no_proxy") {
            Some((_, hosts)) if hosts.split(',').any(|host| host.trim() == "*") => {
                return Ok(Self::default());
            }
            set => set.map(|(variable, hosts)| Exempt::new(variable, hosts)),
        };
        let (http, https) = (choose("http_proxy")?, choose("https_proxy")?);
        // A site picks the scheme of its redirects and its sitemap's entries, and must not learn
        // the user's own address by picking the one that has no proxy.
        Ok(Self { http: http.clone().or_else(|| https.clone()), https: https.or(http), exempt })
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.http.is_none() && self.https.is_none()
    }

    /// Their URLs, with their logins.
    pub(crate) fn urls(&self) -> impl Iterator<Item = &str> {
        self.http.iter().chain(&self.https).map(|chosen| chosen.proxy.url.as_str())
    }

    /// The URL of the proxy that `url` goes through, with its login.
    pub(crate) fn url_for(&self, url: &str) -> Option<&str> {
        Some(self.of(&Url::parse(url).ok()?)?.url.as_str())
    }

    /// The proxy that `url` goes through.
    pub(in crate::transport) fn of(&self, url: &Url) -> Option<&Proxy> {
        let chosen = if url.scheme() == "https" { &self.https } else { &self.http };
        chosen.as_ref().filter(|_| !self.exempts(url)).map(|chosen| &chosen.proxy)
    }

    pub(in crate::transport) fn exempts(&self, url: &Url) -> bool {
        self.exempt.as_ref().is_some_and(|exempt| exempt.covers(url))
    }
}

impl Exempt {
    /// hyper-util's matcher knows the syntax. Its own proxy, which it insists on, is never used.
    fn new(variable: String, hosts: String) -> Self {
        let others = Matcher::builder().all("http://unused.invalid").no(hosts).build();
        Self { variable, others: Arc::new(others) }
    }

    fn covers(&self, url: &Url) -> bool {
        let origin = url.origin().ascii_serialization().parse();
        origin.is_ok_and(|origin| self.others.intercept(&origin).is_none())
    }
}

/// Shows no login.
impl fmt::Display for Proxies {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [http, https] = [&self.http, &self.https]
            .map(|chosen| chosen.as_ref().map_or("none".to_owned(), Chosen::to_string));
        if http == https {
            f.write_str(&https)?;
        } else {
            write!(f, "{https} for https, {http} for http")?;
        }
        match &self.exempt {
            Some(Exempt { variable, .. }) => write!(f, ", except for the hosts in {variable}"),
            None => Ok(()),
        }
    }
}

impl fmt::Display for Chosen {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.variable {
            Some(variable) => write!(f, "{} (from {variable})", self.proxy),
            None => self.proxy.fmt(f),
        }
    }
}
