//! The ways in which a try can end without a whole answer.

use std::fmt;

use strum::{EnumIter, IntoEnumIterator, IntoStaticStr};

/// How a try ended when it brought no whole answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, EnumIter, IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
#[non_exhaustive]
pub enum Failure {
    /// The request could not be put on the wire: a bad URL, scheme or header.
    Malformed,
    /// This process may open no more sockets.
    NoSocket,
    /// The name did not resolve.
    Dns,
    /// The connection was refused, or the server turned the request away unread.
    Refused,
    /// No connection was made in time.
    ConnectTimeout,
    /// The TLS handshake was cut.
    Handshake,
    /// The server's certificate is not acceptable.
    Certificate,
    /// The server speaks no TLS that can be used, or refuses this client's.
    Tls,
    /// The proxy could not be reached.
    ProxyUnreachable,
    /// The proxy refused a tunnel with this status. SOCKS replies map to the nearest one.
    ProxyRefused(u16),
    /// The request went out, and the answer did not end in time.
    ReadTimeout,
    /// The connection closed after the request may have gone out, and before any answer.
    Reset,
    /// The answer began and broke off.
    CutBody,
    /// The answer is over the size limit.
    TooLarge,
    /// The answer's content encoding is damaged, or not known.
    Undecodable,
    /// The redirects do not end, or lead to something that is not an HTTP URL.
    Redirects,
    /// The caller left while the try was in flight.
    Cancelled,
    /// What came back is not HTTP that can be read, or its headers are over their limit.
    MalformedAnswer,
    /// The API's 2xx should hold the target's answer, and that cannot be read out of it.
    UnreadableEnvelope,
}

impl Failure {
    /// Whether the answer came whole even so, and can be kept.
    #[doc(hidden)]
    pub fn leaves_an_answer(self) -> bool {
        matches!(self, Self::Undecodable | Self::UnreadableEnvelope)
    }

    /// The stable name, such as `read-timeout`.
    pub fn name(self) -> &'static str {
        self.into()
    }

    /// Every stable name.
    #[doc(hidden)]
    pub fn names() -> impl Iterator<Item = &'static str> {
        Self::iter().map(Self::name)
    }

    /// The failure with this name. A proxy's refusal may carry its status: `proxy-refused-407`.
    #[doc(hidden)]
    pub fn named(name: &str) -> Option<Self> {
        match name.strip_prefix("proxy-refused-") {
            Some(status) => status.parse().ok().map(Self::ProxyRefused),
            None if name == "proxy-refused" => Some(Self::ProxyRefused(502)),
            None => Self::iter().find(|failure| failure.name() == name),
        }
    }

    /// Whether the request may have reached the server.
    #[doc(hidden)]
    pub fn maybe_sent(self) -> bool {
        !matches!(
            self,
            Self::Malformed
                | Self::NoSocket
                | Self::Dns
                | Self::Refused
                | Self::ConnectTimeout
                | Self::Handshake
                | Self::Certificate
                | Self::Tls
                | Self::ProxyUnreachable
                | Self::ProxyRefused(_)
        )
    }

    pub(crate) fn meaning(self) -> &'static str {
        match self {
            Self::Malformed => "the request is malformed",
            Self::NoSocket => "too many files and sockets are open",
            Self::Dns => "the name did not resolve",
            Self::Refused => "the connection was refused",
            Self::ConnectTimeout => "no connection was made in time",
            Self::Handshake => "the TLS handshake was cut",
            Self::Certificate => "the TLS certificate is not acceptable",
            Self::Tls => "no TLS connection could be agreed with the server",
            Self::ProxyUnreachable => "the proxy could not be reached",
            Self::ProxyRefused(_) => "the proxy refused the request",
            Self::ReadTimeout => "the request was sent, and timed out",
            Self::Reset => "the connection closed after the request was sent",
            Self::CutBody => "the answer broke off",
            Self::TooLarge => "the answer is over the size limit",
            Self::Undecodable => "the answer's compression is damaged or unknown",
            Self::UnreadableEnvelope => "the API's envelope holds no page that can be read",
            Self::Redirects => "the redirects lead to no page",
            Self::Cancelled => "the caller left while the request was in flight",
            Self::MalformedAnswer => "the answer is malformed",
        }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.meaning())?;
        match self {
            Self::ProxyRefused(status) => write!(f, " with {status}"),
            _ => Ok(()),
        }
    }
}
