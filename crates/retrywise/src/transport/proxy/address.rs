//! A proxy's URL.

use std::fmt;

use http::Uri;
use url::Url;

use crate::transport::SetupError;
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

impl Protocol {
    const ALL: [Self; 4] = [Self::Http, Self::Https, Self::Socks5, Self::Socks5h];

    fn scheme(self) -> &'static str {
        match self {
            Self::Http => "http",
            Self::Https => "https",
            Self::Socks5 => "socks5",
            Self::Socks5h => "socks5h",
        }
    }

    fn is_socks(self) -> bool {
        matches!(self, Self::Socks5 | Self::Socks5h)
    }
}

impl Proxy {
    /// Reads `scheme://user:password@host:port`. The scheme is `http` (the default), `https`,
    /// `socks5` or `socks5h`; the user and password are optional and percent-encoded.
    pub(crate) fn parse(url: &str) -> Result<Self, SetupError> {
        const SOCKS_PORT: u16 = 1080;
        const UNREADABLE: SetupError = SetupError::Proxy(
            "needs a host and port and nothing after them (percent-encode / ? # in a password)",
        );

        let url = url.trim();
        let default_scheme = if url.contains("://") { "" } else { "http://" };
        let url = Url::parse(&format!("{default_scheme}{url}")).map_err(|_| UNREADABLE)?;
        let protocol = Protocol::ALL
            .into_iter()
            .find(|protocol| protocol.scheme() == url.scheme())
            .ok_or(SetupError::Proxy("must have the scheme http, https, socks5 or socks5h"))?;
        // A bare `/` in a password ends the host early, and would pass for a path.
        if !matches!(url.path(), "" | "/") || url.query().is_some() || url.fragment().is_some() {
            return Err(UNREADABLE);
        }
        let host = url.host_str().ok_or(UNREADABLE)?;
        let port = url.port_or_known_default().unwrap_or(SOCKS_PORT);
        let address = format!("http://{host}:{port}").parse().map_err(|_| UNREADABLE)?;
        let login = Login::of(&url);
        let too_long = |login: &Login| login.user.len().max(login.password.len()) > 255;
        if protocol.is_socks() && login.as_ref().is_some_and(too_long) {
            return Err(SetupError::Proxy("has a user or password over SOCKS5's 255 bytes"));
        }
        Ok(Self { protocol, address, login, url })
    }
}

impl fmt::Display for Proxy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let login = if self.login.is_some() { "***@" } else { "" };
        let address = self.address.authority().map_or("", |authority| authority.as_str());
        write!(f, "{}://{login}{address}", self.protocol.scheme())
    }
}

impl fmt::Debug for Proxy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Proxy({self})")
    }
}
