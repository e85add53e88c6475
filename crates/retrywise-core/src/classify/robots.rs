//! What a site's robots.txt asks of a job that follows its links (RFC 9309).

use std::time::Duration;

use url::Url;

/// The name by which a robots.txt can address us.
const AGENT: &str = "retrywise";
const LONGEST_DELAY: Duration = Duration::from_secs(86_400);

/// One origin's rules for us.
#[derive(Clone, Debug)]
pub struct Robots(robotxt::Robots);

impl Robots {
    /// A copy of a robots.txt is used for this long.
    pub const CURRENT_FOR: Duration = Duration::from_secs(86_400);
    /// No more of a file than this is read.
    pub const MOST_BYTES: u64 = 500 << 10;

    /// Where the rules for this URL are, with the URL's login.
    pub fn address_for(url: &Url) -> Option<String> {
        url.join("/robots.txt").ok().map(String::from)
    }

    /// Parses a robots.txt. This never fails, since anything that is not a rule is skipped.
    pub fn parse(file: &[u8]) -> Self {
        Self(robotxt::Robots::parse(file, AGENT))
    }

    /// The rules of a site that has refused the file with this status. After any other failure they
    /// are unknown, and no link may be followed.
    pub fn after_a_refusal(status: u16) -> Option<Self> {
        matches!(status, 401 | 403 | 404 | 410).then(|| Self(robotxt::Robots::allow_all()))
    }

    /// Whether this URL may be fetched.
    pub fn allow(&self, url: &Url) -> bool {
        self.0.is_url_allowed(url)
    }

    /// The least time between two tries.
    pub fn crawl_delay(&self) -> Option<Duration> {
        self.0.crawl_delay().filter(|delay| !delay.is_zero()).map(|delay| delay.min(LONGEST_DELAY))
    }
}
