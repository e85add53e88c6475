//! A proxy's URL.

use std::fmt;

use http::Uri;
use url::Url;

use crate::error::Error;
use crate::transport::request::Login;

/// Where a proxy is, and how to log in. `Debug` and `Display` show neither password nor user,
/// since some providers put the key there.
#[derive(Clone)]
pub(crate) struct Proxy {
    pub(in crate::transport) protocol: Protocol,
    /// The host and port, in the form that a connector takes.
    pub(in crate::transport) address: Uri,
    pub(in crate::transport) login: Option<Login>,
    /// With the login, so it must never be shown.
    pub(super) url: Url,
}

#[derive(Clone, Copy, PartialEq)]
pub(in crate::transport) enum Protocol {
    Http,
    Https,
    /// We resolve the target's name.
    Socks5,
    /// The proxy resolves it.
    Socks5h,
}

impl Proxy {
    /// Reads `scheme://user:password@host:port`. The scheme is `http` (the default), `https`,
    /// `socks5` or `socks5h`; the user and password are optional and percent-encoded.
    pub(crate) fn parse(url: &str) -> Result<Self, Error> {
        const SOCKS_PORT: u16 = 1080;
        let unreadable = || {
            unusable(
                "needs a host and port and nothing after them (percent-encode / ? # in a password)",
            )
        };

        let url = url.trim();
        let default_scheme = if url.contains("://") { "" } else { "http://" };
        let url = Url::parse(&format!("{default_scheme}{url}")).map_err(|_| unreadable())?;
        let protocol = match url.scheme() {
            "http" => Protocol::Http,
            "https" => Protocol::Https,
            "socks5" => Protocol::Socks5,
            "socks5h" => Protocol::Socks5h,
            _ => return Err(unusable("must have the scheme http, https, socks5 or socks5h")),
        };
        // A bare `/` in a password ends the host early, and would pass for a path.
        if !matches!(url.path(), "" | "/") || url.query().is_some() || url.fragment().is_some() {
            return Err(unreadable());
        }
        let host = url.host_str().ok_or_else(unreadable)?;
        let port = url.port_or_known_default().unwrap_or(SOCKS_PORT);
        let address = format!("http://{host}:{port}").parse().map_err(|_| unreadable())?;
        let login = Login::of(&url);
        let too_long = |login: &Login| login.user.len().max(login.password.len()) > 255;
        if url.scheme().starts_with("socks") && login.as_ref().is_some_and(too_long) {
            return Err(unusable("has a user or password over SOCKS5's 255 bytes"));
        }
        Ok(Self { protocol, address, login, url })
    }
}

/// The URL is not quoted, as it may hold a password.
fn unusable(why: &str) -> Error {
    Error::Setup(format!("the proxy URL {why}; write it as scheme://user:password@host:port"))
}

impl fmt::Display for Proxy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let login = if self.login.is_some() { "***@" } else { "" };
        let address = self.address.authority().map_or("", |authority| authority.as_str());
        write!(f, "{}://{login}{address}", self.url.scheme())
    }
}

impl fmt::Debug for Proxy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Proxy({self})")
    }
}
