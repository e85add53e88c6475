//! Decides whether two URLs are on the same site. A site's links and sitemaps may lead a job only
//! within it.

use public_suffix::{DEFAULT_PROVIDER, EffectiveTLDProvider};
use url::Url;

/// The owner of a URL.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Site {
    /// A domain as it is registered, without `www` or the like.
    Domain(String),
    /// An IP address, or a name such as `localhost`.
    Machine(String),
}

impl Site {
    /// None if the URL has no host.
    pub fn of(url: &Url) -> Option<Self> {
        let name = url.domain().map(|name| name.trim_end_matches('.'));
        let name = name.filter(|name| !name.ends_with(".localhost"));
        Some(match name.and_then(|name| DEFAULT_PROVIDER.effective_tld_plus_one(name).ok()) {
            Some(domain) => Self::Domain(domain.to_owned()),
            None => Self::Machine(url.host_str()?.to_owned()),
        })
    }

    /// Whether a link stays on its site. A different port counts as a different site, unless it is
    /// a domain's default port.
    pub fn has_both(from: &Url, to: &Url) -> bool {
        if !matches!(to.scheme(), "http" | "https") {
            return false;
        }
        let has_its_port = to.port() == from.port();
        to.host() == from.host() && has_its_port
            || matches!(Self::of(to), site @ Some(Self::Domain(_)) if site == Self::of(from))
                && (has_its_port || to.port().is_none())
    }
}
